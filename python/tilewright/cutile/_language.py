"""cuTile's subset of Python."""

import ast
import dataclasses
import difflib
from collections.abc import Callable, Hashable, Sequence
from enum import Enum, EnumType
from types import EllipsisType, FunctionType, ModuleType, NoneType
from typing import Any, NoReturn

import numpy as np

from tilewright._frontend import calls, merging, ops
from tilewright._frontend.builder import Value
from tilewright._frontend.elements import BOOL, Number
from tilewright._frontend.errors import TypeMistake
from tilewright._frontend.language import Language, Symbolic
from tilewright._frontend.scope import Closure, Frame
from tilewright.cutile import _builtins, _debugging, _records, _static
from tilewright.cutile._arguments import plain
from tilewright.cutile._context import kernel_builder, refuse_at_compile_time, refuse_in_combiner
from tilewright.cutile._creation import astype
from tilewright.cutile._datatype import DType, foreign_dtype
from tilewright.cutile._promotion import value_of
from tilewright.cutile._tile import Tile

_CONSTANT_TYPES = (Symbolic, Value, Enum, DType, str, NoneType, EllipsisType, ModuleType, slice)


def _missing_attribute(owner: Any, name: str) -> TypeMistake:
    what = f"the module {owner.__name__}" if isinstance(owner, ModuleType) else repr(owner)
    similar = difflib.get_close_matches(name, [n for n in dir(owner) if n[0] != "_"], n=1)
    advice = f"; did you mean {similar[0]}?" if similar else ""
    return TypeMistake(f"{what} has no attribute {name!r}{advice}")


class CuTile(Language):
    forbidden = (
        *(ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.NamedExpr),
        *(ast.Assert, ast.Raise, ast.Import, ast.ImportFrom),
    )
    unrolls_while = False
    leaves_loops_freely = False
    and_or_give_operands = False

    def condition(self, value: Any) -> bool | Value:
        if not isinstance(plain(value), Symbolic):
            return bool(plain(value))
        if not isinstance(value, Tile) or value.shape:
            raise TypeMistake(
                f"a condition must be a scalar, not {value!r}; use where() for a tile"
            )
        return ops.cast(value._value, BOOL)

    def scalar(self, value: Value) -> Tile:
        return Tile(value)

    def number(self, number: Number, other: Any) -> Tile:
        return Tile(value_of(number))

    def is_inlined(self, function: FunctionType, arguments: Sequence[Any]) -> bool:
        return not calls.is_ours(function) and function is not dataclasses.replace

    def call(self, callee: Any, args: Sequence[Any], kwargs: dict[str, Any], frame: Frame) -> Any:
        if isinstance(callee, Closure):
            refuse_at_compile_time(repr(callee))
        if callee is dataclasses.replace:
            return _records.replace(args, kwargs, frame)
        if isinstance(callee, type) and dataclasses.is_dataclass(callee):
            return _records.construct(callee, args, kwargs, frame)
        if isinstance(callee, EnumType):
            return _builtins.convert(callee, *args)
        if calls.is_ours(callee) or isinstance(callee, DType):
            function = callee
        elif isinstance(callee, Hashable) and callee in _builtins.BUILTINS:
            function = _builtins.BUILTINS[callee]
        else:
            raise TypeMistake(f"a kernel cannot call {callee!r}; static_eval() can, on constants")
        kernel_builder().frame = frame
        return calls.call_ours(function, getattr(callee, "__name__", ""), args, kwargs)

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        return _builtins.operate(function, *operands)

    def attribute(self, owner: Any, name: str) -> Any:
        subject = Tile(value_of(owner)) if merging.is_number(owner) else owner
        if (isinstance(subject, Symbolic) and name.startswith("_")) or not hasattr(subject, name):
            raise _missing_attribute(owner, name)
        if merging.is_number(owner) and name == "astype":
            return lambda dtype, **options: astype(owner, dtype, **options)
        if isinstance(owner, dict) and name == "get":
            return lambda key, default=None, /: owner.get(plain(key), default)
        return self.admit(getattr(subject, name))

    def iterate(self, value: Any) -> NoReturn:
        raise TypeMistake(f"a loop needs range() or static_iter(), not {value!r}")

    def unpack(self, value: Any) -> Sequence[Any]:
        if not isinstance(value, tuple):
            raise TypeMistake(f"only a tuple can be unpacked, not {value!r}")
        return value

    def interpolate(self, pieces: Sequence[str | tuple[Any, int, Any]], frame: Frame) -> Any:
        kernel_builder().frame = frame
        return _debugging.interpolate(pieces)

    def enter(self, manager: Any) -> NoReturn:
        raise TypeMistake(
            f"`with` needs a function under contextlib.contextmanager, not {manager!r}"
        )

    def admit(self, value: Any) -> Any:
        if merging.is_number(value) or isinstance(value, _CONSTANT_TYPES):
            return value
        if dtype := foreign_dtype(value):
            return dtype
        if isinstance(value, float):
            return float(value)
        if isinstance(value, np.generic) and (dtype := foreign_dtype(value.dtype)):
            return Tile(ops.constant(dtype._element, value.item()))
        if isinstance(value, tuple):
            return tuple(map(self.admit, value))
        if merging.is_record(value):
            _records.check_class(type(value))
            return merging.transform(
                value, lambda part: part if part is value else self.admit(part)
            )
        if callable(value) or isinstance(value, dict):
            return value
        kind = f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
        raise TypeMistake(f"a kernel cannot use a {kind} as a constant")

    def keyword(self, callee: Any, is_iterable: bool) -> Callable[[ast.Call, Frame], Any] | None:
        return _static.handler_of(callee, is_iterable)

    def check_control_flow(self, kind: str) -> None:
        refuse_in_combiner(f"a {kind}")
