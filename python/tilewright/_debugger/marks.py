"""What each `mark` op of a function stands for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from tilewright._frontend.builder import Value, current
from tilewright._frontend.errors import Position

# Gives a mark's operands as they now are in the current block. A scalar has no axes.
Operands = Callable[[int], list[NDArray[Any]]]


class Statement(Protocol):
    """A place in the user's program, as its dialect describes it."""

    @property
    def name(self) -> str: ...
    @property
    def position(self) -> Position: ...
    @property
    def variables(self) -> Mapping[str, Any]: ...

    def present(self, thing: Any, operands: Operands) -> Any:
        """What one of the dialect's objects now holds, as an array or a number. Others pass."""


@dataclass(frozen=True)
class Start:
    statement: Statement


@dataclass(frozen=True)
class End:
    statement: Statement


@dataclass(frozen=True)
class Finding:
    """A mistake. The message has a {} for each of the mark's operands."""

    statement: Statement
    message: str
    is_fatal: bool


@dataclass(frozen=True)
class Printout:
    statement: Statement
    expression: str


Event = Start | End | Finding | Printout


class Marks:
    def __init__(self) -> None:
        self.events: list[Event | None] = []

    def add(self, event: Event | None, operands: Sequence[Value] = ()) -> int:
        """Gives the mark's number. One with no event only lets its operands be looked at."""
        number = len(self.events)
        current().effect("mark", operands, number=number)
        self.events.append(event)
        return number

    @contextmanager
    def around(self, statement: Statement) -> Iterator[None]:
        self.add(Start(statement))
        yield
        self.add(End(statement))
