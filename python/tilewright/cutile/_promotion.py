"""cuTile's rules for the dtype in which operands meet.

A Python number is a loose constant: it takes a tile's dtype unless it is of a higher category.
"""

import math
from typing import Any

from tilewright._frontend import elements, ops
from tilewright._frontend.builder import Value
from tilewright._frontend.elements import BOOL, Number, category
from tilewright._frontend.errors import TypeMistake, ValueMistake
from tilewright._frontend.merging import is_number
from tilewright._frontend.shapes import common_shape
from tilewright.cutile._context import kernel_builder
from tilewright.cutile._datatype import dtype_of, is_restricted
from tilewright.cutile._tile import Tile


def _fits(number: Number, dtype: str) -> bool:
    least, greatest = elements.limits(dtype)
    return least <= number <= greatest


def _default_dtype(number: Number) -> str:
    if isinstance(number, bool | float):
        return BOOL if isinstance(number, bool) else "f32"
    for dtype in ("i32", "i64", "u64"):
        if _fits(number, dtype):
            return dtype
    raise ValueMistake(f"the integer {number} does not fit in 64 bits")


def value_of(x: Any) -> Value:
    if isinstance(x, Tile):
        return x._value
    if not is_number(x):
        kernel_builder()  # in host code, that is the mistake
        raise TypeMistake(f"expected a tile or a number, not {x!r}")
    return ops.constant(_default_dtype(x), x)


def _promoted(a: str, b: str) -> str | None:
    if a == b:
        return a
    if is_restricted(a) or is_restricted(b):
        return None
    if category(a) != category(b):
        return max(a, b, key=category)
    if elements.is_signed(a) != elements.is_signed(b) or elements.bits(a) == elements.bits(b):
        return None
    return max(a, b, key=elements.bits)


def common_dtype(x: Any, y: Any) -> str:
    a, b = value_of(x).dtype, value_of(y).dtype
    if is_number(x) != is_number(y):
        loose, strict = (a, b) if is_number(x) else (b, a)
        return loose if category(loose) > category(strict) else strict
    found = _promoted(a, b)
    if found is None:
        raise TypeMistake(f"{dtype_of(a)} and {dtype_of(b)} have no common dtype; use astype()")
    return found


def constant(dtype: str, number: Number) -> Value:
    """Integers wrap and floats round, but a sign or a NaN is never lost."""
    if dtype in ("f8e8m0", "f8e5m3") and math.copysign(1, number) < 0:
        raise ValueMistake(f"{dtype_of(dtype)} has no sign, and so cannot hold {number}")
    if dtype == "f4e2m1" and math.isnan(number):
        raise ValueMistake(f"{dtype_of(dtype)} has no NaN")
    return ops.constant(dtype, number)


def converted(x: Any, dtype: str) -> Value:
    """As a promotion converts it: a loose constant keeps all its digits, and must be in range."""
    if not is_number(x):
        return ops.cast(value_of(x), dtype)
    if type(x) is int and elements.is_integer(dtype) and not _fits(x, dtype):
        raise ValueMistake(f"the integer {x} is out of the range of {dtype_of(dtype)}")
    return constant(dtype, x)


def aligned(dtype: str, *operands: Any) -> list[Value]:
    values = [converted(x, dtype) for x in operands]
    shape = common_shape(*(value.shape for value in values))
    return [ops.broadcast(value, shape) for value in values]


def implicitly_cast(what: str, x: Any, dtype: str) -> Value:
    """A value on its way into memory, which may be promoted but never narrowed."""
    source = value_of(x).dtype
    is_loosely_fit = is_number(x) and category(source) <= category(dtype)
    if not is_loosely_fit and _promoted(source, dtype) != dtype:
        raise TypeMistake(
            f"{what} is {dtype_of(source)}, but the array is {dtype_of(dtype)}; use astype()"
        )
    return converted(x, dtype)
