"""Run-time loops."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from tilewright._frontend.builder import Value
from tilewright._frontend.elements import category
from tilewright._frontend.errors import SyntaxMistake, TypeMistake
from tilewright._frontend.language import Range
from tilewright._frontend.merging import as_python, is_number
from tilewright.pypto._arguments import integer
from tilewright.pypto._axes import Axis, bounds, generalised, padded
from tilewright.pypto._elementwise import common_dtype
from tilewright.pypto._primitives import broadcast
from tilewright.pypto._scalar import Extent, Scalar, dtype_of, natural, require, value_of
from tilewright.pypto._tensor import Tensor, indices


class LoopIndex(Scalar):
    def __init__(self, index: Scalar, trip: Scalar, trips: Extent) -> None:
        super().__init__(index._value)
        self._trip, self._trips = trip, trips


@dataclass(frozen=True, eq=False)
class Loop(Range):
    """The IR counts its trips, from 0."""

    first: Extent = 0
    stride: Extent = 1
    trips: Extent = 0

    def __repr__(self) -> str:
        return "<run-time loop>"

    def __iter__(self) -> Iterator[Any]:
        raise SyntaxMistake(
            "a run-time loop can only be the whole iterable of a `for` statement, in the kernel or "
            "in a function or method that it calls directly, not through `__call__` or a library"
        )

    def index(self, counter: Value) -> LoopIndex:
        trip = Scalar(natural(counter, self.trips, less=1))
        return LoopIndex(self.first + trip * self.stride, trip, self.trips)


def loop(*bounds: Any, name: str = "", idx_name: str = "", submit_before_loop: bool = False) -> Any:
    """What a `for` loops over at run time. The bounds are those of `range`.

    Its trips run in parallel if they are proved independent, unless `submit_before_loop` is set.
    `name` and `idx_name` are labels.
    """
    if not 1 <= len(bounds) <= 3:
        raise TypeMistake(f"a loop takes 1 to 3 bounds, not {len(bounds)}")
    given = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    start, end, step = (integer("each bound of a loop", bound) for bound in given)
    require(step != 0, "the step of a loop cannot be 0")
    if not isinstance(name, str) or not isinstance(idx_name, str):
        raise TypeMistake(f"name and idx_name must be strings, not {name!r} and {idx_name!r}")
    if isinstance(step, Scalar) or step < 0:
        trips = -((start - end) // step)
    else:
        trips = end - start if step == 1 else (end - start + step - 1) // step
    attrs: dict[str, Any] = {"ordered": bool(submit_before_loop)}
    if name or idx_name:
        attrs["text"] = name or idx_name
    zero, count, one = indices([0, trips, 1])
    return Loop(zero, count, one, attrs, start, step, trips)


def _loop_index(index: Any) -> LoopIndex:
    if not isinstance(index, LoopIndex):
        raise TypeMistake(f"expected the index of a pypto.loop, not {index!r}")
    return index


def is_loop_begin(index: Scalar) -> Any:
    """Whether this is the first trip of the loop whose index is given."""
    return _loop_index(index)._trip == 0


def is_loop_end(index: Scalar) -> Any:
    """Whether this is the last trip of the loop whose index is given."""
    found = _loop_index(index)
    return found._trip == found._trips - 1


def widened(initial: Any, later: Any) -> Any:
    """So that `total = 0` can start a sum of tensors, or of floats."""
    initial, later = as_python(initial), as_python(later)
    if not all(isinstance(x, Tensor | Scalar) or is_number(x) for x in (initial, later)):
        return None
    if not isinstance(later, Tensor):
        if isinstance(initial, Tensor) or category(dtype_of(later)) <= category(dtype_of(initial)):
            return None
        wider = Scalar(value_of(initial, dtype_of(later)))
        wider._class = None
        return wider
    if common_dtype(initial, later) != later._element:
        return None
    before = initial._axes if isinstance(initial, Tensor) else ()
    if len(before) > later.ndim:
        return None
    axes = tuple(map(_widened_axis, padded(before, later.ndim), later._axes))
    if any(isinstance(axis.size, Scalar) and not axis.size._value.is_visible for axis in axes):
        return None
    is_same = isinstance(initial, Tensor) and initial._element == later._element
    if is_same and bounds(axes) == bounds(before) and len(axes) == len(before):
        return None
    return broadcast(initial, later._element, axes)


def _widened_axis(initial: Axis, later: Axis) -> Axis:
    if initial.is_unit:
        return Axis(later.size, later.size * initial.valid, later.bound)
    return replace(initial, bound=generalised(initial, later).bound)
