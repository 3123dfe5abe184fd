"""A matrix product on the cube unit. Each core sums one tile of the result in L1OUT.

The unit takes matrices cut into groups of 16 columns, one group after another.
"""

import tempfile

import numpy as np
import tilewright
from tbe import tik

GROUP, TILE = 16, 128


def matmul_operator(m, k, n, directory):
    """out = a b^T. The sizes are multiples of 128."""
    t = tik.Tik(disable_debug=False)
    a = t.Tensor("float16", (k // GROUP, m, GROUP), tik.scope_gm, "a")
    b = t.Tensor("float16", (k // GROUP, n, GROUP), tik.scope_gm, "b")
    out = t.Tensor("float32", (n // GROUP, m, GROUP), tik.scope_gm, "out")
    groups = TILE // GROUP
    tiles = (m // TILE) * (n // TILE)
    with t.for_range(0, tiles, block_num=tiles) as tile:
        row, column = tile // (n // TILE) * TILE, tile % (n // TILE) * TILE
        sums = t.Tensor("float32", (groups, TILE, GROUP), tik.scope_cbuf_out, "sums")
        with t.for_range(0, k // TILE, thread_num=2) as step:
            a_l1 = t.Tensor("float16", (groups, TILE, GROUP), tik.scope_cbuf, "a_l1")
            b_l1 = t.Tensor("float16", (groups, TILE, GROUP), tik.scope_cbuf, "b_l1")
            t.data_move(a_l1, a[step * groups, row, 0], 0, groups, TILE, m - TILE, 0)
            t.data_move(b_l1, b[step * groups, column, 0], 0, groups, TILE, n - TILE, 0)
            with t.if_scope(step == 0):
                t.matmul(sums, a_l1, b_l1, TILE, TILE, TILE)
            with t.else_scope():
                t.matmul(sums, a_l1, b_l1, TILE, TILE, TILE, init_l1out=False)
        t.fixpipe(out[column // GROUP, row, 0], sums, groups, 2 * TILE, 2 * (m - TILE), 0)
    return t.BuildCCE("matmul", [a, b], [out], directory)


def in_groups(matrix):
    return np.ascontiguousarray(matrix.reshape(len(matrix), -1, GROUP).swapaxes(0, 1))


if __name__ == "__main__":
    from timing import report

    size = 1024
    a, b = np.random.default_rng(0).standard_normal((2, size, size)).astype(np.float16)
    operands = in_groups(a), in_groups(b)
    out = np.empty((size // GROUP, size, GROUP), np.float32)
    with tempfile.TemporaryDirectory() as directory:
        matmul_operator(size, size, size, directory)
        matmul = tilewright.load(f"{directory}/matmul.json")
    a, b = a.astype(np.float32), b.astype(np.float32)
    report("TIK matmul", lambda: matmul(*operands, out), out, lambda: in_groups(a @ b.T))
