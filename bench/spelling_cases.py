"""Kernels that are not written with a CPU in mind, at ragged sizes, beside PyTorch."""

from functools import partial

import cuda.tile as ct
import spelling_kernels as kernels
import torch
from method import Case, Contest
from peers import launching, matmul_peers, normal


def cleared(out, launch):
    def side():
        out.zero_()
        return launch()

    return side


def pointer_contest(m=1000, n=1100, k=900):
    a, b, out = normal(m, k), normal(k, n), torch.empty(m * n)
    grid, arguments = (ct.cdiv(m, 128), ct.cdiv(n, 128)), (a.view(-1), b.view(-1), out, m, n, k)
    ours = launching(out, grid, kernels.pointer_matmul, *arguments, 128, 128, 32)
    return Contest(ours, matmul_peers(a, b), flops=2 * m * n * k)


def batched_contest(count=24, size=192):
    a, b, out, theirs = normal(4, count, size, size)
    ours = launching(out, (count // 2, *[size // 64] * 2), kernels.batched_matmul, a, b, out, 2, 64)
    return Contest(
        ours, {"PyTorch": partial(torch.bmm, a, b, out=theirs)}, flops=2 * a.numel() * size
    )


def atomic_contest(size=512, depth=4096):
    a, b, out = normal(size, depth), normal(depth, size), torch.empty(size, size)
    ours = launching(out, (size // 64, size // 64, 8), kernels.atomic_matmul, a, b, out, 64)
    return Contest(cleared(out, ours), matmul_peers(a, b), flops=2 * size**2 * depth)


def picked_contest(m=1500, n=768, k=768):
    table, picks, weight = normal(8000, k), torch.randint(8000, (m,)), normal(k, n)
    out, theirs = torch.empty(2, m, n)
    grid = ct.cdiv(m, 128), ct.cdiv(n, 128)
    ours = launching(out, grid, kernels.picked_rows_matmul, table, picks, weight, out, 128, 128, 64)
    peers = {"PyTorch": lambda: torch.mm(table.index_select(0, picks), weight, out=theirs)}
    return Contest(ours, peers, flops=2 * m * n * k)


def complex_contest(count=1_000_000):
    x, y, out, theirs = normal(4, 2 * count)
    ours = launching(out, (ct.cdiv(count, 512),), kernels.complex_product, x, y, out, 512)
    a, b, c = (t.view(torch.cfloat) for t in (x, y, theirs))
    peers = {"PyTorch": lambda: torch.mul(a, b, out=c).view(torch.float32)}
    return Contest(ours, peers, bytes=3 * x.nbytes)


def flat_contest(rows=4096, columns=1000):
    (x, out, theirs), bias = normal(3, rows, columns), normal(columns)
    ours = launching(out, (ct.cdiv(x.numel(), 1024),), kernels.flat_bias, x, bias, out, 1024)
    return Contest(ours, {"PyTorch": partial(torch.add, x, bias, out=theirs)}, bytes=2 * x.nbytes)


def log_softmax_contest(rows, columns, height, width):
    x, out, theirs = normal(3, rows, columns)
    ours = launching(out, (rows // height,), kernels.log_softmax, x, out, height, width)
    peers = {"PyTorch": partial(torch.log_softmax, x, 1, out=theirs)}
    return Contest(ours, peers, bytes=2 * x.nbytes)


def scan_contest(rows=4096, columns=700):
    x, out, theirs = normal(3, rows, columns)
    ours = launching(out, (rows // 4,), kernels.running_total, x, out, 1024)
    return Contest(ours, {"PyTorch": partial(torch.cumsum, x, 1, out=theirs)}, bytes=2 * x.nbytes)


def histogram_contest(count=2_000_000):
    bins, weights, out = torch.randint(500, (count,)), torch.rand(count), torch.empty(500)
    ours = launching(
        out, (ct.cdiv(count, 2048),), kernels.weighted_histogram, bins, weights, out, 2048
    )
    return Contest(cleared(out, ours), {"PyTorch": partial(torch.bincount, bins, weights)})


CASES = [
    Case("matmul 1000 x 900 x 1100, by offsets and masks", 0.9, pointer_contest),
    Case("matmul 24 x 192^3, in batched tiles", 0.9, batched_contest),
    Case("matmul 512 x 4096 x 512, split by atomic_add", 0.8, atomic_contest),
    Case("matmul 1500 x 768 x 768, of picked rows", 0.9, picked_contest),
    Case("product of interleaved complex numbers", 0.9, complex_contest),
    Case("bias by a flat index, with // and %", 0.9, flat_contest),
    Case(
        "log softmax, 600 columns in a tile of 1024",
        1.3,
        partial(log_softmax_contest, 4096, 600, 1, 1024),
    ),
    Case(
        "log softmax, tiles of 64 x 4096", 1.3, partial(log_softmax_contest, 1024, 4096, 64, 4096)
    ),
    Case("log softmax of 2 columns", 2.0, partial(log_softmax_contest, 1 << 19, 2, 256, 2)),
    Case("cumsum, 700 columns in a tile of 1024", 2.0, scan_contest),
    Case("weighted histogram by atomic_add", 1.0, histogram_contest),
]
