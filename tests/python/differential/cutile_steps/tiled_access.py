"""Tiles in memory."""

from ..cutile_writer import FLOATS, tuple_of
from .choices import Choices


class TiledAccess(Choices):
    def tile_index(self, array, axis, extent):
        slots = array.slab[axis] // extent
        if axis in array.owners and slots and (array.writable or self.chance(0.7)):
            owner = array.owners[axis]
            return owner if slots == 1 else f"{owner} * {slots} + {self.some_integer()} % {slots}"
        count = max(-(-array.view.shape[axis] // extent), 1)
        if self.chance(0.08):
            return self.rng.choice([-1, count, self.some_integer()])
        if count > 1 and self.chance(0.6):
            return f"{self.some_integer()} % {count}"
        return self.rng.randrange(count)

    def some_order(self, rank):
        return self.rng.sample(range(rank), rank) if self.chance(0.25) else list(range(rank))

    def place(self, array, shape, order):
        """The index and options that name a tile of this shape, whose axes are in `order`."""
        extents = shape or (1,) * len(order)
        index = [self.tile_index(array, *pair) for pair in zip(order, extents, strict=True)]
        return tuple_of(index), "" if order == sorted(order) else f", order={tuple(order)}"

    def array_for(self, dtype, shape, **options):
        """A new array that holds tiles of this shape, and the order of their axes in it."""
        slab = shape or (1,) * self.rng.randint(1, 2)
        order = self.some_order(len(slab))
        slab = [slab[order.index(axis)] for axis in range(len(slab))]
        return self.array_parameter(dtype, slab, **options), order

    def part_of(self, array):
        """The shape and order of a tile that fits in a slab of `array`."""
        order = self.some_order(len(array.slab))
        shape = [max(array.slab[axis] // self.rng.choice([1, 1, 1, 1, 2, 4]), 1) for axis in order]
        return tuple(shape), order

    def some_array(self, *, writable):
        arrays = [array for array in self.arrays if array.writable or not writable]
        if arrays and self.chance(0.7):
            return self.rng.choice(arrays[-4:])
        slab = self.some_shape(self.rng.randint(1, 3))
        return self.array_parameter(self.some_dtype(), slab, writable=writable or self.chance(0.5))

    def load_from(self, array, shape, order):
        index, options = self.place(array, shape, order)
        modes = ["UNDETERMINED", "ZERO"]
        if array.dtype in FLOATS and array.bound is None:
            modes += ["NEG_ZERO", "NAN", "POS_INF", "NEG_INF"]
        if self.chance(0.5):
            options += f", padding_mode=ct.PaddingMode.{self.rng.choice(modes)}"
        expression = f"ct.load({array}, {index}, {shape}{options})"
        return self.define(expression, array.dtype, shape, array.bound)

    def load_new(self, dtype, shape, small=False):
        writable = not small and self.chance(0.3)
        array, order = self.array_for(dtype, shape, small=small, writable=writable)
        return self.load_from(array, shape, order)

    def store_to(self, array, tile, order):
        index, options = self.place(array, tile.shape, order)
        self.line(f"ct.store({array}, {index}, {tile}{options})")

    def output(self, tile):
        array, order = self.array_for(tile.dtype, tile.shape, writable=True)
        self.store_to(array, tile, order)

    def load(self):
        array = self.some_array(writable=False)
        self.load_from(array, *self.part_of(array))

    def store(self):
        array = self.some_array(writable=True)
        shape, order = self.part_of(array)
        self.store_to(array, self.tile_of(array.dtype, shape), order)

    def alias(self):
        """Read through one argument and write through another that overlaps it."""
        array = self.some_array(writable=True)
        source, target = self.rng.sample([array, self.alias_parameter(array)], 2)
        shape, order = self.part_of(array)
        self.load_from(source, shape, order)
        self.take_steps(self.rng.randint(0, 1))
        self.store_to(target, self.tile_of(array.dtype, shape), order)

    def update_in_place(self):
        """Read and write one place twice, with other work between."""
        array = self.some_array(writable=True)
        shape, order = self.part_of(array)
        index, options = self.place(array, shape, order)
        for _ in range(self.rng.randint(1, 2)):
            tile = self.define(f"ct.load({array}, {index}, {shape}{options})", array.dtype, shape)
            self.take_steps(self.rng.choice([0, 0, 1]))
            self.line(f"ct.store({array}, {index}, {self.next_value(tile, [tile])}{options})")

    def derive_array(self):
        """Use an array that is a slice of an argument, or one of two chosen at run time."""
        array = self.some_array(writable=True)
        free_axes = [axis for axis in range(len(array.slab)) if axis not in array.owners]
        derived = self.array_variable(array)
        if free_axes and self.chance(0.4):
            axis = self.rng.choice(free_axes)
            stop = f"{array}.shape[{axis}]"
            start = f"ct.minimum({self.some_integer()} % 3, {stop})"
            self.line(f"{derived} = {array}.slice({axis}, {start}, {stop})")
        else:
            self.line(
                f"{derived} = {array} if {self.condition()} else {self.twin_parameter(array)}"
            )
        source, target = self.rng.choice([(array, derived), (derived, array), (derived, derived)])
        shape, order = self.part_of(array)
        self.load_from(source, shape, order)
        self.store_to(target, self.tile_of(array.dtype, shape), order)
