"""Each block adds one tile of two vectors."""

import cuda.tile as ct
import numpy as np


@ct.kernel
def add_kernel(a, b, out, TILE: ct.Constant[int]):
    index = (ct.bid(0),)
    ct.store(out, index, ct.load(a, index, (TILE,)) + ct.load(b, index, (TILE,)))


def add(a, b, out, tile=1024):
    ct.launch(None, (ct.cdiv(len(out), tile),), add_kernel, (a, b, out, tile))


if __name__ == "__main__":
    from timing import report

    a, b = np.random.default_rng(0).standard_normal((2, 1_000_003), np.float32)
    out = np.empty_like(a)
    report("vector add", lambda: add(a, b, out), out, lambda: a + b)
