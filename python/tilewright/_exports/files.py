"""Writes a kernel's files."""

import hashlib
import json
import os
import platform
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tilewright import _native
from tilewright._debugger import tools
from tilewright._debugger.marks import Program
from tilewright._exports.arguments import Argument
from tilewright._frontend.callers import user_frame

FORMAT = 1
# By the digest of their IR: the kernels exported while a tool was on, with all that it needs.
programs_for_tools: dict[str, Callable[[], Program]] = {}


def symbol_of(name: str) -> str:
    """As TBE names an entry. No keyword of C or function of its library can look like this."""
    return f"{name}__kernel0"


def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def shapes_of(arguments: Sequence[Argument]) -> list[tuple[tuple[int, ...], bool]]:
    return [((-1,) if x.is_flat else tuple(x.shape or ()), x.is_narrow) for x in arguments]


def write(
    function: _native.Function,
    arguments: Sequence[Argument],
    for_tools: Callable[[], Program],
    directory: Path,
    name: str,
    *,
    isa: str | None = None,
    extras: Mapping[str, Any] | None = None,
) -> None:
    """Write NAME.c, .h, .o, .so, .tw and .json. `extras` are further keys for the JSON."""
    directory.mkdir(parents=True, exist_ok=True)
    # Each file is replaced whole, since some process may have the old library loaded.
    with tempfile.TemporaryDirectory(dir=directory, prefix=".building-") as temporary:
        workplace = Path(temporary).absolute()
        built_for = _native.export(
            function, shapes_of(arguments), workplace, name, symbol_of(name), isa
        )
        (workplace / f"{name}.tw").write_text(str(function), "utf-8")
        digests = {path.suffix: digest_of(path) for path in sorted(workplace.glob(f"{name}.*"))}
        if tools.active():
            programs_for_tools[digests[".tw"]] = for_tools
        description = {
            "binFileName": name,
            "binFileSuffix": ".o",
            "kernelName": symbol_of(name),
            "magic": "TILEWRIGHT_HOST_CPU",
            "sha256": digests.get(".o"),
            **(extras or {}),
            "tilewright": {
                "format": FORMAT,
                "target": "cpu",
                "machine": platform.machine(),
                "isa": built_for,
                "sha256": digests,
                "arguments": [asdict(argument) for argument in arguments],
            },
        }
        (workplace / f"{name}.json").write_text(json.dumps(description, indent=2) + "\n")
        for suffix in (".o", ".so") if built_for is None else ():
            (directory / f"{name}{suffix}").unlink(missing_ok=True)
        for suffix in (*digests, ".json"):
            os.replace(workplace / f"{name}{suffix}", directory / f"{name}{suffix}")
    if built_for is None:
        message = f"there is no C compiler, so {name} has no object file and will be interpreted"
        caller = user_frame()
        warnings.warn_explicit(message, RuntimeWarning, caller.f_code.co_filename, caller.f_lineno)
