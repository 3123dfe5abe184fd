"""Matrix products, and loops of them."""

import math
from dataclasses import replace

from ..cutile_writer import FLOATS, INTEGERS, SIGNED, tuple_of
from .masks import Masks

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


class Products(Masks):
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
        totals = [self.accumulator(sum_type, (m, n)) for _ in range(self.rng.randint(1, 2))]
        step = f"k{self.depth}"
        steps = self.rng.choice(
            [count] * 5 + [count + 1, f"1, {count}", f"0, {count}, 2", f"{self.some_integer()} % 4"]
        )
        with self.block(f"for {step} in range({steps}):"):
            a = self.panel(dtype, (m, k), 1, step, count)
            b = self.panel(dtype, (k, n), 0, step, count)
            for total in totals:
                if total != totals[0] and self.chance(0.5):
                    b = self.panel(dtype, (k, n), 0, step, count)
                if self.chance(0.1):
                    self.output(total)
                addend = self.rng.choice([total] * 5 + totals)
                self.line(f"{total} = ct.mma({a}, {b}, {addend})")
        self.keep(totals)

    def tiled_product(self, dtype, sum_type):
        """Blocks take the tiles of one product in a scrambled order, and some may be left out."""
        rng = self.rng
        m, n, rows, columns = rng.choice([(32, 32, 3, 5), (4, 32, 3, 5), (2, 64, 1, 16)])
        k, count = 64, 4
        self.grid = (rows * columns,)
        place = f"ct.bid(0) * {rng.choice([1, 7, -1])} % {rows * columns}"
        row, column = f"({place} % {rows})", f"({place} // {rows})"
        if self.chance(0.3):
            with self.block(f"if {self.condition()}:"):
                self.line("return")
        total = self.accumulator(sum_type, (m, n))
        with self.block(f"for k in range({rng.choice([count] * 4 + [f'{count} - {row} % 2'])}):"):
            a = self.panel(dtype, (m, k), 1, "k", count, (row, rows))
            b = self.panel(dtype, (k, n), 0, "k", count, (column, columns))
            self.line(f"{total} = ct.mma({a}, {b}, {total})")
        self.output(total)

    def panel(self, dtype, shape, depth_axis, step, count, across=None):
        """An expression for the tile of a new matrix that one step of a contraction uses.

        `across` is the tile's index along the other axis, and the number of tiles there.
        """
        position, width = across or (self.rng.choice([0, f"{self.some_integer()} % 2"]), 2)
        index = [position] * 2
        index[depth_axis] = self.rng.choice(
            [step] * 9 + [0, f"{step} + 1", f"{count - 1} - {step}"]
        )
        counts = [count if axis == depth_axis else width for axis in (0, 1)]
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
        if self.chance(0.3):
            indices = [*index[:-2], *(self.run_of(shape, axis, index[axis - 2]) for axis in (0, 1))]
            indices = indices if form in ("plain", "batch") else indices[::-1]
            padding = self.rng.choice([""] * 9 + [", padding_value=1"])
            load = f"ct.gather({array}, {tuple_of(indices)}{padding})"
        return load if stored == dtype else f"ct.astype({load}, ct.{dtype})"

    def run_of(self, shape, axis, position):
        """The indices along one axis of the tile at that position, or of one that lies askew."""
        ramp = self.ramp(shape, axis, self.rng.choice(["int32", "int32", "int64"]))
        shift = self.rng.choice([0] * 8 + [1, -3, 5, 2**31 - 9])
        step = self.rng.choice([1] * 15 + [2])
        return f"({position}) * {shape[axis]} + {ramp} * {step} + ({shift})"

    def disturb(self, buffer, stored, dtype):
        """Add to a factor what leaves its products the same in any order."""
        if stored == "float32" and dtype in ("float16", "bfloat16", "tfloat32"):
            buffer *= 1 + 2**-13  # which the cast must round away
        if stored in FLOATS and dtype not in INTEGERS and self.chance(0.3):
            buffer[self.rng.randrange(buffer.size)] = self.rng.choice([math.inf, math.nan])
