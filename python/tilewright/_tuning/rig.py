"""Runs settings, and holds each to the result of the first that worked."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tilewright._frontend import recording
from tilewright._tuning import arrays, comparison, gpu, probes
from tilewright._tuning.plan import Plan, without_tool
from tilewright._tuning.probes import Probe
from tilewright._tuning.search import Candidate
from tilewright._tuning.workspace import Workspace, contents


class _Parts(NamedTuple):
    """Names of the arguments that two settings share, by what a comparison does with each."""

    outputs: tuple[str, ...] = ()  # they are compared
    probed: tuple[str, ...] = ()  # outputs that start from each probe's values
    filled: tuple[str, ...] = ()  # inputs that get values in place of a placeholder's
    scalars: tuple[str, ...] = ()  # numbers that may be replaced likewise

    def probes(self) -> list[Probe]:
        if self.probed:
            return list(Probe)
        if self.filled:
            return [Probe.GIVEN, Probe.ZEROS, Probe.POSITIVE]
        return [Probe.GIVEN, Probe.ZEROS] if self.scalars else [Probe.GIVEN]


class _Run:
    """One setting on a workspace."""

    def __init__(self, plan: Plan, parts: _Parts) -> None:
        self._parts = parts
        self.written = plan.built.written
        self.changing = {*self.written, *parts.outputs, *parts.filled}
        self.workspace = Workspace(plan.built.arrays, self.changing)
        given = dict(arrays.leaves(plan.arguments))
        scalars = {name: probes.scalar_for(given[name]) for name in parts.scalars}
        self._launch = self._as_given = plan.launcher(self.workspace.replacements)
        self._on_probe = plan.launcher(self.workspace.replacements | scalars)
        self._wait = gpu.waiter(list(plan.built.arrays.values()))

    def __call__(self) -> Any:
        returned = self._launch()
        self._wait()
        return returned

    def start_from(self, probe: Probe) -> None:
        self.workspace.restore(self.changing)
        self._launch = self._as_given if probe is Probe.GIVEN else self._on_probe
        if probe is Probe.GIVEN:
            return
        for position, name in enumerate([*self._parts.filled, *self._parts.probed]):
            make = probes.values if name in self._parts.probed else probes.input_values
            with np.errstate(all="ignore"):
                self.workspace.write(name, make(probe, self.workspace.read(name), position))

    def outputs(self) -> list[NDArray[Any]]:
        return [self.workspace.read(name) for name in self._parts.outputs]

    def results(self) -> list[NDArray[Any]]:
        """Runs it, and gives its outputs and then the arrays that it returns."""
        returned = arrays.arrays_in(self())
        return [*self.outputs(), *map(contents, returned)]


class Rig:
    """The user's arrays are as they were when its `with` block ends, however that happens."""

    def __init__(self, tolerance: float | None) -> None:
        self._tolerance = tolerance
        self._reference: Plan | None = None
        self._expected: dict[_Parts, dict[Probe, list[NDArray[Any]]]] = {}
        self._is_placeholder: dict[str, bool] = {}
        self._open: _Run | None = None

    def __enter__(self) -> Self:
        recording.refuse("settings cannot be compared", "make this call once beforehand")
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def _close(self) -> None:
        if self._open:
            self._open.workspace.close()
        self._open = None

    def _start(self, plan: Plan, parts: _Parts) -> _Run:
        self._close()
        self._open = _Run(plan, parts)
        return self._open

    def _parts(self, reference: Plan, plan: Plan) -> _Parts:
        shared = {
            name: array
            for name, array in reference.built.arrays.items()
            if plan.built.arrays.get(name) is array and not arrays.layouts((array,))[0].is_empty
        }
        written = reference.built.written | plan.built.written
        steering = reference.roles.steering | plan.roles.steering
        held = reference.roles.held | plan.roles.held
        inputs = [name for name in shared if name not in written | steering]
        for name in inputs - self._is_placeholder.keys():
            self._is_placeholder[name] = probes.is_placeholder(contents(shared[name]))
        return _Parts(
            tuple(name for name in shared if name in written),
            tuple(name for name in shared if name in written - held),
            tuple(name for name in inputs if self._is_placeholder[name]),
            tuple(sorted(reference.data_scalars & plan.data_scalars)),
        )

    def _expected_of(self, reference: Plan, parts: _Parts) -> dict[Probe, list[NDArray[Any]]]:
        if parts not in self._expected:
            run, expected = self._start(reference, parts), {}
            for probe in parts.probes():
                run.start_from(probe)
                expected[probe] = [result.copy() for result in run.results()]
            self._expected[parts] = expected
        return self._expected[parts]

    def _compare(self, run: _Run, probe: Probe, expected: dict[Probe, list[NDArray[Any]]]) -> None:
        run.start_from(probe)
        starts = [output.copy() for output in run.outputs()] if probe is Probe.WIDE else []
        results = run.results()
        if len(results) != len(expected[probe]):
            raise ArithmeticError("a different number of results from the first setting's")
        for i, (found, wanted) in enumerate(zip(results, expected[probe], strict=True)):
            problem = None
            with np.errstate(all="ignore"):
                if probe is not Probe.WIDE:
                    problem = comparison.difference(found, wanted, self._tolerance)
                elif i < len(starts):
                    scale = comparison.scale_of(expected[Probe.ZEROS][i], self._tolerance)
                    problem = comparison.omission(starts[i], found, wanted, scale, self._tolerance)
            if problem:
                data = "" if probe is Probe.GIVEN else " on other data"
                raise ArithmeticError(f"a different result{data}: {problem}")

    def check(self, plan: Plan) -> _Run:
        """Raises if the setting fails, or if its result is not that of the first that passed."""
        if not self._reference:
            run = self._start(plan, _Parts())
            run()
            self._reference = plan
            return run
        self._close()
        parts = self._parts(self._reference, plan)
        with without_tool():
            expected = self._expected_of(self._reference, parts)
        run = self._start(plan, parts)
        self._compare(run, Probe.GIVEN, expected)
        with without_tool():
            for probe in list(expected)[1:]:
                self._compare(run, probe, expected)
        run.start_from(Probe.GIVEN)
        return run

    def candidate(self, plan: Plan) -> Candidate:
        run = self.check(plan)
        return Candidate(run, lambda: None, plan, lambda: run.workspace.restore(run.written))
