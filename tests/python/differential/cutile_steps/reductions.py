"""Reductions and scans."""

import math

from ..cutile_writer import FLOATS, NUMBERS
from ..memory import SMALL
from .choices import Choices

EXACT_INTEGERS = {"float16": 2**11, "bfloat16": 2**8, "float32": 2**24, "float64": 2**53}


class Reductions(Choices):
    def summable(self, x):
        if x.dtype not in FLOATS:
            return x
        fits = math.prod(x.shape) * SMALL <= EXACT_INTEGERS[x.dtype]
        return self.small(x, x.dtype if fits else "float32")

    def reduce(self):
        x = self.some_tile(NUMBERS, min_rank=1)
        rank = len(x.shape)
        name = self.rng.choice(
            ["sum", "sum", "sum", "max", "max", "min", "prod", "argmax", "argmin"]
        )
        axes = [self.rng.choice([rank - 1, self.rng.randrange(rank)])]
        options = f"axis={axes[0]}"
        if self.chance(0.15):
            axes, options = range(rank), "axis=None"
        elif self.chance(0.15) and not name.startswith("arg"):
            axes = self.rng.sample(range(rank), self.rng.randint(1, rank))
            options = f"axis={tuple(axes)}"
        if name == "sum":
            x = self.summable(x)
        elif name == "prod" and x.dtype in FLOATS:
            x = self.define(f"ct.maximum(ct.minimum({self.small(x)}, 1), -1)", x.dtype, x.shape)
        elif x.dtype in FLOATS and self.chance(0.3):
            options += ", propagate_nan=True"
        keep = self.chance(0.5)
        shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keep or a not in axes]
        dtype = "int32" if name.startswith("arg") else x.dtype
        self.define(f"ct.{name}({x}, {options}, keepdims={keep})", dtype, shape)

    def scan(self):
        x = self.summable(self.some_tile(NUMBERS, min_rank=1))
        self.define(f"ct.cumsum({x}, {self.rng.randrange(len(x.shape))})", x.dtype, x.shape)

    def normalise_rows(self):
        """The shape of softmax: reductions whose results return to the rows that they came from."""
        x = self.some_tile(NUMBERS, min_rank=1)
        along = f"axis={self.rng.choice([-1, -1, 0])}, keepdims=True"
        x = self.summable(self.define(f"{x} - ct.max({x}, {along})", x.dtype, x.shape))
        self.define(f"{x} * ct.sum({x}, {along})", x.dtype, x.shape)
