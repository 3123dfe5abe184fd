"""Finds the fastest tile shapes that leave a kernel's result as it is."""

import ast
import hashlib
import inspect
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tilewright import _machine
from tilewright._frontend import inspection, source
from tilewright._tuning import arrays, heat_map, memory
from tilewright._tuning.rig import Rig, Setting
from tilewright._tuning.search import search
from tilewright._units import duration

Grid = tuple[int, ...] | Callable[..., tuple[int, ...]] | None
_STARRED = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


@dataclass(frozen=True)
class Trial:
    """A setting with the time of one call, or else with why it was skipped."""

    setting: Setting
    seconds: float | None
    problem: str | None


@dataclass(frozen=True)
class Tuned:
    """What `autotune` found. Call it with the kernel's other arguments to run `best`."""

    best: Setting
    trials: Sequence[Trial]
    is_remembered: bool
    _name: str = field(repr=False)
    _call: Callable[[Setting, Sequence[Any]], Any] = field(repr=False)

    def __call__(self, *args: Any) -> Any:
        return self._call(self.best, args)

    def __str__(self) -> str:
        ranked = sorted(self.trials, key=lambda trial: trial.seconds or np.inf)
        timed = [f"{duration(t.seconds):>9}  {_spelled(t.setting)}" for t in ranked if t.seconds]
        skipped = [f"  skipped  {_spelled(t.setting)}: {t.problem}" for t in ranked if t.problem]
        heading = f"{self._name}: {len(timed)} of {len(ranked)} settings timed"
        shown = timed if len(timed) <= 7 else [*timed[:5], f"{'...':>9}", timed[-1]]
        return "\n".join([heading + " earlier" * self.is_remembered, *shown, *skipped])

    def save_heat_map(
        self, path: str | os.PathLike[str], rows: str | None = None, columns: str | None = None
    ) -> None:
        """Draw the times by two of the names, by default the first two, as a PNG, SVG or PDF.

        A cell shows the best time over any other names. It needs the `plot` extra.
        """
        for name in {rows, columns} - {None, *self.best}:
            raise ValueError(f"{name} was not tuned; the names are {', '.join(self.best)}")
        others = (name for name in self.best if name not in (rows, columns))
        rows = rows or next(others)
        heat_map.draw(path, self._name, self.trials, rows, columns or next(others, None))


def _spelled(setting: Setting) -> str:
    return " ".join(f"{name}={value}" for name, value in setting.items())


def _settings(space: Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Any]]) -> list[Setting]:
    if isinstance(space, Mapping):
        for name, values in space.items():
            if not isinstance(values, Iterable):
                raise TypeError(f"the space needs a list of values for {name}, not {values!r}")
        combinations = itertools.product(*space.values())
        settings = [dict(zip(space, values, strict=True)) for values in combinations]
    else:
        settings = [dict(setting) for setting in space]
    if any(not setting or setting.keys() != settings[0].keys() for setting in settings):
        raise ValueError("every setting must have the same names, and at least one")
    return settings


def _call(kernel: Any, grid: Grid, setting: Setting, args: Sequence[Any]) -> Any:
    """Names in the setting that are not parameters are the dialect's options."""
    names = list(inspect.signature(kernel._pyfunc).parameters)
    untuned = [name for name in names if name not in setting]
    if len(args) > len(untuned):
        raise TypeError(
            f"{len(args)} arguments were given, but only these are not tuned: {untuned}"
        )
    given = dict(zip(untuned, args, strict=False)) | setting
    if callable(grid):
        wanted = inspect.signature(grid).parameters
        for name in wanted.keys() - given.keys():
            if wanted[name].default is wanted[name].empty and wanted[name].kind not in _STARRED:
                raise TypeError(f"the grid's parameter {name} is none of {', '.join(given)}")
        grid = grid(**{name: value for name, value in given.items() if name in wanted})
    arguments = {name: given.pop(name) for name in names if name in given}
    return kernel._run_tuned(arguments, given, grid)


def _question(kernel: Any, args: Any, settings: list[Setting], tolerance: Any) -> dict[str, str]:
    machine = _machine.settings()
    code = ast.unparse(source.definition_of(kernel._pyfunc, kernel._lines))
    asked = repr((code, settings, tolerance))
    return {
        "kernel": kernel._pyfunc.__qualname__,
        "arguments": repr(arrays.fingerprint(args)),
        "machine": f"{_machine.processor()}, {machine.instruction_set}, {machine.threads} threads",
        "search": hashlib.sha256(asked.encode()).hexdigest(),
    }


def _recalled(question: dict[str, str], settings: list[Setting]) -> list[Trial]:
    """Empty if there is no record, or it is damaged."""
    with suppress(KeyError, TypeError, ValueError):
        outcomes = (memory.recall(question) or {})["trials"]
        trials = [
            Trial(setting, seconds and float(seconds), problem)
            for setting, (seconds, problem) in zip(settings, outcomes, strict=True)
        ]
        times = [trial.seconds for trial in trials if trial.seconds is not None]
        return trials if times and all(0 < seconds < np.inf for seconds in times) else []
    return []


def _is_interpreting() -> bool:
    """If so, the times say nothing of compiled code."""
    is_asked = inspection.is_on() or os.environ.get("TILEWRIGHT_TARGET") == "interp"
    return is_asked or not _machine.settings().compiler


def _search(rig: Rig, settings: list[Setting], budget: float | None, quiet: bool) -> list[Trial]:
    try:
        timed, failed, _ = search(settings, rig.candidate, budget, quiet)
    finally:
        rig.restore()
    times = {id(setting): timing.mean for setting, timing in timed}
    problems = {
        id(setting): str(error).partition("\n")[0] or repr(error) for setting, error in failed
    }
    return [
        Trial(s, times.get(id(s)), None if id(s) in times else problems.get(id(s), "out of time"))
        for s in settings
    ]


def autotune(
    kernel: Any,
    args: Sequence[Any],
    space: Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Any]] | None = None,
    *,
    grid: Grid = None,
    tolerance: float | None = None,
    budget_seconds: float | None = None,
    again: bool = False,
    quiet: bool = False,
) -> Tuned:
    """Time a cuTile or PyPTO kernel with each setting, and leave its arrays as they were.

    `space` gives the values to try for each name, or is a list of settings. A name is a parameter
    of the kernel or, for PyPTO, vec_tile_shapes, cube_tile_shapes or enable_split_k; PyPTO has a
    default space. `args` are the other arguments, in order. For cuTile, `grid` is a tuple, or a
    function whose parameters are named after any of the kernel's.

    A setting is skipped if it fails, or if its result is further from the first setting's than
    `tolerance` times the largest element. The outcome is remembered on disk, unless `again` asks
    for a new search. No setting is started after `budget_seconds`, by default a minute.
    """
    if not hasattr(kernel, "_run_tuned"):
        raise TypeError(f"autotune() needs a cuTile or PyPTO kernel, not {kernel!r}")
    args = tuple(args)
    settings = _settings(kernel._usual_space(args) if space is None else space)
    call = partial(_call, kernel, grid)
    question = _question(kernel, args, settings, tolerance)
    remembered = [] if again else _recalled(question, settings)
    trials = remembered or _search(
        Rig(lambda setting: call(setting, args), args, tolerance), settings, budget_seconds, quiet
    )
    best = min(trials, key=lambda trial: trial.seconds or np.inf).setting
    if not remembered and not _is_interpreting():
        outcomes = [(trial.seconds, trial.problem) for trial in trials]
        memory.remember(question, {"best": _spelled(best), "trials": outcomes})
    tuned = Tuned(best, trials, bool(remembered), kernel._pyfunc.__name__, call)
    if not quiet and not remembered:
        print(tuned, file=sys.stderr)
    return tuned
