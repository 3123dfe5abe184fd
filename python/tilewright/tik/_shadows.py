"""Where taints are kept: in a shadow of each tensor or Scalar that may get any.

A taint is the number of the statement that read outside a tensor, or 0. Overruns are mostly at a
tensor's end, so a shadow has a watermark: the bytes below it are untainted. It starts at the end,
and a shadow is cleared only as its watermark comes down.
"""

from enum import Enum
from typing import Any, NamedTuple

from tilewright._frontend import ops, regions, tiles
from tilewright._frontend.builder import Shape, Value
from tilewright._frontend.elements import INDEX
from tilewright.tik._access import Memory, add, combine, mul
from tilewright.tik._dtypes import size_of

TAINT = "u32"
MAX_TAINT = 255
# A shadow is cleared in words of this size, and is valid from the one that has its watermark.
WORD_BYTES = 8
EVERYTHING = 2**62  # as a count


class Layout(Enum):
    ELEMENTS = "a taint for each element"
    BYTES = "one for each byte, in a tensor that is used with elements of several sizes"


class Shadowed(NamedTuple):
    """An operand. This holds Places and Exprs when it is made, and Memories and Values later."""

    data: Any
    limit: Any  # the bytes that may be read
    shadow: Any = None  # None in GM, and in a tensor that is never tainted
    watermark: Any = None  # None too for a lone Scalar, whose shadow is always valid
    layout: Layout = Layout.ELEMENTS


def is_inside(at: Value, shape: Shape, count: Value) -> Value:
    """`at` is a tile of indices, or the first of adjacent ones."""
    if at.shape == shape:
        return combine("lt", ops.cast(at, "u64"), ops.cast(combine("max", count, 0), "u64"))
    lanes = ops.iota("i32", shape[0])
    first, end = (
        ops.cast(tiles.clamp(combine("sub", bound, at), 0, shape[0]), "i32") for bound in (0, count)
    )
    return combine("and", combine("ge", lanes, first), combine("lt", lanes, end))


def _elements(operand: Shadowed, size: Value) -> Value:
    return combine("shr", size, size_of(operand.data.dtype).bit_length() - 1)


def _first_doubtful(operand: Shadowed) -> Value:
    return _elements(operand, operand.watermark.get())


def untainted_count(operand: Shadowed, at: Value, may_overrun: bool) -> Value:
    """How many elements from `at` on are sure to be untainted. It may be negative."""
    end = ops.index(0 if operand.shadow else EVERYTHING)
    end = _first_doubtful(operand) if operand.watermark else end
    end = combine("min", end, _elements(operand, operand.limit)) if may_overrun else end
    return ops.select(combine("lt", at, 0), ops.index(0), combine("sub", end, at))


def read(operand: Shadowed, at: Value, shape: Shape, origin: Value) -> Value:
    """What lies outside the operand has the taint `origin`."""
    taint = _kept(operand, at, shape) if operand.shadow else ops.constant(TAINT, 0, shape)
    if origin.constant == 0:
        return taint
    inside = is_inside(at, shape, _elements(operand, operand.limit))
    return ops.select(inside, taint, ops.broadcast(origin, shape))


def _kept(operand: Shadowed, at: Value, shape: Shape) -> Value:
    shadow: Memory = operand.shadow
    size = size_of(shadow.dtype)
    first = _first_doubtful(operand) if operand.watermark else None
    if at.shape == shape:
        words = shadow.gather(at, first and combine("ge", at, first))
    else:
        if first:
            count = combine("sub", ops.dim(shadow.array, 0), first)
            valid = ops.view(shadow.array, mul(first, size), [count], [size])
            shadow, at = shadow._replace(array=valid), combine("sub", at, first)
        words = shadow.at(at).load(*shape)
    if operand.layout is Layout.ELEMENTS:
        return ops.cast(words, TAINT)
    wide = ops.cast(words, "u64" if size == 8 else TAINT)
    parts = [ops.apply("and", ops.apply("shr", wide, 8 * i), MAX_TAINT) for i in range(size)]
    return ops.cast(combine("max", *parts), TAINT)


def write(operand: Shadowed, at: Value, mask: Value | None, taint: Value) -> None:
    """The shadow must be valid there, by `lower`, unless this is one untainted element."""
    shadow: Memory = operand.shadow
    size = size_of(shadow.dtype)
    words = ops.cast(taint, shadow.dtype)
    if operand.layout is Layout.BYTES:
        words = ops.apply("mul", words, int.from_bytes(b"\1" * size))
    if operand.watermark and not taint.shape:
        level, start = operand.watermark.get(), mul(at, size)
        is_next = combine("eq", start, level)
        is_next = combine("and", is_next, mask) if mask else is_next
        raised = combine("min", add(level, mul(ops.index(is_next), size)), _bytes_in(shadow))
        lowered = tiles.clamp(start, 0, level)
        operand.watermark.set(ops.select(ops.apply("ne", taint, 0), lowered, raised))
    if at.shape == taint.shape:
        shadow.scatter(at, words, mask)
    else:
        shadow.at(at).store(words)


def _bytes_in(memory: Memory) -> Value:
    return mul(ops.dim(memory.array, 0), size_of(memory.dtype))


def _words(operand: Shadowed) -> tuple[Memory, Value]:
    count = combine("ceildiv", operand.limit, WORD_BYTES)
    array = ops.view(operand.shadow.array, 0, [count], [WORD_BYTES], "u64")
    return Memory(array, ops.index(0), None), count


def lower(operand: Shadowed, at: Value, condition: Value | None = None) -> None:
    """Brings the watermark down to this element, unless it is there already."""
    (words, count), level = _words(operand), operand.watermark.get()
    start = combine("max", mul(at, size_of(operand.data.dtype)), 0)
    start = ops.select(condition, start, level) if condition else start
    first, end = (combine("floordiv", x, WORD_BYTES) for x in (start, level))
    with regions.loop(combine("min", end, count), first) as word:
        words.at(word).set(ops.constant("u64", 0))
    operand.watermark.set(combine("min", level, start))


def settle(operand: Shadowed) -> None:
    """Raises the watermark to the first taint, so that later instructions skip more."""
    words, count = _words(operand)
    level: Memory = operand.watermark

    def is_tainted(word: Value) -> Value:
        is_found = ops.apply("ne", words.at(word).get(), 0)
        following = add(word, ops.cast(ops.apply("not", is_found), INDEX))
        level.set(mul(following, WORD_BYTES))
        return is_found

    regions.loop_until(combine("floordiv", level.get(), WORD_BYTES), count, is_tainted)
