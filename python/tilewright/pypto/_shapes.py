"""Ops that arrange elements anew."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tilewright import _native
from tilewright._frontend import elements, ops
from tilewright._frontend.builder import DYNAMIC
from tilewright._frontend.errors import TypeMistake
from tilewright.pypto import _windows
from tilewright.pypto._arguments import axis, integers, spread, tensor
from tilewright.pypto._axes import UNIT, Axes, Axis, bounds, matched, shown, sizes
from tilewright.pypto._elementwise import common_dtype
from tilewright.pypto._primitives import (
    apply,
    broadcast,
    emit,
    permute,
    positions,
    select,
    with_unit_axes,
)
from tilewright.pypto._scalar import Extent, are_equal, require
from tilewright.pypto._tensor import Tensor, assign, fetch, indices, new_memory, valid_extents


def _resolved(x: Tensor, shape: list[Any]) -> list[Extent]:
    mismatch = f"{x} cannot be reshaped to {shape}: the number of elements must stay the same"
    free = [position for position, size in enumerate(shape) if are_equal(size, -1)]
    given = [size for size in shape if not are_equal(size, -1)]
    require(len(free) <= 1, f"only one size of a shape can be -1, but it is {shape}")
    left: list[Any] = x.shape
    for size in given[:]:
        require(size >= 0, f"a size must be -1 or more, but the shape is {shape}")
        # Cancelling keeps the free size static when a dynamic one is on both sides.
        twin = next((i for i, other in enumerate(left) if are_equal(size, other)), None)
        if twin is not None and not are_equal(size, 0):
            del left[twin], given[next(i for i, other in enumerate(given) if other is size)]
    count, known = math.prod(left), math.prod(given)
    if free:
        require(known != 0, mismatch)
        shape[free[0]] = count // known
    require(count == known * (shape[free[0]] if free else 1), mismatch)
    return shape


def _regrouped(old: Sequence[Axis], new: Sequence[Extent]) -> list[Axis]:
    """Axes that are merged or split. A tail can be only on the first, before and after."""
    if not new or all(are_equal(a.valid, a.size) for a in old):
        return list(map(Axis.of, new))
    rule = "reshape() cannot merge or split axes so that the valid part is no longer a block"
    count: Any = math.prod(a.valid for a in old)
    for later in old[1:]:
        require((later.valid == later.size) | (count == 0), rule)
    row = math.prod(new[1:])
    require(count % row == 0, rule)
    return [Axis.of(new[0], count // row), *map(Axis.of, new[1:])]


def _reshaped_axes(old: Axes, shape: list[Extent]) -> Axes:
    before = [a for a in old if not a.is_unit]
    after = [size for size in shape if not are_equal(size, 1)]
    leading: list[Axis] = []
    trailing: list[Axis] = []
    for end, kept in (0, leading), (-1, trailing):
        while before and after and are_equal(before[end].size, after[end]):
            kept.append(before.pop(end))
            after.pop(end)
    found = iter([*leading, *_regrouped(before, after), *trailing[::-1]])
    return tuple(UNIT if are_equal(size, 1) else next(found) for size in shape)


def reshape(x: Tensor, *shape: Any) -> Tensor:
    """The same elements, in row-major order, in another shape. One size may be -1."""
    axes = _reshaped_axes(tensor(x)._axes, _resolved(x, integers("the shape", spread(shape))))
    return _reshaped(x, axes)._taken_from(x, _windows.reshaped(x._axes, axes))


def _is_whole(a: Axis) -> bool:
    return are_equal(a.valid, a.bound)


def _flatten(x: Tensor, position: int) -> Tensor:
    outer, inner = x._axes[position : position + 2]
    joined = Axis.of(outer.size * inner.bound, outer.valid * inner.bound)
    if joined.bound != outer.bound * inner.bound:
        joined = replace(joined, bound=DYNAMIC)
    axes = (*x._axes[:position], joined, *x._axes[position + 2 :])
    return emit("flatten", [x._read()], x._element, axes, axis=position)


def _flattened(x: Tensor, shaped: Axes) -> Tensor | None:
    """If the new axes only join old ones, the tensor needs no memory."""
    joints, old, axes = [], list(x._axes), tuple(a for a in shaped if not a.is_unit)
    for position, new in enumerate(axes):
        size = old.pop(0).size if old else 0
        while old and not are_equal(size, new.size) and _is_whole(old[0]):
            size *= old.pop(0).bound
            joints.append(position)
        if not are_equal(size, new.size):
            return None
    flat = functools.reduce(_flatten, joints, x)
    is_alike = not old and bounds(flat._axes) == bounds(axes)
    return Tensor._of(flat._read(), axes) if is_alike else None


def _reshaped(x: Tensor, axes: Axes) -> Tensor:
    long_axes = [a for a in axes if not a.is_unit]
    if long_axes == [a for a in x._axes if not a.is_unit]:
        return with_unit_axes(x, axes)
    x_long = with_unit_axes(x, tuple(a for a in x._axes if not a.is_unit))
    if not all(are_equal(a.valid, 1) for a in x._axes if a.is_unit):
        x, axes = x_long, _reshaped_axes(x_long._axes, sizes(axes))
    if not x._is_in_memory and (flat := _flattened(x_long, axes)) is not None:
        return with_unit_axes(flat, axes)
    memory = x._memory() if x._is_dense else x.clone()._memory()
    strides = _windows.dense_strides(axes, elements.bits(x._element) // 8)
    view = ops.view(memory, 0, valid_extents(axes), indices(strides))
    return Tensor._of(fetch(view, (), axes), axes)


def unsqueeze(x: Tensor, dim: Any) -> Tensor:
    """`x` with a new axis of size 1."""
    position = axis(dim, tensor(x).ndim + 1)
    wider = with_unit_axes(x, (*x._axes[:position], UNIT, *x._axes[position:]))
    order = [*range(position), None, *range(position, x.ndim)]
    return wider._taken_from(x, _windows.permuted(order, x.ndim))


def transpose(x: Tensor, dim0: Any = -2, dim1: Any = -1) -> Tensor:
    """`x` with two axes swapped."""
    order = list(range(tensor(x).ndim))
    first, second = axis(dim0, x.ndim), axis(dim1, x.ndim)
    order[first], order[second] = second, first
    return permute(x, order)._taken_from(x, _windows.permuted(order, x.ndim))


def _joined_bytes(halves: Sequence[Tensor], dtype: str, axes: Axes, position: int) -> Tensor:
    """These are likely to be unpacked weights, which a product can then unpack in registers."""
    spaced = (*axes[:position], UNIT, *axes[position:])
    stacked = (*axes[:position], Axis.of(2), *axes[position:])
    low, high = (with_unit_axes(broadcast(x, dtype, axes), spaced) for x in halves)
    is_low = apply("eq", "i32", positions(stacked, position, "i32"), 0)
    return _flatten(select(dtype, is_low, low, high), position)


def concat(tensors: Sequence[Tensor], dim: Any = 0) -> Tensor:
    """The tensors' valid parts, one after another along an axis."""
    if not isinstance(tensors, list | tuple) or not tensors:
        raise TypeMistake(f"concat() needs a list of one or more tensors, not {tensors!r}")
    position, dtype = axis(dim, tensor(tensors[0]).ndim), common_dtype(*map(tensor, tensors))
    shapes = " and ".join(shown(x._axes) for x in tensors)
    mismatch = f"concat() needs shapes that differ only on axis {position}, not {shapes}"
    require(len({x.ndim for x in tensors}) == 1, mismatch)
    axes = [
        Axis.of(sum(sizes(column)), sum(a.valid for a in column))
        if i == position
        else functools.reduce(lambda a, b: matched(a, b, mismatch), column)
        for i, column in enumerate(zip(*(x._axes for x in tensors), strict=True))
    ]
    parts = [x._axes[position] for x in tensors]
    are_halves = len(parts) == 2 and parts[0] == parts[1] and _is_whole(parts[0])
    if are_halves and dtype in ("i8", "u8") and len(axes) < _native.MAX_RANK:
        return _joined_bytes(
            tensors, dtype, (*axes[:position], parts[0], *axes[position + 1 :]), position
        )
    memory = new_memory(dtype, tuple(axes))
    origin: list[Extent] = [0] * len(axes)
    for x in tensors:
        own = (*axes[:position], x._axes[position], *axes[position + 1 :])
        assign(memory, origin, broadcast(x, dtype, own)._read())
        origin[position] += own[position].valid
    return Tensor._of(memory, tuple(axes))
