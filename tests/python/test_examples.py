"""Each example checks itself against NumPy."""

import runpy
from pathlib import Path

import pytest
import tilewright

EXAMPLES = Path(__file__).parents[2] / "examples"
DEMOS = [
    path.name
    for dialect in ("cutile", "pypto", "tik")
    for path in sorted(EXAMPLES.glob(f"{dialect}_*.py"))
]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    tilewright.install(stand_ins=False)
    monkeypatch.syspath_prepend(EXAMPLES)


@pytest.mark.parametrize("name", DEMOS)
def test_demo(name, monkeypatch, capsys):
    monkeypatch.setattr("timing.milliseconds", lambda function: 1)
    runpy.run_path(EXAMPLES / name, run_name="__main__")
    assert "matches NumPy" in capsys.readouterr().out
