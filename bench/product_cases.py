"""Matrix products and attention in cuTile, beside the libraries that do the same work."""

import os
from functools import partial

import cuda.tile as ct
import numpy as np
import other_kernels as kernels
import torch
from cutile_attention import attention
from cutile_matmul import matmul
from method import Case, Contest
from peers import launching, matmul_peers, normal, writing

TILES = 128, 128, 64


def matmul_contest(m, k, n, tiles=TILES, is_transposed=False):
    a, out = normal(m, k), torch.empty(m, n)
    b = normal(n, k).T if is_transposed else normal(k, n)
    work = {"bytes": b.nbytes} if m == 1 else {"flops": 2 * m * k * n}
    return Contest(writing(out, matmul, a, b, out, tiles), matmul_peers(a, b), **work)


def wording_contest(kernel, grid, tiles=TILES, size=2048):
    a, b, out = normal(3, size, size)
    ours = launching(out, grid, kernel, a, b, out, *tiles)
    return Contest(ours, matmul_peers(a, b), flops=2 * size**3)


def half_contest(size=2048):
    a, b = normal(2, size, size).half()
    out = torch.empty_like(a)
    ours = writing(out, matmul, a, b, out, (128, 256, 64))
    return Contest(ours, matmul_peers(a.float(), b.float()), tolerance=1e-3, flops=2 * size**3)


def widened_peers(a, b):
    """Without instructions for a narrow type, float32 copies are a library's best case."""
    return {f"{name}, float32": peer for name, peer in matmul_peers(a.float(), b.float()).items()}


def bfloat_contest(size=1024):
    a, b, out, theirs = normal(4, size, size).bfloat16()
    peers = {"PyTorch": partial(torch.matmul, a, b, out=theirs), **widened_peers(a, b)}
    ours = writing(out, matmul, a, b, out)
    return Contest(ours, peers, tolerance=1e-2, flops=2 * size**3, has_float32_peak=False)


def byte_contest(size=1024):
    a, b = torch.randint(-128, 128, (2, size, size), dtype=torch.int8)
    out, theirs = torch.empty(2, size, size, dtype=torch.int32)
    ours = launching(out, (size // 128,) * 2, kernels.columns_first_matmul, a, b, out, *TILES)
    peers = {"PyTorch": partial(torch._int_mm, a, b, out=theirs), **widened_peers(a, b)}
    return Contest(ours, peers, tolerance=0, flops=2 * size**3, has_float32_peak=False)


def linear_contest(m, k, n):
    x, weight, bias, (out, theirs) = normal(m, k), normal(n, k), normal(n), torch.empty(2, m, n)
    grid = (ct.cdiv(m, 128), ct.cdiv(n, 128))

    def with_numpy():
        product = np.matmul(x.numpy(), weight.numpy().T, out=theirs.numpy())
        return np.add(product, bias.numpy(), out=product)

    return Contest(
        launching(out, grid, kernels.linear, x, weight, bias, out, *TILES),
        {"NumPy": with_numpy, "PyTorch": partial(torch.addmm, bias, x, weight.T, out=theirs)},
        flops=2 * m * k * n,
    )


def attention_contest(length, depth, causal):
    q, k, v, out = normal(4, 8, length, depth)
    fused = torch.nn.functional.scaled_dot_product_attention
    return Contest(
        writing(out, attention, q, k, v, out, causal),
        {"PyTorch": partial(fused, q[None], k[None], v[None], is_causal=causal)},
        flops=4 * 8 * length**2 * depth / (2 if causal else 1),
    )


def square(size, **options):
    return partial(matmul_contest, size, size, size, **options)


CORES = len(os.sched_getaffinity(0))
CASES = [
    Case("matmul 1024^3", 1.0, square(1024)),
    Case("matmul 2048^3", 1.0, square(2048)),
    Case("matmul 1024^3, tiles 32 x 32 x 32", 0.85, square(1024, tiles=(32, 32, 32))),
    Case("matmul 2048^3, tiles 32 x 32 x 32", 0.85, square(2048, tiles=(32, 32, 32))),
    Case("matmul 2048^3, B transposed", 0.85, square(2048, is_transposed=True)),
    Case("matmul 1000 x 1537 x 777", 0.85, partial(matmul_contest, 1000, 1537, 777)),
    Case("matmul 1 x 4096 x 4096", 1.0, partial(matmul_contest, 1, 4096, 4096)),
    Case("matmul 16 x 4096 x 4096", 1.0, partial(matmul_contest, 16, 4096, 4096)),
    Case(
        "matmul 1 x 4096 x 4096, B transposed",
        1.0,
        partial(matmul_contest, 1, 4096, 4096, is_transposed=True),
    ),
    Case(
        "matmul 16 x 4096 x 4096, B transposed",
        1.0,
        partial(matmul_contest, 16, 4096, 4096, is_transposed=True),
    ),
    Case("matmul bfloat16 1024^3", 0.9, bfloat_contest),
    Case("matmul int8 1024^3", 0.9, byte_contest),
    Case("matmul float16 2048^3, against float32", 0.9, half_contest),
    Case("x W^T + bias, 2000 x 2011 x 1990", 0.85, partial(linear_contest, 2000, 2011, 1990)),
    *(
        Case(f"matmul 2048^3, {name}", 0.85, partial(wording_contest, *wording))
        for name, *wording in [
            ("columns first", kernels.columns_first_matmul, (16, 16)),
            ("swizzled", kernels.swizzled_matmul, (256,)),
            ("swizzled tiles 32 x 32 x 32", kernels.swizzled_matmul, (4096,), (32, 32, 32)),
            ("by gather", kernels.gathering_matmul, (16, 16)),
            ("persistent", kernels.persistent_matmul, (CORES,)),
        ]
    ),
    *(
        Case(
            f"attention 8 x {length} x {depth}{', causal' * causal}",
            1.2,
            partial(attention_contest, length, depth, causal),
        )
        for length, depth in [(1024, 64), (4096, 128)]
        for causal in (False, True)
    ),
]
