"""How the cost of compiling grows with a kernel: `python bench/scaling.py`.

Each figure is from a new process with an empty cache: the processor time of the first launch, the C
compiler's included, and the peak memory that it adds to either process.
"""

import multiprocessing
import os
import resource
import tempfile

import numpy as np
from tilewright import cutile as ct
from tilewright import pypto, tik

ZERO = ct.PaddingMode.ZERO


@ct.kernel
def stages(x, w, COUNT: ct.Constant, WIDTH: ct.Constant):
    """Each stage is a product, a softmax and a store."""
    tile = ct.load(x, (0, 0), (WIDTH, WIDTH), padding_mode=ZERO)
    for stage in ct.static_iter(range(COUNT)):
        tile = tile @ ct.load(w, (stage, 0), (WIDTH, WIDTH), padding_mode=ZERO)
        tile = ct.exp(tile - ct.max(tile, 1, keepdims=True))
        tile = tile / ct.sum(tile, 1, keepdims=True)
        ct.store(x, (stage, 0), tile)


def cutile_statements(times):
    ct.launch(None, (1,), stages, (*np.ones((2, 64, 64), np.float32), 4 * times, 64))


def cutile_tile(times):
    width = 64 if times == 1 else 256
    ct.launch(None, (1,), stages, (*np.ones((2, 64, 64), np.float32), 4, width))


def pypto_statements(times):
    @pypto.jit
    def layers(x, w):
        for _ in range(4 * times):
            x[:] = pypto.matmul(x, w, pypto.DT_FP32)
            weights = pypto.exp(x - pypto.amax(x, -1, keepdim=True))
            x[:] = weights / pypto.sum(weights, -1, keepdim=True)

    layers(*np.ones((2, 64, 64), np.float32))


def tik_instructions(times):
    t = tik.Tik()
    x = t.Tensor("float32", (4096,), tik.scope_gm, "x")
    ub = t.Tensor("float32", (4096,), tik.scope_ubuf, "ub")
    for mask, repeats, at in np.random.default_rng(0).integers(1, 33, (20 * times, 3)).tolist():
        t.data_move(ub, x[at], 0, 1, 8 * repeats, 0, 0)
        t.vec_exp(mask, ub, ub, repeats, 8, 8)
        t.vec_add(mask, ub, ub, ub[2048], repeats, 8, 8, 8)
        t.data_move(x[at], ub, 0, 1, repeats, 0, 0)
    t.BuildCCE("unrolled", [], [x], os.environ["TILEWRIGHT_CACHE_DIR"])


CASES = {
    "cuTile: 4, then 40 stages of product and softmax": cutile_statements,
    "cuTile: tiles of 64 x 64, then 256 x 256": cutile_tile,
    "PyPTO: 4, then 40 layers": pypto_statements,
    "TIK: 80, then 800 instructions": tik_instructions,
}


def measure(case, times):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TILEWRIGHT_CACHE_DIR"] = cache
        before = resource.getrusage(resource.RUSAGE_SELF)
        case(times)
    own, compiler = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    seconds = own.ru_utime - before.ru_utime + compiler.ru_utime
    return f"{seconds:.1f} s, {max(own.ru_maxrss - before.ru_maxrss, compiler.ru_maxrss) >> 10} MiB"


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for title, case in CASES.items():
            usual, larger = (pool.apply(measure, (case, times)) for times in (1, 10))
            print(f"| {title} | {usual} | {larger} |", flush=True)
