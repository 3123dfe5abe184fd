"""Kernels to debug."""

import cuda.tile as ct
import numpy as np
import pypto

SCALE = 10


def scaled(tile):
    larger = tile * SCALE
    return larger + 0


@ct.kernel
def row_sums(x, out):
    row, column = ct.bid(0), ct.bid(1)
    total = ct.zeros((1, 4), ct.int32)
    for k in range(2):
        part = ct.load(x, (row, 2 * column + k), (1, 4))
        total += scaled(part)
    ct.store(out, (row, column), ct.sum(total))


@pypto.jit
def squares(x, out, stop_at: int):
    for i in pypto.loop(2):
        block = x[3 * i : 3 * i + 3]
        if i == stop_at:
            breakpoint()
        out[3 * i : 3 * i + 3] = block * block
    assert stop_at < 2, "too far"


x = np.arange(28, dtype=np.int32).reshape(2, 14)
sums, result = np.zeros((2, 2), np.int32), np.zeros(5, np.int32)
ct.launch(None, (2, 2), row_sums, (x, sums))
squares(x[0, :5], result, 1)
print("done", sums.tolist(), result.tolist())
if result[0]:
    squares(x[0, :5], result, 2)
