"""`tilewright.export`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tilewright import _native
from tilewright._debugger.marks import Program
from tilewright._exports import files
from tilewright._exports.arguments import Argument, Role
from tilewright._frontend import merging
from tilewright._frontend.builder import Declared
from tilewright._frontend.parameters import description_of
from tilewright._numpy_types import numpy_type


def export(
    kernel: Any,
    example_args: Sequence[Any],
    path: str | os.PathLike[str],
    *,
    isa: str | None = None,
) -> Path:
    """Compile a cuTile or PyPTO kernel into files that need neither Python nor a compiler.

    A `path` of "out/name" gives out/name.c, .h, .o, .so, .tw and .json, and the last is returned,
    for `load`. The examples are not read or written: they fix the constants, dtypes and ranks, and
    the extents that the kernel treats as static. `isa` is "avx512", "avx2", "neon" or "portable",
    and by default the best that this processor runs.
    """
    if not hasattr(kernel, "_built_for_export"):
        raise TypeError(f"export() takes a cuTile or PyPTO kernel, not {kernel!r}")
    if not isinstance(example_args, tuple | list):
        raise TypeError(f"example_args must be a tuple, not {type(example_args).__name__}")
    directory, name = Path(path).parent, Path(path).name.removesuffix(".json")
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(f"the path must end in a name that C allows, and {name!r} is not one")
    built = kernel._built_for_export(merging.transform(tuple(example_args), _contiguous))
    program = Program(name, built.function, built.marks)
    arguments = list(map(_argument, built.declared))
    try:
        files.write(built.function, arguments, lambda: program, directory, name, isa=isa)
    except _native.Error as error:
        kind, message, *_ = error.args
        raise (ValueError if kind in ("argument", "limit") else RuntimeError)(message) from None
    return directory / f"{name}.json"


def _contiguous(example: Any) -> Any:
    """A stand-in whose pages are never touched."""
    found = description_of(example)
    if not (found and found.is_array and found.dtype):
        return example
    return np.empty(found.shape, numpy_type(found.dtype))


def _argument(declared: Declared) -> Argument:
    role: Role = "grid" if declared.is_grid else "output" if declared.is_written else "input"
    shape = declared.extents if declared.type.is_array else None
    return Argument(
        declared.name,
        role,
        declared.type.dtype,
        shape,
        declared.is_written,
        is_narrow=declared.is_narrow,
    )
