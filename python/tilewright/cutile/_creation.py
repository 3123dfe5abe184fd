"""Makes tiles and scalars."""

from typing import Any

from tilewright._frontend import elements, ops
from tilewright._frontend.builder import Shape, Value
from tilewright._frontend.elements import BOOL
from tilewright._frontend.errors import TypeMistake
from tilewright.cutile._arguments import integer, tile_shape
from tilewright.cutile._context import kernel_builder, operation
from tilewright.cutile._conversion import cast
from tilewright.cutile._datatype import element_of, is_restricted
from tilewright.cutile._promotion import value_of
from tilewright.cutile._tile import Scalar, Tile


def _grid_axis(axis: Any) -> int:
    if integer("the axis", axis) not in (0, 1, 2):
        raise TypeMistake(f"the grid's axes are 0, 1 and 2, not {axis}")
    return integer("the axis", axis)


@operation
def bid(axis: int) -> Tile:
    """This block's index along an axis of the grid."""
    return Tile(kernel_builder().block_index[_grid_axis(axis)])


@operation
def num_blocks(axis: int) -> Tile:
    """The grid's extent along an axis."""
    return Tile(kernel_builder().grid[_grid_axis(axis)])


def _scalar(what: str, x: Any, dtype: str) -> Value:
    if value_of(x).shape:
        raise TypeMistake(f"{what} must be a scalar, not {x!r}")
    return cast(x, dtype)


@operation
def full(shape: Any, fill_value: Scalar, dtype: Any) -> Tile:
    """A tile with one value everywhere."""
    value = _scalar("fill_value", fill_value, element_of(dtype))
    return Tile(ops.broadcast(value, tile_shape(shape)))


@operation
def zeros(shape: Any, dtype: Any) -> Tile:
    """A tile of zeros."""
    return full(shape, 0, dtype)


@operation
def ones(shape: Any, dtype: Any) -> Tile:
    """A tile of ones."""
    return full(shape, 1, dtype)


@operation
def arange(size: int, /, *, dtype: Any, start: Scalar = 0, step: Scalar = 1) -> Tile:
    """The `size` values start, start + step, and so on."""
    shape = tile_shape(integer("the size", size))
    element = element_of(dtype)
    working = "i32" if element == BOOL else "f32" if is_restricted(element) else element
    values = ops.cast(
        ops.iota(working if elements.is_integer(working) else "i32", shape[0]), working
    )
    for opcode, name, operand, neutral in (("mul", "step", step, 1), ("add", "start", start, 0)):
        value = _scalar(name, operand, working)
        if value.constant != neutral:
            values = ops.apply(opcode, values, ops.broadcast(value, shape))
    return Tile(ops.cast(values, element))


def _flattened(value: Any, dtype: str) -> tuple[Shape, list[Value]]:
    if not isinstance(value, tuple):
        return (), [_scalar("each element", value, dtype)]
    parts = [_flattened(item, dtype) for item in value]
    shapes = {shape for shape, _ in parts}
    if len(shapes) > 1:
        raise TypeMistake(f"the items of a tuple must have one shape, not {sorted(shapes)}")
    shape = tile_shape((len(parts), *(shapes.pop() if shapes else ())))
    return shape, [element for _, items in parts for element in items]


@operation
def astile(value: Any, /, *, dtype: Any) -> Tile:
    """A tile from a scalar, or from nested tuples of scalars."""
    shape, items = _flattened(value, element_of(dtype))
    if len(items) > 1:
        items = [ops.concat([ops.reshape(item, (1,)) for item in items], 0)]
    return Tile(ops.reshape(items[0], shape))
