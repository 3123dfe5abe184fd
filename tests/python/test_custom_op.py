"""Kernels as PyTorch operators, and the two examples."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tilewright
from tilewright import cutile as ct

torch = pytest.importorskip("torch")
Tensor = torch.Tensor
RUN = [sys.executable, "-m", "tilewright", "run"]
EXAMPLES = Path(__file__).parents[2] / "examples"


@ct.kernel
def polar_kernel(radius, turns, angle, x, y):
    r, theta = ct.load(radius, ct.bid(0), 8), ct.load(angle, ct.bid(0), 8) * turns
    ct.store(x, ct.bid(0), r * ct.cos(theta))
    ct.store(y, ct.bid(0), r * ct.sin(theta))


def launch_polar(radius, angle, turns, x, y):
    ct.launch(None, (ct.cdiv(len(x), 8),), polar_kernel, (radius, turns, angle, x, y))


def polar_gradients(radius, angle, turns, x, y, dx, dy):
    cos, sin = polar(torch.ones_like(radius), angle, turns)
    return cos * dx + sin * dy, turns * (x * dy - y * dx)


@tilewright.custom_op("tilewright_tests::polar", launch_polar, backward=polar_gradients)
def polar(radius: Tensor, angle: Tensor, turns: int = 1) -> tuple[Tensor, Tensor]:
    return torch.empty_like(radius), torch.empty_like(radius)


def inputs(count):
    return [torch.randn(count, dtype=torch.float64, requires_grad=True) for _ in range(2)]


@pytest.mark.parametrize("turns", [(), (1,), (3,)])
def test_values_and_gradients(turns):
    radius, angle = inputs(11)
    expected = radius * torch.exp(1j * angle * (*turns, 1)[0])
    torch.testing.assert_close(polar(radius, angle, *turns), (expected.real, expected.imag))
    assert torch.autograd.gradcheck(polar, (radius, angle, *turns))
    assert torch.autograd.gradgradcheck(polar, (radius, angle, *turns))


def test_torch_compile_traces_both_passes_with_dynamic_shapes():
    def area(radius, angle):
        x, y = polar(radius, angle, turns=2)
        return (x * y).sum()

    compiled = torch.compile(area, backend="aot_eager", fullgraph=True, dynamic=True)
    for count in (5, 21):
        radius, angle = inputs(count)
        expected = (radius**2 * torch.sin(4 * angle) / 2).sum()
        found = compiled(radius, angle)
        torch.testing.assert_close(found, expected)
        gradients = [torch.autograd.grad(each, (radius, angle)) for each in (found, expected)]
        torch.testing.assert_close(*gradients)


def test_mistakes():
    def one(radius: Tensor, angle: Tensor, turns: int) -> tuple[Tensor, Tensor]:
        return torch.empty_like(radius), torch.empty_like(radius)

    def keyed(x: Tensor, *, scale: float) -> Tensor: ...

    op = tilewright.custom_op("tilewright_tests::one", launch_polar, backward=lambda *x: x[0])(one)
    with pytest.raises(TypeError, match="2 tensor inputs, but its backward gave 1"):
        op(*inputs(3), 1)[0].sum().backward()
    with pytest.raises(TypeError, match="must be positional"):
        tilewright.custom_op("tilewright_tests::keyed", launch_polar)(keyed)


def test_the_training_example():
    command = [*RUN, EXAMPLES / "pytorch_training.py", "--backend", "aot_eager"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    first, last = map(float, re.findall(r"\d+\.\d+", printed))
    assert last < first / 10


def test_the_sharded_example_on_two_ranks(tmp_path):
    def start(rank):
        rendezvous = f"file://{tmp_path}/meeting?rank={rank}&world_size=2"
        command = [*RUN, EXAMPLES / "pytorch_sharded_matmul.py", "--rendezvous", rendezvous]
        on_loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        return subprocess.Popen(command, env=on_loopback, stdout=subprocess.PIPE, text=True)

    ranks = [start(0), start(1)]
    try:
        printed = [rank.communicate(timeout=600)[0] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert printed == [
        "Rank 0 of 2 took 0:500, and the sum matches PyTorch\n",
        "Rank 1 of 2 took 500:1001, and the sum matches PyTorch\n",
    ]
