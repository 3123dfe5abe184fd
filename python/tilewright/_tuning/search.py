"""Tries settings one after another, within a budget of time."""

import math
import os
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

from tilewright._frontend import recording
from tilewright._tuning.timing import Timing, time_calls
from tilewright._tuning.watchdog import raising_after

_T = TypeVar("_T")
_USUAL_BUDGET_SECONDS = 60
_MOST_SECONDS_EACH = 0.2


class Candidate(NamedTuple):
    run: Callable[[], object]
    # Comes before the timing. It warms the kernel up, and raises if the setting is no good.
    first_run: Callable[[], object]
    # Candidates with equal keys take equally long, and are timed once.
    key: Hashable
    reset: Callable[[], object] = lambda: None


class Outcomes(NamedTuple, Generic[_T]):
    timed: list[tuple[_T, Timing]]
    failed: list[tuple[_T, Exception]]
    untried: Sequence[_T]


def usual_budget() -> float:
    text = os.environ.get("TILEWRIGHT_TUNE_SECONDS")
    try:
        return float(text or _USUAL_BUDGET_SECONDS)
    except ValueError:
        raise ValueError(f"TILEWRIGHT_TUNE_SECONDS must be a number, not {text!r}") from None


def _measure(candidate: Candidate, seconds: float, longest_run: float) -> Timing:
    too_long = TimeoutError(f"a launch took more than {longest_run} seconds")
    with raising_after(longest_run, too_long):
        candidate.first_run()
    with raising_after(seconds + longest_run, too_long):
        timing = time_calls(candidate.run, seconds, candidate.reset)
    if timing.mean > longest_run:
        raise too_long
    return timing


def search(
    settings: Sequence[_T],
    prepare: Callable[[_T], Candidate],
    budget: float | None,
    quiet: bool,
    longest_run: float = math.inf,
) -> Outcomes[_T]:
    """Raises ValueError unless some setting works. Once one has, none starts after the budget."""
    from rich.console import Console
    from rich.progress import track

    recording.refuse("settings cannot be timed", "tune the kernel beforehand")
    if not settings:
        raise ValueError("the search space is empty")
    budget = usual_budget() if budget is None else budget
    deadline = time.monotonic() + budget
    share = min(_MOST_SECONDS_EACH, budget / len(settings))
    known: dict[Hashable, Timing] = {}
    timed: list[tuple[_T, Timing]] = []
    failed: list[tuple[_T, Exception]] = []
    console = Console(stderr=True)
    is_hidden = quiet or not (console.is_terminal or console.is_jupyter)
    # A bar that redrew itself from a thread would disturb the timings.
    for setting in track(
        settings, "Tuning", auto_refresh=False, console=console, transient=True, disable=is_hidden
    ):
        if timed and time.monotonic() > deadline:
            break
        try:
            candidate = prepare(setting)
            if candidate.key not in known:
                known[candidate.key] = _measure(candidate, share, longest_run)
        except Exception as error:
            failed.append((setting, error))
        else:
            timed.append((setting, known[candidate.key]))
    if not timed:
        setting, first = failed[0]
        raise ValueError(
            f"no setting works; the first, {setting}, gave {type(first).__name__}: {first}"
        ) from first
    return Outcomes(timed, failed, settings[len(timed) + len(failed) :])
