"""New tensors."""

import math
from typing import Any, TypeVar

from tilewright._frontend import elements
from tilewright._frontend.elements import INDEX, Number
from tilewright._frontend.errors import TypeMistake
from tilewright.pypto._arguments import as_scalar, extents, operand, spread
from tilewright.pypto._axes import Axis
from tilewright.pypto._dtypes import DataType, element_of
from tilewright.pypto._elementwise import add, common_dtype, mul
from tilewright.pypto._primitives import broadcast, convert, positions
from tilewright.pypto._scalar import FLOAT, Scalar, at_least_zero, require
from tilewright.pypto._tensor import Tensor

_HostTensor = TypeVar("_HostTensor")


def _number(what: str, x: Any) -> Any:
    found = operand(as_scalar(x))
    if isinstance(found, Tensor):
        raise TypeMistake(f"{what} must be a number, not {x!r}")
    return found


def full(shape: Any, fill_value: Number | Scalar, dtype: DataType | None = None) -> Tensor:
    """One number in every element. The dtype follows the number unless it is given."""
    number = _number("fill_value", fill_value)
    axes = tuple(map(Axis.of, extents("the shape", shape)))
    return broadcast(number, element_of(dtype) if dtype else common_dtype(number), axes)


def _filled(number: int, shape: tuple[Any, ...], dtype: DataType) -> Tensor:
    if shape and isinstance(shape[-1], DataType):
        shape, dtype = shape[:-1], shape[-1]
    return full(spread(shape), number, dtype)


def zeros(*shape: Any, dtype: DataType = DataType.DT_FP32) -> Tensor:
    """A tensor of zeros. The shape is a list or several integers, and a dtype may follow it."""
    return _filled(0, shape, dtype)


def ones(*shape: Any, dtype: DataType = DataType.DT_FP32) -> Tensor:
    """A tensor of ones. The shape is a list or several integers, and a dtype may follow it."""
    return _filled(1, shape, dtype)


def arange(start: Any, end: Any = None, step: Any = 1, dtype: DataType | None = None) -> Tensor:
    """From `start`, or 0, up to but not including `end`: DT_INT64, or DT_FP32 given a float."""
    given = (0, start, step) if end is None else (start, end, step)
    start, end, step = (_number("each argument of arange()", x) for x in given)
    natural = common_dtype(start, end, step)
    require(step != 0, "the step of arange() cannot be 0")
    is_float = elements.is_float(natural)
    count = math.ceil((end - start) / step) if is_float else -((start - end) // step)
    counted = convert(positions((Axis.of(at_least_zero(count)),), 0), FLOAT if is_float else INDEX)
    return convert(add(mul(counted, step), start), element_of(dtype) if dtype else natural)


def from_torch(tensor: _HostTensor, name: str = "") -> _HostTensor:
    """A host tensor as a kernel's argument. Kernels take it as it is, so this returns it."""
    return tensor
