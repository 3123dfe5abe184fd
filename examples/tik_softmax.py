"""Softmax of each row. The rows are independent, so the plain loop runs on all the threads."""

import tempfile

import numpy as np
import tilewright
from tbe import tik

BLOCK, LANES = 8, 64


def softmax_operator(rows, columns, directory):
    """`columns` is a multiple of 64."""
    t = tik.Tik(disable_debug=False)
    x, out = (t.Tensor("float32", (rows, columns), tik.scope_gm, name) for name in ("x", "out"))
    repeats = columns // LANES
    with t.for_range(0, rows) as i:
        row = t.Tensor("float32", (columns,), tik.scope_ubuf, "row")
        work = t.Tensor("float32", (2 * repeats,), tik.scope_ubuf, "work")
        reduced = t.Tensor("float32", (BLOCK,), tik.scope_ubuf, "reduced")
        factor = t.Scalar("float32", "factor")
        t.data_move(row, x[i, 0], 0, 1, columns // BLOCK, 0, 0)

        t.vec_reduce_max(LANES, reduced, row, work, repeats, 8)
        factor.set_as(reduced[0])
        t.vec_adds(LANES, row, row, -factor, repeats, 8, 8)
        t.vec_exp(LANES, row, row, repeats, 8, 8)

        t.vec_reduce_add(LANES, reduced, row, work, repeats, 8)
        factor.set_as(reduced[0])
        t.vec_muls(LANES, row, row, 1.0 / factor, repeats, 8, 8)
        t.data_move(out[i, 0], row, 0, 1, columns // BLOCK, 0, 0)
    return t.BuildCCE("softmax", [x], [out], directory)


def numpy_softmax(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


if __name__ == "__main__":
    from timing import report

    x = np.random.default_rng(0).standard_normal((4096, 1024), np.float32)
    out = np.empty_like(x)
    with tempfile.TemporaryDirectory() as directory:
        softmax_operator(*x.shape, directory)
        softmax = tilewright.load(f"{directory}/softmax.json")
    report("TIK softmax", lambda: softmax(x, out), out, lambda: numpy_softmax(x))
