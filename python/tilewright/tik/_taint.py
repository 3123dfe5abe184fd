"""Taint propagation through one instruction, for `_overruns.py`.

Any instruction can be traced as it is. But that code seldom runs and takes long to compile, so the
commonest have a short form: one loop over the lanes, which starts at the watermarks.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tilewright._frontend import ops, regions
from tilewright._frontend.builder import Value, current
from tilewright.tik import _lanes, _reductions
from tilewright.tik._access import Memory, add, are_equal, combine, mul
from tilewright.tik._dtypes import per_block, per_repeat
from tilewright.tik._lanes import Repeats, Vector
from tilewright.tik._program import Form, rewrite
from tilewright.tik._shadows import EVERYTHING, Shadowed
from tilewright.tik._tracer import Tracer, TracingBuilder


def _clean_repeats(tracer: Tracer, operand: Vector | Value, lanes: int, is_read: bool) -> Value:
    """How many of the first repeats are sure to meet no taint in the operand."""
    if isinstance(operand, Value):
        return mul(ops.index(ops.apply("eq", tracer.taint(operand), 0)), EVERYTHING)
    size = per_block(operand.start.dtype)
    span = add(mul(operand.block_stride, lanes - size), size)
    spare = combine("sub", tracer.untainted(operand.start, is_read), span)
    step = combine("max", mul(operand.repeat_stride, size), 1)
    return ops.select(_goes_back(operand), ops.index(0), add(combine("floordiv", spare, step), 1))


def _goes_back(operand: Vector) -> Value:
    """No chip allows that, but compiled code does as it is told."""
    return combine("lt", combine("min", operand.block_stride, operand.repeat_stride), 0)


def _each_lane(
    repeats: Repeats[Value],
    lanes: int,
    first: Value,
    run: Callable[[Callable[[Vector], Memory], Value], None],
) -> None:
    """From the repeat `first` on. `run` gets a function that finds the lane, and its mask."""
    with regions.loop(mul(repeats.times, lanes), mul(first, lanes)) as index:
        number, lane = combine("floordiv", index, lanes), combine("and", index, lanes - 1)
        run(
            lambda operand: _lanes.start_of(operand, number).at(_lanes.offsets_of(operand, lane)),
            _lanes.mask_of(repeats, lanes, number, lane),
        )


def _first_repeat(repeats: Repeats[Value], counts: Sequence[Value]) -> Value:
    return combine("min", combine("max", combine("min", *counts), 0), repeats.times)


def _is_lanewise(tracer: Tracer, dst: Vector, src: Vector) -> bool:
    """Whether no lane of a repeat can read what another one writes."""
    return not tracer.may_overlap(dst.start, src.start) or (
        dst.start.dtype == src.start.dtype
        and dst.block_stride.constant == src.block_stride.constant == 1
        and are_equal(dst.start.origin, src.start.origin)
        and are_equal(dst.repeat_stride, src.repeat_stride)
    )


def _elementwise(
    tracer: Tracer,
    compute: Callable[..., Value],
    lanes: int,
    repeats: Repeats[Value],
    dst: Vector,
    *sources: Vector | Value,
) -> None:
    if not all(isinstance(x, Value) or _is_lanewise(tracer, dst, x) for x in sources):
        _lanes.elementwise(compute, lanes, repeats, dst, *sources)
        return
    counts = [_clean_repeats(tracer, x, lanes, True) for x in sources]
    first = _first_repeat(repeats, [_clean_repeats(tracer, dst, lanes, False), *counts])
    if not tracer.is_rare:
        with _lanes.each_repeat(repeats, lanes, first=first) as repeat:
            repeat.store(dst, compute(*map(repeat.load, sources)))
        return

    def run(element: Callable[[Vector], Memory], is_on: Value) -> None:
        result = compute(*(x if isinstance(x, Value) else element(x).get() for x in sources))
        element(dst).scatter(ops.index(0), result, is_on)

    lowest = ops.select(_goes_back(dst), ops.index(0), _lanes.start_of(dst, first).origin)
    with tracer.writing_from(
        dst.start._replace(origin=lowest), combine("lt", first, repeats.times)
    ):
        _each_lane(repeats, lanes, first, run)


def _reduction(
    tracer: Tracer, results: int, repeats: Repeats[Value], dst: Memory, src: Vector
) -> None:
    """Each result depends on every lane that is on."""
    lanes, zero = per_repeat(dst.dtype), ops.constant(dst.dtype, 0)
    total = Memory.temporary(dst.dtype, 1)
    total.set(zero)

    def run(element: Callable[[Vector], Memory], is_on: Value) -> None:
        total.set(ops.apply("add", total.get(), element(src).gather(ops.index(0), is_on)))

    first = _first_repeat(repeats, [_clean_repeats(tracer, src, lanes, True)])
    _each_lane(repeats, lanes, first, run)
    is_written = combine("gt", repeats.times, 0)
    with tracer.writing_from(dst, is_written):
        for index in range(results):
            dst.scatter(ops.index(index), total.get(), is_written)


def _short_form(tracer: Tracer, form: Form) -> Callable[..., None]:
    if form.emit is _lanes.elementwise:
        return partial(_elementwise, tracer, *form.settings)
    if form.emit is _reductions.emit_sum and tracer.is_rare:
        return partial(_reduction, tracer, 1)
    if form.emit is _reductions.emit_extreme and tracer.is_rare:
        _, has_index = form.settings
        return partial(_reduction, tracer, 1 + has_index)
    return partial(form.emit, *form.settings)


def propagate(
    form: Form | None,
    is_rare: bool,
    is_needed: Value,
    origin: Value,
    fault: Memory,
    steering: list[Shadowed],
    arguments: tuple[Any, ...],
) -> None:
    """Moves taints as the instruction is about to move data.

    What is read outside a tensor has the taint `origin`. One that lands in GM goes to `fault`, as
    does one in the `steering` elements, which decide an address, a count or a branch. Unless it
    `is_rare`, an overrun that reaches the instruction is certain, and speed matters more than size.
    """
    builder = current()
    assert isinstance(builder, TracingBuilder)

    def trace() -> None:
        tracer = Tracer(builder, origin, fault, is_rare)
        if taint := tracer.taint_of(steering):
            tracer.report(taint)
        if form:
            given = rewrite(arguments, tracer.argument)
            with tracer.following():
                _short_form(tracer, form)(*given)

    regions.branch(is_needed, trace)
