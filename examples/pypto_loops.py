"""The forms of a loop. Trips that are proved independent run in parallel, and others in order."""

import numpy as np
import pypto

Rows = pypto.Tensor([pypto.DYNAMIC, 1024], pypto.DT_FP32)
BLOCK = 16


@pypto.frontend.jit
def add_by_batch(a, b, out, offset: int):
    pypto.set_vec_tile_shapes(1, 4, 1, 64)
    for batch in pypto.loop(a.shape[0]):
        out[batch : batch + 1, ...] = a[batch : batch + 1, ...] + b[batch : batch + 1, ...] + offset


@pypto.frontend.jit
def centre_rows(x: Rows, out: Rows):
    """The last block overhangs `x`. Only its valid part is computed and stored."""
    for row in pypto.loop(0, x.shape[0], BLOCK, name="rows"):
        block = pypto.view(x, [BLOCK, 1024], [row, 0])
        pypto.assemble(block - pypto.mean(block, 1, keepdim=True), [row, 0], out)


@pypto.frontend.jit
def running_mean(x: Rows, out: Rows):
    """`total` is carried round the loop, so the trips keep their order without being told."""
    total = pypto.zeros([1024])
    for row in pypto.loop(x.shape[0]):
        total = total + x[row]
        out[row] = total / (row + 1)


if __name__ == "__main__":
    from timing import report

    rng = np.random.default_rng(0)
    a, b, sums = rng.standard_normal((3, 256, 32, 1, 256), np.float32)
    report("add by batch", lambda: add_by_batch(a, b, sums, 3), sums, lambda: a + b + 3)

    x, out = rng.standard_normal((2, 1000, 1024), np.float32)
    counts = np.arange(1, len(x) + 1, dtype=np.float32)[:, None]
    report("blocks with a tail", lambda: centre_rows(x, out), out, lambda: x - x.mean(1)[:, None])
    report("a carried sum", lambda: running_mean(x, out), out, lambda: x.cumsum(0) / counts)
