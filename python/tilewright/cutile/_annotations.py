"""Annotations on a kernel's parameters."""

import inspect
import typing
from dataclasses import dataclass
from types import FunctionType
from typing import Annotated, Any, TypeVar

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
    """Gives the dtype of an array's shape and strides."""

    index_dtype: DType = int32

    def __post_init__(self) -> None:
        _check_index_dtype(self.index_dtype)


Constant = Annotated[_T, ConstantAnnotation()]
ScalarInt64 = Annotated[_T, ScalarAnnotation(int64)]
IndexedWithInt64 = Annotated[_T, ArrayAnnotation(int64)]


@dataclass(frozen=True)
class Hint:
    """What an annotation says of one argument."""

    is_constant: bool = False
    scalar: ScalarAnnotation | None = None
    array: ArrayAnnotation = ArrayAnnotation()
    # For a tuple: a hint for each item, or one for all.
    items: "tuple[Hint, ...] | Hint | None" = None

    def item(self, position: int) -> "Hint":
        if self.is_constant or self.items is None:
            return self
        return self.items[position] if isinstance(self.items, tuple) else self.items

    def constants(self) -> Any:
        """In the form that the dispatcher takes."""
        if self.is_constant or self.items is None:
            return self.is_constant
        if isinstance(self.items, Hint):
            return self.items.constants() is True
        return tuple(item.constants() for item in self.items)


def _hint(annotation: Any) -> Hint:
    marks = {type(mark): mark for mark in getattr(annotation, "__metadata__", ())}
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
        annotation = parameter.annotation
        if isinstance(annotation, str):
            annotation = eval(annotation, function.__globals__)
        hints[name] = _hint(annotation)
    return hints
