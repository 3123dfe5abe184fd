"""The text, variables and arguments of a cuTile kernel while it is being generated."""

import contextlib
import math
import re
from dataclasses import dataclass, field, replace

import numpy as np

from . import memory
from .cutile_program import Kernel

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
FLOATS = ("float16", "bfloat16", "float32", "float64")
NUMBERS = INTEGERS + FLOATS
DTYPES = ("bool_", *NUMBERS)

_NAME = re.compile(r"\b[asv]\d+\b")


def tuple_of(items):
    return f"({''.join(f'{item}, ' for item in items).rstrip()})"


@dataclass(frozen=True)
class Tile:
    name: str
    dtype: str
    shape: tuple[int, ...]
    # Set if every element is an integer of at most this magnitude, and none is -0.
    bound: int | None = None

    def __str__(self):
        return self.name


@dataclass(frozen=True)
class Array:
    """An array parameter, cut into slabs of shape `slab`.

    `owners` gives, for some axes, the expression for the slab that belongs to the running block.
    A block touches a writable array only there, so blocks never race.
    """

    name: str
    dtype: str
    view: memory.View
    slab: tuple[int, ...]
    owners: dict[int, str] = field(hash=False)
    writable: bool
    bound: int | None

    def __str__(self):
        return self.name


class Writer:
    def __init__(self, rng, grid):
        self.rng = rng
        self.grid = grid
        self.buffers = []
        self.arguments = {}
        self.arrays = []
        self.tiles = []  # those in scope, oldest first
        self.depth = 0
        self._lines = []
        self._helpers = []
        self._used = set()
        self._variable_count = 0

    def kernel(self, name):
        header = ["@ct.kernel", f"def kernel({', '.join(self.arguments)}):"]
        source = "\n".join([*self._helpers, *header, *_indented(self._lines), ""])
        return Kernel(name, source, self.grid, self.buffers, list(self.arguments.values()))

    def line(self, text):
        self._used.update(_NAME.findall(text.rpartition(" = ")[2]))
        self._lines.append(text)

    def fresh(self, dtype, shape, bound=None):
        """A new variable, which the caller assigns."""
        self._variable_count += 1
        self.tiles.append(Tile(f"v{self._variable_count}", dtype, tuple(shape), bound))
        return self.tiles[-1]

    def define(self, expression, dtype, shape, bound=None):
        tile = self.fresh(dtype, shape, bound)
        self.line(f"{tile} = {expression}")
        return tile

    def unused(self, tiles):
        return [tile for tile in tiles if tile.name not in self._used]

    @contextlib.contextmanager
    def block(self, header):
        with self._scope() as body:
            yield
        self.line(header)
        self._lines += _indented(body or ["pass"])

    @contextlib.contextmanager
    def helper(self, dtype, shape):
        """Write the body of a function that returns such a tile, then call it."""
        with self._scope() as body:
            yield
        visible = {*self.arguments, *(tile.name for tile in self.tiles)}
        parameters = ", ".join(sorted(visible.intersection(_NAME.findall(" ".join(body)))))
        call = f"helper{len(self._helpers)}({parameters})"
        self._helpers.append("\n".join([f"def {call}:", *_indented(body), "", ""]))
        self.define(call, dtype, shape)

    @contextlib.contextmanager
    def _scope(self):
        outer = self._lines, self.tiles
        self._lines, self.tiles = [], list(self.tiles)
        self.depth += 1
        yield self._lines
        self.depth -= 1
        self._lines, self.tiles = outer

    def scalar_parameter(self, value):
        name = f"s{len(self.arguments)}"
        self.arguments[name] = value
        return name

    def array_parameter(self, dtype, slab, *, writable=False, small=False, slab_counts=None):
        """A new array with a slab for each block, or `slab_counts` of them, and ragged ends."""
        rng = self.rng
        owners = {} if slab_counts else self._choose_owners(len(slab))
        counts = slab_counts or [
            owners[axis][1] if axis in owners else rng.choice([1, 1, 2])
            for axis in range(len(slab))
        ]
        shape = [
            count * extent - rng.choice([0, 0, min(1, extent - 1), rng.randrange(extent)])
            for count, extent in zip(counts, slab, strict=True)
        ]
        if rng.random() < 0.01:
            shape[rng.randrange(len(shape))] = 0
        view, length = memory.random_view(rng, len(self.buffers), shape, may_repeat=not writable)
        fill = memory.small_integers if small else memory.mixed_values
        self.buffers.append(fill(rng, memory.numpy_dtype(dtype), length))
        owners = {axis: expression for axis, (expression, _) in owners.items()}
        bound = memory.SMALL if small else None
        return self._add(Array("", dtype, view, tuple(slab), owners, writable, bound))

    def alias_parameter(self, array):
        """Another argument over the memory of `array`, in which blocks own the same elements."""
        rng, view = self.rng, array.view
        views = [view, *(view.flipped(a) for a in range(len(view.shape)) if a not in array.owners)]
        if not array.owners and view.offset == memory.MARGIN:
            views += [view.shifted(rng.choice([-3, -1, 1, 2])), view.transposed()] * 2
        return self._add(replace(array, view=rng.choice(views)))

    def array_variable(self, like):
        """A new variable, which the caller assigns, for an array with the slabs of `like`."""
        self._variable_count += 1
        return replace(like, name=f"v{self._variable_count}")

    def twin_parameter(self, array):
        """A new array with the shape and layout of `array`."""
        self.buffers.append(np.flip(self.buffers[array.view.buffer]).copy())
        return self._add(replace(array, view=replace(array.view, buffer=len(self.buffers) - 1)))

    def _add(self, array):
        array = replace(array, name=f"a{len(self.arguments)}")
        self.arguments[array.name] = array.view
        self.arrays.append(array)
        return array

    def _choose_owners(self, rank):
        """For some axes of an array, a block's position along it and the number of positions."""
        ids = [(f"ct.bid({axis})", count) for axis, count in enumerate(self.grid) if count > 1]
        if len(ids) > 1 and (len(ids) > rank or self.rng.random() < 0.3):
            linear = "ct.bid(0)"
            for axis in range(1, len(self.grid)):
                linear = f"({linear} * ct.num_blocks({axis}) + ct.bid({axis}))"
            ids = [(linear, math.prod(self.grid))]
        return dict(zip(self.rng.sample(range(rank), len(ids)), ids, strict=True))


def _indented(lines):
    return [f"    {line}" for line in lines]
