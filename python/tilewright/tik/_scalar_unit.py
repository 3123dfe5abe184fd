"""Instructions on Scalars."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tilewright._chips import Generation
from tilewright._frontend import ops
from tilewright._frontend.builder import Value
from tilewright._frontend.elements import INDEX
from tilewright.tik._call import Call, Family, define_method
from tilewright.tik._conversion import Conversion, mode_named
from tilewright.tik._dtypes import NAMES, everywhere
from tilewright.tik._expr import Expr, bit_length
from tilewright.tik._scalar import Scalar

_CONVERSIONS = {
    ("i32", "f32"): "none",
    ("f32", "i32"): "round floor ceil away-zero to-zero odd",
    ("f16", "f32"): "none",
    ("f32", "f16"): "none odd",
}


@dataclass(frozen=True)
class _ScalarConversion:
    """Two modes mean something else here than in the vector unit."""

    dtype: str
    mode: str

    def __call__(self, x: Value) -> Value:
        def rounded(y: Value, mode: str) -> Value:
            return Conversion(self.dtype, mode)(y)

        if self.mode == "away-zero":  # whatever the fraction
            return ops.select(ops.apply("lt", x, 0), rounded(x, "floor"), rounded(x, "ceil"))
        if self.mode != "odd":
            return rounded(x, self.mode)
        # To the nearest, with ties to odd. Only at a tie is the even result's mirror image exact.
        even = rounded(x, "round")
        mirrored = ops.apply("add", x, ops.apply("sub", x, ops.cast(even, x.dtype)))
        other = rounded(mirrored, "round")
        return ops.select(ops.apply("eq", ops.cast(other, x.dtype), mirrored), other, even)


def _square_root(x: Value) -> Value:
    magnitude = ops.apply("abs", x)
    if x.dtype != INDEX:
        return ops.apply("sqrt", magnitude)
    magnitude = ops.cast(magnitude, "u64")
    root = ops.cast(ops.apply("sqrt", ops.cast(magnitude, "f64")), "u64")
    # Rounding to a double can carry a number up to the next square.
    is_over = ops.apply("gt", ops.apply("mul", root, root), magnitude)
    return ops.cast(ops.apply("sub", root, ops.cast(is_over, "u64")), INDEX)


def _count_ones(x: Value) -> Value:
    bits = ops.apply("shr", ops.broadcast(x, (64,)), ops.iota(x.dtype, 64))
    return ops.reduce("add", ops.apply("and", bits, 1), 0)


def _count_zeros(x: Value) -> Value:
    return _count_ones(ops.apply("not", x))


def _count_leading_zeros(x: Value) -> Value:
    return ops.cast(ops.apply("sub", ops.index(64), bit_length(x)), x.dtype)


def _target(call: Call, dst: Any, dtypes: str) -> Scalar:
    if not isinstance(dst, Scalar):
        call.refuse(f"dst must be a Scalar, not {dst!r}")
    call.require_dtype("dst", dst._element, everywhere(dtypes))
    return dst


class ScalarUnit(Family):
    def scalar_conv(self, round_mode: str, dst: Scalar, src: Scalar) -> None:
        """Convert a Scalar's value. Here "away-zero" takes 1.2 to 2, and "odd" only breaks ties."""
        call = Call(self._recorder, "scalar_conv")
        call.require_chip(Generation.ASCEND_910)
        dtype = _target(call, dst, "f16 f32 i32")._element
        if not isinstance(src, Expr) or (src._element, dtype) not in _CONVERSIONS:
            pairs = ", ".join(f"{NAMES[a]} to {NAMES[b]}" for a, b in _CONVERSIONS)
            call.refuse(f"there is no conversion from {src!r} to {dst!r}, only {pairs}")
        modes = _CONVERSIONS[src._element, dtype].split()
        mode = call.choice("round_mode", mode_named(call, round_mode), modes)
        dst._assign(call, Expr(_ScalarConversion(dtype, mode), dtype, src))


def _instruction(name: str, op: str | Callable[..., Value], dtypes: str) -> Callable[..., None]:
    def record(family: Family, dst: Scalar, **sources: Any) -> None:
        call = Call(family._recorder, name)
        dtype = _target(call, dst, dtypes)._element
        operands = [call.scalar(role, source, dtype) for role, source in sources.items()]
        dst._assign(call, Expr(op, dtype, *operands))

    def unary(self: Family, dst: Scalar, src: Any) -> None:
        record(self, dst, src=src)

    def binary(self: Family, dst: Scalar, src0: Any, src1: Any) -> None:
        record(self, dst, src0=src0, src1=src1)

    return binary if op in ("max", "min") else unary


_INSTRUCTIONS: dict[str, tuple[str | Callable[..., Value], str, str]] = {
    "scalar_abs": ("abs", "i64", "|src|"),
    "scalar_sqrt": (_square_root, "i64 f32", "the square root of |src|"),
    "scalar_max": ("max", "i64", "max(src0, src1)"),
    "scalar_min": ("min", "i64", "min(src0, src1)"),
    "scalar_countbit0": (_count_zeros, "u64", "the number of bits of src that are 0"),
    "scalar_countbit1": (_count_ones, "u64", "the number of bits of src that are 1"),
    "scalar_countleading0": (_count_leading_zeros, "u64", "the number of leading zeros in src"),
}

for _name, (_op, _dtypes, _meaning) in _INSTRUCTIONS.items():
    define_method(ScalarUnit, _name, _instruction(_name, _op, _dtypes), f"dst = {_meaning}.")
