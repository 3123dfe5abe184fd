"""Finds the fastest of a kernel's settings by trying them."""

import os
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from tilewright import _native
from tilewright._timing import Timing, time_calls
from tilewright.cutile._kernel import kernel as _Kernel
from tilewright.cutile._kernel import launch

__all__ = ["Measurement", "TuningResult", "exhaustive_search"]

_T = TypeVar("_T")
_DEFAULT_BUDGET_SECONDS = 60
_MOST_SECONDS_EACH = 0.2


@dataclass(frozen=True)
class Measurement(Generic[_T]):
    """A setting and the time of one launch with it."""

    config: _T
    mean_us: float
    num_samples: int
    error_margin_us: float


@dataclass(frozen=True)
class TuningResult(Generic[_T]):
    """`failures` holds each setting that raised, with the exception's class and message."""

    best: Measurement[_T]
    successes: Sequence[Measurement[_T]]
    failures: Sequence[tuple[_T, type[BaseException], str]]
    # Those that the time budget did not reach.
    untried: Sequence[_T] = ()

    def summary(self, *, top_k: int = 10, bottom_k: int = 2) -> str:
        """The fastest and the slowest settings, a line each."""
        ranked = sorted(self.successes, key=lambda measurement: measurement.mean_us)
        rows = [f"{m.mean_us:12.1f} ± {m.error_margin_us:.1f} us  {m.config}" for m in ranked]
        if len(rows) > top_k + bottom_k:
            rows[top_k : len(rows) - bottom_k] = ["..."]
        counts = (
            f"{len(ranked)} succeeded, {len(self.failures)} failed, {len(self.untried)} untried"
        )
        failed = [
            f"{config}: {kind.__name__}: {text}" for config, kind, text in self.failures[:top_k]
        ]
        return "\n".join([counts, *rows, *failed])

    def __str__(self) -> str:
        return self.summary()


def _fingerprint(argument: Any) -> Hashable:
    """Equal for arguments that take equally long."""
    if isinstance(argument, tuple | list):
        return tuple(map(_fingerprint, argument))
    [(dtype, is_array, shape, strides, *_)] = _native.describe((argument,), False)
    return (dtype, shape, strides) if is_array else repr(argument)


def exhaustive_search(
    search_space: Sequence[_T],
    stream: Any,
    grid_fn: Callable[[_T], tuple[int, ...]],
    kernel: Any,
    args_fn: Callable[[_T], tuple[Any, ...]],
    hints_fn: Callable[[_T], dict[str, Any]] | None = None,
    *,
    quiet: bool = False,
    single_run_timeout_sec: float | None = None,
    budget_sec: float | None = None,
) -> TuningResult[_T]:
    """Time each setting. Those that differ only in hints, which a CPU ignores, are timed once.

    No new setting is started after `budget_sec`, which defaults to TILEWRIGHT_TUNE_SECONDS or else
    a minute. A setting whose launch took longer than `single_run_timeout_sec` counts as failed.
    """
    configs = list(search_space)
    if not configs:
        raise ValueError("the search space is empty")
    if budget_sec is None:
        budget_sec = float(os.environ.get("TILEWRIGHT_TUNE_SECONDS") or _DEFAULT_BUDGET_SECONDS)
    deadline = time.monotonic() + budget_sec
    timings: dict[Hashable, Timing] = {}
    successes: list[Measurement[_T]] = []
    failures: list[tuple[_T, type[BaseException], str]] = []

    def measure(config: _T) -> Timing:
        chosen = kernel if isinstance(kernel, _Kernel) else kernel(config)
        chosen.replace_hints(**(hints_fn(config) if hints_fn else {}))
        grid, args = grid_fn(config), args_fn(config)
        key = chosen._pyfunc, grid, _fingerprint(args)
        if key not in timings:
            launch(stream, grid, chosen, args)
            share = min(_MOST_SECONDS_EACH, budget_sec / len(configs))
            timings[key] = time_calls(lambda: launch(stream, grid, chosen, args), share)
        if single_run_timeout_sec is not None and timings[key].mean > single_run_timeout_sec:
            raise TimeoutError(f"a launch took more than {single_run_timeout_sec} seconds")
        return timings[key]

    for config in _with_progress(configs, quiet):
        if successes and time.monotonic() > deadline:
            break
        try:
            timing = measure(config)
        except Exception as error:
            failures.append((config, type(error), str(error)))
        else:
            successes.append(
                Measurement(config, 1e6 * timing.mean, timing.samples, 1e6 * timing.margin)
            )
    if not successes:
        config, kind, text = failures[0]
        raise ValueError(f"no setting works; the first, {config}, gave {kind.__name__}: {text}")
    best = min(successes, key=lambda measurement: measurement.mean_us)
    result = TuningResult(best, successes, failures, configs[len(successes) + len(failures) :])
    if not quiet:
        print(result)
    return result


def _with_progress(configs: list[_T], quiet: bool) -> Any:
    from rich.progress import track

    return track(configs, "Tuning", auto_refresh=False, transient=True, disable=quiet)
