"""Stops a kernel that runs too long, by the way that Ctrl-C takes."""

import _thread
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

# Never sent: it only picks a Python handler, and programs have no use for this one.
_SIGNAL = signal.SIGRTMAX


@contextmanager
def raising_after(seconds: float, error: Exception) -> Iterator[None]:
    """Python runs handlers only on the main thread, so on any other this does nothing."""
    if seconds > threading.TIMEOUT_MAX or threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(*_: object) -> NoReturn:
        raise error

    timer = threading.Timer(seconds, _thread.interrupt_main, [_SIGNAL])
    before = signal.signal(_SIGNAL, stop)
    try:
        try:
            timer.start()
            yield
        finally:
            timer.cancel()
            timer.join()
    finally:
        signal.signal(_SIGNAL, before)
