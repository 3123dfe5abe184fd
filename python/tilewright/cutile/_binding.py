"""Turns the arguments of a launch into the parameters of one compiled version of a kernel."""

import dataclasses
from typing import Any

import numpy as np

from tilewright._frontend import elements, merging
from tilewright._frontend.errors import LaunchMistake, TypeMistake
from tilewright._frontend.language import Language
from tilewright._frontend.parameters import Parameters, description_of
from tilewright.cutile._annotations import Hint
from tilewright.cutile._array import Array, ArrayList
from tilewright.cutile._records import check_class
from tilewright.cutile._tile import Tile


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
            return _array_list(
                name, [self._bind(f"{name}[{i}]", hint, x) for i, x in enumerate(argument)]
            )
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
        index_dtype = hint.array.index_dtype._element
        if found.is_large and index_dtype == "i32":
            raise LaunchMistake(
                f"{name} is too large for int32 indices; annotate it IndexedWithInt64"
            )
        strides = [8 * stride // elements.bits(found.dtype) for stride in found.strides]
        known_shape, known_strides = hint.array._known(found.shape, strides)
        # In an export, which takes contiguous arrays, a stride fixes the extents after it.
        is_static = (n is not None or any(known_strides[:i]) for i, n in enumerate(known_shape))
        value = self._parameters.array(is_static, is_narrow=index_dtype == "i32")
        return Array(value, index_dtype, known_shape, known_strides)

    def _bind_record(self, name: str, hint: Hint, record: Any) -> Any:
        check_class(type(record))
        fields = [field.name for field in dataclasses.fields(record)]
        values = [self._bind(f"{name}.{field}", hint, getattr(record, field)) for field in fields]
        return merging.with_fields(object.__new__(type(record)), fields, values)


def _as_python(argument: Any) -> Any:
    return argument.item() if isinstance(argument, np.generic) else argument


def _array_list(name: str, arrays: list[Any]) -> ArrayList:
    if not arrays or not all(isinstance(array, Array) for array in arrays):
        raise LaunchMistake(f"the list {name} must hold one or more arrays, and nothing else")
    for position, array in enumerate(arrays):
        if (array._value.type, array._split()[0]) != (arrays[0]._value.type, arrays[0]._split()[0]):
            raise LaunchMistake(
                f"the arrays of a list must agree in dtype, rank and static extents, but {name}[0] "
                f"is {arrays[0]!r} and {name}[{position}] is {array!r}"
            )
    return ArrayList(arrays)


def _scalar_dtype(name: str, hint: Hint, narrowest: str, argument: Any) -> str:
    if narrowest in ("i1", "f64"):
        return "f32" if narrowest == "f64" else narrowest
    dtype = hint.scalar.dtype._element if hint.scalar else "i32"
    if narrowest not in ("i32", dtype):
        advice = "; annotate it ScalarInt64" if narrowest == "i64" else ""
        raise LaunchMistake(f"{name} is {argument}, which does not fit in int{dtype[1:]}{advice}")
    return dtype
