"""How a figure is measured: the peer's time over ours, from one run with the sides alternating."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

ROUNDS = 5
# Long enough for the other side's spinning threads to go to sleep.
PAUSE_SECONDS = 0.25
# How long each side runs in a round, after as long again to warm up.
ROUND_SECONDS = 0.1
# A call that takes longer is timed once in a round.
LONG_SECONDS = 1

# Runs the work once and gives its result.
Side = Callable[[], Any]


@dataclass
class Contest:
    ours: Side
    peers: dict[str, Side]
    # The largest error allowed, as a share of the largest magnitude in the result.
    tolerance: float = 1e-4
    flops: float = 0
    bytes: float = 0
    # Dot-product instructions have a peak of their own, which is not measured.
    has_float32_peak: bool = True
    # Of a language model, whose speed is given in tokens a second.
    tokens: int = 0


@dataclass
class Case:
    name: str
    target: float
    prepare: Callable[[], Contest] = field(repr=False)


@dataclass
class Limit:
    """A number that is no contest between warm runs, with the bound that it should keep."""

    name: str
    measure: Callable[[], float] = field(repr=False)
    at_least: float = 0
    at_most: float = math.inf


@dataclass
class Figure:
    case: Case
    seconds: float
    peer: str
    peer_seconds: float
    flops: float
    bytes: float
    has_float32_peak: bool
    tokens: int

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def _as_numbers(result: Any) -> Any:
    return np.array(result.double().cpu() if hasattr(result, "double") else result, np.float64)


def _compare(contest: Contest) -> None:
    ours = _as_numbers(contest.ours())
    for name, peer in contest.peers.items():
        theirs = _as_numbers(peer()).reshape(ours.shape)
        limit = contest.tolerance * np.abs(theirs).max()
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=limit, err_msg=name)


def time_round(side: Side) -> float:
    time.sleep(PAUSE_SECONDS)
    calls, deadline = 0, time.perf_counter() + ROUND_SECONDS
    while time.perf_counter() < deadline:
        side()
        calls += 1
    if time.perf_counter() > deadline + LONG_SECONDS:
        return time.perf_counter() - (deadline - ROUND_SECONDS)
    # Short work is timed in batches, so that reading the clock counts for nothing.
    batch = max(calls // 100, 1)
    times = []
    for _ in range(max(calls // batch, 3)):
        start = time.perf_counter()
        for _ in range(batch):
            side()
        times.append((time.perf_counter() - start) / batch)
    return statistics.median(times)


def measure(case: Case, rounds: int = ROUNDS) -> Figure:
    contest = case.prepare()
    _compare(contest)
    sides = {"": contest.ours, **contest.peers}
    times = [{name: time_round(side) for name, side in sides.items()} for _ in range(rounds)]
    # Ratios are taken within a round, since a shared machine's speed drifts from one to the next.
    ratios = {name: statistics.median(t[name] / t[""] for t in times) for name in contest.peers}
    peer = min(ratios, key=ratios.__getitem__)
    seconds = statistics.median(t[""] for t in times)
    work = contest.flops, contest.bytes, contest.has_float32_peak, contest.tokens
    return Figure(case, seconds, peer, seconds * ratios[peer], *work)
