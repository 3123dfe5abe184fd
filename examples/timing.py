"""Checks an example against NumPy, and prints how long each takes."""

import time
import timeit

import numpy as np


def milliseconds(function):
    time.sleep(0.2)  # lets the other side's threads stop spinning
    seconds = []
    while len(seconds) < 9 and sum(seconds) < 1:  # once is enough under `tilewright check`
        seconds.append(timeit.timeit(function, number=1))
    return 1e3 * np.median(seconds)


def report(name, kernel, out, reference):
    """`out` is what the kernel fills, or None if it returns its result."""
    returned = kernel()
    np.testing.assert_allclose(returned if out is None else out, reference(), rtol=1e-3, atol=1e-3)
    ours, theirs = milliseconds(kernel), milliseconds(reference)
    print(
        f"{name:<28} matches NumPy {ours:8.2f} ms   NumPy {theirs:8.2f} ms  {theirs / ours:5.1f}x"
    )
