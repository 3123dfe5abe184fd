"""Streams and events for work that is always complete by the time its call returns."""

import itertools
import threading
import time
from typing import Self

from tilewright._host.device import do_nothing

_handles = itertools.count(0x1000, 0x10)


class Event:
    def __init__(self, *args: object, **kwargs: object) -> None:
        self._seconds: float | None = None

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def _milliseconds_until(self, end: "Event") -> float:
        if self._seconds is None or end._seconds is None:
            raise RuntimeError("both events must be recorded before the time between them is read")
        return (end._seconds - self._seconds) * 1000

    synchronize = do_nothing


class Stream:
    """Only remembers which stream is current. Each library's subclass has its own `_selection`."""

    _selection: threading.local

    def __init__(self, *args: object, **kwargs: object) -> None:
        self._handle = next(_handles)

    @classmethod
    def _from_handle(cls, handle: int) -> Self:
        stream = cls()
        stream._handle = handle
        return stream

    @classmethod
    def _entered(cls) -> list[Self]:
        """This thread's nested streams, ending with the current one."""
        if not hasattr(cls._selection, "entered"):
            cls._selection.entered = [cls._from_handle(0)]
        entered: list[Self] = cls._selection.entered
        return entered

    def __enter__(self) -> Self:
        self._entered().append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered().pop()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self._handle == other._handle

    def __hash__(self) -> int:
        return hash(self._handle)

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle

    synchronize = wait_event = do_nothing
