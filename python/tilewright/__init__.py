"""Tilewright runs tile kernels written for other processors on the machine at hand."""

from tilewright._host import install

__all__ = ["__version__", "install"]
__version__ = "0.1.0"
