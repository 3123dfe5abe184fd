import pytest
from tilewright.tik import platform

from .rig import Rig


@pytest.fixture(autouse=True)
def fresh_start(tmp_path, monkeypatch):
    """kernel_meta goes in a directory of the test's own, and no test inherits another's chip."""
    monkeypatch.chdir(tmp_path)
    platform.set_current_compile_soc_info("Ascend310P")


@pytest.fixture
def rig(request):
    return Rig(request.node.name)
