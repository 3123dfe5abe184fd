"""An operator to debug. Run as a script, it opens the prompt."""

import sys

import numpy as np
from tilewright import tik

GIVEN = np.arange(24, dtype=np.int32).reshape(3, 8)


def build(overrun=0):
    t = tik.Tik(disable_debug=False)
    source = t.Tensor("int32", (3, 8), tik.scope_gm, "x")
    out = t.Tensor("int32", (3, 8), tik.scope_gm, "out")
    with t.for_range(0, 3, block_num=3) as core:
        row = t.Tensor("int32", (8,), tik.scope_ubuf, "row_ub")
        factor = t.Scalar("int32", init_value=2)
        t.data_move(row, source[core, 0], 0, 1, 1, 0, 0)
        t.vec_muls(8, row, row, factor, 1, 8, 8)
        t.data_move(out[core * 8 + overrun], row, 0, 1, 1, 0, 0)
    t.tikdb.debug_print("out[:, 1].tolist()")
    return t.BuildCCE("doubling", [source], [out])


if __name__ == "__main__":
    (result,) = build(int(sys.argv[1])).tikdb.start_debug({"x": GIVEN}, interactive=True)
    print("total", result.sum())
