"""Kernels as files that need neither Python nor a compiler, and loading them again."""

import functools
import hashlib
import json
import math
import os
import platform
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tilewright import _native
from tilewright._debugger import tools
from tilewright._debugger.marks import Program
from tilewright._frontend import elements
from tilewright._frontend.parameters import Description
from tilewright._numpy_types import numpy_type
from tilewright._profiler import recording

FORMAT = 1
# By the digest of their IR: the kernels exported while a tool was on, with all that it needs.
_for_tools: dict[str, Callable[[], Program]] = {}


@dataclass(frozen=True)
class Argument:
    """A parameter of an exported kernel. An array is passed to the IR as one dense row."""

    name: str
    role: Literal["input", "output", "workspace"]
    dtype: str
    # None for a number. An extent of -1 may be anything.
    shape: Sequence[int] | None
    is_written: bool


def export(
    function: _native.Function,
    directory: Path,
    name: str,
    symbol: str,
    arguments: Sequence[Argument],
    extras: Mapping[str, Any],
    for_tools: Callable[[], Program] | None = None,
) -> None:
    """Write NAME.c, .h, .o, .so, .tw and .json. `extras` are further keys for the JSON."""
    directory.mkdir(parents=True, exist_ok=True)
    # Each file is replaced whole, since some process may have the old library loaded.
    with tempfile.TemporaryDirectory(dir=directory, prefix=".building-") as temporary:
        workplace = Path(temporary).absolute()
        isa = _native.export(function, workplace, name, symbol)
        (workplace / f"{name}.tw").write_text(str(function), "utf-8")
        digests = {path.suffix: _digest(path) for path in sorted(workplace.glob(f"{name}.*"))}
        if for_tools and tools.active():
            _for_tools[digests[".tw"]] = for_tools
        description = {
            "binFileName": name,
            "binFileSuffix": ".o",
            "kernelName": symbol,
            "magic": "TILEWRIGHT_HOST_CPU",
            "sha256": digests.get(".o"),
            **extras,
            "tilewright": {
                "format": FORMAT,
                "target": "cpu",
                "machine": platform.machine(),
                "isa": isa,
                "sha256": digests,
                "arguments": [asdict(argument) for argument in arguments],
            },
        }
        (workplace / f"{name}.json").write_text(json.dumps(description, indent=2) + "\n")
        for suffix in (".o", ".so") if isa is None else ():
            (directory / f"{name}{suffix}").unlink(missing_ok=True)
        for suffix in (*digests, ".json"):
            os.replace(workplace / f"{name}{suffix}", directory / f"{name}{suffix}")
    if isa is None:
        message = f"there is no C compiler, so {name} has no object file and will be interpreted"
        warnings.warn(message, RuntimeWarning, stacklevel=2)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Kernel:
    """A loaded kernel. Call it with its inputs and then its outputs, which it fills."""

    def __init__(
        self,
        name: str,
        arguments: list[Argument],
        run: _native.Executable,
        for_tools: Callable[[], Program],
    ) -> None:
        self._run_in_tool = functools.cache(lambda: tools.executable(for_tools()))
        self._run_profiled = functools.cache(
            lambda: recording.executable(name, for_tools().function, time.perf_counter())
        )
        self._name = name
        self._arguments = arguments
        self._given = [argument for argument in arguments if argument.role != "workspace"]
        self._run = run

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(argument.name for argument in self._given)})"

    def __call__(self, *values: Any) -> None:
        if len(values) != len(self._given):
            raise TypeError(f"{self!r} takes {len(self._given)} arguments, not {len(values)}")
        given = iter(values)
        profiles = recording.variant()
        (
            self._run_in_tool()
            if tools.active()
            else self._run_profiled()
            if profiles
            else self._run
        )(
            *(
                np.zeros(math.prod(argument.shape or ()), numpy_type(argument.dtype))
                if argument.role == "workspace"
                else checked(argument, next(given))
                for argument in self._arguments
            )
        )


def checked(argument: Argument, value: Any) -> Any:
    """The number, or the array as one row. Raises TypeError or ValueError if it does not suit."""
    found = _description(value)
    if not found or not found.dtype or found.is_array != (argument.shape is not None):
        wanted = "a number" if argument.shape is None else f"a {numpy_type(argument.dtype)} array"
        given = f" of {value.dtype}" if hasattr(value, "dtype") else ""
        raise TypeError(f"{argument.name} must be {wanted}, not {type(value).__name__}{given}")
    if argument.shape is None:
        return _checked_number(argument, value, found.dtype)
    if found.dtype != argument.dtype:
        raise TypeError(
            f"{argument.name} must be {numpy_type(argument.dtype)}, not {numpy_type(found.dtype)}"
        )
    count, wanted_count = math.prod(found.shape), math.prod(argument.shape)
    if -1 not in argument.shape and count != wanted_count:
        raise ValueError(f"{argument.name} must have {wanted_count} elements, not {count}")
    if count == 0:
        return np.empty(1, numpy_type(found.dtype))[:0]
    if not _is_dense(found, elements.bits(found.dtype) // 8):
        raise ValueError(f"{argument.name} must be contiguous, in row-major order")
    if found.is_read_only and argument.is_written:
        raise ValueError(f"the kernel writes {argument.name}, which is read-only")
    array = value if hasattr(value, "reshape") else np.from_dlpack(value)
    # A lone element can have any stride, until its axes have been dropped.
    return (array.reshape(()) if count == 1 else array).reshape(-1)


def _description(value: Any) -> Description | None:
    if isinstance(value, tuple | list):
        return None
    try:
        return Description(*_native.describe((value,), False)[0])
    except _native.Error:
        return None


def _is_dense(array: Description, element_bytes: int) -> bool:
    return all(
        extent == 1 or stride == element_bytes * math.prod(array.shape[axis + 1 :])
        for axis, (extent, stride) in enumerate(zip(array.shape, array.strides, strict=True))
    )


def _checked_number(argument: Argument, value: Any, dtype: str) -> Any:
    if elements.is_float(argument.dtype):
        return float(value)
    low, high = elements.limits(argument.dtype)
    if elements.is_float(dtype) or not low <= value <= high:
        raise ValueError(f"{argument.name} must be an integer from {low} to {high}, not {value}")
    return value


def load(path: str | os.PathLike[str]) -> Kernel:
    """Load a built kernel, given its JSON file, such as "kernel_meta/add.json".

    The result takes the inputs and then the outputs: NumPy arrays, PyTorch tensors or numbers.
    It runs the machine code that lies beside the JSON, so load only files that you trust.
    """
    path = Path(path).absolute()
    try:
        description = json.loads(path.read_bytes())
        ours = description["tilewright"]
        if ours["format"] != FORMAT:
            raise ValueError(f"its format is {ours['format']}, and this version reads {FORMAT}")
        name, symbol, digests = (
            description["binFileName"],
            description["kernelName"],
            ours["sha256"],
        )
        arguments = [Argument(**argument) for argument in ours["arguments"]]
        is_interpreted = ours["isa"] is None or os.environ.get("TILEWRIGHT_TARGET") == "interp"
        text, library = (path.with_name(name + suffix) for suffix in (".tw", ".so"))
        for file in [text] if is_interpreted else [text, library]:
            if _digest(file) != digests[file.suffix]:
                raise ValueError(f"{file.name} is not the file that it describes")
        function = _native.parse(text.read_text("utf-8"))
        # The IR alone does not say what its language allows, so it gets the benefit of the doubt.
        bare = Program(name, function, saturates=True, judges_at_end=True, usage={})
        for_tools = _for_tools.get(digests[".tw"], lambda: bare)
        if is_interpreted:
            return Kernel(name, arguments, _native.compile(function, target="interp")[0], for_tools)
        with tempfile.TemporaryDirectory() as temporary:
            # The system's loader goes by name, and would give an older build that is still loaded.
            link = Path(temporary, digests[".so"])
            link.symlink_to(library)
            return Kernel(name, arguments, _native.load(function, link, symbol), for_tools)
    except (KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError):
        raise ValueError(f"{path} does not describe a kernel that Tilewright built") from None
    except (ValueError, _native.Error) as error:
        reason = error.args[1] if isinstance(error, _native.Error) else error
        raise ValueError(f"cannot load {path}: {reason}") from None
