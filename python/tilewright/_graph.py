"""`tilewright.Graph`."""

import functools
import itertools
import os
import time
from collections.abc import Callable, Sequence
from typing import Self, TypeAlias

from tilewright import _native
from tilewright._frontend import attached
from tilewright._frontend.errors import Mistake, as_mistake
from tilewright._frontend.parameters import are_apart

# A call runs between its neighbours at each replay, with the GIL and with no thread kept waiting.
_Call: TypeAlias = Callable[[], object]
_Step: TypeAlias = _native.Launch | _Call

# A worker that is forked inside `with graph:` never leaves the block, and its launches must run.
os.register_at_fork(after_in_child=functools.partial(_native.set_recording, None))


class Graph:
    """Launches that are recorded once, inside `with graph:`, and run by each `replay()`.

    Recording runs nothing, and takes only this thread's launches. Scalars, shapes and addresses are
    frozen then, and the arrays' elements are read at each replay. The graph keeps the arrays alive.
    """

    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._is_recording = self._is_recorded = False
        # By `attached.variant()`, with each run of launches joined.
        self._parts: dict[int, list[_native.Graph | _Call]] = {}

    def __len__(self) -> int:
        return sum(isinstance(step, _native.Launch) for step in self._steps)

    def __enter__(self) -> Self:
        if self._is_recorded:
            raise RuntimeError("this graph has been recorded already; make another")
        if self._is_recording or _native.recording() is not None:
            raise RuntimeError("a graph is being recorded already, and recordings do not nest")
        self._is_recording = True
        _native.set_recording(self._steps)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        is_here = _native.recording() is self._steps
        if is_here:
            _native.set_recording(None)
        self._is_recording, self._is_recorded = False, is_here and kind is None
        if not self._is_recorded:
            self._steps = []
        if not is_here and kind is None:
            raise RuntimeError(
                "a graph's recording must end in the thread and process that began it"
            )

    def replay(self) -> None:
        """Run the launches in order. While another graph is being recorded, add them to it."""
        if not self._is_recorded:
            state = "is still being" if self._is_recording else "has not been"
            raise RuntimeError(f"cannot replay a graph that {state} recorded")
        if (outer := _native.recording()) is not None:
            outer.extend(self._steps)
            return
        variant = attached.variant()
        if (parts := self._parts.get(variant)) is None:
            parts = self._parts[variant] = _joined(self._steps, variant)
        if len(parts) > 1:  # so that a refusal comes before anything is written
            for part in parts:
                if isinstance(part, _native.Graph):
                    part.check_arrays()
        for part in parts:
            if isinstance(part, _native.Graph):
                _replay(part)
            else:
                part()


def _replay(launches: _native.Graph) -> None:
    failed: list[_native.Launch] = []
    try:
        launches.replay(failed)
    except (Mistake, _native.Error) as error:
        if failed and failed[0].kernel:
            raise failed[0].kernel._failure(error, failed[0].arguments) from error.__cause__
        raise RuntimeError(str(as_mistake(error))) from None


def _joined(steps: Sequence[_Step], variant: int) -> list[_native.Graph | _Call]:
    compiled = functools.cache(_compiled_again)

    def executable(launch: _native.Launch) -> _native.Executable:
        if launch.variant == variant or launch.variant >= max(variant, attached.CHECKED):
            return launch.executable
        if variant >= attached.CHECKED:
            tool = "checker" if variant == attached.CHECKED else "debugger"
            raise RuntimeError(
                f"the {tool} cannot follow a graph that was recorded without it, since it builds "
                "kernels in its own way; record the graph while it is on"
            )
        # The IR of a kernel from `load` may take its arrays to be apart.
        is_fit = launch.kernel or are_apart(launch.arguments)
        return compiled(launch.executable) if is_fit else launch.executable

    parts: list[_native.Graph | _Call] = []
    for _, group in itertools.groupby(steps, lambda step: isinstance(step, _native.Launch)):
        run = list(group)
        if launches := tuple(step for step in run if isinstance(step, _native.Launch)):
            parts.append(_native.Graph(launches, tuple(map(executable, launches))))
        parts += [step for step in run if not isinstance(step, _native.Launch)]
    return parts


def _compiled_again(executable: _native.Executable) -> _native.Executable:
    """With a profile's counters if one is being taken, and otherwise without."""
    if profiler := attached.profiler():
        return profiler(executable.name, executable.function, time.perf_counter())
    return _native.compile(executable.function)[0]
