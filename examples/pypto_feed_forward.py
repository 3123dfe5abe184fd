"""A transformer's gated feed-forward block. The kernel returns its result."""

import numpy as np
import pypto


def silu(x):
    return x * pypto.sigmoid(x)


@pypto.frontend.jit
def feed_forward(x, gate, up, down):
    hidden = silu(pypto.matmul(x, gate, x.dtype)) * pypto.matmul(x, up, x.dtype)
    return x + pypto.matmul(hidden, down, x.dtype)


if __name__ == "__main__":
    from timing import report

    rng = np.random.default_rng(0)
    x = rng.standard_normal((1024, 512), np.float32)
    gate, up = rng.standard_normal((2, 512, 1408), np.float32) / 22
    down = rng.standard_normal((1408, 512), np.float32) / 37

    def reference():
        gated = x @ gate
        return x + (gated / (1 + np.exp(-gated)) * (x @ up)) @ down

    report("feed-forward", lambda: feed_forward(x, gate, up, down), None, reference)
