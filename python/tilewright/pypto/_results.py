"""What a kernel returns, or leaves in a list that it was passed.

Each tensor is an array that the host makes, and the kernel fills.
"""

import copy
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilewright import _native
from tilewright._frontend import elements, guards, keys, merging, natively, ops, recording
from tilewright._frontend.builder import DYNAMIC, Value, array_type
from tilewright._frontend.errors import LaunchMistake, TypeMistake
from tilewright._frontend.language import Symbolic
from tilewright._numpy_types import numpy_type
from tilewright.pypto._binding import Binding, Getter
from tilewright.pypto._context import kernel_builder
from tilewright.pypto._primitives import broadcast
from tilewright.pypto._scalar import Recipe, Scalar, are_equal, recipe_of
from tilewright.pypto._tensor import Tensor, assign


@dataclass(frozen=True)
class _Output:
    position: int
    dtype: str
    sizes: list[Recipe]
    has_tail: bool


class _Outside(weakref.ref[Any]):
    pass


@dataclass(frozen=True)
class _Passed:
    get: Getter


@dataclass(frozen=True)
class _Number:
    output: _Output


@dataclass(frozen=True)
class _Instance:
    """An object that the kernel made, of which each launch gives a new one."""

    kind: type
    fields: dict[str, Any]


def _is_plain_instance(value: Any) -> bool:
    bases = type(value).__mro__[:-1]
    is_python = bool(bases) and all(map(keys.is_python_class, bases))
    return type(value) is SimpleNamespace or (is_python and not merging.is_record(value))


def _new_array(output: _Output, arguments: tuple[Any, ...], passed: Sequence[Any]) -> Any:
    shape = [size.compute(arguments) for size in output.sizes]
    dtype = numpy_type(output.dtype)
    torch = sys.modules.get("torch")
    model = next((x for x in passed if torch and isinstance(x, torch.Tensor)), None)
    if model is None:
        on_gpu = next((x for x in passed if hasattr(x, "__cuda_array_interface__")), None)
        return (np.zeros if output.has_tail else np.empty)(shape, dtype, like=on_gpu)
    make = model.new_zeros if output.has_tail else model.new_empty
    return make(shape, dtype=getattr(torch, dtype.name))


class Results:
    def __init__(self, returned: Any, parameter_count: int) -> None:
        self._parameter_count = parameter_count
        self._outputs: list[_Output] = []
        self._lists: list[tuple[Getter, list[Any]]] = []
        self._gives_numbers = False
        natively.use(returned)
        self._pattern = merging.transform(returned, self._stored)

    def add_lists(self, binding: Binding) -> None:
        def item(part: Any) -> Any:
            if id(part) in binding.sources:
                return _Passed(binding.sources[id(part)][1])
            self._gives_numbers |= isinstance(part, Scalar)
            return _Number(self._stored(part)) if isinstance(part, Scalar) else self._stored(part)

        for get, items in binding.changed_lists():
            natively.use(items)
            self._lists.append((get, merging.transform(items, item)))

    def _stored(self, part: Any) -> Any:
        if isinstance(part, Scalar):
            part = broadcast(part, part._value.dtype, ())
        if not isinstance(part, Tensor):
            if isinstance(part, Symbolic):
                raise TypeMistake(f"a kernel cannot return {part!r}")
            if kernel_builder().state.has_home(part) and _is_plain_instance(part):
                return _Instance(type(part), keys.fields_of(part))
            if kernel_builder().state.has_home(part) and isinstance(part, np.ndarray):
                return _Passed(lambda arguments: copy.copy(part))
            # An object that was passed or read lives as long as this code can run, and no longer.
            is_outside = kernel_builder().state.guards.reaches(part)
            is_weak = is_outside and guards.is_held_weakly(part)
            return _Outside(part) if is_weak else part
        sizes = [recipe for recipe in map(recipe_of, part.shape) if recipe]
        if len(sizes) < part.ndim:
            raise TypeMistake(
                f"the shape of the returned {part} must follow from the arguments' shapes and the "
                "scalar arguments; write to an argument instead"
            )
        position = len(self._outputs)
        array = kernel_builder().parameter(
            f"result {position}",
            array_type(part._element, part.ndim),
            alias_class=self._parameter_count + position,
            extents=tuple(size if isinstance(size, int) else DYNAMIC for size in part.shape),
        )
        strides: list[Value | int] = [*ops.strides(array)[:-1], elements.bits(part._element) // 8]
        assign(ops.view(array, 0, ops.dims(array) or [1], strides), (), part._read())
        has_tail = not all(are_equal(axis.valid, axis.size) for axis in part._axes)
        self._outputs.append(_Output(position, part._element, sizes, has_tail))
        return self._outputs[-1]

    @property
    def is_empty(self) -> bool:
        return self._pattern is None and not self._lists

    def new_arrays(self, arguments: tuple[Any, ...], passed: Sequence[Any]) -> list[Any]:
        """Under a graph they are made once, and each replay fills them."""
        arrays = [_new_array(output, arguments, passed) for output in self._outputs]
        if _native.recording() is not None:
            if self._gives_numbers:
                raise LaunchMistake(
                    "a graph cannot record a kernel that leaves a number in its caller's list, "
                    "since only a replay computes it; write it to a tensor"
                )
            for output, array in zip(self._outputs, arrays, strict=True):
                if output.has_tail:
                    recording.clear_at_replay(array)
        return arrays

    def deliver(self, arguments: tuple[Any, ...], arrays: Sequence[Any]) -> Any:
        """Changes the caller's lists, and gives what the kernel returns."""

        def filled(part: Any) -> Any:
            match part:
                case _Output(position):
                    return arrays[position]
                case _Number(output):
                    return arrays[output.position].item()
                case _Passed(get):
                    return get(arguments)
                case _Outside():
                    return part()
                case _Instance(kind, fields):
                    kind, *values = merging.transform([kind, *fields.values()], filled)
                    return merging.with_fields(kind.__new__(kind), list(fields), values)
            return part.copy() if type(part) in (list, dict, set) else part

        changes = [
            (
                get(arguments),
                [
                    x.get(arguments) if isinstance(x, _Passed) else merging.transform(x, filled)
                    for x in items
                ],
            )
            for get, items in self._lists
        ]
        for target, items in changes:
            list.__setitem__(target, slice(None), items)
        return merging.transform(self._pattern, filled)
