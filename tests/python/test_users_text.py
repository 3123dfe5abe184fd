"""Names, paths and messages reach generated code, JSON and the compiler's command only as text."""

import json
import os
import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tilewright
from tilewright import _native, pypto, tik
from tilewright import cutile as ct

# Would end a string, a comment or a line of C, or mean something to printf, a shell or a compiler.
AWKWARD = "-a \"b\" 'c' \\ ??= %s%n {0} $HOME `id`; @d,\n#error é中\\"
MESSAGE = f"*/ ??/ {AWKWARD}"
SOURCE = f"""
from tilewright import cutile as ct, pypto, tik

def in_cutile(double, 数):
    print({MESSAGE!r}, end="")
    ct.printf({MESSAGE.replace("%", "%%")!r} + "%d", 数)
    ct.assert_(数 > 0, {MESSAGE!r})
    ct.store(double, 0, 数)

def in_pypto(double, 数):
    for i in pypto.loop(double.shape[0], name={MESSAGE!r}):
        double[i : i + 1] = double[i : i + 1] + 数
    assert 数 > 0, {MESSAGE!r}

in_cutile.__name__ = in_pypto.__name__ = {MESSAGE!r}

def in_tik(directory):
    t = tik.Tik()
    out, ub = (t.Tensor("int32", (8,), scope, "double") for scope in (tik.scope_gm, tik.scope_ubuf))
    t.vec_dup(8, ub, 5, 1, 8)
    t.data_move(out, ub, 0, 1, 1, 0, 0)
    return t.BuildCCE("main", [], [out], directory)
"""


@pytest.fixture
def place(tmp_path, monkeypatch):
    """A relative path that is not even UTF-8. It holds the cache and the kernels' source."""
    monkeypatch.chdir(tmp_path)
    directory = Path(AWKWARD + os.fsdecode(b"\xff*"))
    directory.mkdir()
    (directory / "kernels.py").write_text(SOURCE, "utf-8")
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(directory / "cache"))
    return directory


def written(place, name):
    return runpy.run_path(str(place / "kernels.py"))[name]


def test_cutile(place, target, capfdbinary):
    kernel, out = ct.kernel(written(place, "in_cutile")), np.zeros(1, np.int32)
    ct.launch(None, (1,), kernel, (out, 7))
    assert (out[0], capfdbinary.readouterr().out) == (7, f"{MESSAGE}{MESSAGE}7".encode())
    with pytest.raises(ct.TileError) as failure:
        ct.launch(None, (1,), kernel, (out, 0))
    assert f'{MESSAGE}\n  File "{place / "kernels.py"}", line 7' in str(failure.value)
    assert os.fsencode(place) in capfdbinary.readouterr().out


def test_pypto(place, target):
    kernel, out = pypto.jit(written(place, "in_pypto")), np.ones(3, np.int64)
    kernel(out, 7)
    assert out.tolist() == [8] * 3
    with pytest.raises(pypto.RunError) as failure:
        kernel(out, 0)
    assert str(failure.value).startswith(f"assertion failed: {MESSAGE}")
    assert f'\n  File "{place / "kernels.py"}", line 13' in str(failure.value)


def test_tik(place):
    operator, out = written(place, "in_tik")(place), np.zeros(8, np.int32)
    tilewright.load(place / "main.json")(out)
    assert out.tolist() == operator.tikdb.start_debug({})[0].tolist() == [5] * 8
    with pytest.raises(tik.TikError, match="name"):
        operator.BuildCCE("../main", [], [])
    with pytest.raises(tik.TikError, match="name"):
        operator.Tensor("int32", (8,), tik.scope_gm, MESSAGE)


def test_an_export_and_its_header(place):
    kernel, out = pypto.jit(written(place, "in_pypto")), np.ones(3, np.int64)
    path = tilewright.export(kernel, (out, 1), place / "int")
    arguments = json.loads(path.read_text())["tilewright"]["arguments"]
    assert [argument["name"] for argument in arguments] == ["double", "数"]
    tilewright.load(path)(out, 2)
    assert out.tolist() == [3] * 3
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "int.h"\n'
        "int main(void) { int64_t x[3]; fputs(int__kernel0(x, 3, 0), stdout); }"
    )
    subprocess.run(["cc", "main.c", f"-I./{place}", f"./{place}/int.so"], check=True)
    printed = subprocess.run("./a.out", check=True, stdout=subprocess.PIPE).stdout
    assert printed == os.fsencode(f"{place / 'kernels.py'}:13: assertion failed: {MESSAGE}")


def test_cuda(place):
    function = ct.kernel(written(place, "in_cutile"))._build((np.zeros(1, np.int32), 7)).function
    source = _native.gpu_lowering(function, 90, bytes([16] * 5))[1]
    literal = r'"((?:[^"\\\n]|\\[0-7]{3})*)"'
    strings = [text.encode().decode("unicode_escape") for text in re.findall(literal, source)]
    assert MESSAGE.encode() in [text.encode("latin-1") for text in strings]
    assert "$HOME" not in re.sub(literal, "", source)


def test_the_checkers_findings(place):
    with tilewright.check() as findings:
        pypto.jit(written(place, "in_pypto"))(np.ones(1, np.int64), 2**63 - 1)
    (finding,) = findings
    assert (finding.kernel, finding.sides[0].file) == (MESSAGE, str(place / "kernels.py"))
