"""Prints the seconds that the first call of the named work takes in this process, after imports."""

import sys
import time
from functools import partial

import setting  # noqa: F401

# isort: split
import numpy as np


def numba_add():
    import numba

    @numba.njit
    def add(a, b, out):
        for i in range(len(a)):
            out[i] = a[i] + b[i]

    return partial(add, *np.ones((3, 4096), np.float32))


def add():
    from cutile_vector_add import add

    return partial(add, *np.ones((3, 4096), np.float32))


def attention():
    from cutile_attention import attention

    return partial(attention, *np.ones((4, 1, 128, 64), np.float32))


def long_softmax():
    from cutile_softmax import softmax

    return partial(softmax, *np.ones((2, 1, 16384), np.float32))


def large_tile():
    from cutile_matmul import matmul

    return partial(matmul, *np.ones((3, 512, 512), np.float32), (512, 256, 64))


def pypto_softmax(rows):
    """Leaves the running out, which does grow with the rows."""
    from pypto_softmax import softmax

    x, out = np.empty((2, rows, 1024), np.float32)
    return partial(softmax._specialize, softmax._arguments((x, out), {}))


def unrolled():
    from tik_programs import build_unrolled

    return partial(build_unrolled, 5000)


WORK = {
    **{
        work.__name__: work
        for work in [numba_add, add, attention, long_softmax, large_tile, unrolled]
    },
    "pypto_softmax": partial(pypto_softmax, 4096),
    "pypto_softmax_times_ten": partial(pypto_softmax, 40960),
}

if __name__ == "__main__":
    call = WORK[sys.argv[1]]()
    start = time.perf_counter()
    call()
    print(time.perf_counter() - start)
