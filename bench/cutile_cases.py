"""cuTile kernels, most of them the examples', beside the libraries that do the same work."""

from functools import partial

import cuda.tile as ct
import numpy as np
import torch
from cutile_attention import attention
from cutile_matmul import matmul
from cutile_softmax import softmax
from cutile_vector_add import add
from method import Case, Contest
from peers import matmul_peers, normal, writing

ZERO = ct.PaddingMode.ZERO


@ct.kernel
def linear_kernel(x, weight, bias, out, TM: ct.Constant, TN: ct.Constant, TK: ct.Constant):
    row, column = ct.bid(0), ct.bid(1)
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(x.shape[1], TK)):
        left = ct.load(x, (row, k), (TM, TK), padding_mode=ZERO)
        right = ct.load(weight, (column, k), (TN, TK), padding_mode=ZERO)
        total += left @ right.transpose()
    ct.store(out, (row, column), total + ct.load(bias, column, TN))


def matmul_contest(m, k, n, tiles=(128, 128, 64)):
    a, b, out = normal(m, k), normal(k, n), torch.empty(m, n)
    return Contest(writing(out, matmul, a, b, out, tiles), matmul_peers(a, b), flops=2 * m * k * n)


def half_contest(size):
    a, b = normal(2, size, size).half()
    out = torch.empty_like(a)
    return Contest(
        writing(out, matmul, a, b, out, (128, 256, 64)),
        matmul_peers(a.float(), b.float()),
        tolerance=1e-3,
        flops=2 * size**3,
    )


def linear_contest(m, k, n):
    x, weight, bias, out = normal(m, k), normal(n, k), normal(n), torch.empty(m, n)
    grid = (ct.cdiv(m, 128), ct.cdiv(n, 128))
    theirs = torch.empty(m, n)

    def with_numpy():
        product = np.matmul(x.numpy(), weight.numpy().T, out=theirs.numpy())
        return np.add(product, bias.numpy(), out=product)

    return Contest(
        writing(out, ct.launch, None, grid, linear_kernel, (x, weight, bias, out, 128, 128, 64)),
        {"NumPy": with_numpy, "PyTorch": partial(torch.addmm, bias, x, weight.T, out=theirs)},
        flops=2 * m * k * n,
    )


def attention_contest(length, depth, causal=False):
    q, k, v = normal(3, 8, length, depth)
    out = torch.empty_like(q)
    fused = torch.nn.functional.scaled_dot_product_attention
    return Contest(
        writing(out, attention, q, k, v, out, causal),
        {"PyTorch": partial(fused, q[None], k[None], v[None], is_causal=causal)},
        flops=4 * 8 * length**2 * depth / (2 if causal else 1),
    )


def softmax_contest():
    x, out, theirs = normal(3, 4096, 1024)
    return Contest(
        writing(out, softmax, x, out),
        {"PyTorch": partial(torch.softmax, x, 1, out=theirs)},
        bytes=2 * x.nbytes,
    )


def add_contest(tile):
    a, b, out, theirs = (normal(2**24) for _ in range(4))
    return Contest(
        writing(out, add, a, b, out, tile),
        {"PyTorch": partial(torch.add, a, b, out=theirs)},
        bytes=3 * a.nbytes,
    )


CASES = [
    Case("matmul 2048^3", 1.0, partial(matmul_contest, 2048, 2048, 2048)),
    Case("matmul float16 2048^3, against float32", 0.9, partial(half_contest, 2048)),
    Case("x W^T + bias, 2000 x 2011 x 1990", 0.65, partial(linear_contest, 2000, 2011, 1990)),
    Case("attention 8 x 1024 x 64", 1.2, partial(attention_contest, 1024, 64)),
    Case("softmax 4096 x 1024", 1.3, softmax_contest),
    Case("add 2^24, tile 16", 1.0, partial(add_contest, 16)),
]
