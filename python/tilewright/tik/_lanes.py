"""The vector unit in the IR: masks, strides and the loop over repeats."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Generic, NamedTuple, TypeVar

from tilewright._frontend import ops, regions
from tilewright._frontend.builder import Value
from tilewright.tik._access import Memory, add, combine, known, lane_numbers, mul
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
            return self._start(operand).load(self.width)
        return self._start(operand).gather(self._offsets(operand))

    def store(self, operand: Vector, tile: Value) -> None:
        if operand.block_stride.constant == 1:
            self._start(operand).store(tile, self.mask)
        else:
            self._start(operand).scatter(self._offsets(operand), tile, self.mask)

    def masked(self, tile: Value, elsewhere: float) -> Value:
        return ops.select(self.mask, tile, ops.like(tile, elsewhere)) if self.mask else tile

    def _start(self, operand: Vector) -> Memory:
        step = mul(operand.repeat_stride, per_block(operand.start.dtype))
        return operand.start.at(mul(self.number, step))

    def _offsets(self, operand: Vector) -> Value:
        size = per_block(operand.start.dtype)
        lanes = lane_numbers(self.width)
        block_starts = combine("and", lanes, -size)
        return add(
            combine("mul", block_starts, operand.block_stride), combine("and", lanes, size - 1)
        )


@contextmanager
def each_repeat(repeats: Repeats[Value], lanes: int, may_narrow: bool = True) -> Iterator[Repeat]:
    """With `may_narrow`, a known count of lanes becomes the width and needs no mask."""
    width = known(repeats.extent, 1 if may_narrow else lanes, lanes)
    with regions.loop(repeats.times) as number:
        if repeats.kind is MaskKind.FIRST and width:
            yield Repeat(number, width, None)
        else:
            yield Repeat(number, lanes, _mask(repeats, lanes, number))


def _mask(repeats: Repeats[Value], lanes: int, number: Value) -> Value:
    lane = lane_numbers(lanes)
    if repeats.kind is MaskKind.BITS:
        low, high = (ops.broadcast(word, (lanes,)) for word in (repeats.low, repeats.high))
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
    is_in_place = memory.dtype == dst.start.dtype and (
        memory.origin is dst.start.origin
        or (memory.origin.bits is not None and memory.origin.bits == dst.start.origin.bits)
    )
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
