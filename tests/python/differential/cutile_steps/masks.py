"""Masks made by comparing indices, of which scalars can often tell that they are all alike."""

import numpy as np

from ..cutile_writer import NUMBERS
from .choices import Choices


class Masks(Choices):
    def ramp(self, shape, axis, dtype="int32"):
        subscript = ", ".join(":" if other == axis else "None" for other in range(len(shape)))
        return f"ct.arange({shape[axis]}, dtype=ct.{dtype})[{subscript}]"

    def slope(self, shape, axes, dtype, start):
        """Indices that begin near `start` and step evenly along these axes."""
        scale = self.rng.choice([1, 1, max(shape)])
        text = f"ct.astype({self.some_integer()}, ct.{dtype}) * {scale} + ({start})"
        for axis in axes:
            step = self.rng.choice(["+", "+", "+", "-", "+ 2 *", "+ (-3) *"])
            text += f" {step} {self.ramp(shape, axis, dtype)}"
        return f"({text})"

    def comparison(self, shape):
        """Its sides often just touch or just miss each other, and sometimes wrap."""
        rng, dtype = self.rng, self.rng.choice(["int32", "int32", "int64"])
        low, high = np.iinfo(dtype).min + 1, np.iinfo(dtype).max
        axes = rng.sample(range(len(shape)), rng.randint(1, min(len(shape), 2)))
        cut, extent = rng.randint(1, len(axes)), shape[axes[0]]
        start = rng.choice([0, 0, 0, high - rng.randint(0, extent), low + rng.randint(0, extent)])
        gap = rng.choice([0, 1, 1, 1, -1, 4, -4]) * extent + rng.randint(-2, 1)
        sides = [
            self.slope(shape, axes[:cut], dtype, start),
            self.slope(shape, axes[cut:], dtype, min(max(start + gap, low), high)),
        ]
        if self.chance(0.25):
            sides = [f"ct.astype({x}, ct.int{64 if dtype == 'int32' else 32})" for x in sides]
        rng.shuffle(sides)
        return f"({sides[0]} {rng.choice(['<', '<=', '>', '>='])} {sides[1]})"

    def index_mask(self, shape):
        form = self.rng.choice(["{}", "{}", "{}", "~{}", "({} & {})", "({} | {})", "~({} | {})"])
        return form.format(*(self.comparison(shape) for _ in range(form.count("{"))))

    def fill_masked(self):
        """The shape of attention's causal mask."""
        x = self.some_tile(NUMBERS, min_rank=1)
        first, second = self.rng.sample([x, f"({self.literal(x.dtype)})"], 2)
        self.define(f"ct.where({self.index_mask(x.shape)}, {first}, {second})", x.dtype, x.shape)

    def mask_option(self, shape):
        if self.chance(0.5):
            return ""
        if self.chance(0.4):
            return f", mask={self.tile_of('bool_', self.broadcastable_to(shape))}"
        return f", mask={self.index_mask(shape)}"
