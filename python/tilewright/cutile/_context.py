"""The state of the kernel being compiled, and the mark on the functions that add to it."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from tilewright._frontend import builder
from tilewright._frontend.builder import Value
from tilewright._frontend.errors import SyntaxMistake
from tilewright.cutile._exception import StaticEvalMistake

if TYPE_CHECKING:
    from tilewright._frontend.scope import Frame

_P = ParamSpec("_P")
_R = TypeVar("_R")


class KernelBuilder(builder.Builder):
    block_index: list[Value]
    grid: list[Value]
    # Of the call being made, for functions that call back into the kernel.
    frame: "Frame"
    # The keyword whose operand is running as plain Python, if any.
    static_keyword: str | None = None
    # The reduction or scan whose combining function is being evaluated, if any.
    combining: str | None = None

    @contextmanager
    def setting(self, name: str, value: str) -> Iterator[None]:
        before = getattr(self, name)
        setattr(self, name, value)
        try:
            yield
        finally:
            setattr(self, name, before)


def kernel_builder() -> KernelBuilder:
    found = builder.current()
    if not isinstance(found, KernelBuilder):
        raise RuntimeError("this function can only be called inside a cuTile kernel")
    return found


def refuse_in_combiner(what: str) -> None:
    if name := kernel_builder().combining:
        raise SyntaxMistake(f"the function given to {name}() cannot contain {what}")


def refuse_at_compile_time(name: str) -> None:
    if keyword := kernel_builder().static_keyword:
        raise StaticEvalMistake(f"{name}() cannot be called inside {keyword}()")


def operation(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Marks what only a kernel can call, and static_eval() cannot."""

    @functools.wraps(function)
    def checked(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        refuse_at_compile_time(function.__name__)
        return function(*args, **kwargs)

    return checked
