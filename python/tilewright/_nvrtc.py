"""Where NVIDIA's wheels put NVRTC."""

import os
from importlib.util import find_spec

_FOLDERS = ("cu13", "cuda_nvrtc")  # of versions 13 and 12


def directories() -> bytes:
    """Separated by colons, as the C library takes them."""
    package = find_spec("nvidia")
    roots = (package.submodule_search_locations if package else None) or []
    paths = [os.path.join(root, folder, "lib") for root in roots for folder in _FOLDERS]
    return os.fsencode(":".join(paths))
