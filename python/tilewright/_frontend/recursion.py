"""Room on Python's stack for walking a deep tree."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()


def _add_frames(count: int) -> None:
    with _lock:
        sys.setrecursionlimit(sys.getrecursionlimit() + count)


@contextmanager
def more_frames(count: int) -> Iterator[None]:
    _add_frames(count)
    try:
        yield
    finally:
        _add_frames(-count)
