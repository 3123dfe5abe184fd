"""Each block normalises one row. Padding with -inf makes the overhang count for nothing."""

import cuda.tile as ct
import numpy as np


@ct.kernel
def softmax_kernel(x, out, WIDTH: ct.Constant[int]):
    index = (ct.bid(0), 0)
    row = ct.load(x, index, (1, WIDTH), padding_mode=ct.PaddingMode.NEG_INF)
    weights = ct.exp(row - ct.max(row, axis=1, keepdims=True))
    ct.store(out, index, weights / ct.sum(weights, axis=1, keepdims=True))


def softmax(x, out):
    rows, columns = x.shape
    ct.launch(None, (rows,), softmax_kernel, (x, out, 1 << (columns - 1).bit_length()))


def numpy_softmax(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


if __name__ == "__main__":
    from timing import report

    x = np.random.default_rng(0).standard_normal((4096, 1000), np.float32)
    out = np.empty_like(x)
    report("softmax", lambda: softmax(x, out), out, lambda: numpy_softmax(x))
