"""Measures Tilewright beside its peers on an NVIDIA GPU. `make gpu-check` runs it."""

import sys
from pathlib import Path

import tilewright

sys.path.append(str(Path(__file__).parent.parent / "examples"))
tilewright.install(stand_ins=False)

from gpu_cases import main  # noqa: E402

main()
