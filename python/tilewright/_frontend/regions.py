"""Loops and branches of the IR that carry no values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tilewright._frontend import ops
from tilewright._frontend.builder import Type, Value, current
from tilewright._frontend.elements import INDEX


@contextmanager
def _indexed(opcode: str, *operands: ops.Index, **attrs: bool) -> Iterator[Value]:
    builder = current()
    body = builder.new_block()
    with builder.inside(body):
        yield builder.argument(body, Type(INDEX))
    builder.end(body)
    builder.control(opcode, [ops.index(x) for x in operands], [body], (), **attrs)


@contextmanager
def loop(
    end: ops.Index, start: ops.Index = 0, step: ops.Index = 1, is_ordered: bool = True
) -> Iterator[Value]:
    """Unless it `is_ordered`, the compiler may share its trips among threads."""
    first, last = ops.index(start), ops.index(end)
    if first.constant == 0 and last.constant == 1:
        yield first
    else:
        with _indexed("for", first, last, step, ordered=is_ordered) as index:
            yield index


@contextmanager
def parallel(count: Value) -> Iterator[Value]:
    with _indexed("parallel", count) as index:
        yield index


def branch(
    condition: Value,
    then: Callable[[], object],
    otherwise: Callable[[], object] = lambda: None,
    **attrs: bool,
) -> None:
    if condition.constant is not None:
        (then if condition.constant else otherwise)()
        return
    builder = current()
    blocks = [builder.new_block(), builder.new_block()]
    for block, fill in zip(blocks, (then, otherwise), strict=True):
        with builder.inside(block):
            fill()
        builder.end(block)
    builder.control("if", [condition], blocks, (), **attrs)


def loop_until(start: Value, end: Value, trip: Callable[[Value], Value]) -> None:
    """A loop that also ends once `trip` gives true."""

    def run() -> None:
        builder = current()
        body = builder.new_block()
        index = builder.argument(body, Type(INDEX))
        with builder.inside(body):
            goes_on = ops.apply("not", trip(index))
            following = ops.apply("add", index, 1)
            goes_on = ops.apply("and", goes_on, ops.apply("lt", following, end))
        builder.end(body, [goes_on, following])
        builder.control("while", [start], [body])

    branch(ops.apply("lt", start, end), run)
