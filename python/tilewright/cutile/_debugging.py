"""Printing, assertions and f-strings."""

import dataclasses
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Self

from tilewright._frontend import calls, elements, merging, ops, printing, tiles
from tilewright._frontend.branches import branch
from tilewright._frontend.elements import BOOL
from tilewright._frontend.errors import SyntaxMistake, TypeMistake
from tilewright._frontend.language import Symbolic
from tilewright._frontend.printing import Field
from tilewright.cutile._context import kernel_builder, operation, refuse_in_combiner
from tilewright.cutile._promotion import value_of
from tilewright.cutile._tile import Tile

_Pieces = list[str | Field]


class Text(Symbolic):
    """A string with fields that are filled in at run time."""

    def __init__(self, pieces: _Pieces) -> None:
        self._pieces = pieces

    def _split(self) -> tuple[Hashable, Sequence[Any]]:
        return (), [[piece if isinstance(piece, str) else tuple(piece) for piece in self._pieces]]

    def _rebuilt(self, parts: Sequence[Any]) -> Self:
        return type(self)(
            [piece if isinstance(piece, str) else Field(*piece) for piece in parts[0]]
        )

    def __repr__(self) -> str:
        return "<f-string>"


def _text(pieces: _Pieces) -> str | Text:
    return Text(pieces) if any(isinstance(x, Field) for x in pieces) else "".join(map(str, pieces))


def _joined(groups: Iterable[_Pieces], separator: str = ", ") -> _Pieces:
    return [piece for group in groups for piece in (separator, *group)][1:]


def _quoted(pieces: _Pieces) -> _Pieces:
    """As repr() quotes a string."""
    literal = "".join(piece for piece in pieces if isinstance(piece, str))
    quote = repr(literal)[0]
    marker = "'" if quote == '"' else '"'
    escaped = [repr(x + marker)[1:-2] if isinstance(x, str) else x for x in pieces]
    return [quote, *escaped, quote]


def _overrides(kind: type, method: str) -> bool:
    return getattr(kind, method) is not getattr(object, method)


def _record(value: Any, as_repr: bool) -> _Pieces:
    frame = kernel_builder().frame
    for name in ("__repr__",) if as_repr else ("__str__", "__repr__"):
        if method := calls.own_method(value, name, frame.language):
            return _shown(calls.call(method, [], {}, frame))
    kind = type(value)
    if not _overrides(kind, "__repr__"):
        return [f"<{kind.__name__} object>"]
    names = [field.name for field in dataclasses.fields(value) if field.repr]
    fields = ([f"{name}=", *_shown(getattr(value, name), True)] for name in names)
    return [f"{kind.__name__}(", *_joined(fields), ")"]


def _shown(value: Any, as_repr: bool = False) -> _Pieces:
    if isinstance(value, Tile) or merging.is_number(value):
        return [Field(value_of(value))]
    if isinstance(value, Text):
        return _quoted(value._pieces) if as_repr else value._pieces
    if isinstance(value, tuple):
        return ["(", *_joined(_shown(x, True) for x in value), ",)" if len(value) == 1 else ")"]
    if merging.is_record(value):
        return _record(value, as_repr)
    if isinstance(value, Symbolic):
        raise TypeMistake(f"{value!r} cannot be printed")
    return [repr(value) if as_repr else str(value)]


def stringify(value: Any = "", /) -> str | Text:
    return str(value) if type(value) is int else _text(_shown(value))


def represent(value: Any, /) -> str | Text:
    return _text(_shown(value, True))


def concatenated(left: str | Text, right: str | Text) -> str | Text:
    return _text([*_shown(left), *_shown(right)])


def _formatted(value: Any, conversion: int, spec: Sequence[Any]) -> _Pieces:
    if conversion != -1:
        raise SyntaxMistake("an f-string in a kernel cannot use !r, !s or !a; call repr() or str()")
    if not all(isinstance(part, str) for part in spec):
        raise SyntaxMistake("the format of an f-string's field must be written out")
    if merging.is_record(value) and _overrides(type(value), "__format__"):
        raise TypeMistake(f"a kernel cannot call {type(value).__name__}.__format__")
    return [printing.field(value_of(value), "".join(spec))] if spec else _shown(value)


def interpolate(pieces: Sequence[Any]) -> str | Text:
    groups = ([piece] if isinstance(piece, str) else _formatted(*piece) for piece in pieces)
    return _text([piece for group in groups for piece in group])


def _string(what: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeMistake(f"{what} must be a constant string, not {value!r}")
    return value


@operation
def print(*args: Any, sep: str = " ", end: str = "\n") -> None:
    """Print tiles, scalars, tuples and f-strings while the kernel runs."""
    refuse_in_combiner("printing")
    printing.print_message([*_joined(map(_shown, args), _string("sep", sep)), _string("end", end)])


def _field(x: Any, options: str, letter: str) -> Field:
    value = value_of(x)
    if elements.is_float(value.dtype) == (letter in "diuoxX"):
        raise TypeMistake(f"%{letter} cannot print {x!r}; use astype()")
    return Field(value, options, letter)


@operation
def printf(format: str, *args: Any) -> None:
    """Print tiles and scalars with the numeric conversions of C's printf."""
    refuse_in_combiner("printing")
    pattern = rf"%({printing.OPTIONS})(?:hh?|ll?|[jztL])?([diuoxXeEfFgGaA])|%%|%|[^%]+"
    parts = list(re.finditer(pattern, _string("the format", format)))
    wanted = sum(part[2] is not None for part in parts)
    if any(part[0] == "%" for part in parts):
        raise TypeMistake(f"the format {format!r} has a conversion that is not numeric")
    if wanted != len(args):
        raise TypeMistake(f"the format {format!r} takes {wanted} values, but there are {len(args)}")
    rest = iter(args)
    printing.print_message(
        [_field(next(rest), x[1], x[2]) if x[2] else x[0].replace("%%", "%") for x in parts]
    )


@operation
def assert_(cond: Any, /, message: str | None = None) -> None:
    """Unless every element is true, print the message and stop the launch with a TileError."""
    value = value_of(cond)
    if value.dtype != BOOL:
        raise TypeMistake(f"assert_() needs a bool_, not {cond!r}")
    text = "assertion failed" + ("" if message is None else f": {_string('the message', message)}")
    holds = ops.cast(tiles.reduce("min", ops.cast(value, "i32"), range(len(value.shape))), BOOL)
    builder = kernel_builder()

    def report() -> None:
        block = _shown(tuple(map(Tile, builder.block_index)))
        printing.print_message([f"{builder.file}:{builder.line}: block ", *block, f": {text}\n"])
        ops.require(ops.constant(BOOL, False), text)

    branch(builder.frame, holds, lambda: None, report)


@operation
def grid_dependency_control_wait() -> None:
    """Does nothing: a launch starts only when the one before has finished."""


@operation
def grid_dependency_control_launch_dependents() -> None:
    """Does nothing: a launch starts only when the one before has finished."""
