"""PyPTO programs, all of them the examples', beside the libraries that do the same work."""

from functools import partial

import pypto
import torch
from method import Case, Contest
from peers import matmul_peers, normal, writing
from pypto_attention import DEPTH, HEADS, LENGTH, attention
from pypto_layer_norm import layer_norm
from pypto_loops import add_by_batch
from pypto_softmax import softmax
from pypto_tile_shapes import matmul


def matmul_contest(size):
    a, b, out = normal(3, size, size)
    return Contest(writing(out, matmul, a, b, out), matmul_peers(a, b), flops=2 * size**3)


def split_contest(against_itself):
    m, k, n = 32, 262144, 32
    a, b = normal(m, k), normal(k, n)

    def side(splits):
        tiled = pypto.options(cube_tile_shapes=[[m, m], [256, 256], [n, n], splits])(matmul)
        return writing(out := torch.empty(m, n), tiled, a, b, out)

    peers = {"split-K off": side(False)} if against_itself else matmul_peers(a, b)
    return Contest(side(True), peers, flops=2 * m * k * n)


def batch_contest():
    a, b, out, theirs = normal(4, 256, 32, 1, 256)
    return Contest(
        writing(out, add_by_batch, a, b, out, 3),
        {"PyTorch": lambda: torch.add(a, b, out=theirs).add_(3)},
        bytes=3 * a.nbytes,
    )


def softmax_contest():
    x, out, theirs = normal(3, 4096, 1024)
    peer = partial(torch.softmax, x, 1, out=theirs)
    return Contest(writing(out, softmax, x, out), {"PyTorch": peer}, bytes=2 * x.nbytes)


def layer_norm_contest():
    (x, out), (weight, bias) = normal(2, 4096, 1024), normal(2, 1024)
    return Contest(
        writing(out, layer_norm, x, weight, bias, out),
        {"PyTorch": partial(torch.layer_norm, x, [1024], weight, bias)},
        bytes=2 * x.nbytes,
    )


def attention_contest():
    q, k, v, out = normal(4, 2, HEADS, LENGTH, DEPTH)
    return Contest(
        writing(out, attention, q, k, v, out),
        {"PyTorch": partial(torch.nn.functional.scaled_dot_product_attention, q, k, v)},
        flops=4 * q.numel() * LENGTH,
    )


CASES = [
    Case("PyPTO matmul 2048^3, no tiles set", 0.95, partial(matmul_contest, 2048)),
    Case("PyPTO split-K 32 x 262144 x 32, against off", 1.5, partial(split_contest, True)),
    Case("PyPTO split-K 32 x 262144 x 32", 0.9, partial(split_contest, False)),
    Case("PyPTO a + b + val by the batch loop", 1.3, batch_contest),
    Case("PyPTO softmax from primitives 4096 x 1024", 1.0, softmax_contest),
    Case("PyPTO layer norm from primitives 4096 x 1024", 1.0, layer_norm_contest),
    Case("PyPTO attention from primitives 2 x 8 x 512 x 64", 1.0, attention_contest),
]
