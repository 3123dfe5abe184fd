"""Prints one measure of time or memory, taken in this process alone."""

import sys
from functools import partial
from pathlib import Path

import setting  # noqa: F401

# isort: split
import cuda.tile as ct
import numpy as np
import pypto_softmax
import tilewright
from cutile_matmul import matmul
from cutile_softmax import softmax
from cutile_vector_add import add
from method import time_round


def filled(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def growth(work_of_size):
    """Both sizes are beyond the caches."""
    small, large = work_of_size(1), work_of_size(10)
    small(), large()
    return time_round(large) / time_round(small) / 10


def tall_matmul(scale):
    return partial(
        matmul, filled(2048 * scale, 2048), filled(2048, 2048), filled(2048 * scale, 2048)
    )


def extra_bytes(work):
    """The rise in the process's peak of resident memory."""

    def peak():
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    work()
    return peak() - before


def softmax_memory():
    x, out = filled(2, 4096, 1024)
    pypto_softmax.softmax(x[:8], out[:8])
    return extra_bytes(partial(pypto_softmax.softmax, x, out)) / x.nbytes


def matmul_memory():
    return extra_bytes(tall_matmul(10)) / 2**20 / int(tilewright.info()["Threads"])


def alternation():
    """Threads that spun after one library's call would slow the other's."""
    import torch

    x, out, theirs = torch.rand(3, 256, 1024)
    ours, peer = partial(softmax, x, out), partial(torch.softmax, x, 1, out=theirs)
    return time_round(lambda: (ours(), peer())) / (time_round(ours) + time_round(peer))


@ct.kernel
def decay(x):
    ct.store(x, ct.bid(0), ct.exp(-ct.load(x, ct.bid(0), 256)))


def replayed_microseconds(blocks):
    """For each launch. The array starts a cache line, so that threads share none."""
    memory = filled(256 * blocks + 16)
    x = memory[-memory.ctypes.data % 64 // 4 :]
    with tilewright.Graph() as graph:
        for _ in range(300):
            ct.launch(None, (blocks,), decay, (x,))
    return 1e6 * time_round(graph.replay) / len(graph)


def replayed_sharing():
    """Two threads share 64 blocks, and 32 stay on one."""
    import torch  # noqa: F401

    return replayed_microseconds(64) - replayed_microseconds(32)


MEASURES = {
    "replay": lambda: replayed_microseconds(1),
    "replayed_sharing": replayed_sharing,
    "alternation": alternation,
    "add": lambda: growth(lambda scale: partial(add, *filled(3, 2**23 * scale))),
    "softmax": lambda: growth(lambda scale: partial(softmax, *filled(2, 8192 * scale, 1024))),
    "tall_matmul": lambda: growth(tall_matmul),
    "matmul": lambda: min(map(time_round, [tall_matmul(1)] * 3)),
    "softmax_memory": softmax_memory,
    "matmul_memory": matmul_memory,
}

if __name__ == "__main__":
    print(MEASURES[sys.argv[1]]())
