"""Layer normalisation, with any number of rows."""

import numpy as np
import pypto

WIDTH = 1024
Rows = pypto.Tensor([pypto.DYNAMIC, WIDTH], pypto.DT_FP32)


@pypto.frontend.jit
def layer_norm(x: Rows, weight, bias, out: Rows, epsilon: float = 1e-5):
    centred = x - pypto.mean(x, -1, keepdim=True)
    variance = pypto.mean(centred * centred, -1, keepdim=True)
    out[:] = centred * pypto.rsqrt(variance + epsilon) * weight + bias


if __name__ == "__main__":
    from timing import report

    rng = np.random.default_rng(0)
    x, out = rng.standard_normal((2, 4096, WIDTH), np.float32)
    weight, bias = rng.standard_normal((2, WIDTH), np.float32)

    def reference():
        return (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 1e-5) * weight + bias

    report("layer norm", lambda: layer_norm(x, weight, bias, out), out, reference)
