"""Matrix products, and loops of them."""

import math
from dataclasses import replace

from ..cutile_writer import FLOATS, INTEGERS, SIGNED, tuple_of
from .choices import Choices

# Factor and accumulator types.
PRODUCTS = [
    *[("float32", "float32")] * 4,
    ("float16", "float32"),
    ("float16", "float16"),
    ("bfloat16", "float32"),
    ("tfloat32", "float32"),
    ("float64", "float64"),
    ("int8", "int32"),
    ("uint8", "int32"),
]


class Products(Choices):
    def factor(self, dtype, shape):
        stored = "float32" if dtype == "tfloat32" else dtype
        if self.chance(0.5):
            tile = self.load_new(stored, shape, small=True)
        else:
            tile = self.tile_of(stored, shape)
        tile = self.small(tile) if stored in FLOATS else tile
        return tile if stored == dtype else f"ct.astype({tile}, ct.{dtype})"

    def accumulator(self, dtype, shape):
        if self.chance(0.6):
            return self.define(f"ct.zeros({shape}, ct.{dtype})", dtype, shape)
        return self.define(self.small(self.tile_of(dtype, shape)), dtype, shape)

    def product_extents(self):
        return [min(self.rng.choice(self.extents), 64) for _ in range(3)]

    def product(self):
        dtype, sum_type = self.rng.choice(PRODUCTS)
        m, n, k = self.product_extents()
        batches = self.rng.choice([[(), ()]] * 6 + [[(2,), (2,)], [(1,), (2,)], [(2,), (1,)]])
        a, b = self.factor(dtype, (*batches[0], m, k)), self.factor(dtype, (*batches[1], k, n))
        shape = (*max(batches), m, n)
        if dtype != "tfloat32" and self.chance(0.3):
            product, sum_type = f"{a} @ {b}", dtype
        else:
            product = f"ct.mma({a}, {b}, {self.accumulator(sum_type, shape)})"
        # What is added to a product may be summed with its terms, so that must be small too.
        if self.chance(0.5):
            self.define(f"{self.small(self.tile_of(sum_type, shape))} + {product}", sum_type, shape)
        else:
            self.define(f"1 - {product}", sum_type, shape)

    def contraction(self):
        products = self.rng.choice(PRODUCTS)
        self.product_loop(*products, self.product_extents(), self.rng.randint(1, 4))

    def product_loop(self, dtype, sum_type, extents, count):
        """The loop of a matrix product, and near misses that must not be mistaken for one."""
        m, n, k = extents
        total = self.accumulator(sum_type, (m, n))
        step = f"k{self.depth}"
        steps = self.rng.choice(
            [count] * 5 + [count + 1, f"1, {count}", f"0, {count}, 2", f"{self.some_integer()} % 4"]
        )
        with self.block(f"for {step} in range({steps}):"):
            a = self.panel(dtype, (m, k), 1, step, count)
            b = self.panel(dtype, (k, n), 0, step, count)
            if self.chance(0.1):
                self.output(total)
            self.line(f"{total} = ct.mma({a}, {b}, {total})")
        self.output(total)

    def panel(self, dtype, shape, depth_axis, step, count):
        """An expression for the tile of a new matrix that one step of a contraction uses."""
        index = [self.rng.choice([0, f"{self.some_integer()} % 2"])] * 2
        index[depth_axis] = self.rng.choice(
            [step] * 9 + [0, f"{step} + 1", f"{count - 1} - {step}"]
        )
        counts = [count if axis == depth_axis else 2 for axis in (0, 1)]
        stored = "float32" if dtype == "tfloat32" else dtype
        stored = self.rng.choice([stored] * 4 + [self.some_dtype(SIGNED + FLOATS)])
        form = self.rng.choice(["plain", "plain", "order", "transpose", "batch"])
        slab = shape
        if form == "batch":
            slab, counts, index = (1, *shape), [2, *counts], [self.rng.randrange(2), *index]
        elif form != "plain":
            slab, counts = shape[::-1], counts[::-1]
        array = self.array_parameter(stored, slab, small=True, slab_counts=counts)
        self.disturb(self.buffers[-1], stored, dtype)
        self.arrays[-1] = replace(array, bound=None)
        load = {
            "plain": f"ct.load({array}, {tuple_of(index)}, {shape})",
            "order": f"ct.load({array}, {tuple_of(index)}, {shape}, order='F')",
            "transpose": f"ct.transpose(ct.load({array}, {tuple_of(index[::-1])}, {slab}))",
            "batch": f"ct.load({array}, {tuple_of(index)}, {slab}).reshape({shape})",
        }[form]
        return load if stored == dtype else f"ct.astype({load}, ct.{dtype})"

    def disturb(self, buffer, stored, dtype):
        """Add to a factor what leaves its products the same in any order."""
        if stored == "float32" and dtype in ("float16", "bfloat16", "tfloat32"):
            buffer *= 1 + 2**-13  # which the cast must round away
        if stored in FLOATS and dtype not in INTEGERS and self.chance(0.3):
            buffer[self.rng.randrange(buffer.size)] = self.rng.choice([math.inf, math.nan])
