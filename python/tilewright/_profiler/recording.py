"""Compiles kernels for a profile, and collects what they record."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilewright import _native
from tilewright._frontend import attached

if TYPE_CHECKING:
    from tilewright._profiler.results import Profile


@dataclass
class Compiled:
    name: str
    function: _native.Function
    executable: _native.Executable
    # Zero once a profile has counted it.
    seconds: float


_compiled: list[Compiled] = []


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
    from tilewright._profiler.results import Profile

    if attached.profiler() or attached.tool():
        raise RuntimeError("a profile cannot be taken inside another, a check or the debugger")
    result = Profile()
    attached.set_profiler(executable)
    try:
        yield result
    finally:
        attached.set_profiler(None)
        for compiled in _compiled:
            result._take(compiled)
