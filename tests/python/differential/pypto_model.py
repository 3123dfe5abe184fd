"""What PyPTO programs mean, in NumPy: every op runs at once, and a tail is just a smaller array."""

from types import SimpleNamespace

import numpy as np


class Array(np.ndarray):
    """A slice is a copy."""

    def __getitem__(self, key):
        return _wrapped(np.array(super().__getitem__(key)))

    def __setitem__(self, key, value):
        np.asarray(self)[key] = value

    def clone(self):
        return self.copy()


def _wrapped(x):
    return np.asarray(x).view(Array)


def _block(offsets, sizes):
    return tuple(slice(start, start + size) for start, size in zip(offsets, sizes, strict=True))


def _view(x, shape, offsets, valid_shape=None):
    return x[_block(offsets, np.maximum(np.minimum(shape, valid_shape or shape), 0))]


def _assemble(block, offsets, out):
    place = np.asarray(out)[_block(offsets, block.shape)]
    place[...] = block[_block([0] * block.ndim, place.shape)]


def _matmul(a, b, dtype, a_trans=False, b_trans=False):
    a, b = (np.swapaxes(x, -1, -2) if turn else x for x, turn in ((a, a_trans), (b, b_trans)))
    return (a.astype(np.float64) @ b.astype(np.float64) + 0).astype(dtype)


def _gather(x, dim, index):
    return np.take_along_axis(np.asarray(x), np.asarray(index), dim)


def _topk(x, k, dim, largest):
    order = np.argsort(np.asarray(-x if largest else x), dim, kind="stable").take(range(k), dim)
    return _wrapped(_gather(x, dim, order)), _wrapped(order)


def _reduction(function):
    return lambda x, dim, keepdim=False: function(np.asarray(x), dim, keepdims=keepdim)


def _giving_arrays(function):
    return lambda *args, **kwargs: _wrapped(function(*args, **kwargs))


_TENSOR_FUNCTIONS = {
    **{n: _reduction(getattr(np, n)) for n in ("sum", "amax", "amin", "argmax", "argmin")},
    **{n: getattr(np, n) for n in ("abs", "maximum", "minimum", "clip", "where", "full", "cumsum")},
    "zeros": np.zeros,
    "arange": np.arange,
    "cast": lambda x, dtype: x.astype(dtype),
    "transpose": lambda x, a, b: np.swapaxes(x, a, b).copy(),
    "reshape": lambda x, shape: x.reshape(shape).copy(),
    "unsqueeze": lambda x, dim: np.expand_dims(x, dim).copy(),
    "concat": np.concatenate,
    "index_select": lambda x, dim, index: np.take(np.asarray(x), index, dim),
    "gather": _gather,
    "matmul": _matmul,
    "view": _view,
}

pypto = SimpleNamespace(
    **{name: _giving_arrays(function) for name, function in _TENSOR_FUNCTIONS.items()},
    assemble=_assemble,
    topk=_topk,
    loop=lambda *bounds, **labels: range(*bounds),
    jit=lambda function: function,
    Tensor=lambda shape: None,
    set_vec_tile_shapes=lambda *sizes: None,
    set_cube_tile_shapes=lambda *sizes: None,
    DT_FP32=np.float32,
    DT_DOUBLE=np.float64,
    DT_INT64=np.int64,
)


def run_model(source, arguments):
    names = {"pypto": pypto}
    exec(source, names)
    names["kernel"](*(_wrapped(x) if isinstance(x, np.ndarray) else x for x in arguments))
