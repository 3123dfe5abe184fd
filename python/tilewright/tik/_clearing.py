"""Zeroes the on-chip tensors that are read before anything writes them.

Zeroing every tensor would cost more than the work of many operators.
"""

from functools import partial

from tilewright.tik import _access
from tilewright.tik._program import (
    CONTROL,
    GM,
    REGISTER,
    Body,
    Buffer,
    Form,
    Instruction,
    Place,
    Use,
    places_in,
    with_bodies,
)


def read_first(root: Body) -> set[Buffer]:
    is_read: dict[Buffer, bool] = {}

    def visit(body: Body) -> None:
        for statement in body.statements:
            bodies = [part for part in statement if isinstance(part, Body)]
            head = [x for x in statement if not isinstance(x, Body)] if bodies else statement
            places = places_in(head)
            for place in places:
                if place.buffer not in is_read:
                    uses = (x.use for x in places if x.buffer is place.buffer)
                    is_read[place.buffer] = Use.READ in uses
            for inner in bodies:
                visit(inner)

    visit(root)
    on_chip = (x for x in is_read if x.scope not in (GM, REGISTER, CONTROL) and not x.contents)
    return {buffer for buffer in on_chip if is_read[buffer]}


def clearing(buffer: Buffer) -> Instruction:
    return Instruction(None, Form(_access.clear), (Place(buffer, buffer.dtype, use=Use.WRITE),))


def with_cleared(body: Body, buffers: set[Buffer]) -> Body:
    if not buffers:
        return body
    first = [clearing(buffer) for buffer in body.buffers if buffer in buffers]
    inside = partial(with_cleared, buffers=buffers)
    return Body(body.buffers, [*first, *(with_bodies(x, inside) for x in body.statements)])
