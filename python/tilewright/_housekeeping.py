"""`tilewright info` and `tilewright cache`."""

import json
import shutil
import subprocess
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from tilewright import __version__, _machine, _native
from tilewright._host.gpu import gpu_is_present
from tilewright._tuning import memory

_KERNELS = "kernels-v1"


def _first_lines(*command: str) -> list[str]:
    try:
        said = subprocess.run(command, capture_output=True, text=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        return [str(error)]
    return said.stdout.splitlines() or [""]


def _kernels(cache: Path) -> list[tuple[float, int, str]]:
    """When each was last used, its size and its name; the latest last."""
    found = []
    for path in (cache / _KERNELS).glob("*.*"):
        with suppress(FileNotFoundError):  # another process may be trimming the cache
            status = path.stat()
            found.append((status.st_mtime, status.st_size, path.name))
    return sorted(found)


def _cache_summary() -> str:
    settings = _machine.settings()
    if not settings.cache:
        return "none, as neither TILEWRIGHT_CACHE_DIR nor HOME is set"
    kernels = _kernels(settings.cache)
    used = sum(size for _, size, _ in kernels)
    return (
        f"{settings.cache}: {len(kernels)} compiled, in {used / 2**20:.1f} of "
        f"{settings.cache_limit / 2**20:g} MiB; {len(memory.files())} tuned"
    )


def info() -> dict[str, str]:
    """What `tilewright info` shows: the version, CPU, instruction set, compiler, GPU and cache."""
    settings = _machine.settings()
    supported = ", ".join(_native.instruction_sets())
    compiler = "none, so kernels are interpreted"
    if settings.compiler:
        compiler = f"{settings.compiler}: {_first_lines(settings.compiler, '--version')[0]}"
    return {
        "Tilewright": __version__,
        "CPU": _machine.processor(),
        "Threads": str(settings.threads),
        "Instruction set": f"{settings.instruction_set} (this CPU runs {supported})",
        "C compiler": compiler,
        "GPU": "; ".join(_first_lines("nvidia-smi", "-L")) if gpu_is_present() else "none",
        "Cache": _cache_summary(),
    }


def clear_cache(*, tuning: bool = False) -> None:
    """Remove the compiled kernels from the disk, and with `tuning` what `autotune` remembers."""
    cache = _machine.settings().cache
    if cache and (cache / _KERNELS).exists():
        shutil.rmtree(cache / _KERNELS)
    for path in memory.files() if tuning else []:
        path.unlink(missing_ok=True)


def print_info() -> None:
    for label, text in info().items():
        print(f"{label:<16} {text}")


def _tuned(path: Path) -> str:
    try:
        record = json.loads(path.read_bytes())
        return f"tuned  {record['kernel']}  {record['arguments']}  {record['best']}"
    except (OSError, ValueError, KeyError, TypeError):
        return f"tuned  {path.name} cannot be read, and is not used"


def print_cache(lists_entries: bool) -> None:
    cache = _machine.settings().cache
    if cache and lists_entries:
        for used, size, name in _kernels(cache):
            print(f"{datetime.fromtimestamp(used):%Y-%m-%d %H:%M}  {size / 1024:6.0f} KiB  {name}")
        for path in memory.files():
            encoding = sys.stdout.encoding
            print(_tuned(path).encode(encoding, "backslashreplace").decode(encoding))
    print(_cache_summary())
