"""Measures Tilewright beside its peers on an NVIDIA GPU. `make gpu-check` runs it."""

import setting  # noqa: F401

# isort: split
from gpu_cases import main

main()
