"""Makes a function's parameters from the run-time arguments of a launch."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tilewright import _native
from tilewright._frontend.builder import DYNAMIC, Shape, Type, Value, array_type, current
from tilewright._frontend.errors import LaunchMistake
from tilewright._frontend.merging import is_record


class Description(NamedTuple):
    # For a number, the narrowest of i1, i32, i64, u64 and f64 that holds it. None if it is unfit.
    dtype: str | None
    is_array: bool
    shape: Shape
    strides: Shape  # in bytes
    unit_axis: int
    alias_class: int
    is_read_only: bool
    is_large: bool  # an extent, or a stride in elements, is past 32 bits
    is_on_gpu: bool  # the launch's arrays are


def description_of(value: Any) -> Description | None:
    """None for anything that is not one array or number that a kernel can take."""
    if isinstance(value, tuple | list) or is_record(value):
        return None
    try:
        return Description(*_native.describe((value,), False)[0])
    except _native.Error:
        return None


def are_apart(values: Iterable[Any]) -> bool:
    """Whether no two of the arrays among them overlap."""
    found = (Description(*each) for each in _native.describe(tuple(values), False))
    classes = [each.alias_class for each in found if each.is_array]
    return len(set(classes)) == len(classes)


class Parameters:
    """For each run-time argument in turn, call `next`, then `scalar`, `array` or `array_list`."""

    def __init__(self, arguments: tuple[Any, ...], constants: Any) -> None:
        self._rest = iter(_native.describe(arguments, constants))
        self._builder = current()
        self._seen: list[tuple[str, Description]] = []
        self._read_only_items: dict[str, int] = {}  # the first, by the name of its list

    def next(self, name: str) -> Description:
        self._seen.append((name, Description(*next(self._rest))))
        return self._seen[-1][1]

    def scalar(self, dtype: str) -> Value:
        return self._builder.parameter(self._seen[-1][0], Type(dtype))

    def array(self, is_static: Iterable[bool], is_narrow: bool = False) -> Value:
        """`is_static` says, of each axis, whether the code is right only for this extent."""
        name, found = self._seen[-1]
        type = array_type(str(found.dtype), len(found.shape))
        self._builder.function.is_for_gpu = found.is_on_gpu
        extents = tuple(
            n if fixed else DYNAMIC for n, fixed in zip(found.shape, is_static, strict=True)
        )
        return self._builder.parameter(
            name, type, found.unit_axis, found.alias_class, extents=extents, is_narrow=is_narrow
        )

    def array_list(self, items: Sequence[Description]) -> Value:
        name, found = self._seen[-1]
        type = array_type(str(found.dtype), len(found.shape))._replace(is_list=True)
        self._builder.function.is_for_gpu = found.is_on_gpu
        if found.is_read_only:
            self._read_only_items[name] = [item.is_read_only for item in items].index(True)
        return self._builder.parameter(name, type, found.unit_axis, found.alias_class)

    def check_writes(self, written: tuple[bool, ...]) -> None:
        declared = self._builder.declared
        declared[:] = (x._replace(is_written=w) for x, w in zip(declared, written, strict=True))
        for (name, found), is_written in zip(self._seen, written, strict=False):
            if is_written and (item := self._read_only_items.get(name)) is not None:
                raise LaunchMistake(
                    f"the kernel writes to the list {name}, but {name}[{item}] is read-only"
                )
            if found.is_read_only and is_written:
                raise LaunchMistake(f"the kernel writes to {name}, but that array is read-only")
