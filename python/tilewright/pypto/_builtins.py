"""Python's own functions, where they are given run-time numbers or tensors."""

import functools
import math
from collections.abc import Callable
from typing import Any

from tilewright._frontend.elements import BOOL, INDEX
from tilewright._frontend.errors import TypeMistake
from tilewright.pypto import _scalar
from tilewright.pypto._arguments import as_scalar
from tilewright.pypto._loops import loop
from tilewright.pypto._scalar import FLOAT, Scalar
from tilewright.pypto._tensor import Tensor


def scalar(x: Any) -> Any:
    found = as_scalar(x)
    if isinstance(found, Tensor):
        raise TypeMistake(f"expected one number, not {x}; use where(), minimum() or a reduction")
    return found


def _extremum(opcode: str) -> Callable[..., Any]:
    def extremum(*items: Any) -> Any:
        numbers = map(scalar, items if len(items) > 1 else items[0])
        return functools.reduce(functools.partial(_scalar.binary, opcode), numbers)

    return extremum


def _length(x: Any) -> Any:
    return x.shape[0] if isinstance(x, Tensor) and x.ndim else len(x)


def _of_scalar(function: Callable[[Scalar], Any]) -> Callable[[Any], Any]:
    return lambda x: function(scalar(x))


WITH_SYMBOLS: dict[Any, Callable[..., Any]] = {
    range: loop,
    len: _length,
    min: _extremum("min"),
    max: _extremum("max"),
    **{
        kind: _of_scalar(functools.partial(_scalar.converted, dtype=dtype))
        for kind, dtype in ((bool, BOOL), (int, INDEX), (float, FLOAT))
    },
    **{
        getattr(math, name): _of_scalar(functools.partial(_scalar.unary, name))
        for name in ("sqrt", "exp", "log2", "sin", "cos", "tanh")
    },
}
