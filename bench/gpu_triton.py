"""Triton peers, for contiguous float32 arrays. Each tunes its number of warps."""

import torch
import triton
import triton.language as tl

tuned = triton.autotune([triton.Config({}, num_warps=warps) for warps in (4, 8, 16)], key=[])


@tuned
@triton.jit
def _add(a, b, out, count, TILE: tl.constexpr):
    places = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = places < count
    tl.store(out + places, tl.load(a + places, inside) + tl.load(b + places, inside), inside)


@tuned
@triton.jit
def _softmax(x, out, WIDTH: tl.constexpr):
    places = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + places)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + places, weights / tl.sum(weights, 0))


@tuned
@triton.jit
def _layer_norm(x, weight, bias, out, epsilon, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    places = tl.program_id(0) * WIDTH + columns
    row = tl.load(x + places)
    centred = row - tl.sum(row, 0) / WIDTH
    scale = tl.rsqrt(tl.sum(centred * centred, 0) / WIDTH + epsilon)
    tl.store(out + places, centred * scale * tl.load(weight + columns) + tl.load(bias + columns))


def add(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, tile: int = 2048) -> None:
    _add[(triton.cdiv(len(a), tile),)](a, b, out, len(a), tile)


def softmax(x: torch.Tensor, out: torch.Tensor) -> None:
    """The rows' length must be a power of two, as for layer_norm."""
    _softmax[(len(x),)](x, out, x.shape[1])


def layer_norm(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, out: torch.Tensor, epsilon: float
) -> None:
    _layer_norm[(len(x),)](x, weight, bias, out, epsilon, x.shape[1])
