"""What compiling costs, and how time and memory grow. Each is measured in fresh processes."""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from method import Limit

TRIES = 3


def number_from(script, *arguments, **variables):
    command = [sys.executable, Path(__file__).with_name(script), *map(str, arguments)]
    return float(subprocess.check_output(command, env=os.environ | variables))


def cold(work):
    with tempfile.TemporaryDirectory() as empty:
        return number_from("first_call.py", work, TILEWRIGHT_CACHE_DIR=empty)


def median_of(measure, *arguments):
    return statistics.median(measure(*arguments) for _ in range(TRIES))


def cold_ratio(first, second):
    return cold(first) / cold(second)


def two_threads_over_one():
    one, two = (number_from("growth.py", "matmul", TILEWRIGHT_NUM_THREADS=n) for n in "12")
    return one / two


def replayed_sharing():
    return number_from("growth.py", "replayed_sharing", TILEWRIGHT_NUM_THREADS="2")


def limit(name, measure, *arguments, **bounds):
    return Limit(name, partial(median_of, measure, *arguments), **bounds)


LIMITS = [
    limit("first call, Numba's add over ours", cold_ratio, "numba_add", "add", at_least=1.5),
    limit(
        "first call, attention over Numba's add", cold_ratio, "attention", "numba_add", at_most=3
    ),
    limit("first call, softmax 1 x 16384, seconds", cold, "long_softmax", at_most=5),
    limit("first call, matmul tile 512 x 256 x 64, seconds", cold, "large_tile", at_most=5),
    limit("recording and building 5,000 TIK instructions, seconds", cold, "unrolled", at_most=5),
    limit(
        "compiling PyPTO softmax, ten times the rows over once",
        cold_ratio,
        "pypto_softmax_times_ten",
        "pypto_softmax",
        at_most=1.2,
    ),
    limit("speed of matmul 2048^3, two threads over one", two_threads_over_one, at_least=1.8),
    limit(
        "replay of a small launch, microseconds", number_from, "growth.py", "replay", at_most=0.3
    ),
    limit(
        "replay, sharing a launch between two threads, microseconds", replayed_sharing, at_most=1
    ),
    limit(
        "softmax alternating with PyTorch's, over the two apart",
        number_from,
        "growth.py",
        "alternation",
        at_most=1.2,
    ),
    *(
        limit(
            f"time per element of {work}, ten times the data over once",
            number_from,
            "growth.py",
            work,
            at_most=1.2,
        )
        for work in ["add", "softmax", "tall_matmul"]
    ),
    limit(
        "extra memory of PyPTO softmax 4096 x 1024, share of input",
        number_from,
        "growth.py",
        "softmax_memory",
        at_most=0.1,
    ),
    limit(
        "extra memory of matmul 20480 x 2048 x 2048, MiB a thread",
        number_from,
        "growth.py",
        "matmul_memory",
        at_most=12,
    ),
]
