"""Writes what each launched kernel is compiled to, in a process under `tilewright dump`."""

import hashlib
import json
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from tilewright import _native

Files = Mapping[str, str | bytes]


def start(settings: str) -> None:
    """`settings` is the JSON that the command put in TILEWRIGHT_DUMP."""
    given = json.loads(settings)
    _native.watch_launches(_Dumper(Path(given["out"]), given["targets"]))


class _Dumper:
    def __init__(self, out: Path, targets: list[str]) -> None:
        self._out, self._targets = out, targets
        self._seen: set[tuple[_native.Function, str, bytes]] = set()

    def __call__(self, name: str, function: _native.Function, alignments: bytes) -> None:
        for target in self._targets:
            key = function, target, b"" if target == "cpu" else alignments
            if key not in self._seen:
                self._seen.add(key)
                self._dump(name, *key)

    def _dump(self, name: str, function: _native.Function, target: str, alignments: bytes) -> None:
        text = str(function)
        # The same specialisation gets the same folder in any process and any run.
        digest = hashlib.sha256(text.encode() + alignments).hexdigest()[:8]
        stem = re.sub(r"\W", "_", name)[:64]
        folder = self._out / f"{stem}-{digest}" / target
        _write(folder, {"00-source.tw": text})
        print(f"tilewright dump: {folder}", file=sys.stderr)
        if target == "cpu":
            _write(folder, _numbered(_native.lowering(function)))
            _write(folder, {"kernel.c": _native.c_source(function)})
            return
        capability = int(target.removeprefix("sm_"))
        stages, source, kernels = _native.gpu_lowering(function, capability, alignments)
        _write(folder, {**_numbered(stages), "kernel.cu": source})
        cubin, ptx, log = _native.run_nvrtc(source, capability)
        resources = "".join(_resources(kernels, log))
        _write(folder, {"kernel.ptx": ptx, "kernel.cubin": cubin, "resources.txt": resources})
        print(re.sub(r"(?m)^(?=.)", "  ", resources), end="", file=sys.stderr)


def _numbered(stages: dict[str, str]) -> Files:
    return {f"{i:02}-{name}.tw": text for i, (name, text) in enumerate(stages.items(), 1)}


def _write(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        (folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)


def _resources(kernels: list[tuple[str, int, int, int]], log: str) -> Iterator[str]:
    for name, threads, shared, workspace in kernels:
        # What ptxas says of one entry function.
        pattern = rf"for {name}\n\D*(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) "
        found = re.search(pattern, log, re.DOTALL)
        stack, spilled, registers = found.groups() if found else "???"
        yield (
            f"{name}: {threads} threads, {registers} registers, {shared} bytes of shared memory, "
            f"{spilled} spilled, {stack} of stack, {workspace} of workspace\n"
        )
