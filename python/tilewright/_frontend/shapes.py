"""NumPy's rules for shapes and axes, with messages that show both sides."""

from collections.abc import Sequence

from tilewright._frontend.builder import Shape
from tilewright._frontend.errors import TypeMistake


def common_shape(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes), default=0)
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    extents = [set(column) - {1} for column in zip(*padded, strict=True)]
    if any(len(differing) > 1 for differing in extents):
        listed = " and ".join(map(str, dict.fromkeys(shapes)))
        raise TypeMistake(f"the shapes {listed} cannot be broadcast together")
    return tuple(max(differing, default=1) for differing in extents)


def check_broadcast(what: str, shape: Shape, target: Shape) -> None:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    if len(shape) > len(target) or any(extent not in (1, wanted) for extent, wanted in pairs):
        raise TypeMistake(f"{what} has shape {shape}, which cannot be broadcast to {target}")


def axis_in(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise TypeMistake(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def distinct_axes(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    found = tuple(axis_in(axis, rank) for axis in axes)
    if len(set(found)) < len(found):
        raise TypeMistake(f"the axes {tuple(axes)} name one axis twice")
    return found


def permutation(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    if len(axes) != rank:
        raise TypeMistake(f"the order {tuple(axes)} has {len(axes)} axes, but the rank is {rank}")
    return distinct_axes(axes, rank)


def replaced(shape: Shape, axis: int, *extents: int) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])
