"""Five ops on whole tensors become one pass over memory, a few rows at a time."""

import numpy as np
import pypto


@pypto.frontend.jit
def softmax(x, out):
    weights = pypto.exp(x - pypto.amax(x, -1, keepdim=True))
    out[:] = weights / pypto.sum(weights, -1, keepdim=True)


if __name__ == "__main__":
    from cutile_softmax import numpy_softmax
    from timing import report

    x, out = np.random.default_rng(0).standard_normal((2, 4096, 1000), np.float32)
    report("softmax", lambda: softmax(x, out), out, lambda: numpy_softmax(x))
