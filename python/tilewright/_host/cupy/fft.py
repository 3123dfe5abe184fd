"""Stands in for `cupy.fft`."""

from typing import Any

import numpy as np

from tilewright._host.cupy._array import forward


def __getattr__(name: str) -> Any:
    return forward(np.fft, name, "cupy.fft")
