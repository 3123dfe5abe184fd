"""The results that docs/ir.md defines, in NumPy."""

import operator

import ml_dtypes
import numpy as np

from .memory import is_float


def rounded(array, exponent_bits, mantissa_bits):
    """The nearest values of a float format, ties to even. A long double holds any input exactly."""
    exact = (array.astype(np.float64) if is_float(array.dtype) else array).astype(np.longdouble)
    highest = 2 ** (exponent_bits - 1) - 1
    shift = np.maximum(np.frexp(exact)[1] - 1, 1 - highest) - mantissa_bits
    nearest = np.ldexp(np.rint(np.ldexp(exact, -shift)), shift)
    overflows = np.abs(nearest) >= np.ldexp(np.longdouble(1), highest + 1)
    return np.where(overflows, np.copysign(np.inf, exact), nearest).astype(np.float64)


def converted(array, dtype):
    array, dtype = np.asarray(array), np.dtype(dtype)
    if array.dtype == dtype:
        return array
    if is_float(dtype):  # NumPy and ml_dtypes round twice on some routes.
        info = ml_dtypes.finfo(dtype)
        return rounded(array, info.nexp, info.nmant).astype(dtype)
    if not is_float(array.dtype) or dtype.kind == "b":
        return array.astype(dtype)
    exact = np.nan_to_num(array.astype(np.float64).astype(np.longdouble))
    limits = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype).astype(np.longdouble)
    return np.clip(exact, *limits).astype(dtype)


def extremum(x, y, greatest, propagate_nan=False):
    """NumPy leaves the order of the two zeros open; here -0 is below +0."""
    takes_x = x > y if greatest else x < y
    if is_float(x.dtype):
        takes_x |= (x == y) & (np.signbit(x) != greatest) | np.isnan(x if propagate_nan else y)
    return np.where(takes_x, x, y)


def flushed(x):
    return np.where(np.abs(x) < np.finfo(np.float32).smallest_normal, x * 0, x)


def arithmetic(name, x, y, flush_to_zero=False):
    """One of Python's operators, or cdiv, on arrays of one type."""
    if flush_to_zero:
        return flushed(arithmetic(name, flushed(x), flushed(y)))
    if name == "cdiv":
        return (x // y + (x % y != 0)).astype(x.dtype)
    function = getattr(operator, f"__{name}__")
    if not is_float(x.dtype):
        # NumPy too divides by zero to give zero, and shifts every bit out.
        return function(x, y)
    if name == "floordiv":
        return np.floor(arithmetic("truediv", x, y))
    return converted(function(x.astype(np.float64), y.astype(np.float64)), x.dtype)
