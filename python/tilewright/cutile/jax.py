"""cuTile's bridge to JAX, which is not offered."""

raise ImportError(
    "Tilewright does not offer cuda.tile.jax; pass NumPy or PyTorch arrays to launch()"
)
