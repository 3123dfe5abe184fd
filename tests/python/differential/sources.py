"""Kernels from source text."""

import itertools
import linecache

_file_numbers = itertools.count()


def kernel_from_source(source, **names):
    """The function named `kernel` that the source defines, given these globals."""
    file = f"<generated {next(_file_numbers)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), names)
    return names["kernel"]
