"""Trains a small network whose products are a cuTile kernel and whose activation is PyPTO's.

Both run in the forward and the backward pass, under autograd and `torch.compile`.
"""

import argparse

import pypto
import tilewright
import torch
from cutile_matmul import matmul as matmul_into
from torch import Tensor


def matmul_gradients(a, b, out, gradient):
    return matmul(gradient, b.T), matmul(a.T, gradient)


@tilewright.custom_op("example::matmul", matmul_into, backward=matmul_gradients)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a.new_empty(a.shape[0], b.shape[1])


@pypto.frontend.jit
def silu_into(x, out):
    out[:] = x / (pypto.exp(-x) + 1)


@pypto.frontend.jit
def silu_gradient_into(x, y, gradient, out):
    gate = 1 / (pypto.exp(-x) + 1)
    out[:] = gradient * (y + gate * (1 - y))


@tilewright.custom_op("example::silu_gradient", silu_gradient_into)
def silu_gradient(x: Tensor, y: Tensor, gradient: Tensor) -> Tensor:
    return torch.empty_like(x)


@tilewright.custom_op("example::silu", silu_into, backward=silu_gradient)
def silu(x: Tensor) -> Tensor:
    return torch.empty_like(x)


def tiled_network(x, first, second):
    return matmul(silu(matmul(x, first)), second)


def plain_network(x, first, second):
    return torch.nn.functional.silu(x @ first) @ second


def train(network, steps=200):
    """Fits a saddle and a bowl, and gives the loss at each step."""
    torch.manual_seed(0)
    x = torch.randn(512, 8)
    wanted = torch.stack([x[:, 0] * x[:, 1], x[:, 2] ** 2], dim=1)
    weights = [(torch.randn(shape) / 8).requires_grad_() for shape in ((8, 64), (64, 2))]
    losses = []
    for _ in range(steps):
        loss = torch.nn.functional.mse_loss(network(x, *weights), wanted)
        for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
            weight.data -= 0.2 * gradient
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="inductor", help="of torch.compile")
    backend = parser.parse_args().backend
    losses = train(torch.compile(tiled_network, backend=backend, fullgraph=True))
    torch.testing.assert_close(losses, train(plain_network), rtol=1e-3, atol=1e-5)
    print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.3f}, and matches PyTorch's")
