"""Each block moves one tile to its mirror image."""

import cuda.tile as ct
import numpy as np


@ct.kernel
def transpose_kernel(x, out, TILE: ct.Constant[int]):
    row, column = ct.bid(0), ct.bid(1)
    ct.store(out, (column, row), ct.transpose(ct.load(x, (row, column), (TILE, TILE))))


def transpose(x, out, tile=64):
    grid = tuple(ct.cdiv(extent, tile) for extent in x.shape)
    ct.launch(None, grid, transpose_kernel, (x, out, tile))


if __name__ == "__main__":
    from timing import report

    x = np.random.default_rng(0).standard_normal((2000, 3000), np.float32)
    out = np.empty((3000, 2000), np.float32)
    report("transpose", lambda: transpose(x, out), out, lambda: np.ascontiguousarray(x.T))
