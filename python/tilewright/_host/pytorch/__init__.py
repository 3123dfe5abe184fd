"""Makes PyTorch's "cuda" device work on host memory."""

from tilewright._host.pytorch import autograd, cuda_api, entry_points, mode


def install() -> None:
    cuda_api.install()
    entry_points.install()
    autograd.install()
    mode.install()
