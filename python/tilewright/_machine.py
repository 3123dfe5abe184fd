"""The machine, and the settings that Tilewright finds in force on it."""

import functools
import platform
import re
from pathlib import Path
from typing import NamedTuple

from tilewright import _native


class Settings(NamedTuple):
    instruction_set: str
    threads: int
    compiler: str | None
    cache: Path | None
    cache_limit: int


def settings() -> Settings:
    instruction_set, threads, compiler, cache, limit = _native.settings()
    return Settings(instruction_set, threads, compiler, Path(cache) if cache else None, limit)


def processor() -> str:
    names = re.findall(
        r"^(?:model name|CPU part)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M
    )
    return f"{names[0]} ({platform.machine()})" if names else platform.machine()


@functools.cache
def limits() -> tuple[float, float]:
    """Float32 operations a second, and bytes of main memory a second, on all threads."""
    return _native.measure_limits()
