"""The IR's element types, by their names in its text form."""

from functools import cache

from tilewright import _native

BOOL = "i1"
INDEX = "i64"

_BITS = {
    BOOL: 8,
    **{f"{sign}{bits}": bits for sign in "iu" for bits in (8, 16, 32, 64)},
    "f64": 64,
    **dict.fromkeys(("f32", "tf32"), 32),
    **dict.fromkeys(("f16", "bf16"), 16),
    **dict.fromkeys(("f8e4m3", "f8e5m2", "f8e5m3", "f8e8m0"), 8),
    "f4e2m1": 4,
}

Number = bool | int | float


def bits(dtype: str) -> int:
    """An f4e2m1 still takes a byte of memory."""
    return _BITS[dtype]


def is_float(dtype: str) -> bool:
    return dtype[0] not in "iu"


def is_integer(dtype: str) -> bool:
    return dtype != BOOL and not is_float(dtype)


def is_signed(dtype: str) -> bool:
    return dtype != BOOL and dtype[0] == "i"


def category(dtype: str) -> int:
    """Bools rank below integers, and integers below floats."""
    return 0 if dtype == BOOL else 2 if is_float(dtype) else 1


@cache
def limits(dtype: str) -> tuple[int, int]:
    """The least and the greatest value of an integer type."""
    least = -(1 << bits(dtype) - 1) if is_signed(dtype) else 0
    return least, least + (1 << bits(dtype)) - 1


def encode(dtype: str, number: Number) -> int:
    """The bits of a number in this type. Integers wrap, and floats round to nearest."""
    if dtype == BOOL:
        return int(bool(number))
    if isinstance(number, float) or is_float(dtype):
        return _native.evaluate("cast", {}, "f64", dtype, _native.encode("f64", float(number)))
    return int(number) % (1 << _BITS[dtype])


def decode(dtype: str, encoded: int) -> Number:
    if is_float(dtype):
        return _native.decode(dtype, encoded)
    if dtype == BOOL:
        return bool(encoded)
    return encoded - (1 << bits(dtype)) if encoded > limits(dtype)[1] else encoded
