"""Annotations on a kernel's parameters."""

import inspect
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Annotated, Any, TypeVar

from tilewright._frontend.errors import LaunchMistake, TypeMistake
from tilewright._frontend.shapes import distinct_axes
from tilewright._frontend.source import annotation_of
from tilewright.cutile._array import Known
from tilewright.cutile._datatype import DType, int32, int64

_T = TypeVar("_T")


def _check_index_dtype(dtype: Any) -> None:
    if dtype not in (int32, int64):
        raise ValueError(f"the dtype must be int32 or int64, not {dtype!r}")


@dataclass(frozen=True)
class ConstantAnnotation:
    """Marks a parameter whose value is compiled into the kernel."""


@dataclass(frozen=True)
class ScalarAnnotation:
    """Gives the dtype of an integer parameter."""

    dtype: DType

    def __post_init__(self) -> None:
        _check_index_dtype(self.dtype)


@dataclass(frozen=True)
class ArrayAnnotation:
    """Gives the dtype of an array's shape and strides, and those that are compiled in."""

    index_dtype: DType = int32
    static_shape_dims: tuple[int, ...] = ()
    static_stride_dims: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        _check_index_dtype(self.index_dtype)
        for axis in (*self.static_shape_dims, *self.static_stride_dims):
            if type(axis) is not int:
                raise TypeError(f"a static axis must be an int, not {axis!r}")

    def _known(self, shape: Sequence[int], strides: Sequence[int]) -> tuple[Known, Known]:
        return _picked(shape, self.static_shape_dims), _picked(strides, self.static_stride_dims)


def _picked(numbers: Sequence[int], axes: Sequence[int]) -> Known:
    try:
        chosen = distinct_axes(axes, len(numbers))
    except TypeMistake as mistake:
        raise LaunchMistake(f"in an ArrayAnnotation, {mistake.message}") from None
    return tuple(number if axis in chosen else None for axis, number in enumerate(numbers))


@dataclass(frozen=True)
class ListAnnotation:
    """Gives the annotation of the arrays in a list."""

    element: Any


Constant = Annotated[_T, ConstantAnnotation()]
ScalarInt64 = Annotated[_T, ScalarAnnotation(int64)]
IndexedWithInt64 = Annotated[_T, ArrayAnnotation(int64)]


@dataclass(frozen=True)
class _StaticAxes:
    """Tells the dispatcher which extents and strides select the code."""

    array: ArrayAnnotation
    keeps_lists = True

    def __call__(self, shape: Sequence[int], strides: Sequence[int]) -> tuple[Known, Known]:
        return self.array._known(shape, strides)


@dataclass(frozen=True)
class Hint:
    """What an annotation says of one argument."""

    is_constant: bool = False
    scalar: ScalarAnnotation | None = None
    array: ArrayAnnotation = ArrayAnnotation()
    # For a tuple: a hint for each item, or one for all.
    items: "tuple[Hint, ...] | Hint | None" = None

    @property
    def has_static_axes(self) -> bool:
        return bool(self.array.static_shape_dims or self.array.static_stride_dims)

    def item(self, position: int) -> "Hint":
        if self.is_constant or self.items is None:
            return self
        return self.items[position] if isinstance(self.items, tuple) else self.items

    def constants(self) -> Any:
        """In the form that the dispatcher takes."""
        if self.has_static_axes:
            return _StaticAxes(self.array)
        if self.is_constant or self.items is None:
            return self.is_constant
        if isinstance(self.items, Hint):
            return [self.items.constants()]
        return tuple(item.constants() for item in self.items)


def _hint(annotation: Any) -> Hint:
    marks = {type(mark): mark for mark in getattr(annotation, "__metadata__", ())}
    if ListAnnotation in marks:
        element = marks[ListAnnotation].element
        return Hint(array=element) if isinstance(element, ArrayAnnotation) else _hint(element)
    base = annotation.__origin__ if marks else annotation
    parts = typing.get_args(base) if typing.get_origin(base) is tuple else None
    items = None if parts is None else _hint(parts[0]) if ... in parts else tuple(map(_hint, parts))
    return Hint(
        ConstantAnnotation in marks,
        marks.get(ScalarAnnotation),
        marks.get(ArrayAnnotation, ArrayAnnotation()),
        items,
    )


def parameter_hints(function: FunctionType) -> dict[str, Hint]:
    hints = {}
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            raise TypeError(f"a kernel's parameters must be positional, but {parameter} is not")
        hints[name] = _hint(annotation_of(parameter, function))
    return hints
