"""How mistakes are reported, and whose line they are reported at."""

import contextlib
import os
import sys
from types import FrameType

from tilewright._frontend.errors import Position

_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep


class TikError(RuntimeError):
    """A mistake in an operator, or in what it was fed. `position` is the line at fault."""

    def __init__(self, message: str, position: Position | None = None) -> None:
        self.message = message
        self.position = position or position_of(user_frame())
        super().__init__(message, self.position)

    def __str__(self) -> str:
        return f"{self.message}\n{self.position}"


class TikWarning(UserWarning):
    """A broken rule that does not stop the operator."""


def user_frame() -> FrameType:
    """The innermost caller outside Tilewright."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(
        (_PACKAGE_DIRECTORY, contextlib.__file__)
    ):
        frame = frame.f_back
    return frame


def position_of(frame: FrameType) -> Position:
    return Position(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
