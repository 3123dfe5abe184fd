"""A TIK program that is hard on the compiler."""

import tempfile

import numpy as np
from tbe import tik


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
