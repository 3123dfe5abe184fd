"""The tools that are on. They attach themselves here, so that front ends need not import them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from tilewright import _native
from tilewright._frontend.marks import Program


class Tool(Protocol):
    """The checker or the debugger."""

    @property
    def stops_at_statements(self) -> bool: ...

    def executable(self, program: Program) -> _native.Executable: ...


class Profiler(Protocol):
    def __call__(
        self, name: str, function: _native.Function, started: float, **options: Any
    ) -> _native.Executable:
        """Compiles a function, on which the front end began at `started`, with counters."""


_tool: Tool | None = None
_profiler: Profiler | None = None
# What the front ends of this thread are told instead, if anything.
_pretended: ContextVar[tuple[Tool | None] | None] = ContextVar("pretended", default=None)


def tool() -> Tool | None:
    pretended = _pretended.get()
    return pretended[0] if pretended else _tool


def is_debugging() -> bool:
    found = tool()
    return found is not None and found.stops_at_statements


def profiler() -> Profiler | None:
    return _profiler


def _tell_dispatchers() -> None:
    """They keep the kernels that are compiled for each tool apart, under these numbers."""
    _native.set_variant(1 + _tool.stops_at_statements if _tool else -1 if _profiler else 0)


def set_tool(new: Tool | None) -> Tool | None:
    """Gives the one that it replaces."""
    global _tool
    old, _tool = _tool, new
    _tell_dispatchers()
    return old


def set_profiler(new: Profiler | None) -> None:
    global _profiler
    _profiler = new
    _tell_dispatchers()


@contextmanager
def pretending(other: Tool | None) -> Iterator[None]:
    token = _pretended.set((other,))
    try:
        yield
    finally:
        _pretended.reset(token)
