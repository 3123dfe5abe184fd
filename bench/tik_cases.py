"""TIK operators: an example beside PyTorch, and the time that building and debugging take."""

import tempfile
from functools import partial

import numpy as np
import tilewright
import torch
from method import Case, Contest, Wait
from peers import normal, writing
from tbe import tik
from tik_add import add_operator


def add_contest():
    a, b, out, theirs = (normal(2**24) for _ in range(4))
    with tempfile.TemporaryDirectory() as directory:
        add_operator(len(a), directory)
        add = tilewright.load(f"{directory}/add.json")
    return Contest(
        writing(out, add, a, b, out),
        {"PyTorch": partial(torch.add, a, b, out=theirs)},
        bytes=3 * a.nbytes,
    )


def debugged_add():
    x, y = normal(2, 2**20).numpy()
    with tempfile.TemporaryDirectory() as directory:
        run = partial(add_operator(len(x), directory).tikdb.start_debug, {"x": x, "y": y})
    np.testing.assert_array_equal(run()[0], x + y)
    return run


def build_unrolled(count):
    """Random instructions on random parts of 30 tensors, each recorded by a call of its own."""
    rng, t = np.random.default_rng(0), tik.Tik()
    data = t.Tensor("float32", (30, 1024), tik.scope_gm, "data")
    tensors = [t.Tensor("float32", (1024,), tik.scope_ubuf, f"ub{i}") for i in range(30)]
    for i, tensor in enumerate(tensors):
        t.data_move(tensor, data[i, 0], 0, 1, 128, 0, 0)
    for name in rng.choice(["vec_add", "vec_sub", "vec_mul", "vec_max"], count):
        operands = (tensors[i][8 * rng.integers(8)] for i in rng.integers(30, size=3))
        getattr(t, name)(rng.integers(1, 65), *operands, rng.integers(1, 8), 8, 8, 8)
    for i, tensor in enumerate(tensors):
        t.data_move(data[i, 0], tensor, 0, 1, 128, 0, 0)
    with tempfile.TemporaryDirectory() as directory:
        t.BuildCCE("unrolled", [], [data], directory)


CASES = [Case("TIK add 2^24 through UB", 0.7, add_contest)]
WAITS = [
    Wait("TIK add 2^20 in tikdb", 1, debugged_add),
    Wait("TIK record and build 5,000 instructions", 5, lambda: partial(build_unrolled, 5000)),
]
