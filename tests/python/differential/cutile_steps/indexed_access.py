"""Elements in memory."""

from ..cutile_writer import INTEGERS, SIGNED, tuple_of
from .masks import Masks

SUMMED = ["float32", "float32", "int32", "uint32"]


class IndexedAccess(Masks):
    def distinct_indices(self, array, shape, order):
        """One index tile for each axis of `array`. No two lanes name the same element."""
        indices = {}
        for position, axis in enumerate(order):
            ramp = self.ramp(shape, position, self.rng.choice(["int32", "int32", "int64"]))
            offset, slab = self.some_integer(), array.slab[axis]
            inside = [ramp] * 4 + [
                f"({slab - 1} - {ramp})",
                f"({ramp} ^ {self.rng.randrange(slab)})",
                f"({ramp} + {offset}) % {slab}",
            ]
            if axis in array.owners:
                indices[axis] = f"{array.owners[axis]} * {slab} + {self.rng.choice(inside)}"
            else:
                spilling = [f"{ramp} + {offset}", f"{ramp} - 3", f"{ramp} * 2 + {offset} % 2"]
                indices[axis] = self.rng.choice(inside + spilling * 2)
        return [indices[axis] for axis in sorted(indices)]

    def free_index(self, shape, extent):
        """An index tile of just this shape, which may repeat or leave an axis of this extent."""
        dtype = self.rng.choice(["int32", "int32", self.rng.choice(INTEGERS)])
        if self.chance(0.35):
            index = self.tile_of(dtype, shape)
            return index if self.chance(0.2) else f"{index} % {min(extent + 1, 127)}"
        # Narrow types wrap, which makes these only seem affine.
        terms = [
            f"{self.ramp(shape, axis, dtype)} * {self.rng.choice([1, 1, 1, 0, 2, min(extent, 99)])}"
            for axis in range(len(shape))
        ]
        offset = f"{self.some_integer()} + {self.rng.choice([0, 0, 0, -2, 120, 250, 2**31 - 9])}"
        index = " + ".join([*terms, f"ct.astype({offset}, ct.{dtype})"])
        return f"ct.astype({index}, ct.{self.rng.choice(SIGNED)})" if self.chance(0.3) else index

    def gather(self):
        array = self.some_array(writable=False)
        if (array.writable and array.owners) or self.chance(0.4):
            shape, order = self.part_of(array)
            indices = self.distinct_indices(array, shape, order)
        else:
            shape = self.some_shape(self.rng.randint(1, 3))
            indices = [
                self.some_integer() if axis and self.chance(0.3) else self.free_index(shape, extent)
                for axis, extent in enumerate(array.view.shape)
            ]
        options = self.mask_option(shape)
        if self.chance(0.4):
            padding = self.tile_of(array.dtype, self.broadcastable_to(shape))
            options += f", padding_value={self.rng.choice([padding, self.literal(array.dtype)])}"
        self.define(f"ct.gather({array}, {tuple_of(indices)}{options})", array.dtype, shape)

    def scatter(self):
        array = self.some_array(writable=True)
        shape, order = self.part_of(array)
        indices = tuple_of(self.distinct_indices(array, shape, order))
        value = self.tile_of(array.dtype, self.broadcastable_to(shape))
        self.line(f"ct.scatter({array}, {indices}, {value}{self.mask_option(shape)})")

    def array_to_update(self, dtype):
        arrays = [array for array in self.arrays if array.writable and array.dtype == dtype]
        slab = self.some_shape(self.rng.randint(1, 2))
        return arrays[-1] if arrays else self.array_parameter(dtype, slab, writable=True)

    def atomic(self):
        dtype = self.rng.choice(["int32", "int64", "uint32", "float32", "float64", "float16"])
        array = self.array_to_update(dtype)
        shape, order = self.part_of(array)
        indices = tuple_of(self.distinct_indices(array, shape, order))
        names = ["xchg", "cas", "min", "max", "and", "or", "xor"] if dtype in INTEGERS else []
        name = self.rng.choice(["add", *names])
        operands = ", ".join(str(self.tile_of(dtype, shape)) for _ in range(1 + (name == "cas")))
        self.define(f"ct.atomic_{name}({array}, {indices}, {operands})", dtype, shape)

    def atomic_sum(self):
        """An atomic add whose result is unused, between reads of what it changes."""
        array = self.array_to_update(self.rng.choice(SUMMED))
        source = self.alias_parameter(array) if self.chance(0.2) else array
        shape, order = self.part_of(array)
        if self.chance(0.5):
            self.load_from(source, shape, order)
        indices = self.distinct_indices(array, shape, order)
        self.add_atomically(array, indices, self.tile_of(array.dtype, self.broadcastable_to(shape)))
        if self.chance(0.5):
            self.load_from(source, shape, order)

    def histogram(self):
        """Lanes and blocks add small integers to the same elements, which nothing else touches."""
        dtype, shape = self.rng.choice(SUMMED), self.some_shape(self.rng.randint(1, 2))
        counts = [1] * len(shape)
        array = self.array_parameter(dtype, shape, writable=True, small=True, slab_counts=counts)
        self.arrays.remove(array)
        indices = [
            self.ramp(shape, axis) if self.chance(0.6) else self.free_index(shape, extent)
            for axis, extent in enumerate(shape)
        ]
        value = self.tile_of(dtype, shape)
        self.add_atomically(array, indices, self.small(value) if dtype == "float32" else value)

    def add_atomically(self, array, indices, value):
        order = self.rng.choice(["", ", memory_order=ct.MemoryOrder.RELAXED"])
        self.line(f"ct.atomic_add({array}, {tuple_of(indices)}, {value}{order})")
