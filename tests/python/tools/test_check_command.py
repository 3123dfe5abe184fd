"""`tilewright check` on whole scripts."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from . import small_examples

MANUAL = Path(__file__).parents[3] / "docs" / "checking.md"


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(*arguments):
    command = [sys.executable, "-m", "tilewright", "check", *arguments]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_the_manuals_script_gives_the_manuals_report():
    script, report = re.findall(r"```\w*\n(.*?)```", MANUAL.read_text(), re.S)[1:3]
    Path("total.py").write_text(script)
    result = check("total.py")
    assert result.returncode == 1
    assert result.stderr.replace(f"{Path.cwd()}/", "") == report

    Path("parent.py").write_text("import os, sys\nos.system(f'{sys.executable} total.py')")
    result = check("parent.py")
    assert (result.returncode, result.stderr.splitlines()[-1]) == (1, report.splitlines()[-1])


def test_without_findings_the_status_is_the_scripts():
    Path("failing.py").write_text("import sys\nsys.exit(int(sys.argv[1]))")
    result = check("failing.py", "7")
    assert (result.returncode, result.stderr) == (7, "tilewright check: no kernel ran\n")
    result = check("--chip", "H100", "failing.py")
    assert result.returncode == 2
    assert "there is no chip 'H100'" in result.stderr


def test_the_examples_have_no_finding():
    examples = {path.stem for path in small_examples.EXAMPLES.glob("*_*.py")}
    assert {name for name in examples if name.startswith(("cutile", "pypto", "tik"))} == set(
        small_examples.RUNS
    )
    result = check("--nan", small_examples.__file__)
    assert re.fullmatch(r"tilewright check: no findings in \d\d kernels\n", result.stderr)
    assert result.returncode == 0
