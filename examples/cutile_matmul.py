"""Each block makes one tile of a matrix product, by walking along the shared axis."""

import cuda.tile as ct
import numpy as np

ZERO = ct.PaddingMode.ZERO


@ct.kernel
def matmul_kernel(a, b, out, TM: ct.Constant[int], TN: ct.Constant[int], TK: ct.Constant[int]):
    row, column = ct.bid(0), ct.bid(1)
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TM, TK))):
        left = ct.load(a, (row, k), (TM, TK), padding_mode=ZERO)
        right = ct.load(b, (k, column), (TK, TN), padding_mode=ZERO)
        total = ct.mma(left, right, total)
    ct.store(out, (row, column), total.astype(out.dtype))


def matmul(a, b, out, tiles=(128, 128, 64)):
    grid = (ct.cdiv(out.shape[0], tiles[0]), ct.cdiv(out.shape[1], tiles[1]))
    ct.launch(None, grid, matmul_kernel, (a, b, out, *tiles))


if __name__ == "__main__":
    from timing import report

    a, b = np.random.default_rng(0).standard_normal((2, 1024, 1024), np.float32)
    out = np.empty_like(a)
    report("matmul", lambda: matmul(a, b, out), out, lambda: a @ b)
