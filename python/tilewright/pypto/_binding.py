"""Turns the arguments of a call into the parameters of one compiled version of a kernel."""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright import _native
from tilewright._frontend import elements, keys, ops
from tilewright._frontend.builder import Type
from tilewright._frontend.elements import BOOL, INDEX
from tilewright._frontend.errors import LaunchMistake
from tilewright._frontend.merging import as_python
from tilewright._frontend.parameters import Description, Parameters
from tilewright.pypto._aliases import Identity
from tilewright.pypto._axes import Axis
from tilewright.pypto._context import kernel_builder
from tilewright.pypto._dtypes import DataType
from tilewright.pypto._errors import NeedsConstants
from tilewright.pypto._scalar import FLOAT, Recipe, Scalar, natural
from tilewright.pypto._tensor import Annotation, Tensor, indices, valid_extents

# Finds one argument in the tuple of a call's.
Getter = Callable[[tuple[Any, ...]], Any]


def _row_stride(shape: Sequence[int], strides: Sequence[int]) -> int | None:
    """The bytes from element to element, if that is the same throughout in row-major order."""
    step = expected = strides[-1] if strides else 0
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        if stride != expected and size > 1:
            return None
        expected *= size
    return step


def _like(sequence: Any, items: list[Any], name: str, is_whole: bool) -> Any:
    """A tuple or a list of the same class."""
    kind = type(sequence)
    if kind in (tuple, list) or hasattr(kind, "n_sequence_fields"):
        return kind(items)
    if not keys.is_python_class(kind):  # such as torch.Size, which holds only real numbers
        if is_whole:
            raise NeedsConstants(frozenset([name]))
        return tuple(items)
    if keys.fields_of(sequence):
        raise LaunchMistake(f"{name} has attributes beside its items; pass those separately")
    if isinstance(sequence, tuple):
        return tuple.__new__(kind, items)
    made = list.__new__(kind)
    list.extend(made, items)
    return made


@dataclass
class Parameter:
    name: str
    annotation: Any
    is_constant: bool = False

    @functools.cached_property
    def _dynamic_axes(self) -> list[int]:
        shape = self.annotation.shape if isinstance(self.annotation, Annotation) else ()
        return [axis for axis, size in enumerate(shape) if size == -1]

    def _key(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> Hashable:
        static = [size for axis, size in enumerate(shape) if axis not in self._dynamic_axes]
        return *static, _row_stride(shape, strides)

    def rule(self) -> Any:
        """In the form that the dispatcher takes."""
        return self.is_constant or self._key

    def check(self, name: str, found: Description | None, argument: Any) -> None:
        wanted = self.annotation
        if wanted is int and not isinstance(as_python(argument), int):
            raise LaunchMistake(f"{name} is annotated as int, but is {argument!r}")
        if wanted is not Tensor and not isinstance(wanted, Annotation):
            return
        if found is None or not found.is_array:
            raise LaunchMistake(f"{name} is annotated as a Tensor, but is {argument!r}")
        if not isinstance(wanted, Annotation):
            return
        fits = not wanted.shape or (
            len(wanted.shape) == len(found.shape)
            and all(a in (-1, b) for a, b in zip(wanted.shape, found.shape, strict=True))
        )
        if not fits or wanted.dtype not in (None, DataType(found.dtype)):
            given = Annotation(found.shape, DataType(found.dtype))
            raise LaunchMistake(f"{name} is annotated as {wanted}, but the argument is {given}")


class Binding:
    def __init__(self, declared: Sequence[Parameter], arguments: tuple[Any, ...]) -> None:
        self.parameters = Parameters(arguments, (*(p.rule() for p in declared), True))
        # For each parameter of the IR.
        self.getters: list[Getter] = []
        # Each list among the arguments: the kernel's copy, and the items that it began with.
        self._lists: list[tuple[Getter, list[Any], list[Any]]] = []
        # By id: what stands for each argument, or for each of its items.
        self.sources: dict[int, tuple[Any, Getter]] = {}
        self._alias_classes: dict[Identity, tuple[int, Getter]] = {}
        self.values = [
            self._bind(parameter, parameter.name, operator.itemgetter(position), arguments)
            for position, parameter in enumerate(declared)
        ]

    def changed_lists(self) -> list[tuple[Getter, list[Any]]]:
        """Call it when the kernel has ended."""
        for _, now, _ in self._lists:
            kernel_builder().state.check_current(now)
        return [
            (get, list(now))
            for get, now, before in self._lists
            if len(now) != len(before) or not all(map(operator.is_, now, before))
        ]

    def are_one_object(self, a: Tensor, b: Tensor) -> Scalar | bool:
        """Only arguments that overlap can be, and for those each launch tells the kernel."""
        (first, get_a), (second, get_b) = (self._alias_classes[x._identity] for x in (a, b))
        if first != second:
            return False
        self.getters.append(lambda arguments: get_a(arguments) is get_b(arguments))
        building = kernel_builder()
        with building.inside(a._home):
            return Scalar(building.parameter(f"is {len(self.getters)}", Type(BOOL)))

    def _bind(
        self, parameter: Parameter, name: str, get: Getter, arguments: tuple[Any, ...]
    ) -> Any:
        value = self._stand_in(parameter, name, get, arguments)
        if isinstance(value, Tensor | Scalar | list):
            self.sources[id(value)] = value, get
        return value

    def _stand_in(
        self, parameter: Parameter, name: str, get: Getter, arguments: tuple[Any, ...]
    ) -> Any:
        argument = get(arguments)
        if parameter.is_constant:
            return argument
        if isinstance(argument, tuple | list):
            items = [
                self._bind(parameter, f"{name}[{i}]", lambda a, i=i: get(a)[i], arguments)  # type: ignore[misc]
                for i in range(len(argument))
            ]
            made = _like(argument, items, name, is_whole=name == parameter.name)
            if isinstance(made, list):
                self._lists.append((get, made, items))
            return made
        is_passed = _native.describe((argument,), parameter.rule())
        found = self.parameters.next(name) if is_passed else None
        if found and found.is_array and found.dtype not in DataType._value2member_map_:
            raise LaunchMistake(f"{name} holds {found.dtype}, which is none of PyPTO's dtypes")
        parameter.check(name, found, argument)
        if found is None:
            return argument
        self.getters.append(get)
        if found.is_array:
            return self._tensor(parameter, found, get)
        if found.dtype not in (BOOL, INDEX, FLOAT):
            raise LaunchMistake(f"{name} is {argument}, which does not fit in DT_INT64")
        recipe = Recipe(lambda arguments: as_python(get(arguments)), frozenset([parameter.name]))
        number = Scalar(self.parameters.scalar(found.dtype), recipe)
        number._class = type(argument)
        return number

    def _tensor(self, parameter: Parameter, found: Description, get: Getter) -> Tensor:
        array = self.parameters.array(
            axis not in parameter._dynamic_axes for axis in range(len(found.shape))
        )

        def dynamic(axis: int) -> Scalar:
            recipe = Recipe(lambda arguments: get(arguments).shape[axis], None)
            return Scalar(natural(ops.dim(array, axis)), recipe)

        axes = tuple(
            Axis.of(dynamic(axis) if axis in parameter._dynamic_axes else size)
            for axis, size in enumerate(found.shape)
        )
        # The view shows the passes the extents that are static.
        strides = ops.strides(array) or indices([0])
        tensor = Tensor._of(ops.view(array, 0, valid_extents(axes), strides), axes)
        tensor._is_parameter = True
        self._alias_classes[tensor._identity] = found.alias_class, get
        step = _row_stride(found.shape, found.strides)
        tensor._is_dense = step is not None and 8 * step == elements.bits(tensor._element)
        return tensor
