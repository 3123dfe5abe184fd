"""Turns the arguments of a launch into the parameters of one compiled version of a kernel."""

from typing import Any

from tilewright import _native
from tilewright._frontend.builder import Type, array_type
from tilewright._frontend.errors import LaunchMistake, TypeMistake
from tilewright._frontend.language import Language
from tilewright.cutile._annotations import Hint
from tilewright.cutile._array import Array
from tilewright.cutile._context import kernel_builder
from tilewright.cutile._tile import Tile


class Binding:
    def __init__(
        self, language: Language, hints: dict[str, Hint], arguments: tuple[Any, ...]
    ) -> None:
        self._language = language
        constants = tuple(hint.constants() for hint in hints.values())
        self._descriptions = iter(_native.describe(arguments, constants))
        # By parameter of the function: its name if it is a read-only array.
        self._read_only: list[str | None] = []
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
                return self._language.admit(argument)
            except TypeMistake as mistake:
                raise LaunchMistake(
                    f"{name} is annotated as Constant, but {mistake.message}"
                ) from None
        dtype, rank, unit_axis, alias_class, is_read_only, is_large = next(self._descriptions)
        self._read_only.append(name if is_read_only else None)
        if dtype is None:
            raise LaunchMistake(
                f"{name} is {argument!r}, but only arrays and numbers of up to 64 bits can be "
                "passed at run time; annotate anything else as Constant"
            )
        if rank < 0:
            return Tile(
                kernel_builder().parameter(name, Type(_scalar_dtype(name, hint, dtype, argument)))
            )
        index_dtype = hint.array.index_dtype._element
        if is_large and index_dtype == "i32":
            raise LaunchMistake(
                f"{name} is too large for int32 indices; annotate it IndexedWithInt64"
            )
        value = kernel_builder().parameter(name, array_type(dtype, rank), unit_axis, alias_class)
        return Array(value, index_dtype)

    def check_writes(self, written: tuple[bool, ...]) -> None:
        for name, is_written in zip(self._read_only, written, strict=False):
            if name and is_written:
                raise LaunchMistake(f"the kernel writes to {name}, but that array is read-only")


def _scalar_dtype(name: str, hint: Hint, narrowest: str, argument: Any) -> str:
    if narrowest in ("i1", "f64"):
        return "f32" if narrowest == "f64" else narrowest
    dtype = hint.scalar.dtype._element if hint.scalar else "i32"
    if narrowest not in ("i32", dtype):
        advice = "; annotate it ScalarInt64" if narrowest == "i64" else ""
        raise LaunchMistake(f"{name} is {argument}, which does not fit in int{dtype[1:]}{advice}")
    return dtype
