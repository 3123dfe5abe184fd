"""The debugger that every dialect shares.

A front end adds `Marks` to the IR that it builds. A `Session` runs that IR in the C interpreter,
which stops at the marks that matter, and a `Prompt` lets a person drive the session.
"""

from tilewright._debugger.marks import Finding, Marks, Operands, Printout, Statement
from tilewright._debugger.prompt import Prompt
from tilewright._debugger.session import Hook, Reports, Session, Stop

__all__ = [
    "Finding",
    "Hook",
    "Marks",
    "Operands",
    "Printout",
    "Prompt",
    "Reports",
    "Session",
    "Statement",
    "Stop",
]
