"""Functions of one float. Integers and bools become float32 first."""

from collections.abc import Collection
from typing import Any

from tilewright._frontend import elements, ops
from tilewright._frontend.errors import TypeMistake
from tilewright._frontend.merging import is_number
from tilewright.cutile._arguments import DIRECTED, arithmetic, float_attrs
from tilewright.cutile._numeric_semantics import RoundingMode
from tilewright.cutile._promotion import converted, value_of
from tilewright.cutile._tile import Scalar, Tile

_Mode = RoundingMode | None
_ACCURACIES = (RoundingMode.FULL, RoundingMode.APPROX)


def _apply(
    opcode: str,
    x: Any,
    mode: _Mode = None,
    modes: Collection[RoundingMode] = (),
    flush: bool = False,
) -> Any:
    dtype = arithmetic(opcode, value_of(x).dtype)
    dtype = dtype if elements.is_float(dtype) else "f32"
    attrs = float_attrs(dtype, mode, modes, flush)
    if is_number(x):
        return ops.apply(opcode, converted(x, "f64")).constant
    return Tile(ops.apply(opcode, converted(x, dtype), **attrs))


def _float_only(name: str, x: Any) -> Any:
    if not elements.is_float(arithmetic(name, value_of(x).dtype)):
        raise TypeMistake(f"{name}() needs a float, not {x!r}")
    return x


def exp(x: Scalar, /, *, rounding_mode: _Mode = None) -> Any:
    """e to the power x."""
    return _apply("exp", x, rounding_mode, _ACCURACIES)


def exp2(x: Scalar, /, *, flush_to_zero: bool = False) -> Any:
    """2 to the power x."""
    return _apply("exp2", x, flush=flush_to_zero)


def log(x: Scalar, /) -> Any:
    """The natural logarithm."""
    return _apply("log", x)


def log2(x: Scalar, /) -> Any:
    """The logarithm to base 2."""
    return _apply("log2", x)


def sqrt(x: Scalar, /, *, rounding_mode: _Mode = None, flush_to_zero: bool = False) -> Any:
    """The square root."""
    return _apply("sqrt", x, rounding_mode, (*DIRECTED, RoundingMode.APPROX), flush_to_zero)


def rsqrt(x: Scalar, /, *, flush_to_zero: bool = False) -> Any:
    """1 / sqrt(x)."""
    return _apply("rsqrt", x, flush=flush_to_zero)


def sin(x: Scalar, /) -> Any:
    """The sine of x radians."""
    return _apply("sin", x)


def cos(x: Scalar, /) -> Any:
    """The cosine of x radians."""
    return _apply("cos", x)


def tan(x: Scalar, /) -> Any:
    """The tangent of x radians."""
    return _apply("tan", x)


def sinh(x: Scalar, /) -> Any:
    """The hyperbolic sine."""
    return _apply("sinh", x)


def cosh(x: Scalar, /) -> Any:
    """The hyperbolic cosine."""
    return _apply("cosh", x)


def tanh(x: Scalar, /, *, rounding_mode: _Mode = None) -> Any:
    """The hyperbolic tangent."""
    return _apply("tanh", x, rounding_mode, _ACCURACIES)


def floor(x: Scalar, /) -> Any:
    """A float rounded down to a whole number."""
    return _apply("floor", _float_only("floor", x))


def ceil(x: Scalar, /) -> Any:
    """A float rounded up to a whole number."""
    return _apply("ceil", _float_only("ceil", x))


def isnan(x: Scalar, /) -> Any:
    """Whether a float is NaN."""
    return _float_only("isnan", x) != x
