"""Compiles kernels for a profile, and collects what they record."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilewright import _native

if TYPE_CHECKING:
    from tilewright._profiler.results import Profile

# Dispatchers keep the kernels that are compiled for a profile apart, under this number.
_VARIANT = -1


@dataclass
class Compiled:
    name: str
    function: _native.Function
    executable: _native.Executable
    # Zero once a profile has counted it.
    seconds: float


_compiled: list[Compiled] = []
_is_on = False


def variant() -> int:
    """Zero unless a profile is being taken."""
    return _VARIANT if _is_on else 0


def executable(
    name: str, function: _native.Function, started: float, **options: Any
) -> _native.Executable:
    """`started` is when, by `time.perf_counter`, the front end began on the function."""
    [made] = _native.compile(function, profiles=True, **options)
    _compiled.append(Compiled(name, function, made, time.perf_counter() - started))
    return made


@contextmanager
def profile() -> Iterator["Profile"]:
    """Inside `with profile() as result:`, every thread's launches on the CPU are recorded.

    The result is filled in when the block ends. Print it for a report.
    """
    from tilewright._debugger import tools
    from tilewright._profiler.results import Profile

    global _is_on
    if _is_on or tools.active():
        raise RuntimeError("a profile cannot be taken inside another, a check or the debugger")
    result = Profile()
    _is_on = True
    _native.set_variant(variant())
    try:
        yield result
    finally:
        _is_on = False
        _native.set_variant(variant())
        for compiled in _compiled:
            result._take(compiled)
