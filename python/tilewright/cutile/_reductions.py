"""Reductions and scans. They keep the dtype, except that bool_ becomes int32."""

import math
from collections.abc import Sequence
from typing import Any

from tilewright._frontend import calls, ops, shapes, tiles
from tilewright._frontend.builder import Value
from tilewright._frontend.elements import BOOL
from tilewright._frontend.errors import TypeMistake
from tilewright._frontend.merging import is_number
from tilewright.cutile._arguments import (
    DIRECTED,
    arithmetic,
    as_tuple,
    flag,
    float_attrs,
    integer,
    integers,
    plain,
)
from tilewright.cutile._context import kernel_builder, operation, refuse_in_combiner
from tilewright.cutile._numeric_semantics import RoundingMode
from tilewright.cutile._promotion import converted, implicitly_cast, value_of
from tilewright.cutile._tile import Tile

_Mode = RoundingMode | None


def _operand(name: str, x: Any) -> Value:
    refuse_in_combiner("another reduction or scan")
    dtype = arithmetic(name, value_of(x).dtype)
    return converted(x, "i32" if dtype == BOOL else dtype)


def _axis(axis: Any, x: Value) -> int:
    return shapes.axis_in(integer("the axis", axis), len(x.shape))


def _shaped(result: Value, source: Value, axes: Sequence[int], keepdims: Any) -> Tile:
    keeps = flag("keepdims", keepdims)
    shape = [
        1 if axis in axes else n for axis, n in enumerate(source.shape) if keeps or axis not in axes
    ]
    return Tile(ops.reshape(result, tuple(shape)))


def _applying(opcode: str, attrs: dict[str, Any]) -> ops.Combiner:
    return lambda first, second: [ops.apply(opcode, *first, *second, **attrs)]


def _reduce(
    combiner: str,
    x: Any,
    axis: Any,
    keepdims: Any,
    mode: _Mode,
    flush: Any,
    propagate_nan: Any = False,
) -> Tile:
    value = _operand({"add": "sum", "mul": "prod"}.get(combiner, combiner), x)
    rank = len(value.shape)
    axes = range(rank) if axis is None else shapes.distinct_axes(integers("axis", axis), rank)
    attrs = float_attrs(value.dtype, mode, DIRECTED, flush)

    def flushed(tile: Value) -> Value:
        return ops.apply("mul", tile, 1, flush=True) if attrs["flush"] else tile

    if attrs["rounding"]:
        result = value
        for along in axes:
            [total] = ops.reduce_with(_applying(combiner, attrs), [result], along)
            result = ops.reshape(total, shapes.replaced(result.shape, along, 1))
        return _shaped(result, value, axes, keepdims)
    result = tiles.reduce(
        combiner, flushed(value), axes, propagate_nan=flag("propagate_nan", propagate_nan)
    )
    return _shaped(flushed(result), value, axes, keepdims)


@operation
def sum(
    x: Tile,
    /,
    axis: Any = None,
    *,
    keepdims: bool = False,
    rounding_mode: _Mode = None,
    flush_to_zero: bool = False,
) -> Tile:
    """The sum along some axes, or all."""
    return _reduce("add", x, axis, keepdims, rounding_mode, flush_to_zero)


@operation
def prod(
    x: Tile,
    /,
    axis: Any = None,
    *,
    keepdims: bool = False,
    rounding_mode: _Mode = None,
    flush_to_zero: bool = False,
) -> Tile:
    """The product along some axes, or all."""
    return _reduce("mul", x, axis, keepdims, rounding_mode, flush_to_zero)


@operation
def max(
    x: Tile,
    /,
    axis: Any = None,
    *,
    keepdims: bool = False,
    flush_to_zero: bool = False,
    propagate_nan: bool = False,
) -> Tile:
    """The greatest element along some axes, or all. A NaN loses unless `propagate_nan` is set."""
    return _reduce("max", x, axis, keepdims, None, flush_to_zero, propagate_nan)


@operation
def min(
    x: Tile,
    /,
    axis: Any = None,
    *,
    keepdims: bool = False,
    flush_to_zero: bool = False,
    propagate_nan: bool = False,
) -> Tile:
    """The least element along some axes, or all. A NaN loses unless `propagate_nan` is set."""
    return _reduce("min", x, axis, keepdims, None, flush_to_zero, propagate_nan)


def _locate(combiner: str, x: Any, axis: Any, keepdims: Any, propagate_nan: Any) -> Tile:
    value = _operand(f"arg{combiner}", x)
    searched = ops.reshape(value, (math.prod(value.shape),)) if axis is None else value
    along = 0 if axis is None else _axis(axis, value)
    found = tiles.first_extremum(
        combiner, searched, along, "i32", flag("propagate_nan", propagate_nan)
    )
    return _shaped(found, value, range(len(value.shape)) if axis is None else [along], keepdims)


@operation
def argmax(
    x: Tile, /, axis: int | None = None, *, keepdims: bool = False, propagate_nan: bool = False
) -> Tile:
    """The lowest index of the greatest element along an axis, or in the flattened tile."""
    return _locate("max", x, axis, keepdims, propagate_nan)


@operation
def argmin(
    x: Tile, /, axis: int | None = None, *, keepdims: bool = False, propagate_nan: bool = False
) -> Tile:
    """The lowest index of the least element along an axis, or in the flattened tile."""
    return _locate("min", x, axis, keepdims, propagate_nan)


def _accumulate(opcode: str, x: Any, axis: Any, reverse: Any, mode: _Mode, flush: Any) -> Tile:
    value = _operand("cumsum" if opcode == "add" else "cumprod", x)
    attrs = float_attrs(value.dtype, mode, DIRECTED, flush)
    along, reverse = _axis(axis, value), flag("reverse", reverse)
    if not attrs["rounding"] and not attrs["flush"]:
        return Tile(ops.scan(opcode, value, along, reverse=reverse))
    wide = ops.cast(value, "f32") if value.dtype in ("f16", "bf16") else value
    [result] = ops.scan_with(_applying(opcode, attrs), [wide], along, reverse)
    return Tile(ops.cast(result, value.dtype, rounding=attrs["rounding"]))


@operation
def cumsum(
    x: Tile,
    /,
    axis: int = 0,
    *,
    reverse: bool = False,
    rounding_mode: _Mode = None,
    flush_to_zero: bool = False,
) -> Tile:
    """The running sum along an axis."""
    return _accumulate("add", x, axis, reverse, rounding_mode, flush_to_zero)


@operation
def cumprod(
    x: Tile,
    /,
    axis: int = 0,
    *,
    reverse: bool = False,
    rounding_mode: _Mode = None,
    flush_to_zero: bool = False,
) -> Tile:
    """The running product along an axis."""
    return _accumulate("mul", x, axis, reverse, rounding_mode, flush_to_zero)


def _custom(name: str, x: Any, func: Any, identity: Any) -> tuple[list[Value], ops.Combiner]:
    """The operands, in one shape, and the user's function as a combiner."""
    refuse_in_combiner("another reduction or scan")
    builder = kernel_builder()
    frame = builder.frame
    values = [value_of(item) for item in as_tuple(x)]
    identities = as_tuple(identity)
    if (
        not values
        or len(identities) != len(values)
        or not all(is_number(plain(i)) for i in identities)
    ):
        raise TypeMistake(f"{name}() needs a constant identity for each of {x!r}, not {identity!r}")

    def combine(left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
        with builder.setting("combining", name):
            results = as_tuple(calls.call(func, [Tile(v) for v in (*left, *right)], {}, frame))
        if len(results) != len(left):
            raise TypeMistake(f"the function must give {len(left)} values, not {len(results)}")
        joined = [
            implicitly_cast("its result", r, v.dtype) for r, v in zip(results, left, strict=True)
        ]
        if any(value.shape for value in joined):
            raise TypeMistake(f"the function given to {name}() must give scalars, not {results!r}")
        return joined

    shape = shapes.common_shape(*(value.shape for value in values))
    return [ops.broadcast(value, shape) for value in values], combine


@operation
def reduce(x: Any, /, axis: int, func: Any, identity: Any, *, keepdims: bool = False) -> Any:
    """Reduce a tile, or a tuple of them, with an associative function."""
    values, combine = _custom("reduce", x, func, identity)
    along = _axis(axis, values[0])
    totals = ops.reduce_with(combine, values, along)
    results = [_shaped(r, values[0], [along], keepdims) for r in totals]
    return tuple(results) if isinstance(x, tuple) else results[0]


@operation
def scan(x: Any, /, axis: int, func: Any, identity: Any, *, reverse: bool = False) -> Any:
    """The inclusive scan of a tile, or a tuple of them, with an associative function."""
    values, combine = _custom("scan", x, func, identity)
    results = ops.scan_with(combine, values, _axis(axis, values[0]), flag("reverse", reverse))
    return tuple(map(Tile, results)) if isinstance(x, tuple) else Tile(results[0])
