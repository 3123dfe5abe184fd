"""The state of the kernel being compiled."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tilewright._frontend import builder
from tilewright._frontend.builder import Block
from tilewright.pypto._errors import ProgramError
from tilewright.pypto._linear import Unknown

if TYPE_CHECKING:
    from tilewright._frontend.scope import Frame

Line = tuple[str, int]


@dataclass
class Lessons:
    """What earlier attempts at a kernel have shown."""

    # Tensors that are made on these lines are changed in a loop that has already read them.
    changed_late: set[Line] = field(default_factory=set)
    # So many calls of print() have had their effect.
    prints_done: int = 0


class StartAgain(Exception):
    """This attempt cannot go on, but has added to the lessons."""


class KernelBuilder(builder.Builder):
    # Of the call being made, for functions that call back into the kernel.
    frame: "Frame"

    def __init__(self, name: str, lessons: Lessons) -> None:
        super().__init__(name)
        self.lessons = lessons
        self.prints_seen = 0
        # By the op and its operands, so that one expression written twice is known to be equal.
        self.unknowns: dict[Hashable, Unknown] = {}
        # By id: each list, dict and set that the kernel has made, and where.
        self.containers: dict[int, tuple[Any, Block]] = {}

    def outermost_loop_inside(self, block: Block | None) -> Block | None:
        found, inner = None, self.block
        while inner is not block and inner.parent:
            found, inner = inner if inner.is_loop else found, inner.parent
        return found


def kernel_builder() -> KernelBuilder:
    found = builder.current() if builder.is_building() else None
    if not isinstance(found, KernelBuilder):
        raise ProgramError("this can only be used inside a function under pypto.frontend.jit")
    return found
