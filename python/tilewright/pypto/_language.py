"""PyPTO's Python: all of it that can run at compile time does."""

import inspect
import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from types import BuiltinMethodType, FunctionType
from typing import Any

from tilewright import _native, pypto
from tilewright._frontend import calls, merging, source
from tilewright._frontend.advice import similar_attribute
from tilewright._frontend.builder import MAX_STATEMENTS, Value
from tilewright._frontend.elements import BOOL, Number, category
from tilewright._frontend.errors import Mistake, Raised, TypeMistake
from tilewright._frontend.language import Language, Range, Symbolic, Unrolled
from tilewright._frontend.scope import Closure, Frame
from tilewright.pypto import _builtins
from tilewright.pypto._context import StartAgain, kernel_builder
from tilewright.pypto._errors import NeedsConstants
from tilewright.pypto._loops import Loop, widened
from tilewright.pypto._scalar import Scalar, dtype_of, value_of
from tilewright.pypto._tensor import Tensor

_CONTAINERS = (list, dict, set)
_CHANGING_METHODS = frozenset(
    ["append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse", "add", "update"]
)


def _natively(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except (Mistake, _native.Error, NeedsConstants, StartAgain):
        raise
    except Exception as error:
        raise Raised(error) from None


def _has_symbols(values: Any) -> bool:
    return merging.contains(list(values), Symbolic)


def _refuse_host_library(callee: Any, args: Sequence[Any], error: Exception) -> None:
    """Their own words for it are about their insides."""
    module = getattr(callee, "__module__", None) or type(callee).__module__
    library = module.partition(".")[0]
    has_tensor = merging.contains(list(args), Tensor)
    if library in ("numpy", "torch") and has_tensor and isinstance(error, TypeError):
        name = getattr(callee, "__name__", "")
        advice = f"pypto.{name}()" if name in pypto.__all__ else "PyPTO's ops"
        raise TypeMistake(f"{library}.{name}() cannot take a kernel's tensor; use {advice}")


def _check_change(container: Any) -> None:
    """A run-time loop's body is evaluated once, and both sides of a branch are."""
    building = kernel_builder()
    _, home = building.containers.get(id(container), (None, None))
    if building.block.parent and home is not building.block:
        raise TypeMistake(
            f"this {type(container).__name__} exists only at compile time, so a run-time loop or "
            "branch cannot change it; use plain variables, or a tensor"
        )


class PyPTO(Language):
    def condition(self, value: Any) -> bool | Value:
        found = _builtins.scalar(value)
        return value_of(found, BOOL) if isinstance(found, Scalar) else _natively(bool, found)

    def scalar(self, value: Value) -> Scalar:
        return Scalar(value)

    def number(self, number: Number, other: Any) -> Scalar:
        others = [dtype_of(other)] if isinstance(other, Scalar) or merging.is_number(other) else []
        return Scalar(value_of(number, max(dtype_of(number), *others, BOOL, key=category)))

    def widened(self, initial: Any, later: Any) -> Any:
        return widened(initial, later)

    def is_inlined(self, function: FunctionType, arguments: Sequence[Any]) -> bool:
        """Only a function that deals in tensors needs to be read; any other is just called."""
        if calls.is_ours(function) or inspect.isgeneratorfunction(function):
            return False
        named = map(function.__globals__.get, function.__code__.co_names)
        uses_pypto = any(value is pypto or calls.is_ours(value) for value in named)
        return (uses_pypto or _has_symbols(arguments)) and bool(source.lines_of(function))

    def call(self, callee: Any, args: Sequence[Any], kwargs: dict[str, Any], frame: Frame) -> Any:
        building = kernel_builder()
        building.frame = frame
        if isinstance(callee, Closure):
            return calls.call(callee, args, kwargs, frame)
        if callee is print:
            building.prints_seen += 1
            if building.prints_seen <= building.lessons.prints_done:
                return None
            building.lessons.prints_done += 1
        elif isinstance(callee, BuiltinMethodType) and isinstance(callee.__self__, _CONTAINERS):
            if callee.__name__ in _CHANGING_METHODS:
                _check_change(callee.__self__)
        elif isinstance(callee, Hashable) and callee in _builtins.WITH_SYMBOLS:
            args = [list(x) if isinstance(x, Unrolled) else x for x in args]
            callee = _builtins.WITH_SYMBOLS[callee] if _has_symbols(args) else callee
        if calls.is_ours(callee):
            return self.made(calls.call_ours(callee, callee.__name__, args, kwargs))
        try:
            return self.made(_natively(callee, *args, **kwargs))
        except Raised as raised:
            _refuse_host_library(callee, args, raised.error)
            raise

    def made(self, container: Any) -> Any:
        if isinstance(container, _CONTAINERS):
            building = kernel_builder()
            building.containers.setdefault(id(container), (container, building.block))
        return container

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        is_change = function in (setattr, operator.setitem, operator.iadd, operator.ior)
        if is_change and not isinstance(operands[0], Tensor):
            _check_change(operands[0])
        return self.made(_natively(function, *operands))

    def attribute(self, owner: Any, name: str) -> Any:
        if owner is pypto and not hasattr(pypto, name):
            raise TypeMistake(f"pypto.{name} is not supported{similar_attribute(pypto, name)}")
        if isinstance(owner, Symbolic) and (name.startswith("_") or not hasattr(owner, name)):
            raise TypeMistake(
                f"{owner!r} has no attribute {name!r}{similar_attribute(owner, name)}"
            )
        found = _natively(getattr, owner, name)
        return self.made(found) if isinstance(owner, Tensor) else found

    def iterate(self, value: Any) -> Unrolled:
        items = _natively(lambda: list(itertools.islice(value, MAX_STATEMENTS + 1)))
        kernel_builder().require_room(len(items))
        return Unrolled(items)

    def unpack(self, value: Any) -> Sequence[Any]:
        items: list[Any] = _natively(list, value)
        return items

    def interpolate(self, pieces: Sequence[str | tuple[Any, int, Any]], frame: Frame) -> str:
        def text(piece: str | tuple[Any, int, Any]) -> Any:
            if isinstance(piece, str):
                return piece
            value, conversion, spec = piece
            convert = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(conversion)
            return _natively(format, convert(value) if convert else value, "".join(map(text, spec)))

        return "".join(map(text, pieces))

    def enter(self, manager: Any) -> AbstractContextManager[Any]:
        if not isinstance(manager, AbstractContextManager):
            raise TypeMistake(f"`with` needs a context manager, not {manager!r}")
        return manager

    def loop_index(self, index: Value, over: Range) -> Any:
        assert isinstance(over, Loop)
        return over.index(index)
