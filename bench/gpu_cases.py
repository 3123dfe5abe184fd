"""The cuTile examples on an NVIDIA GPU, beside the libraries that do the same work."""

import sys
from functools import partial

import gpu_triton
import torch
from cutile_attention import attention
from cutile_layer_norm import EPSILON, layer_norm
from cutile_matmul import matmul
from cutile_softmax import softmax
from cutile_vector_add import add
from method import Case, Contest, Side, measure
from peers import writing
from rich.console import Console
from rich.table import Table
from torch.nn.attention import SDPBackend, sdpa_kernel

ROUNDS = 5
CALLS = 20  # in one graph
ROWS, COLUMNS = 16384, 4096  # 256 MiB of float32


def normal(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def graphed(side: Side) -> Side:
    """Replaying a graph leaves the cost of Python out of every side."""
    side()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(CALLS):
            result = side()
    result.fill_(torch.nan)  # so that work which escaped the capture shows

    def replay(keeps_arrays: Side = side) -> torch.Tensor:
        graph.replay()
        torch.cuda.synchronize()
        return result

    return replay


def contest(ours: Side, peers: dict[str, Side], tolerance: float = 1e-4) -> Contest:
    return Contest(graphed(ours), {name: graphed(side) for name, side in peers.items()}, tolerance)


def add_contest() -> Contest:
    a, b, out, theirs = normal(4, ROWS * COLUMNS)
    peers = {
        "PyTorch": partial(torch.add, a, b, out=theirs),
        "Triton": writing(theirs, gpu_triton.add, a, b, theirs),
    }
    return contest(writing(out, add, a, b, out), peers)


def softmax_contest() -> Contest:
    x, out, theirs = normal(3, ROWS, COLUMNS)
    peers = {
        "PyTorch": partial(torch.softmax, x, 1, out=theirs),
        "Triton": writing(theirs, gpu_triton.softmax, x, theirs),
    }
    return contest(writing(out, softmax, x, out), peers)


def layer_norm_contest() -> Contest:
    x, out, theirs = normal(3, ROWS, COLUMNS)
    weight, bias = normal(2, COLUMNS)
    peers = {
        "PyTorch": partial(torch.layer_norm, x, (COLUMNS,), weight, bias, EPSILON),
        "Triton": writing(theirs, gpu_triton.layer_norm, x, weight, bias, theirs, EPSILON),
    }
    return contest(writing(out, layer_norm, x, weight, bias, out), peers)


def matmul_contest(size: int = 4096) -> Contest:
    a, b, out, theirs = normal(4, size, size, dtype=torch.float16)
    peers = {"cuBLAS": partial(torch.matmul, a, b, out=theirs)}
    return contest(writing(out, matmul, a, b, out, (128, 256, 64)), peers, 2e-3)


def attention_contest(heads: int = 32, length: int = 4096) -> Contest:
    q, k, v, out = normal(4, heads, length, 128, dtype=torch.float16)
    # Turing has no flash attention.
    is_flash = torch.cuda.get_device_capability() >= (8, 0)

    def fused() -> torch.Tensor:
        with sdpa_kernel(
            SDPBackend.FLASH_ATTENTION if is_flash else SDPBackend.EFFICIENT_ATTENTION
        ):
            return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])

    peers = {"PyTorch flash" if is_flash else "PyTorch efficient": fused}
    return contest(writing(out, attention, q, k, v, out, False, (128, 64)), peers, 1e-2)


CASES = [
    Case("add, 256 MiB each", 0.95, add_contest),
    Case("softmax 16384 x 4096", 0.95, softmax_contest),
    Case("layer norm 16384 x 4096", 0.95, layer_norm_contest),
    Case("matmul float16 4096^3", 0.6, matmul_contest),
    Case("attention float16 32 x 4096 x 128", 0.7, attention_contest),
]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("this needs a GPU, and a build of PyTorch for CUDA")
    torch.manual_seed(0)
    shown = Table("Work", "Ours", "Peer", "Its time", "Ratio", "Goal", box=None)
    shown.title = f"The peer's time over Tilewright's, on {torch.cuda.get_device_name()}"
    for case in CASES:
        f = measure(case, ROUNDS)
        ours, theirs = (
            f"{seconds / CALLS * 1e6:.0f} us" for seconds in (f.seconds, f.peer_seconds)
        )
        ratio = f"[{'green' if f.ratio >= case.target else 'red'}]{f.ratio:.2f}"
        shown.add_row(case.name, ours, f.peer, theirs, ratio, str(case.target))
    Console(width=120).print(shown)
