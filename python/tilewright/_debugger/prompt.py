"""The debugger's commands."""

import cmd
import itertools
import linecache
import traceback
from typing import Any

from tilewright._debugger.session import Breakpoint, Session

_SHORT_FORMS = {
    "n": "next",
    "s": "next",
    "step": "next",
    "c": "continue",
    "q": "quit",
    "l": "list",
    "w": "where",
    "p": "print",
    "b": "break",
    "h": "help",
}
_BLOCK_STATES = ("not started", "stopped", "current", "finished")


class _Refusal(Exception):
    pass


class Prompt(cmd.Cmd):
    """Each `do_` method is a command, and gives True once the run is over."""

    def __init__(self, session: Session, prompt: str) -> None:
        super().__init__()
        self.prompt = prompt
        self._session = session

    def run(self) -> None:
        """Stop before the first statement, and take commands until the kernel ends."""
        if not self._show_stop(self._session.advance(is_step=True)):
            self.cmdloop()

    def onecmd(self, line: str) -> bool:
        if line == "EOF":
            self._say()
            self._session.finish()
            return True
        word, _, rest = line.strip().partition(" ")
        try:
            return super().onecmd(f"{_SHORT_FORMS.get(word, word)} {rest}")
        except _Refusal as refusal:
            self._say(refusal)
            return False

    def default(self, line: str) -> None:
        self._say(f"there is no command {line.split()[0]!r}; `help` lists them")

    def do_help(self, _: str) -> None:
        """h(elp): show this list."""
        for name in self.get_names():
            if name.startswith("do_"):
                self._say(getattr(self, name).__doc__)
        self._say("An empty line repeats the last command. The end of input runs to the end.")

    def do_next(self, _: str) -> bool:
        """n(ext), s(tep): run one statement."""
        return self._show_stop(self._session.advance(is_step=True))

    def do_continue(self, _: str) -> bool:
        """c(ontinue): run to a breakpoint or to the end."""
        return self._show_stop(self._session.advance())

    def do_quit(self, _: str) -> None:
        """q(uit): abandon the run."""
        session = self._session
        assert session.statement
        raise session.fault or session.reports.error("quit here", session.statement.position)

    def do_where(self, _: str) -> None:
        """w(here): show the statement that runs next."""
        self._show_source(0)

    def do_list(self, _: str) -> None:
        """l(ist): show the source around it."""
        self._show_source(7)

    def do_print(self, expression: str) -> None:
        """p(rint) EXPRESSION: evaluate Python, with the kernel's data as arrays and numbers."""
        try:
            self._say(self._session.stop()[expression])
        except Exception as error:
            self._say(traceback.format_exception_only(error)[-1].rstrip())

    def do_break(self, place: str) -> None:
        """b(reak) [[FILE:]LINE]: set a breakpoint, or list them."""
        session = self._session
        numbers = list(session.breakpoints)
        if place:
            file, _, line = place.rpartition(":")
            try:
                numbers = [session.add_breakpoint(file or session.stop().file, _number(line))]
            except ValueError as error:
                raise _Refusal(error) from None
        for number in numbers:
            point = session.breakpoints[number]
            state = "" if point.is_enabled else " (disabled)"
            self._say(f"Breakpoint {number} at {point.file}:{point.line}{state}")
        if not numbers:
            self._say("There are no breakpoints.")

    def do_clear(self, numbers: str) -> None:
        """clear [NUMBER ...]: remove these breakpoints, or all."""
        for number in self._breakpoints(numbers):
            del self._session.breakpoints[number]

    def do_disable(self, numbers: str) -> None:
        """disable [NUMBER ...]: turn these breakpoints off, or all."""
        for point in self._breakpoints(numbers).values():
            point.is_enabled = False

    def do_enable(self, numbers: str) -> None:
        """enable [NUMBER ...]: turn them on again."""
        for point in self._breakpoints(numbers).values():
            point.is_enabled = True

    def do_block(self, numbers: str) -> bool:
        """block [NUMBER ...]: list the blocks, or start these and switch to the first of them."""
        states = self._session.stepper.block_states()
        if not states:
            raise _Refusal("This statement is not inside a loop over blocks.")
        wanted = [_number(word) for word in numbers.split()]
        for number in wanted:
            if number >= len(states) or _BLOCK_STATES[states[number]] == "finished":
                raise _Refusal(f"block {number} is not one of those that have yet to finish")
        if wanted:
            try:
                return self._show_stop(all(map(self._session.switch_to, reversed(wanted))))
            except ValueError as error:
                raise _Refusal(error) from None
        for state, group in itertools.groupby(range(len(states)), states.__getitem__):
            first, *others = group
            blocks = f"Blocks {first} to {others[-1]}" if others else f"Block {first}"
            self._say(f"{blocks}: {_BLOCK_STATES[state]}")
        return False

    def _breakpoints(self, numbers: str) -> dict[int, Breakpoint]:
        known = self._session.breakpoints
        chosen = [_number(word) for word in numbers.split()] or list(known)
        if missing := [number for number in chosen if number not in known]:
            raise _Refusal(f"there is no breakpoint {missing[0]}")
        return {number: known[number] for number in chosen}

    def _show_stop(self, is_running: bool) -> bool:
        if self._session.fault:
            self._say(f"Fault: {self._session.fault.args[0]}")
        if is_running:
            self._show_source(2)
        return not is_running

    def _show_source(self, margin: int) -> None:
        stop = self._session.stop()
        block = "" if stop.block is None else f", block {stop.block}"
        self._say(f"{stop.file}:{stop.line}: {stop.name}{block}")
        for line in range(max(stop.line - margin, 1), stop.line + margin + 1):
            if text := linecache.getline(stop.file, line):
                self._say(f"{line:5} {'->' if line == stop.line else '  '} {text}".rstrip())

    def _say(self, text: Any = "") -> None:
        print(text, file=self.stdout)


def _number(word: str) -> int:
    if not word.strip().isdecimal():
        raise _Refusal(f"expected a number, not {word!r}")
    return int(word)
