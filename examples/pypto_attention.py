"""Attention over a batch of any size, which is compiled once."""

import numpy as np
import pypto

HEADS, LENGTH, DEPTH = 8, 512, 64
Heads = pypto.Tensor([pypto.DYNAMIC, HEADS, LENGTH, DEPTH], pypto.DT_FP32)


@pypto.frontend.jit
def attention(q: Heads, k: Heads, v: Heads, out: Heads):
    for batch in pypto.loop(q.shape[0]):
        for head in pypto.loop(HEADS):
            scores = pypto.matmul(q[batch, head], k[batch, head], q.dtype, b_trans=True)
            weights = pypto.softmax(scores * DEPTH**-0.5, -1)
            out[batch, head] = pypto.matmul(weights, v[batch, head], out.dtype)


def compare(batch):
    q, k, v, out = np.random.default_rng(0).standard_normal((4, batch, HEADS, LENGTH, DEPTH), "f")

    def reference():
        return numpy_softmax(q @ k.swapaxes(2, 3) * DEPTH**-0.5) @ v

    report(f"attention, batch {batch}", lambda: attention(q, k, v, out), out, reference)


if __name__ == "__main__":
    from cutile_softmax import numpy_softmax
    from timing import report

    compare(1)
    compare(3)
