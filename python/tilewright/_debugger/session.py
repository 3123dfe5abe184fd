"""One run of a kernel under the debugger."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tilewright import _native
from tilewright._debugger import expressions
from tilewright._debugger.marks import End, Event, Finding, Marks, Printout, Start, Statement
from tilewright._debugger.memory import operands_of
from tilewright._frontend.errors import Position


class Stop:
    """Where a run has stopped.

    `stop["name"]` is a variable, or any Python expression over the variables. Its arrays are the
    kernel's own memory: they change as it goes on, and what is written to them it will see.
    """

    def __init__(self, stepper: _native.Stepper, statement: Statement) -> None:
        self._stepper = stepper
        self._statement = statement
        self.name = statement.name
        self.file = statement.position.file
        self.line = statement.position.line
        self.block = stepper.block()  # None outside a parallel loop

    def __getitem__(self, expression: str) -> Any:
        present = partial(self._statement.present, operands=partial(operands_of, self._stepper))
        return expressions.evaluate(expression, self._statement.variables, present)

    def __repr__(self) -> str:
        return f"<{self.name} at {self.file}:{self.line}>"


Hook = Callable[[Stop], object]


@dataclass(frozen=True)
class Reports:
    """The dialect's own exception and warning."""

    error: Callable[[str, Position], Exception]
    warning: type[Warning]


@dataclass
class Breakpoint:
    file: str
    line: int
    marks: list[int]
    is_enabled: bool = True


class Session:
    def __init__(
        self,
        function: _native.Function,
        marks: Marks,
        arguments: Sequence[object],
        reports: Reports,
        before: Hook | None = None,
        after: Hook | None = None,
    ) -> None:
        self.stepper = _native.Stepper(function, tuple(arguments))
        self.reports = reports
        self.breakpoints: dict[int, Breakpoint] = {}
        # The statement that the run stands at: None before the start and after the end.
        self.statement: Statement | None = None
        self.fault: Exception | None = None
        self._events = marks.events
        self._hooks: dict[type, Hook | None] = {Start: before, End: after}
        self._starts = [n for n, event in enumerate(self._events) if isinstance(event, Start)]
        self._wanted = bytearray(
            isinstance(event, Finding | Printout) or self._hooks.get(type(event)) is not None
            for event in self._events
        )
        self._breakpoint_count = 0

    def finish(self) -> None:
        """Run to the end, past any breakpoints."""
        self.breakpoints.clear()
        while self.advance():
            pass

    def advance(self, is_step: bool = False) -> bool:
        """Run to a breakpoint, a fault or, for a step, the next statement. False at the end.

        Going on from a fault raises it.
        """
        if self.fault:
            raise self.fault
        breaks = (mark for b in self.breakpoints.values() if b.is_enabled for mark in b.marks)
        pauses = set(self._starts if is_step else breaks)
        wanted = bytearray(self._wanted)
        for pause in pauses:
            wanted[pause] = True
        while (mark := self.stepper.resume(wanted)) is not None:
            event = self._event(mark)
            self.statement = event.statement
            if isinstance(event, Finding):
                # A warning is given once.
                wanted[mark] = self._wanted[mark] = False
                self._report(event, mark)
            elif isinstance(event, Printout):
                print(f"{event.expression}:\n{self.stop()[event.expression]}")
            elif hook := self._hooks[type(event)]:
                hook(self.stop())
            if self.fault or mark in pauses:
                return True
        self.statement = None
        return False

    def stop(self) -> Stop:
        assert self.statement
        return Stop(self.stepper, self.statement)

    def switch_to(self, block: int) -> bool:
        """Stop in another block of the running parallel loop. False if that ends the run."""
        if self.fault:
            raise ValueError("the run cannot go on after a fault")
        mark = self.stepper.switch(block)
        if mark is None:
            return self.advance(is_step=True)
        self.statement = self._event(mark).statement
        return True

    def add_breakpoint(self, file: str, line: int) -> int:
        """At the first line, from this one on, that has a statement. `file` may be a path's end."""
        suffix = os.sep + os.path.normpath(file).lstrip(os.sep)
        places = {mark: self._event(mark).statement.position for mark in self._starts}
        later = [
            (where.line, where.file)
            for where in places.values()
            if where.line >= line and os.path.abspath(where.file).endswith(suffix)
        ]
        if not later:
            raise ValueError(f"there is no statement at or after line {line} of {file}")
        line, file = min(later)
        marks = [mark for mark, where in places.items() if (where.line, where.file) == (line, file)]
        self._breakpoint_count += 1
        self.breakpoints[self._breakpoint_count] = Breakpoint(file, line, marks)
        return self._breakpoint_count

    def _event(self, mark: int) -> Event:
        event = self._events[mark]
        assert event
        return event

    def _report(self, finding: Finding, mark: int) -> None:
        numbers = [operand.item() for operand in operands_of(self.stepper, mark)]
        block, where = self.stepper.block(), finding.statement.position
        message = f"{finding.statement.name}: {finding.message.format(*numbers)}"
        message += "" if block is None else f" (in block {block})"
        if finding.is_fatal:
            self.fault = self.reports.error(message, where)
        else:
            warnings.warn_explicit(message, self.reports.warning, where.file, where.line)
