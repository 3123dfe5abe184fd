"""Adds two vectors of any length from 8 up, on all the cores, a buffer's worth at a time.

Only whole blocks of 32 bytes move. So the ragged tail starts early enough to end with the vector,
and writes a few sums a second time.
"""

import tempfile

import numpy as np
import tilewright
from tbe import tik
from tbe.common.platform import get_soc_spec

BLOCK, LANES = 8, 64  # float32 elements in a block, and in one repeat of a vector instruction
CHUNK = 64 * LANES


def add_operator(count, directory):
    t = tik.Tik(disable_debug=False)
    x, y, out = (t.Tensor("float32", (count,), tik.scope_gm, name) for name in ("x", "y", "out"))

    def add_run(start, length):
        x_ub, y_ub = (t.Tensor("float32", (length,), tik.scope_ubuf, n) for n in ("x_ub", "y_ub"))
        t.data_move(x_ub, x[start], 0, 1, length // BLOCK, 0, 0)
        t.data_move(y_ub, y[start], 0, 1, length // BLOCK, 0, 0)
        repeats, rest = divmod(length, LANES)
        if repeats:
            t.vec_add(LANES, x_ub, x_ub, y_ub, repeats, 8, 8, 8)
        if rest:
            t.vec_add(rest, x_ub[-rest], x_ub[-rest], y_ub[-rest], 1, 8, 8, 8)
        t.data_move(out[start], x_ub, 0, 1, length // BLOCK, 0, 0)

    cores = get_soc_spec("CORE_NUM")
    chunks, tail = divmod(count, CHUNK)
    with t.for_range(0, cores, block_num=cores) as core:
        if chunks:
            first, end = chunks * core // cores, chunks * (core + 1) // cores
            with t.for_range(first, end, thread_num=2) as chunk:
                add_run(chunk * CHUNK, CHUNK)
        with t.if_scope(core == cores - 1):
            if tail >= BLOCK:
                add_run(chunks * CHUNK, tail // BLOCK * BLOCK)
            if tail % BLOCK:
                add_run(count - BLOCK, BLOCK)
    return t.BuildCCE("add", [x, y], [out], directory)


if __name__ == "__main__":
    from timing import report

    x, y = np.random.default_rng(0).standard_normal((2, 1_000_003), np.float32)
    out = np.empty_like(x)
    with tempfile.TemporaryDirectory() as directory:
        add_operator(len(x), directory)
        add = tilewright.load(f"{directory}/add.json")
    report("TIK add", lambda: add(x, y, out), out, lambda: x + y)
