"""Turns the arguments of a launch into the parameters of one compiled version of a kernel."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright._frontend import elements, merging
from tilewright._frontend.builder import Value, array_type
from tilewright._frontend.errors import LaunchMistake, TypeMistake
from tilewright._frontend.language import Language
from tilewright._frontend.parameters import Description, Parameters, description_of
from tilewright.cutile._annotations import Hint
from tilewright.cutile._array import Array, ArrayList, FixedArrayList
from tilewright.cutile._records import check_class
from tilewright.cutile._tile import Tile


class FixedLength(tuple[Any, ...]):
    """Stands for a list whose length is to be compiled in."""


class Binding:
    def __init__(
        self,
        language: Language,
        parameters: Parameters,
        hints: dict[str, Hint],
        arguments: tuple[Any, ...],
    ) -> None:
        self._language = language
        self._parameters = parameters
        pairs = zip(hints.items(), arguments, strict=True)
        self.values = [self._bind(name, hint, argument) for (name, hint), argument in pairs]

    def _bind(self, name: str, hint: Hint, argument: Any) -> Any:
        if isinstance(argument, FixedLength) and not hint.is_constant:
            _check_list(name, hint, argument)
            return FixedArrayList(
                [self._bind(f"{name}[{i}]", hint, x) for i, x in enumerate(argument)]
            )
        if isinstance(hint.items, tuple) and (
            not isinstance(argument, tuple) or len(argument) != len(hint.items)
        ):
            raise LaunchMistake(
                f"{name} is annotated as a tuple of {len(hint.items)}, but is {argument!r}"
            )
        if isinstance(argument, tuple):
            if hasattr(argument, "_fields"):
                raise LaunchMistake(f"{name} is a {type(argument).__name__}; pass a plain tuple")
            return tuple(
                self._bind(f"{name}[{i}]", hint.item(i), x) for i, x in enumerate(argument)
            )
        if hint.is_constant:
            try:
                return self._language.admit(_as_python(argument))
            except TypeMistake as mistake:
                raise LaunchMistake(
                    f"{name} is annotated as Constant, but {mistake.message}"
                ) from None
        if isinstance(argument, list):
            items, like = _check_list(name, hint, argument)
            self._parameters.next(name)
            return ArrayList(self._parameters.array_list(items), like)
        if hint.has_static_axes and not ((found := description_of(argument)) and found.is_array):
            raise LaunchMistake(f"{name} is annotated as an array, but is {argument!r}")
        if merging.is_record(argument):
            return self._bind_record(name, hint, argument)
        found = self._parameters.next(name)
        if found.dtype is None:
            raise LaunchMistake(
                f"{name} is {argument!r}, but only arrays and numbers of up to 64 bits can be "
                "passed at run time; annotate anything else as Constant"
            )
        if not found.is_array:
            return Tile(self._parameters.scalar(_scalar_dtype(name, hint, found.dtype, argument)))
        like = _array_like(name, hint, found)
        # In an export, which takes contiguous arrays, a stride fixes the extents after it.
        is_static = (
            n is not None or any(like._known_strides[:i]) for i, n in enumerate(like._known_shape)
        )
        value = self._parameters.array(is_static, is_narrow=like._index_dtype == "i32")
        return like._rebuilt([value])

    def _bind_record(self, name: str, hint: Hint, record: Any) -> Any:
        check_class(type(record))
        fields = [field.name for field in dataclasses.fields(record)]
        values = [self._bind(f"{name}.{field}", hint, getattr(record, field)) for field in fields]
        return merging.with_fields(object.__new__(type(record)), fields, values)


def _as_python(argument: Any) -> Any:
    return argument.item() if isinstance(argument, np.generic) else argument


def _array_like(name: str, hint: Hint, found: Description) -> Array:
    """What the kernel knows of such an array. Its value is not in the IR."""
    index_dtype, dtype = hint.array.index_dtype._element, str(found.dtype)
    if found.is_large and index_dtype == "i32":
        raise LaunchMistake(f"{name} is too large for int32 indices; annotate it IndexedWithInt64")
    strides = [8 * stride // elements.bits(dtype) for stride in found.strides]
    value = Value(array_type(dtype, len(found.shape)))
    return Array(value, index_dtype, *hint.array._known(found.shape, strides))


def _check_list(name: str, hint: Hint, arrays: Sequence[Any]) -> tuple[list[Description], Array]:
    """Gives each item's description, and what the kernel knows of them all."""
    items = [found for found in map(description_of, arrays) if found and found.is_array]
    if not items or len(items) < len(arrays):
        raise LaunchMistake(f"the list {name} must hold one or more arrays, and nothing else")
    first = _array_like(f"{name}[0]", hint, items[0])
    for position, found in enumerate(items):
        array = _array_like(f"{name}[{position}]", hint, found)
        if (array._value.type, array._split()[0]) != (first._value.type, first._split()[0]):
            raise LaunchMistake(
                f"the arrays of a list must agree in dtype, rank and static extents, but {name}[0] "
                f"is {first!r} and {name}[{position}] is {array!r}"
            )
    return items, first


def _scalar_dtype(name: str, hint: Hint, narrowest: str, argument: Any) -> str:
    if narrowest in ("i1", "f64"):
        return "f32" if narrowest == "f64" else narrowest
    dtype = hint.scalar.dtype._element if hint.scalar else "i32"
    if narrowest not in ("i32", dtype):
        advice = "; annotate it ScalarInt64" if narrowest == "i64" else ""
        raise LaunchMistake(f"{name} is {argument}, which does not fit in int{dtype[1:]}{advice}")
    return dtype
