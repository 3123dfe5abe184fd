"""Printing and assertions."""

import re
from typing import Any

from tilewright._frontend import elements, ops, printing, tiles
from tilewright._frontend.branches import branch
from tilewright._frontend.elements import BOOL
from tilewright._frontend.errors import TypeMistake
from tilewright._frontend.printing import Field
from tilewright.cutile._context import kernel_builder, operation, refuse_in_combiner
from tilewright.cutile._promotion import value_of
from tilewright.cutile._strings import joined, shown
from tilewright.cutile._tile import Tile


def _string(what: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeMistake(f"{what} must be a constant string, not {value!r}")
    return value


@operation
def print(*args: Any, sep: str = " ", end: str = "\n") -> None:
    """Print tiles, scalars, tuples and f-strings while the kernel runs."""
    refuse_in_combiner("printing")
    printing.print_message([*joined(map(shown, args), _string("sep", sep)), _string("end", end)])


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
        block = shown(tuple(map(Tile, builder.block_index)))
        printing.print_message([f"{builder.file}:{builder.line}: block ", *block, f": {text}\n"])
        ops.require(ops.constant(BOOL, False), text)

    branch(builder.frame, holds, lambda: None, report)
