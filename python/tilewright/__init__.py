"""Tilewright runs tile kernels written for other processors on the machine at hand."""

from typing import TYPE_CHECKING, Any

from tilewright._host import install

if TYPE_CHECKING:
    from tilewright._export import load

__all__ = ["__version__", "install", "load"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Every Python that `tilewright run` starts imports this package, and need not wait for NumPy.
    if name == "load":
        from tilewright._export import load

        return load
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
