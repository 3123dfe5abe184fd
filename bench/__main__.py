"""Sets the peers up for their best case, which must be done before they are imported."""

import os
import sys
from pathlib import Path

# Inherited settings could hold OpenBLAS to older kernels than the processor runs.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
if os.environ.get("TILEWRIGHT_ISA") == "avx2":
    os.environ["OPENBLAS_CORETYPE"] = "Haswell"
sys.path.append(str(Path(__file__).parent.parent / "examples"))

import tilewright

# The stand-in for a GPU would slow every call of PyTorch.
tilewright.install(stand_ins=False)

from report import main  # noqa: E402

main()
