"""Kernels in files as people save them, and in notebooks."""

import runpy
import sys

import numpy as np
import pytest
from tilewright import cutile as ct

SOURCE = """\
from tilewright import cutile as ct

@ct.kernel
def 加倍(数组, 步长: ct.Constant[int]):  # 每个元素乘二
    一, 二 = lambda 块: 块 + 1, lambda 块: 块 * 2
    块 = ct.load(数组, 0, \\
        4)
    ct.store(数组, 0, 二(一(块)) + ct.arange(步长, dtype=ct.int32))
"""
SAVED = {
    "plain": SOURCE.encode(),
    "crlf": SOURCE.replace("\n", "\r\n").encode(),
    "cr": SOURCE.replace("\n", "\r").encode(),
    "bom": SOURCE.encode("utf-8-sig"),
    "tabs": SOURCE.replace("    ", "\t").encode(),
    "gbk": SOURCE.replace("from", "# coding: gbk\nfrom").encode("gbk"),
    "form feed": SOURCE.replace("\n\n", "\n\f\n# \u2028\n").encode(),
    "no final newline": SOURCE.rstrip().encode(),
    "postponed annotations": f"from __future__ import annotations\n{SOURCE}".encode(),
}


def loaded(directory, content, name="kernel.py"):
    path = directory / name
    path.write_bytes(content)
    return runpy.run_path(str(path))["加倍"]


def check_result(kernel):
    x = np.int32([0, 10, 20, 30])
    ct.launch(None, (1,), kernel, (x, 4))
    assert x.tolist() == [2, 23, 44, 65]


def check_mistake(kernel):
    with pytest.raises(ct.TileTypeError, match="power of two") as caught:
        ct.launch(None, (1,), kernel, (np.zeros(4, np.int32), 3))
    *_, line, carets = str(caught.value).splitlines()
    assert line == "    " + SOURCE.splitlines()[-1].strip()
    # A Chinese character takes two columns.
    assert carets == " " * 35 + "^" * 31


@pytest.mark.parametrize("form", SAVED)
def test_saved_form(tmp_path, form):
    kernel = loaded(tmp_path, SAVED[form])
    check_result(kernel)
    check_mistake(kernel)


def test_awkward_path(tmp_path, target):
    directory = tmp_path / 'my "内核" */ %s \\'
    directory.mkdir(parents=True)
    check_result(loaded(directory, SAVED["plain"], "a b\n.py"))


def test_file_edited_after_it_was_imported(tmp_path):
    kernel = loaded(tmp_path, SAVED["plain"])
    edited = loaded(tmp_path, SAVED["plain"].replace(b"* 2", b"* 300"))
    check_result(kernel)
    x = np.zeros(4, np.int32)
    ct.launch(None, (1,), edited, (x, 4))
    assert x[0] == 300


def test_helper_whose_file_is_edited_and_then_loaded_again(tmp_path):
    def result_with(helper):
        x = np.int32([5])
        ct.launch(None, (1,), ct.kernel(lambda x: ct.store(x, 0, helper(ct.load(x, 0, 1)))), (x,))
        return x[0]

    old = loaded(tmp_path, "def 加倍(x): return x * 2".encode())
    assert result_with(old) == 10
    new = loaded(tmp_path, "def 加倍(x): return x * 300".encode())
    assert [result_with(old), result_with(new)] == [10, 1500]


def test_annotations_in_strings_may_name_locals_or_what_is_not_imported():
    def make():
        Size = ct.Constant[int]

        @ct.kernel
        def count(x: "torch.Tensor", size: "Size"):  # noqa: F821
            ct.store(x, 0, ct.arange(size, dtype=ct.int32))

        return count

    x = np.zeros(4, np.int32)
    ct.launch(None, (1,), make().replace_hints(occupancy=2), (x, 4))
    assert x.tolist() == [0, 1, 2, 3]


def test_kernel_without_source_says_so():
    names = {}
    exec(SOURCE, names)
    with pytest.raises(ct.TileSyntaxError, match="cannot find the source of 加倍"):
        check_result(names["加倍"])


def test_notebook_cells(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    # A shell makes its namespace the main module.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = pytest.importorskip("IPython").InteractiveShell()
    shell.run_cell(SOURCE.replace("* 2", "* 3")).raise_error()
    for cell in [
        f"%env TILEWRIGHT_TARGET\n{SOURCE}",
        f"%%capture\n{SOURCE}",
        f"%%time\n\n{SOURCE}1 + 1",
        f"import asyncio\nawait asyncio.sleep(0)\n{SOURCE}",
    ]:
        shell.run_cell(cell, store_history=True).raise_error()
        check_result(shell.user_ns["加倍"])
        check_mistake(shell.user_ns["加倍"])
    for cell in [
        "%%time\ndef scaled(x): return x * 2\nearlier = scaled",
        "%%time\ndef scaled(x): return x * 7",
        "both = ct.kernel(lambda x: ct.store(x, 0, scaled(earlier(ct.load(x, 0, 1)))))",
    ]:
        shell.run_cell(cell, store_history=True).raise_error()
    x = np.int32([1])
    ct.launch(None, (1,), shell.user_ns["both"], (x,))
    assert x[0] == 14
