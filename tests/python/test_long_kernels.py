"""Kernels so long that their C is split into routines, some shared, and compiled in pieces."""

import random
import re
import shutil

import numpy as np
import pytest
import tilewright
from differential.cutile_program import cutile_kernel
from tilewright import _native
from tilewright import cutile as ct

STEPS = ["t + {}", "t * {}", "{} - t", "t * t - {}"]
SHAPES = [(2, 16), (4, 8)]


def statements(count):
    """(shape, row of tiles to read, expression), of which neighbours seldom agree."""
    rng = random.Random(0)
    return [
        (rng.choice(SHAPES), rng.randrange(3), rng.choice(STEPS).format(rng.randrange(2, 99)))
        for _ in range(count)
    ]


def kernel_of(parameters, lines):
    return cutile_kernel("\n    ".join([f"@ct.kernel\ndef kernel({parameters}):", *lines]) + "\n")


def copies(count):
    for i, (shape, row, step) in enumerate(statements(count)):
        yield f"t = ct.load(x, ({row}, ct.bid(0)), {shape}, padding_mode=ct.PaddingMode.ZERO)"
        yield f"ct.store(y, ({i * 4 // shape[0]}, ct.bid(0)), {step})"


def arrays(count):
    """Rows and columns end inside a tile."""
    x = np.random.default_rng(0).integers(-9, 9, (9, 13)).astype(np.float32)
    return x, np.zeros((4 * count, 13), np.float32)


def copied(count):
    x, y = arrays(count)
    x = np.pad(x, ((0, 3), (0, 0)))
    for i, ((rows, _), row, step) in enumerate(statements(count)):
        y[4 * i : 4 * i + rows] = eval(step, {"t": x[row * rows : (row + 1) * rows]})
    return y


def functions_of(kernel, *arguments):
    source = _native.c_source(kernel._build(arguments).function)
    return re.findall(r"^[^\n]*\n#if TW_DEFINES.*?^#else", source, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("compiler", ["cc", "clang"])
def test_loads_and_stores(compiler, monkeypatch):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    monkeypatch.setenv("TILEWRIGHT_CC", compiler)
    kernel, (x, y) = kernel_of("x, y", copies(120)), arrays(120)
    assert len(functions_of(kernel, x, y)) > 5
    ct.launch(None, (2,), kernel, (x, y))
    np.testing.assert_array_equal(y, copied(120))


def test_a_piece_that_fails_ends_the_others(tmp_path, monkeypatch):
    compiler = tmp_path / "cc"
    compiler.write_text(
        '#!/bin/sh\ncase "$*" in *PIECE=1*) echo no room >&2; exit 3;; esac\nexec sleep 600\n'
    )
    compiler.chmod(0o700)
    monkeypatch.setenv("TILEWRIGHT_CC", str(compiler))
    with pytest.raises(Exception, match="failed with status 3:\nno room"):
        ct.launch(None, (2,), kernel_of("x, y", copies(120)), arrays(120))


def test_optimised_functions_are_few_and_short():
    functions = functions_of(kernel_of("x, y", copies(400)), *arrays(400))
    optimised = [text for text in functions if not text.startswith("TW_UNOPTIMIZED")]
    assert len(optimised) < 60
    assert max(text.count("\n") for text in optimised) < 1000


def test_a_long_kernel_is_exported(tmp_path):
    x, y = arrays(120)
    path = tilewright.export(kernel_of("x, y", copies(120)), (x, y), tmp_path / "long")
    tilewright.load(path)(x, y, grid=(2,))
    np.testing.assert_array_equal(y, copied(120))


def test_a_shared_routine_reports_its_callers_assertion(capfd):
    lines = [f'ct.assert_(ct.load(x, {i * i % 211}, ()) < {i}, "test {i}")' for i in range(1, 150)]
    kernel, x = kernel_of("x", lines), np.zeros(211, np.int32)
    assert 2 < len(functions_of(kernel, x)) < 30
    ct.launch(None, (1,), kernel, (x,))
    x[77 * 77 % 211] = 77
    with pytest.raises(Exception, match=r"test 77\n.* line 79\n"):
        ct.launch(None, (1,), kernel, (x,))
    assert ":79: block (0, 0, 0): assertion failed: test 77\n" in capfd.readouterr().out


def test_a_long_loop_carries_its_values():
    rng = random.Random(0)
    names = [(rng.choice("abc"), rng.choice("abc"), rng.choice("+-^")) for _ in range(1100)]
    body = [
        f"    {to} = {to} * {2 * i + 3} {sign} ({other} + {i}) * 3"
        for i, (to, other, sign) in enumerate(names)
    ]
    loop = ["for _ in range(n):", *body]
    lines = ["a = b = c = ct.load(x, 0, ())", *loop, "ct.store(x, 0, a + b + c)"]
    kernel, x = kernel_of("x, n", lines), np.full(1, 7, np.int32)
    assert len(functions_of(kernel, x, 3)) > 5
    model = {"n": 3, **dict.fromkeys("abc", x.copy())}
    exec("\n".join(loop), model)
    ct.launch(None, (1,), kernel, (x, 3))
    assert x == model["a"] + model["b"] + model["c"]


def test_long_blocks_wait_for_each_other():
    """The first block waits for the last, half way through its work."""
    work = list(copies(120))
    wait = ["while ct.atomic_add(turn, 0, 0) < ct.num_blocks(0) - 1 - ct.bid(0):", "    pass"]
    kernel = kernel_of("x, y, turn", [*work[:120], *wait, *work[120:], "ct.atomic_add(turn, 0, 1)"])
    (x, y), turn = arrays(120), np.zeros(1, np.int32)
    ct.launch(None, (8,), kernel, (x, y, turn))
    np.testing.assert_array_equal(y, copied(120))
    assert turn == 8
