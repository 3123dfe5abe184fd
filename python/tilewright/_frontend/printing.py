"""Prints run-time values from a kernel."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tilewright._frontend import elements, ops, regions
from tilewright._frontend.builder import Value, current
from tilewright._frontend.errors import TypeMistake

# Flags, width and precision, as printf and Python's format() share them.
OPTIONS = r"[-+ #0]{0,5}\d{0,3}(?:\.\d{0,3})?"


class Field(NamedTuple):
    value: Value
    options: str = ""
    letter: str = ""


def field(value: Value, spec: str) -> Field:
    """For a format as an f-string has it."""
    found = re.fullmatch(rf"([<>]?)({OPTIONS})([deEfFgGoxX]?)", spec)
    if not found:
        raise TypeMistake(f"a kernel cannot print with the format {spec!r}")
    alignment, options, letter = found.groups()
    return Field(value, "-" * (alignment == "<") + options.lstrip("-"), letter)


def _text(text: str, finish: bool = False) -> None:
    current().effect("print", [], text=text.replace("\0", "\\0"), finish=finish)


def _number(value: Value, options: str, letter: str) -> None:
    is_float = elements.is_float(value.dtype)
    letter = letter or ("f" if is_float else "d" if elements.is_signed(value.dtype) else "u")
    if letter in "di" and value.dtype != "u64":
        value = ops.cast(value, "i64")
    elif letter in "diuoxX":
        letter = "u" if letter in "di" else letter
        narrow = value if is_float else ops.cast(value, f"u{elements.bits(value.dtype)}")
        value = ops.cast(narrow, "u64")
    else:
        value = ops.cast(value, "f64")
    current().effect("print", [value], text=f"%{options}{letter}")


def _axes(memory: Value, place: list[Value], options: str, letter: str) -> None:
    if len(place) == len(memory.shape):
        _number(ops.reshape(ops.load(memory, place, (1,) * len(place)), ()), options, letter)
        return
    _text("[")
    with regions.loop(memory.shape[len(place)]) as index:
        regions.branch(ops.apply("gt", index, 0), lambda: _text(", "))
        _axes(memory, [*place, index], options, letter)
    _text("]")


def print_message(pieces: Sequence[str | Field]) -> None:
    """A tile prints as nested lists."""
    for piece in pieces:
        if isinstance(piece, str):
            _text(piece)
        elif not piece.value.shape:
            _number(*piece)
        else:
            memory = ops.alloc(piece.value.dtype, piece.value.shape)
            ops.store(memory, [0] * len(memory.shape), piece.value)
            _axes(memory, [], piece.options, piece.letter)
    _text("", finish=True)
