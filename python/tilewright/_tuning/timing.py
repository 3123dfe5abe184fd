"""Times a piece of work, for the tuners."""

import math
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

_MOST_SAMPLES = 200
_ENOUGH_SAMPLES = 5
# Timing stops once the mean is known to within this share, with 95% confidence.
_PRECISION = 0.02


class Timing(NamedTuple):
    mean: float
    samples: int
    margin: float


def _summary(samples: list[float]) -> Timing:
    spread = statistics.stdev(samples) if len(samples) > 1 else samples[0]
    return Timing(statistics.fmean(samples), len(samples), 2 * spread / math.sqrt(len(samples)))


def time_calls(run: Callable[[], object], seconds: float, reset: Callable[[], object]) -> Timing:
    """Call it at least once, and again until its time is known or `seconds` are spent.

    `reset` is called before each call, and is not timed.
    """
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while True:
        reset()
        start = time.perf_counter()
        run()
        end = time.perf_counter()
        samples.append(end - start)
        timing = _summary(samples)
        is_known = timing.samples >= _ENOUGH_SAMPLES and timing.margin < _PRECISION * timing.mean
        if is_known or timing.samples == _MOST_SAMPLES or end + timing.mean > deadline:
            return timing
