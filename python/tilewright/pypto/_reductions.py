"""Reductions. Each sees only the valid part of its operand."""

import math
from typing import Any

from tilewright._frontend import elements
from tilewright._frontend.elements import BOOL, INDEX
from tilewright._frontend.errors import TypeMistake
from tilewright._frontend.shapes import distinct_axes
from tilewright.pypto._arguments import axis, tensor
from tilewright.pypto._dtypes import as_float, working
from tilewright.pypto._elementwise import exp, reciprocal, where
from tilewright.pypto._primitives import convert, position_dtype, positions, reduce, with_unit_axes
from tilewright.pypto._scalar import are_equal
from tilewright.pypto._tensor import Tensor


def _axes(x: Tensor, dim: Any) -> tuple[int, ...]:
    """Last first, since that leaves the most work that can be shared out."""
    rank = tensor(x).ndim
    dims = range(rank) if dim is None else dim if isinstance(dim, list | tuple) else [dim]
    return tuple(sorted(distinct_axes([axis(d, rank) for d in dims], rank), reverse=True))


def _over(combiner: str, x: Tensor, axes: tuple[int, ...], **attrs: Any) -> Tensor:
    for position in axes:
        x = reduce(combiner, x, position, **attrs)
    return x


def _finished(x: Tensor, dtype: str, axes: tuple[int, ...], keepdim: bool) -> Tensor:
    kept = tuple(a for position, a in enumerate(x._axes) if keepdim or position not in axes)
    return with_unit_axes(convert(x, dtype), kept)


def sum_dtype(dtype: str) -> str:
    return dtype if elements.is_float(dtype) or dtype == "u64" else INDEX


def sum(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The sum over an axis, a list of them or all. Integers and bools give DT_INT64."""
    axes, dtype = _axes(x, dim), sum_dtype(x._element)
    return _finished(_over("add", convert(x, working(dtype)), axes), dtype, axes, keepdim)


def mean(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The mean over an axis, a list of them or all. Integers and bools give DT_FP32."""
    axes, dtype = _axes(x, dim), as_float(x._element)
    count = math.prod(x._axes[position].valid for position in axes)
    total = _over("add", convert(x, working(dtype)), axes)
    return _finished(total / count, dtype, axes, keepdim)


def _ordered(x: Tensor) -> Tensor:
    return convert(x, "u8") if x._element == BOOL else x


def _extremum(combiner: str, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    if any(are_equal(x._axes[position].size, 0) for position in axes):
        raise TypeMistake(f"{x} has no elements to take the {combiner} of")
    return _over(combiner, _ordered(x), axes, propagate_nan=True)


def amax(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The greatest element over an axis, a list of them or all. A NaN wins."""
    axes = _axes(x, dim)
    return _finished(_extremum("max", x, axes), x._element, axes, keepdim)


def amin(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The least element over an axis, a list of them or all. A NaN wins."""
    axes = _axes(x, dim)
    return _finished(_extremum("min", x, axes), x._element, axes, keepdim)


def _first_extremum(combiner: str, x: Tensor, dim: Any, keepdim: bool) -> Tensor:
    axes = _axes(x, None if dim is None else axis(dim, tensor(x).ndim))
    dtype = position_dtype(x._axes[axes[0]]) if len(axes) == 1 else INDEX
    place: Any = 0
    for position in reversed(axes):
        place = place * x._axes[position].size + positions(x._axes, position, dtype)
    wins: Any = _ordered(x) == _extremum(combiner, x, axes)
    if elements.is_float(x._element):
        wins = wins | (x != x)
    first = _over("min", where(wins, place, elements.limits(dtype)[1]), axes)
    return _finished(first, INDEX, axes, keepdim)


def argmax(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The first index of the greatest element, as DT_INT64. With no axis, in row-major order."""
    return _first_extremum("max", x, dim, keepdim)


def argmin(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The first index of the least element, as DT_INT64. With no axis, in row-major order."""
    return _first_extremum("min", x, dim, keepdim)


def softmax(x: Tensor, dim: Any = -1) -> Tensor:
    """exp(x), scaled so that it sums to 1 along an axis."""
    position, dtype = axis(dim, tensor(x).ndim), as_float(x._element)
    wide: Any = convert(x, working(dtype))
    # A NaN reaches the whole row through the sum, so the maximum can take the quicker form.
    weights: Any = exp(wide - reduce("max", wide, position))
    return convert(weights * reciprocal(reduce("add", weights, position)), dtype)
