import sys
from pathlib import Path

import pytest
import tilewright

for library in ("gguf", "huggingface_hub", "jinja2", "safetensors", "tokenizers"):
    pytest.importorskip(library)

EXAMPLE = Path(__file__).parents[3] / "examples" / "llama"
# The tests import the example's modules, and those import cuda.tile.
sys.path.append(str(EXAMPLE))
tilewright.install(stand_ins=False)


@pytest.fixture
def checked():
    """Runs kernels under the checker, which for a tiny model is also quicker than compiling."""
    with tilewright.check(nan=True) as findings:
        yield
    assert not findings, findings[0]
