"""The part of cuTile that the generator uses, in NumPy. A kernel runs as plain Python.

It shares nothing with Tilewright, so it judges the front end and the interpreter together.
"""

import itertools
import math
import operator
from functools import partial, partialmethod
from types import SimpleNamespace

import numpy as np

from .arithmetic import arithmetic, converted, extremum, rounded
from .cutile_writer import DTYPES
from .memory import bind, is_float, numpy_dtype

PADDINGS = {"UNDETERMINED": 0, "ZERO": 0, "NEG_ZERO": -0.0, "NAN": math.nan}
PADDINGS |= {"POS_INF": math.inf, "NEG_INF": -math.inf}
MATHS = ["floor", "ceil", "sqrt", "exp", "exp2", "log", "log2", "pow", "atan2"]
MATHS += ["sin", "cos", "tan", "sinh", "cosh", "tanh"]


class Tile:
    def __init__(self, data):
        self.data = np.asarray(data)

    def __bool__(self):
        return bool(self.data)

    def __index__(self):
        return int(self.data)

    def __getitem__(self, key):
        return Tile(self.data[key])

    def __neg__(self):
        return Tile(np.negative(self.data))

    def __invert__(self):
        return Tile(~self.data)

    def __matmul__(self, other):
        return Tile(converted(mma(self, other, 0).data, self.data.dtype))

    def reshape(self, shape):
        return Tile(self.data.reshape(shape))

    def _apply(self, function, other):
        return binary(function, self, other)

    def _apply_reversed(self, function, other):
        return binary(function, other, self)


def data_of(x, dtype=None):
    """A literal takes the given type."""
    if isinstance(x, Tile):
        return x.data
    return converted(np.array(x), dtype or (np.float32 if isinstance(x, float) else np.int32))


def promoted(x, y):
    dtypes = [operand.data.dtype for operand in (x, y) if isinstance(operand, Tile)]
    dtype = max(dtypes, key=lambda dtype: dtype.itemsize, default=None)
    return [converted(data_of(operand, dtype), dtype) for operand in (x, y)]


def binary(function, x, y, **options):
    return Tile(function(*promoted(x, y), **options))


for _name in "add sub mul truediv floordiv mod lshift rshift and or xor".split():  # noqa: SIM905
    setattr(Tile, f"__{_name}__", partialmethod(Tile._apply, partial(arithmetic, _name)))
    setattr(Tile, f"__r{_name}__", partialmethod(Tile._apply_reversed, partial(arithmetic, _name)))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Tile, f"__{_name}__", partialmethod(Tile._apply, getattr(operator, _name)))


class Array:
    def __init__(self, data):
        self.data = data
        self.shape = [Tile(np.int32(extent)) for extent in data.shape]

    def slice(self, axis, start, stop):
        return Array(self.data[(slice(None),) * axis + (slice(start, stop),)])

    def tiled_view(self, shape, traversal_steps):
        def indices(index):
            starts = [operator.index(i) * n for i, n in zip(index, traversal_steps, strict=True)]
            return crossed(map(np.add, starts, map(np.arange, shape)))

        return SimpleNamespace(
            load=lambda index: gather(self, indices(index)),
            store=lambda index, tile: scatter(self, indices(index), tile),
        )


def crossed(axes):
    """Index tiles for every combination of these indices."""
    return [Tile(axis) for axis in np.ix_(*axes)]


def in_float64(function):
    return lambda x, *others: Tile(converted(function(*map(widened, (x, *others))), x.data.dtype))


def on_data(function):
    return lambda x, *args: Tile(function(data_of(x), *args))


def arange(size, dtype, start=0, step=1):
    return Tile(converted(np.arange(size) * step + data_of(start), dtype))


def astype(x, dtype):
    if isinstance(dtype, str):
        return Tile(rounded(x.data, exponent_bits=8, mantissa_bits=10).astype(np.float32))
    return Tile(converted(data_of(x), dtype))


def mma(a, b, c):
    if is_float(a.data.dtype):
        product = a.data.astype(np.float64) @ b.data.astype(np.float64) + 0
    else:
        product = a.data.astype(np.int64) @ b.data.astype(np.int64)
    if isinstance(c, Tile):
        return Tile(converted(product + c.data.astype(product.dtype), c.data.dtype))
    return Tile(product)


def widened(x):
    return x.data.astype(np.float64) if is_float(x.data.dtype) else x.data


def accumulate(function, x, *args, **options):
    return Tile(converted(function(widened(x), *args, **options), x.data.dtype))


def total(x, **options):
    return accumulate(np.sum, x, initial=-0.0 if is_float(x.data.dtype) else 0, **options)


def slices(x, axis):
    return [Tile(part) for part in np.moveaxis(x.data, axis, 0)]


def running(x, axis, function, step=1):
    """For a tile, or for each of a tuple of them, the total at each place along the axis."""
    if not isinstance(x, tuple):
        return running((x,), axis, lambda a, b: (function(a, b),), step)[0]
    groups = list(zip(*(slices(tile, axis)[::step] for tile in x), strict=True))
    totals = list(itertools.accumulate(groups, lambda a, b: function(*a, *b)))
    return tuple(zip(*totals[::step], strict=True))


def scan(x, axis, function, identity, reverse):
    def stacked(totals):
        return Tile(np.stack([total.data for total in totals], axis))

    found = running(x, axis, function, -1 if reverse else 1)
    return tuple(map(stacked, found)) if isinstance(x, tuple) else stacked(found)


def custom_reduce(x, axis, function, identity):
    found = running(x, axis, function)
    return tuple(totals[-1] for totals in found) if isinstance(x, tuple) else found[-1]


def extreme(x, axis=None, keepdims=False, *, greatest, propagate_nan=False):
    data = x.data
    axes = range(data.ndim) if axis is None else np.atleast_1d(axis).tolist()
    for along in axes:
        while data.shape[along] > 1:
            data = extremum(*np.split(data, 2, along), greatest, propagate_nan)
    return Tile(data if keepdims else data.squeeze(tuple(axes)))


def position_of_extreme(x, axis, keepdims, **options):
    best = extreme(x, axis, True, **options).data
    wins = (x.data == best) | ((x.data != x.data) & (best != best))
    return Tile(wins.argmax(axis, keepdims=keepdims).astype(np.int32))


def selected(array, indices, mask):
    """Which lanes touch the array, and their indices."""
    indices = np.broadcast_arrays(*(data_of(index).astype(np.int64) for index in indices))
    inside = np.broadcast_to(data_of(mask, np.bool_), indices[0].shape)
    for index, extent in zip(indices, array.data.shape, strict=True):
        inside = inside & (index >= 0) & (index < extent)
    return inside, tuple(index[inside] for index in indices)


def gather(array, indices, mask=True, padding_value=0):
    inside, places = selected(array, indices, mask)
    result = np.broadcast_to(data_of(padding_value, array.data.dtype), inside.shape).copy()
    result[inside] = array.data[places]
    return Tile(result)


def scatter(array, indices, tile, mask=True):
    inside, places = selected(array, indices, mask)
    array.data[places] = np.broadcast_to(tile.data, inside.shape)[inside]


def atomic_add(array, indices, tile, memory_order=None):
    """It has no result."""
    inside, places = selected(array, indices, True)
    np.add.at(array.data, places, np.broadcast_to(tile.data, inside.shape)[inside])


def tile_elements(array, index, shape, order):
    data = array.data if order == "C" else array.data.transpose(None if order == "F" else order)
    extents = zip(index, shape or (1,) * data.ndim, strict=True)
    ranges = [operator.index(i) * extent + np.arange(extent) for i, extent in extents]
    return Array(data), crossed(ranges)


def load(array, index, shape, order="C", padding_mode=0):
    elements = tile_elements(array, index, shape, order)
    return gather(*elements, padding_value=padding_mode).reshape(shape)


def store(array, index, tile, order="C"):
    scatter(*tile_elements(array, index, data_of(tile).shape, order), Tile(data_of(tile)))


def insert(x, index, part):
    result = Array(x.data.copy())
    store(result, index, part)
    return Tile(result.data)


def cutile(grid, block):
    return SimpleNamespace(
        **{name: numpy_dtype(name) for name in DTYPES},
        tfloat32="tfloat32",
        PaddingMode=SimpleNamespace(**PADDINGS),
        MemoryOrder=SimpleNamespace(RELAXED=None),
        kernel=lambda function: function,
        bid=lambda axis: Tile(np.int32(block[axis])),
        num_blocks=lambda axis: Tile(np.int32(grid[axis])),
        num_tiles=lambda array, axis, shape: -(-array.shape[axis] // shape[axis]),
        load=load,
        store=store,
        gather=gather,
        scatter=scatter,
        atomic_add=atomic_add,
        Slice=lambda start, length: arange(length, np.int32, start),
        load_advanced_indexing=lambda a, axes: gather(a, crossed(map(data_of, axes))),
        store_advanced_indexing=lambda a, axes, x: scatter(a, crossed(map(data_of, axes)), x),
        extract=lambda x, index, shape: load(Array(x.data), index, shape),
        insert=insert,
        cat=lambda tiles, axis: Tile(np.concatenate([tile.data for tile in tiles], axis)),
        zeros=lambda shape, dtype: Tile(np.zeros(shape, dtype)),
        full=lambda shape, value, dtype: Tile(np.full(shape, data_of(value, dtype))),
        ones=lambda shape, dtype: Tile(np.ones(shape, dtype)),
        astile=lambda rows, dtype: Tile(converted([list(map(data_of, r)) for r in rows], dtype)),
        arange=arange,
        astype=astype,
        bitcast=on_data(lambda x, dtype: x.view(dtype)),
        reshape=on_data(np.reshape),
        transpose=on_data(np.transpose),
        permute=on_data(np.transpose),
        expand_dims=on_data(np.expand_dims),
        broadcast_to=on_data(np.broadcast_to),
        abs=on_data(np.abs),
        **{name: in_float64(getattr(np, name)) for name in MATHS},
        rsqrt=in_float64(lambda x: x**-0.5),
        isnan=lambda x: x != x,
        divmod=lambda x, y: (x // y, x % y),
        pack_to_bytes=on_data(lambda x: x.flatten().view(np.uint8)),
        unpack_from_bytes=on_data(lambda x, dtype: x.view(dtype)),
        **{f: partial(binary, partial(arithmetic, f)) for f in ("add", "mul", "cdiv")},
        minimum=partial(binary, extremum, greatest=False),
        maximum=partial(binary, extremum, greatest=True),
        where=lambda condition, x, y: Tile(np.where(condition.data, *promoted(x, y))),
        sum=total,
        prod=partial(accumulate, np.prod),
        cumsum=lambda x, axis, reverse=False: scan(x, axis, operator.add, 0, reverse),
        cumprod=lambda x, axis, reverse: scan(x, axis, operator.mul, 1, reverse),
        scan=scan,
        reduce=custom_reduce,
        min=partial(extreme, greatest=False),
        max=partial(extreme, greatest=True),
        argmin=partial(position_of_extreme, greatest=False),
        argmax=partial(position_of_extreme, greatest=True),
        mma=mma,
    )


def modelled_results(kernel):
    """The kernel's buffers after its launch."""

    def counter(*bounds):
        return (Tile(np.int32(i)) for i in range(*bounds))

    code = compile(kernel.source, "<model>", "exec")
    buffers = [buffer.copy() for buffer in kernel.buffers]
    arguments = bind(kernel.arguments, buffers)
    values = [Array(a) if isinstance(a, np.ndarray) else Tile(data_of(a)) for a in arguments]
    with np.errstate(all="ignore"):
        for block in itertools.product(*map(range, kernel.grid)):
            names = {"ct": cutile(kernel.grid, block), "math": math, "range": counter}
            exec(code, names)
            names["kernel"](*values)
    return buffers
