"""The axes of a tensor, and how those of several operands meet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tilewright._frontend.builder import DYNAMIC, Shape, Type, Value
from tilewright._frontend.elements import INDEX
from tilewright._frontend.errors import TypeMistake
from tilewright.pypto._scalar import Extent, Scalar, are_equal, greatest, least, require

_LARGEST_BOUND = (1 << 31) - 1


@dataclass(frozen=True, eq=False)
class Axis:
    size: Extent  # as the tensor's shape shows it
    valid: Extent  # how much of that exists: less in a tail
    bound: int  # in the IR's type

    @staticmethod
    def of(size: Extent, valid: Extent | None = None) -> "Axis":
        most = greatest(size)
        bound = int(most) if 1 <= most <= _LARGEST_BOUND else DYNAMIC
        return Axis(size, size if valid is None else valid, bound)

    @property
    def is_unit(self) -> bool:
        return are_equal(self.size, 1)


Axes = tuple[Axis, ...]
UNIT = Axis(1, 1, 1)
# A size that is visible nowhere, and so has to be measured.
_VARYING = Scalar(Value(Type(INDEX)))


def sizes(axes: Sequence[Axis]) -> list[Extent]:
    return [axis.size for axis in axes]


def shown(axes: Sequence[Axis]) -> str:
    return f"[{', '.join('?' if isinstance(a.size, Scalar) else str(a.size) for a in axes)}]"


def in_ir(axes: Axes) -> Axes:
    """The IR has no tensor of rank 0."""
    return axes or (UNIT,)


def bounds(axes: Axes) -> Shape:
    return tuple(axis.bound for axis in in_ir(axes))


def padded(axes: Axes, rank: int) -> Axes:
    return (UNIT,) * (rank - len(axes)) + axes


def matched(a: Axis, b: Axis, mismatch: str) -> Axis:
    """Two axes agree in their sizes or in their valid extents. The lesser of each counts."""
    if not are_equal(a.size, b.size) and not are_equal(a.valid, b.valid):
        if not isinstance(a.size, Scalar) and not isinstance(b.size, Scalar):
            raise TypeMistake(mismatch)
        agree: Any = (a.size == b.size) | (a.valid == b.valid)
        require(agree, mismatch)
    static = [size for size in (a.size, b.size) if not isinstance(size, Scalar)]
    bound = min((x.bound for x in (a, b) if x.bound != DYNAMIC), default=DYNAMIC)
    return Axis(min(static, default=a.size), least(a.valid, b.valid), bound)


def generalised(a: Axis, b: Axis) -> Axis:
    """`a`, as it is seen where a variable may have either. Static sizes have to be equal."""
    is_dynamic = isinstance(a.size, Scalar) or isinstance(b.size, Scalar)
    if not are_equal(a.size, b.size) and (not is_dynamic or a.is_unit or b.is_unit):
        return a
    bound = DYNAMIC if DYNAMIC in (a.bound, b.bound) else max(a.bound, b.bound)
    return Axis(a.size if are_equal(a.size, b.size) else _VARYING, a.valid, bound)


def _broadcast(a: Axis, b: Axis, mismatch: str) -> Axis:
    if a.is_unit == b.is_unit:
        return matched(a, b, mismatch)
    unit, other = (a, b) if a.is_unit else (b, a)
    return other if are_equal(unit.valid, 1) else replace(other, valid=other.valid * unit.valid)


def common_axes(*operands: Axes) -> Axes:
    """By NumPy's rule. Only an axis that is 1 at compile time is repeated."""
    rank = max(map(len, operands), default=0)
    mismatch = f"the shapes {' and '.join(map(shown, operands))} cannot be broadcast together"
    found = padded(operands[0], rank) if operands else ()
    for axes in operands[1:]:
        pairs = zip(found, padded(axes, rank), strict=True)
        found = tuple(_broadcast(a, b, mismatch) for a, b in pairs)
    return found


def fitted_axes(axes: Axes, target: Axes, mismatch: str) -> Axes:
    """Of a value that is broadcast to a target, which itself cannot grow."""
    extra = max(len(axes) - len(target), 0)
    if not all(axis.is_unit for axis in axes[:extra]):
        raise TypeMistake(mismatch)
    pairs = zip(padded(axes[extra:], len(target)), target, strict=True)
    return tuple((_broadcast if a.is_unit else matched)(a, b, mismatch) for a, b in pairs)
