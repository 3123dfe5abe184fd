"""Choosing and converting values."""

import math

from ..cutile_writer import DTYPES, FLOATS, NUMBERS, SIGNED, Writer
from ..memory import SMALL

GRIDS = [(1,), (1,), (1,), (2,), (3,), (5,), (2, 3), (3, 1), (2, 2, 2)]
MAX_ELEMENTS = 4096


class Choices(Writer):
    def __init__(self, rng, modelled=False):
        super().__init__(rng, rng.choice(GRIDS))
        self.modelled = modelled
        # Sharing a few types and extents lets values meet without conversions.
        self.dtypes = [rng.choice(["float32", "int32"]), *rng.choices(DTYPES, k=2), "float32"]
        self.extents = [
            *rng.choices([4, 8, 16, 16, 32, 32, 64, 128], k=3),
            rng.choice([1, 2, 4, 16]),
        ]

    def chance(self, probability):
        return self.rng.random() < probability

    def some_dtype(self, allowed=DTYPES):
        return self.rng.choice([dtype for dtype in self.dtypes if dtype in allowed] or allowed)

    def some_shape(self, rank=None):
        rank = self.rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4]) if rank is None else rank
        shape = self.rng.choices(self.extents, k=rank)
        while math.prod(shape) > MAX_ELEMENTS // 2:
            axis = self.rng.randrange(rank)
            shape[axis] = max(shape[axis] // 4, 1)
        return tuple(shape)

    def broadcastable_to(self, shape):
        if self.chance(0.65):
            return shape
        kept = shape[self.rng.choice([0, 0, self.rng.randint(0, len(shape))]) :]
        return tuple(self.rng.choice([extent, 1]) for extent in kept)

    def recent(self, tiles):
        return self.rng.choice((self.chance(0.7) and self.unused(tiles)) or tiles[-6:])

    def some_tile(self, allowed=DTYPES, min_rank=0):
        tiles = [tile for tile in self.tiles if len(tile.shape) >= min_rank]
        tiles = (self.chance(0.9) and [tile for tile in tiles if tile.shape]) or tiles
        if not tiles:
            shape = self.some_shape(self.rng.randint(max(min_rank, 1), 3))
            return self.load_new(self.some_dtype(allowed), shape)
        tile = self.recent(tiles)
        return tile if tile.dtype in allowed else self.astype(tile, self.some_dtype(allowed))

    def tile_of(self, dtype, shape):
        """A tile of just this type, made from an earlier one if any fits."""
        same_size = [tile for tile in self.tiles if math.prod(tile.shape) == math.prod(shape)]
        fitting = [tile for tile in same_size if tile.shape == shape] or same_size
        if not fitting or self.chance(0.2):
            return self.load_new(dtype, shape)
        tile = self.recent(fitting)
        if tile.shape != shape:
            tile = self.define(f"ct.reshape({tile}, {shape})", tile.dtype, shape, tile.bound)
        return self.astype(tile, dtype)

    def astype(self, tile, dtype):
        if tile.dtype == dtype:
            return tile
        exact = tile.bound is not None and tile.bound < 128 and dtype in SIGNED + FLOATS
        bound = tile.bound if exact else None
        return self.define(f"ct.astype({tile}, ct.{dtype})", dtype, tile.shape, bound)

    def small(self, tile, dtype=None):
        """Small integers that depend on `tile`."""
        dtype = dtype or tile.dtype
        if tile.dtype == dtype and tile.bound is not None and tile.bound <= SMALL:
            return tile
        expression = f"ct.astype((ct.astype({tile}, ct.int32) & 3) - 1, ct.{dtype})"
        return self.define(expression, dtype, tile.shape, SMALL)

    def literal(self, dtype):
        if dtype in FLOATS:
            return self.rng.choice([0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 0.1, -3.25, 1e4, "math.inf"])
        if dtype == "bool_":
            return self.chance(0.5)
        return self.rng.choice([1, 1, 2, 3, 4, 7, 8, 100, *([-1, -4] if dtype in SIGNED else [])])

    def operand_for(self, tile):
        """Another operand for an elementwise op on `tile`, which leaves its shape unchanged."""
        if self.chance(0.25) and tile.dtype != "bool_":
            return f"({self.literal(tile.dtype)})"
        return self.tile_of(tile.dtype, self.broadcastable_to(tile.shape))

    def some_integer(self):
        """An int32 scalar that is known only at run time."""
        scalars = [tile for tile in self.tiles if (tile.dtype, tile.shape) == ("int32", ())]
        if scalars and self.chance(0.7):
            return self.rng.choice(scalars[-3:])
        if self.chance(0.3):
            return self.scalar_parameter(self.rng.randint(-1, 4))
        return f"ct.bid({self.rng.randrange(len(self.grid))})"

    def condition(self):
        if self.chance(0.25):
            tile = self.some_tile(NUMBERS)
            return f"ct.max({tile}) > {self.literal(tile.dtype)}"
        test = f"{self.some_integer()} % {self.rng.choice([2, 3])} == {self.rng.choice([0, 1])}"
        if self.chance(0.3):
            return f"{test} {self.rng.choice(['and', 'or', 'and not'])} {self.some_integer()} < 2"
        return test
