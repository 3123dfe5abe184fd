"""Breakpoints, which outlast a launch."""

import ast
import linecache
import os
import re
from dataclasses import dataclass

from tilewright._debugger.session import Session
from tilewright._frontend.marks import Statement

_FORM = re.compile(
    r"(?:(?:(?P<file>.+?):)?(?P<line>\d+))?\s*"
    r"(?:\bblock\s+(?P<block>[\d\s,()]+?))?\s*(?:\bif\s+(?P<condition>.+))?"
)


class Refusal(Exception):
    """A command that cannot be carried out."""


def indices_in(text: str) -> tuple[int, ...]:
    """Of a block that is written as 3, as 1,2 or as (1, 2). Zeros at the end are dropped."""
    words = text.strip("() ").split(",")
    if not all(word.strip().isdecimal() for word in words):
        raise Refusal(f"expected a block such as 3 or 1,2, not {text!r}")
    return _trimmed(tuple(map(int, words)))


def _trimmed(indices: tuple[int, ...]) -> tuple[int, ...]:
    return _trimmed(indices[:-1]) if indices[-1:] == (0,) else indices


@dataclass
class Breakpoint:
    description: str
    file: str | None  # None for the first statement of a block
    line: int
    block: tuple[int, ...] | None
    condition: str | None
    is_enabled: bool = True
    is_spent: bool = False  # its block has been entered in this launch

    @staticmethod
    def parse(text: str, session: Session) -> "Breakpoint":
        form = _FORM.fullmatch(text)
        if not form or not (form["line"] or form["block"]):
            raise Refusal(f"expected [[FILE:]LINE] [block BLOCK] [if CONDITION], not {text!r}")
        try:
            ast.parse(form["condition"] or "True", mode="eval")
        except SyntaxError as error:
            raise Refusal(f"cannot read the condition {form['condition']!r}: {error.msg}") from None
        file, line, parts = None, 0, []
        if form["line"]:
            file = _find_file(form["file"], session)
            line = _code_line(file, int(form["line"]))
            parts.append(f"{file}:{line}")
        parts += [f"block {form['block']}"] if form["block"] else []
        parts += [f"if {form['condition']}"] if form["condition"] else []
        block = indices_in(form["block"]) if form["block"] else None
        return Breakpoint(" ".join(parts), file, line, block, form["condition"])

    def covers(self, statement: Statement) -> bool:
        where = statement.position
        return self.file is None or (
            where.line <= self.line <= statement.last_line
            and os.path.abspath(where.file) == os.path.abspath(self.file)
        )

    def is_hit(self, session: Session) -> bool:
        """A condition that cannot be evaluated is refused."""
        if self.block is not None:
            here = session.block
            indices = (here,) if isinstance(here, int) else here
            if self.is_spent or indices is None or _trimmed(indices) != self.block:
                return False
        try:
            holds = self.condition is None or bool(session.stop()[self.condition])
        except Exception as error:
            raise Refusal(f"cannot evaluate {self.condition!r}: {error}") from None
        self.is_spent = holds and self.file is None
        return holds


def _find_file(name: str | None, session: Session) -> str:
    """A name may be just the end of a path that the kernel's statements have."""
    files = [statement.position.file for statement in session.starts.values()]
    if name is None:
        return session.stop().file if session.statement else next(iter(files), "")
    suffix = os.sep + os.path.normpath(name).lstrip(os.sep)
    return next((file for file in files if os.path.abspath(file).endswith(suffix)), name)


def _code_line(file: str, first: int) -> int:
    for number, text in enumerate(linecache.getlines(file), 1):
        if number >= first and text.strip() and not text.lstrip().startswith("#"):
            return number
    raise Refusal(f"there is no statement at or after line {first} of {file}")
