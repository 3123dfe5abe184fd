"""Converts a tile's elements, or reads their bits as another dtype."""

import math
from typing import Any

from tilewright._frontend import elements, ops, tiles
from tilewright._frontend.builder import Value
from tilewright._frontend.elements import BOOL
from tilewright._frontend.errors import TypeMistake
from tilewright._frontend.merging import is_number
from tilewright.cutile._arguments import DIRECTED, ROUNDINGS, member
from tilewright.cutile._context import operation
from tilewright.cutile._datatype import dtype_of, element_of
from tilewright.cutile._numeric_semantics import RoundingMode
from tilewright.cutile._promotion import constant, value_of
from tilewright.cutile._tile import Scalar, Tile


def cast(x: Any, dtype: str) -> Value:
    return constant(dtype, x) if is_number(x) else ops.cast(value_of(x), dtype)


@operation
def astype(x: Scalar, dtype: Any, /, *, rounding_mode: RoundingMode | None = None) -> Tile:
    """Convert the elements. Floats round to nearest even, and truncate on becoming integers."""
    source, target = value_of(x).dtype, element_of(dtype)
    needs_mode = target == "f8e8m0" != source and elements.is_float(source) and not is_number(x)
    if rounding_mode is None and not needs_mode:
        return Tile(cast(x, target))
    mode = member("rounding_mode", rounding_mode or RoundingMode.RN, RoundingMode)
    allowed = _cast_roundings(source, target)
    if mode not in allowed:
        names = ", ".join(known.name for known in allowed) or "no rounding_mode"
        raise TypeMistake(
            f"a cast from {dtype_of(source)} to {dtype_of(target)} takes {names}, not {mode.name}"
        )
    value = x._value if isinstance(x, Tile) else ops.constant("f64", x)
    return Tile(ops.cast(value, target, rounding=ROUNDINGS.get(mode, 0)))


def _cast_roundings(source: str, target: str) -> tuple[RoundingMode, ...]:
    if not elements.is_float(source) or not elements.is_float(target):
        return ()
    if target == "f8e8m0":
        return (RoundingMode.RZ, RoundingMode.RP)
    if elements.bits(target) <= 8:
        return (RoundingMode.RN,)
    if source == "f8e8m0" and target != "f64":
        return (RoundingMode.RN, RoundingMode.RZ)
    return (*DIRECTED, RoundingMode.RA)


def _bits_of(name: str, dtype: str) -> int:
    if dtype == BOOL:
        raise TypeMistake(f"{name}() cannot be used with bool_")
    return elements.bits(dtype)


def _reinterpreted(x: Value, dtype: str) -> Value:
    if dtype != "tf32":
        return ops.bitcast(x, dtype)
    truncated = ops.apply("and", ops.bitcast(x, "u32"), 0xFFFFE000)
    return ops.cast(ops.bitcast(truncated, "f32"), dtype)


@operation
def bitcast(x: Scalar, /, dtype: Any) -> Tile:
    """The same bits as another dtype of the same width."""
    value, target = value_of(x), element_of(dtype)
    widths = _bits_of("bitcast", value.dtype), _bits_of("bitcast", target)
    if widths[0] != widths[1]:
        raise TypeMistake(
            f"cannot bitcast {dtype_of(value.dtype)}, of {widths[0]} bits, "
            f"to {dtype_of(target)}, of {widths[1]}"
        )
    return Tile(_reinterpreted(value, target))


def _joined_nibbles(x: Value) -> Value:
    pairs = tiles.reread(x, "u16")
    return ops.cast(ops.apply("or", pairs, ops.apply("shr", pairs, 4)), "u8")


def _split_nibbles(x: Value) -> Value:
    pairs = ops.reshape(x, (*x.shape, 1))
    nibbles = ops.concat([ops.apply("and", pairs, 15), ops.apply("shr", pairs, 4)], 1)
    return ops.reshape(nibbles, (2 * x.shape[0],))


@operation
def pack_to_bytes(x: Scalar, /) -> Tile:
    """The tile's bytes, as a flat uint8 tile."""
    value = value_of(x)
    bits = _bits_of("pack_to_bytes", value.dtype)
    if math.prod(value.shape) * bits % 8:
        raise TypeMistake(f"{x!r} is not a whole number of bytes")
    unsigned = ops.bitcast(value, f"u{max(bits, 8)}")
    return Tile(_joined_nibbles(unsigned) if bits < 8 else tiles.reread(unsigned, "u8"))


@operation
def unpack_from_bytes(x: Tile, /, dtype: Any) -> Tile:
    """The inverse of `pack_to_bytes`: a flat tile of `dtype`."""
    value, target = value_of(x), element_of(dtype)
    bits = _bits_of("unpack_from_bytes", target)
    if value.dtype != "u8" or len(value.shape) != 1:
        raise TypeMistake(f"unpack_from_bytes() needs a flat uint8 tile, not {x!r}")
    if 8 * value.shape[0] % bits:
        raise TypeMistake(f"{value.shape[0]} bytes are no whole number of {dtype_of(target)}")
    unsigned = _split_nibbles(value) if bits < 8 else tiles.reread(value, f"u{bits}")
    return Tile(_reinterpreted(unsigned, target))
