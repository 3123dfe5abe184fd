"""Tile shapes change a product's speed, and not its result."""

import numpy as np
import pypto


@pypto.frontend.jit
def matmul(a, b, out):
    out[:] = pypto.matmul(a, b, out.dtype)


def compare(m, k, n, settings):
    rng = np.random.default_rng(0)
    a, b = rng.random((m, k), np.float32), rng.random((k, n), np.float32)
    out = np.empty((m, n), np.float32)
    for name, tiles in settings.items():
        with pypto.options(cube_tile_shapes=tiles):
            report(f"{m}x{k}x{n} {name}", lambda: matmul(a, b, out), out, lambda: a @ b)


if __name__ == "__main__":
    from timing import report

    squares = {
        "small": [[8, 8], [16, 16], [8, 8]],
        "medium": [[32, 32], [16, 64], [32, 128]],
        "large": [[64, 128], [128, 256], [128, 256]],
        "unset": None,
    }
    compare(768, 768, 768, squares)
    # One tile covers the result, so only splitting K can use a second core.
    one_tile = [[32, 32], [256, 256], [32, 32]]
    compare(32, 65536, 32, {"one tile": [*one_tile, False], "split-K": [*one_tile, True]})
