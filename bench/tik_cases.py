"""TIK operators: an example beside PyTorch, and the time that debugging takes."""

import tempfile
import timeit
from functools import partial

import numpy as np
import tilewright
import torch
from method import Case, Contest, Limit
from peers import normal, writing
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
    return min(timeit.repeat(run, "gc.enable()", number=1, repeat=3))


CASES = [Case("TIK add 2^24 through UB", 0.7, add_contest)]
LIMITS = [Limit("TIK add 2^20 in tikdb, seconds", debugged_add, at_most=1)]
