"""Runs settings on the user's own arrays, which it puts back as they were."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright._tuning import arrays
from tilewright._tuning.search import Candidate

Setting = dict[str, Any]


class Rig:
    """Makes candidates whose first run fails unless it gives the result of the very first."""

    def __init__(self, call: Callable[[Setting], Any], args: Any, tolerance: float | None) -> None:
        self._call, self._tolerance = call, tolerance
        self._arrays = list(arrays.arrays_in(args))
        self._saved = [(a, arrays.copy_of(a)) for a in self._arrays if arrays.is_writable(a)]
        self._expected: list[Any] | None = None

    def restore(self) -> None:
        for array, saved in self._saved:
            if not arrays.are_same(array, saved):
                array[...] = saved

    def candidate(self, setting: Setting) -> Candidate:
        changed: list[tuple[Any, Any]] = []

        def run() -> Any:
            returned = self._call(setting)
            arrays.wait_for(self._arrays)
            return returned

        def first_run() -> None:
            self.restore()
            returned = list(arrays.arrays_in(run()))
            changed.extend(pair for pair in self._saved if not arrays.are_same(*pair))
            self._compare([*(array for array, _ in self._saved), *returned])

        def reset() -> None:
            for array, saved in changed:
                array[...] = saved
            arrays.wait_for(self._arrays)

        return Candidate(run, first_run, repr(setting), reset)

    def _compare(self, results: list[Any]) -> None:
        if self._expected is None:
            self._expected = [arrays.copy_of(result) for result in results]
            return
        for result, reference in zip(results, self._expected, strict=True):
            if arrays.are_same(result, reference):
                continue
            found, expected = arrays.as_numbers(result), arrays.as_numbers(reference)
            differs = found != expected
            if expected.dtype.kind == "f":
                share = (
                    arrays.usual_tolerance(result) if self._tolerance is None else self._tolerance
                )
                allowed = share * np.abs(expected).max(where=np.isfinite(expected), initial=0)
                differs = ~np.isclose(found, expected, rtol=0, atol=allowed, equal_nan=True)
            if differs.any():
                place = tuple(map(int, np.argwhere(differs)[0]))
                raise ArithmeticError(
                    f"a different result: {found[place]:g} at {place}, where the first setting "
                    f"gave {expected[place]:g}"
                )
