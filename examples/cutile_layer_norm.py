"""Each block gives one row a mean of 0 and a variance of 1, then scales and shifts it."""

import cuda.tile as ct
import numpy as np

EPSILON = 1e-5


@ct.kernel
def layer_norm_kernel(x, weight, bias, out, WIDTH: ct.Constant[int]):
    index, count = (ct.bid(0), 0), x.shape[1]
    row = ct.load(x, index, (1, WIDTH), padding_mode=ct.PaddingMode.ZERO)
    is_inside = ct.arange(WIDTH, dtype=ct.int32) < count
    centred = ct.where(is_inside, row - ct.sum(row) / count, 0)
    scale = ct.rsqrt(ct.sum(centred * centred) / count + EPSILON)
    ct.store(out, index, centred * scale * ct.load(weight, 0, WIDTH) + ct.load(bias, 0, WIDTH))


def layer_norm(x, weight, bias, out):
    rows, columns = x.shape
    width = 1 << (columns - 1).bit_length()
    ct.launch(None, (rows,), layer_norm_kernel, (x, weight, bias, out, width))


def numpy_layer_norm(x, weight, bias):
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / np.sqrt(x.var(axis=1, keepdims=True) + EPSILON) * weight + bias


if __name__ == "__main__":
    from timing import report

    rng = np.random.default_rng(0)
    x = rng.standard_normal((4096, 768), np.float32)
    weight, bias = rng.standard_normal((2, 768), np.float32)
    out = np.empty_like(x)
    report(
        "layer norm",
        lambda: layer_norm(x, weight, bias, out),
        out,
        lambda: numpy_layer_norm(x, weight, bias),
    )
