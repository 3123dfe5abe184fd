"""The vector unit in the IR: masks, strides and the loop over repeats."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Generic, NamedTuple, TypeVar

from tilewright._frontend import ops, regions
from tilewright._frontend.builder import Value
from tilewright.tik._access import Memory, add, are_equal, combine, known, lane_numbers, mul
from tilewright.tik._dtypes import per_block

# These hold Places and Exprs when they are recorded, and Memories and Values when they are lowered.
Where = TypeVar("Where")
Number = TypeVar("Number")

HALF_MAX = 65504.0
IDENTITIES = {"add": 0.0, "max": -math.inf, "min": math.inf}


class MaskKind(Enum):
    FIRST = "the first `extent` lanes of each repeat"
    BITS = "the lanes whose bits are set in `high` and `low`"
    TOTAL = "the first `extent` lanes of all the repeats together"


class Repeats(NamedTuple, Generic[Number]):
    times: Number
    kind: MaskKind
    extent: Number
    high: Number
    low: Number


class Strided(NamedTuple, Generic[Where, Number]):
    """A vector operand. The strides count blocks, from start to start."""

    start: Where
    block_stride: Number
    repeat_stride: Number


Vector = Strided[Memory, Value]


class Repeat(NamedTuple):
    """One trip of the loop over repeats. The mask is None if all of `width` lanes are on."""

    number: Value
    width: int
    mask: Value | None

    def load(self, operand: Vector | Value) -> Value:
        """A scalar goes to every lane."""
        if isinstance(operand, Value):
            return ops.broadcast(operand, (self.width,))
        if operand.block_stride.constant == 1:
            return start_of(operand, self.number).load(self.width)
        return start_of(operand, self.number).gather(offsets_of(operand, lane_numbers(self.width)))

    def store(self, operand: Vector, tile: Value) -> None:
        if operand.block_stride.constant == 1:
            start_of(operand, self.number).store(tile, self.mask)
        else:
            start_of(operand, self.number).scatter(
                offsets_of(operand, lane_numbers(self.width)), tile, self.mask
            )

    def masked(self, tile: Value, elsewhere: float) -> Value:
        return ops.select(self.mask, tile, ops.like(tile, elsewhere)) if self.mask else tile


def start_of(operand: Vector, repeat: Value) -> Memory:
    return operand.start.at(mul(repeat, mul(operand.repeat_stride, per_block(operand.start.dtype))))


def offsets_of(operand: Vector, lanes: Value) -> Value:
    """From the start of a repeat, for one lane or a tile of them."""
    if operand.block_stride.constant == 1:
        return lanes
    size = per_block(operand.start.dtype)
    block_starts = combine("mul", combine("and", lanes, -size), operand.block_stride)
    return add(block_starts, combine("and", lanes, size - 1))


@contextmanager
def each_repeat(
    repeats: Repeats[Value], lanes: int, may_narrow: bool = True, first: ops.Index = 0
) -> Iterator[Repeat]:
    """With `may_narrow`, a known count of lanes becomes the width and needs no mask."""
    width = known(repeats.extent, 1 if may_narrow else lanes, lanes)
    with regions.loop(repeats.times, first) as number:
        if repeats.kind is MaskKind.FIRST and width:
            yield Repeat(number, width, None)
        else:
            yield Repeat(number, lanes, mask_of(repeats, lanes, number, lane_numbers(lanes)))


def mask_of(repeats: Repeats[Value], lanes: int, number: Value, lane: Value) -> Value:
    """For one lane or a tile of them."""
    if repeats.kind is MaskKind.BITS:
        low, high = (ops.broadcast(word, lane.shape) for word in (repeats.low, repeats.high))
        words = ops.select(combine("lt", lane, 64), low, high)
        return combine("ne", combine("and", combine("shr", words, combine("and", lane, 63)), 1), 0)
    done = mul(number, lanes) if repeats.kind is MaskKind.TOTAL else 0
    return combine("lt", lane, combine("sub", repeats.extent, done))


def elementwise(
    compute: Callable[..., Value],
    lanes: int,
    repeats: Repeats[Value],
    dst: Vector,
    *sources: Vector | Value,
) -> None:
    def run(repeat: Repeat) -> None:
        repeat.store(dst, compute(*map(repeat.load, sources)))

    times = known(repeats.times, 1, 255)
    is_full = repeats.kind is MaskKind.FIRST and repeats.extent.constant == lanes
    if times and is_full and all(_merges(x, dst, lanes) for x in (dst, *sources)):
        run(Repeat(ops.index(0), times * lanes, None))
        return
    with each_repeat(repeats, lanes) as repeat:
        run(repeat)


def _merges(operand: Vector | Value, dst: Vector, lanes: int) -> bool:
    """Whether the operand's repeats are adjacent, and none can read what an earlier one wrote."""
    if isinstance(operand, Value):
        return True
    memory = operand.start
    is_in_place = memory.dtype == dst.start.dtype and are_equal(memory.origin, dst.start.origin)
    return (
        operand.block_stride.constant == 1
        and operand.repeat_stride.constant == lanes // per_block(memory.dtype)
        and (memory.owner is not dst.start.owner or is_in_place)
    )


def unchanged(x: Value) -> Value:
    return x


def widened(x: Value) -> Value:
    return ops.cast(x, "f32") if x.dtype == "f16" else x


def narrowed(x: Value, dtype: str, saturates: bool, **attrs: str) -> Value:
    """With `saturates`, what is too large for float16 becomes its greatest value. NaN stays."""
    if dtype == "f16" and saturates:
        x = ops.select(ops.apply("gt", x, HALF_MAX), ops.like(x, HALF_MAX), x)
        x = ops.select(ops.apply("lt", x, -HALF_MAX), ops.like(x, -HALF_MAX), x)
    return ops.cast(x, dtype, **attrs)
