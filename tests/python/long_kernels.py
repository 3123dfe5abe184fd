"""Launches that would take from seconds to years. Each writes `out` only at its very end.

As a script, it interrupts those that are named, and prints the ones that stopped before that.
"""

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import tilewright
import tilewright.cutile as ct
from numpy.lib.stride_tricks import as_strided
from tilewright import pypto, tik

# Given whether to take long, it launches a kernel that writes the array.
Launch = Callable[[np.ndarray, bool], None]
Matrix = pypto.Tensor([pypto.DYNAMIC, pypto.DYNAMIC], pypto.DT_FP32)


def vast(rows: int, columns: int, strides: tuple[int, int] = (0, 0)) -> np.ndarray:
    """Zeros that take no memory."""
    size = (rows * strides[0] + columns * strides[1]) // 4 + 1
    return as_strided(np.zeros(size, "f4"), (rows, columns), strides)


@ct.kernel
def heavy_body(out, slow_block):
    if ct.bid(0) == slow_block:
        t = ct.load(out, (0, 0), (512, 512))
        for _ in range(10_000_000):
            t = ct.tanh(t @ t)
        ct.store(out, (0, 0), t)


@ct.kernel
def short_loops(out, slow_block):
    if ct.bid(0) == slow_block:
        t = ct.load(out, (0, 0), ())
        for _ in range(200):
            for _ in range(200):
                for _ in range(200):
                    for _ in range(200):
                        for _ in range(200):
                            t = ct.sin(t) + 1
        ct.store(out, (0, 0), t)


@ct.kernel
def long_wait(out, slow_block):
    """The other blocks wait for the slow one, which is on a fibre too."""
    if ct.bid(0) == slow_block:
        t = ct.load(out, (0, 0), (16, 16))
        for _ in range(2**31 - 1):
            t = ct.sin(t)
        ct.store(out, (0, 0), t + 2)
    while slow_block >= 0 and ct.atomic_add(out, (0, 0), 0) < 0:
        pass


def on_blocks(kernel: ct.kernel, count: int, out: np.ndarray, is_long: bool) -> None:
    ct.launch(None, (count,), kernel, (out, count - 1 if is_long else -1))


@ct.kernel
def product(a, b, out, steps, M: ct.Constant[int], N: ct.Constant[int], K: ct.Constant[int]):
    i, j, zero = ct.bid(0), ct.bid(1), ct.PaddingMode.ZERO
    total = ct.zeros((M, N), ct.float32)
    for k in range(steps):
        left = ct.load(a, (i, k), (M, K), padding_mode=zero)
        total = ct.mma(left, ct.load(b, (k, j), (K, N), padding_mode=zero), total)
    ct.store(out, (i, j), total)


def multiply(
    shape: tuple[int, int, int],
    tile: tuple[int, int, int],
    strides_of_b: tuple[int, int],
    out: np.ndarray,
    is_long: bool,
) -> None:
    rows, columns, depth = shape
    factors = vast(rows, depth), vast(depth, columns, strides_of_b)
    grid = rows // tile[0], columns // tile[1]
    # Columns that are not stored would not be computed.
    out = out.reshape(min(rows, len(out)), -1)
    ct.launch(None, grid, product, (*factors, out, is_long * depth // tile[2], *tile))


@pypto.frontend.jit
def row_sums(x: Matrix, out: Matrix):
    out[:] = pypto.sum(pypto.sin(x + pypto.amax(x, 0, keepdim=True)), 1, keepdim=True)


def sum_rows(columns: int, out: np.ndarray, is_long: bool) -> None:
    row_sums(vast(512, columns if is_long else 2), out[:, :1])


@pypto.frontend.jit
def tensor_product(a: Matrix, b: Matrix, out: Matrix):
    out[:] = pypto.matmul(a, b, pypto.DT_FP32)


def multiply_tensors(out: np.ndarray, is_long: bool) -> None:
    depth = 2**30 if is_long else 2
    tensor_product(vast(512, depth), vast(depth, 512), out)


@cache
def tik_kernel() -> Callable[..., None]:
    t = tik.Tik()
    out = t.Tensor("float32", (512, 512), tik.scope_gm, "out")
    ub, go = t.Tensor("float32", (64,), tik.scope_ubuf, "ub"), t.InputScalar("int32", "go")
    t.vec_dup(64, ub, 0.0, 1, 8)
    with t.if_scope(go == 1), t.for_range(0, 2**20), t.for_range(0, 2**20):
        t.vec_adds(64, ub, ub, 1.0, 1, 8, 8)
    t.data_move(out, ub, 0, 1, 8, 0, 0)
    with tempfile.TemporaryDirectory() as directory:
        t.BuildCCE("loops", [go], [out], output_files_path=directory)
        return tilewright.load(next(Path(directory).rglob("loops.json")))


ANYWHERE: dict[str, Launch] = {
    "heavy_body": partial(on_blocks, heavy_body, 1),
    "short_loops": partial(on_blocks, short_loops, 1),
    "last_of_many_blocks": partial(on_blocks, short_loops, 64),
    "long_wait": partial(on_blocks, long_wait, 64),
    "tik_loops": lambda out, is_long: tik_kernel()(int(is_long), out),
}
COMPILED: dict[str, Launch] = {
    "one_product": partial(multiply, (512, 512, 2**30), (512, 512, 64), (0, 0)),
    "scheduled_products": partial(multiply, (512, 512, 2**30), (32, 32, 32), (0, 0)),
    "dot_products": partial(multiply, (4, 2**16, 2**24), (4, 2**16, 64), (4, 0)),
    "scaled_rows": partial(multiply, (2, 2**18, 2**20), (2, 2**18, 16), (1028, 4)),
    "streamed_rows": partial(multiply, (16, 2**16, 2**20), (16, 2**16, 16), (1028, 4)),
    "tensor_sums": partial(sum_rows, 2**26),
    "tensor_product": multiply_tensors,
}
INTERPRETED: dict[str, Launch] = {
    "one_mma": partial(multiply, (2048, 2048, 4096), (2048, 2048, 4096), (0, 0)),
    "tensor_ops": partial(sum_rows, 2**17),
}


def interrupt(launch: Launch, delay: float) -> bool:
    out = np.zeros((512, 512), "f4")
    launch(out, False)
    out[:] = -1
    threading.Timer(delay, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        launch(out, True)
    except KeyboardInterrupt:
        return bool((out == -1).all())
    return False


if __name__ == "__main__":
    for name in sys.argv[1:]:
        if interrupt((ANYWHERE | COMPILED | INTERPRETED)[name], delay=0.3):
            print(name, flush=True)
