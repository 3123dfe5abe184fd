"""Reads, from what the threads did, why a kernel left some of them idle."""

from collections.abc import Sequence
from typing import NamedTuple

# Less is not worth waking threads for.
_SHORT_NANOSECONDS = 20_000
# In less, starting the threads and touching their memory can account for the idle time.
_STARTING_NANOSECONDS = 20_000_000
_WELL_USED = 0.8
_BLOCKS_PER_THREAD = 4


class Remark(NamedTuple):
    """Something that held a kernel back, with its line if it has one."""

    text: str
    file: str | None = None
    line: int = 0


class Event(NamedTuple):
    """A launch, or some blocks of a loop that one thread ran in one go."""

    loop: str | None
    thread: int
    started: int
    finished: int
    begin: int
    end: int
    blocks: int

    @property
    def is_launch(self) -> bool:
        return self.loop is None


def remarks_on_threads(events: Sequence[Event], threads: int) -> list[Remark]:
    launches = [event.finished - event.started for event in events if event.is_launch]
    if not launches or threads == 1:
        return []
    if sum(launches) < _SHORT_NANOSECONDS * len(launches):
        return [Remark("each launch is so short that starting it costs much of its time")]
    by_count: dict[int, int] = {}
    for event in events:
        if not event.is_launch:
            by_count[event.blocks] = by_count.get(event.blocks, 0) + event.finished - event.started
    if not by_count:
        return [Remark(f"it has no parallel loop, so it used one of {threads} threads")]
    blocks = max(by_count, key=by_count.__getitem__)
    # Blocks are handed out in rounds, of which the last may be nearly empty.
    best_use = blocks / (-(-blocks // threads) * threads)
    in_use = sum(by_count.values()) / (sum(launches) * threads)
    if blocks < _BLOCKS_PER_THREAD * threads and best_use < _WELL_USED:
        return [Remark(f"too few blocks: {blocks} cannot keep {threads} threads busy")]
    if in_use < _WELL_USED and sum(launches) > _STARTING_NANOSECONDS:
        return [Remark(f"the {threads} threads were at work for only {in_use:.0%} of the time")]
    return []
