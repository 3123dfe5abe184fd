"""Data and peers that several cases share."""

from functools import partial

import cuda.tile as ct
import numpy as np
import torch


def normal(*shape):
    return torch.randn(shape)


def writing(out, function, *args):
    """A side whose function leaves its result in `out`."""

    def side():
        function(*args)
        return out

    return side


def launching(out, grid, kernel, *args):
    return writing(out, ct.launch, None, grid, kernel, args)


def compiled(function, out, *args):
    """`torch.compile` at its best, writing to an output that is already there."""
    fused = torch.compile(lambda out, *args: out.copy_(function(*args)), dynamic=False)
    return partial(fused, out, *args)


def matmul_peers(a, b):
    out = torch.empty(a.shape[0], b.shape[1])
    return {
        "NumPy": partial(np.matmul, a.numpy(), b.numpy(), out=out.numpy()),
        "PyTorch": partial(torch.matmul, a, b, out=out),
    }
