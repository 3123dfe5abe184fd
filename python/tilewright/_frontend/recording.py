"""For the work that Python does round a launch, which a graph that is being recorded would miss."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from tilewright import _native


def refuse(what: str, remedy: str) -> None:
    """For work that needs its launches to run now."""
    if _native.recording() is not None:
        raise RuntimeError(
            f"{what} while a graph is being recorded, since no launch runs; {remedy}"
        )


@contextmanager
def paused() -> Iterator[None]:
    """For launches that are part of compiling, and not of the program."""
    steps = _native.recording()
    try:
        _native.set_recording(None)
        yield
    finally:
        _native.set_recording(steps)


def _clear(array: Any) -> None:
    array[...] = 0


def clear(array: Any) -> None:
    """Fills it with zeros before the next launch, whenever that runs."""
    if _native.recording() is None:
        _clear(array)
    clear_at_replay(array)


def clear_at_replay(array: Any) -> None:
    """For a new array of zeros, which a graph will use again."""
    if (steps := _native.recording()) is not None:
        steps.append(partial(_clear, array))
