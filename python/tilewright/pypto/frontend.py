"""The decorator that makes kernels."""

from tilewright.pypto._kernel import jit

__all__ = ["jit"]
