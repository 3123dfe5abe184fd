"""The marks of `_frontend/marks.py`, under the name by which TIK imports them."""

from tilewright._frontend.marks import (
    End,
    Event,
    Held,
    Operands,
    Pause,
    Printout,
    Program,
    Start,
    Statement,
    Violation,
    add,
)

__all__ = [
    "End",
    "Event",
    "Held",
    "Operands",
    "Pause",
    "Printout",
    "Program",
    "Start",
    "Statement",
    "Violation",
    "add",
]
