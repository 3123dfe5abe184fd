"""Private names of cuTile's that published kernels use to choose features."""

from tilewright._host.device import compute_capability as get_compute_capability

__all__ = ["dev_features_enabled", "get_compute_capability"]


def dev_features_enabled() -> bool:
    return False
