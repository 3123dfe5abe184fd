"""NumPy's view of the interpreter's memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright import _native
from tilewright._numpy_types import numpy_type


class _Bytes:
    """Keeps the stepper, whose memory this is, alive for as long as an array needs it."""

    def __init__(self, stepper: _native.Stepper, address: int, size: int) -> None:
        self._stepper = stepper
        self.__array_interface__ = {"shape": (size,), "typestr": "|u1", "data": (address, False)}


def operands_of(stepper: _native.Stepper, mark: int) -> list[NDArray[Any]]:
    return [
        np.ndarray(shape, numpy_type(dtype), np.asarray(_Bytes(stepper, *span)), offset, strides)
        if span[1]
        else np.empty(0, numpy_type(dtype))
        for dtype, span, offset, shape, strides in stepper.operands(mark)
    ]
