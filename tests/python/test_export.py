"""`tilewright.export`: its files, called from Python and from C."""

import array
import dataclasses
import hashlib
import json
import os
import platform
import subprocess
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import numpy as np
import pytest
import tilewright
from tilewright import _native, pypto
from tilewright import cutile as ct

RNG = np.random.default_rng(0)
ZERO = ct.PaddingMode.ZERO


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def whole_numbers(*shape):
    return RNG.integers(-9, 9, shape).astype(np.float32)


@ct.kernel
def scaled_product(a, b, out, scale, TILE: ct.Constant[int]):
    ct.assert_(a.shape[1] == b.shape[0], "the shared extents differ")
    total = ct.zeros((TILE, TILE), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TILE, TILE))):
        left = ct.load(a, (ct.bid(0), k), (TILE, TILE), padding_mode=ZERO)
        total = ct.mma(left, ct.load(b, (k, ct.bid(1)), (TILE, TILE), padding_mode=ZERO), total)
    ct.store(out, (ct.bid(0), ct.bid(1)), total * scale)


def export_product(path, **options):
    example = np.broadcast_to(np.float32(0), (2, 3))  # neither contiguous nor writable
    return tilewright.export(scaled_product, (example, example, example, 1.0, 32), path, **options)


@pypto.jit
def centre(x: pypto.Tensor([pypto.DYNAMIC, 4], pypto.DT_FP32), shift: int):
    return x - pypto.amax(x, 1, keepdim=True) + shift


def test_a_cutile_kernel_takes_other_sizes_than_its_examples(target):
    path = export_product("out/product")
    assert path == Path("out/product.json")
    assert {file.suffix for file in path.parent.iterdir()} == {
        ".c",
        ".h",
        ".o",
        ".so",
        ".tw",
        ".json",
    }
    product = tilewright.load(path)
    assert repr(product) == "product(a, b, out, scale, grid=...)"
    for m, k, n in [(70, 45, 33), (1, 1, 1), (5, 0, 1)]:
        a, b, out = whole_numbers(m, k), whole_numbers(n, k).T.copy(), np.ones((m, n), np.float32)
        product(a, b, out, 3, grid=(ct.cdiv(m, 32), ct.cdiv(n, 32)))
        np.testing.assert_array_equal(out, 3 * a @ b)
    square = whole_numbers(20, 20)
    expected = square @ square
    product(square, square, square, 1, grid=(1,))
    np.testing.assert_array_equal(square, expected)

    huge = np.broadcast_to(np.float32(0), (2**31, 1))
    on_gpu = SimpleNamespace(__cuda_array_interface__=square.__array_interface__)
    for message, first, grid in [
        ("a is on a GPU", on_gpu, (1,)),
        ("a grid of 1 to 3 axes", square, ()),
        (r"grid\[1\] must be an integer from 0", square, (1, -1)),
        (r"a must have the shape \(any, any\), not \(20,\)", square[0], (1,)),
        ("a must be contiguous", square.T, (1,)),
        ("a is too large", huge, (1,)),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            product(first, square, square, 1, grid=grid)
    with pytest.raises(RuntimeError, match=r"the shared extents differ\n.*test_export.py"):
        product(whole_numbers(2, 3), square, square, 1, grid=(1,))


def test_a_pypto_kernel_keeps_its_static_extents_and_its_result_is_an_argument():
    loaded = tilewright.load(tilewright.export(centre, (whole_numbers(2, 4), 0), "centre.json"))
    x, out = whole_numbers(2, 50, 4)
    loaded(x, 7, out)
    np.testing.assert_array_equal(out, x - x.max(1, keepdims=True) + 7)
    with pytest.raises(ValueError, match=r"x must have the shape \(any, 4\), not \(4, 50\)"):
        loaded(x.reshape(4, 50), 7, out)
    with pytest.raises(ValueError, match=r"result 0 must have the shape \(any, 4\)"):
        loaded(x, 7, out.reshape(4, 50))
    with pytest.raises(TypeError, match="takes no grid"):
        loaded(x, 7, out, grid=(1,))


def test_the_fields_of_a_dataclass_become_arguments():
    @ct.kernel
    def put(job):
        ct.scatter(job.out, 1, job.value)

    job = dataclasses.make_dataclass("Job", ["out", "value"], frozen=True)
    out = np.zeros(2, np.int32)
    tilewright.load(tilewright.export(put, (job(out, 3),), "put"))(out, 5, grid=(1,))
    assert out.tolist() == [0, 5]


def test_a_loaded_kernel_takes_any_buffer_and_only_a_bool_for_a_bool():
    @ct.kernel
    def put(out, flag):
        ct.scatter(out, 1, 5 if flag else 7)

    loaded = tilewright.load(tilewright.export(put, (np.zeros(2, np.int32), True), "put"))
    out = array.array("i", [0, 0])
    loaded(out, True, grid=(1,))
    assert out.tolist() == [0, 5]
    with pytest.raises(ValueError, match="flag must be an integer from 0 to 1, not 2"):
        loaded(out, 2, grid=(1,))


def test_what_is_compiled_in_is_recorded():
    @ct.kernel
    def tupled(grid, x: Annotated[ct.Array, ct.ArrayAnnotation(ct.int64, (), (1,))], flag):
        ct.store(grid[0], (), ct.load(x, (0, 0, 0), ()) + grid[1] + flag)

    @pypto.jit
    def sized(x, count):
        x[:] = pypto.sum(pypto.full([count, 3], 1.0, pypto.DT_FP32), 0)

    def described(kernel, *examples):
        found = json.loads(tilewright.export(kernel, examples, "k").read_text())["tilewright"]
        return [(x["name"], x["role"], x["shape"], x["is_narrow"]) for x in found["arguments"]]

    assert described(tupled, (whole_numbers(), 2), whole_numbers(2, 3, 4), True)[:5] == [
        ("grid[0]", "output", [], True),
        ("grid[1]", "input", None, False),
        ("x", "input", [-1, -1, 4], False),
        ("flag", "input", None, False),
        ("grid[0]", "grid", None, False),
    ]
    assert described(sized, whole_numbers(3), 5)[0] == ("x", "output", [3], False)


def test_the_library_of_another_version_is_built_again():
    path = export_product("product")
    digest = Path("product.c").read_bytes().split(b'"')[1]
    older = Path("product.so").read_bytes().replace(digest, digest[::-1])
    Path("product.so").write_bytes(older)
    description = json.loads(path.read_text())
    description["tilewright"]["sha256"][".so"] = hashlib.sha256(older).hexdigest()
    path.write_text(json.dumps(description))
    square = whole_numbers(20, 20)
    expected = square @ square
    tilewright.load(path)(square, square, square, 1, grid=(1,))
    np.testing.assert_array_equal(square, expected)


def test_files_of_format_1_still_open():
    scaled = tilewright.load(Path(__file__).parent / "stored" / "format1" / "scaled.json")
    a, b, out = whole_numbers(3, 20, 20)
    scaled(a, b, out, 3, grid=(2, 2))
    np.testing.assert_array_equal(out, 3 * a @ b)


def test_what_cannot_be_exported():
    x = whole_numbers(2, 4)
    with pytest.raises(TypeError, match="a cuTile or PyPTO kernel"):
        tilewright.export(print, (), "k")
    with pytest.raises(ct.TileTypeError, match="takes 5 arguments"):
        tilewright.export(scaled_product, (x,), "k")
    with pytest.raises(pypto.ProgramError, match="is annotated as"):
        tilewright.export(centre, (x.T, 1), "k")
    with pytest.raises(ValueError, match="'my-kernel' is not one"):
        tilewright.export(centre, (x, 1), "my-kernel")
    with pytest.raises(ValueError, match=r"is 'mmx', but this build has only .*portable"):
        tilewright.export(centre, (x, 1), "k", isa="mmx")
    assert not os.listdir()


C_PROGRAM = r"""
#include <stdio.h>
#include "centre.h"
#include "product.h"

static void show(const char *error, const float *out) {
    error ? puts(error) : printf("%g %g %g %g\n", out[0], out[1], out[2], out[3]);
}

int main(void) {
    float x[] = {1, 2, 3, 4}, out[4];
    const int64_t square[] = {2, 2}, row[] = {1, 4}, huge[] = {1LL << 31, 2};
    show(product__kernel0(x, square, x, square, out, square, 10, 1, 1, 1), out);
    show(centre__kernel0(x, row, 1, out, row), out);
    show(centre__kernel0(x, square, 1, out, row), out);
    show(centre__kernel0(NULL, row, 1, out, row), out);
    show(product__kernel0(x, huge, x, square, out, square, 10, 1, 1, 1), out);
    show(product__kernel0(x, row, x, square, out, square, 10, 1, 1, 1), out);
}
"""


def run_c_program(*files):
    Path("main.c").write_text(C_PROGRAM)
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-lm", "-ldl", "-pthread"]
    subprocess.run(["cc", "main.c", *files, *flags], check=True)
    # With no PATH it can find neither a compiler nor Python.
    ran = subprocess.run("./a.out", env={"PATH": ""}, check=True, capture_output=True, text=True)
    return ran.stdout.splitlines()


def test_c_programs_use_the_objects_and_the_libraries():
    export_product("product", isa="portable")
    tilewright.export(centre, (whole_numbers(2, 4), 0), "centre")
    for files in (["product.o", "centre.o"], ["./product.so", "./centre.so"]):
        *printed, _, assertion = run_c_program(*files)  # the kernel prints its assertion too
        assert printed == [
            "70 100 150 220",
            "-2 -1 0 1",
            "x must have the extent 4 on axis 1, not 2",
            "x is NULL",
            "a is too large",
        ]
        assert assertion.startswith(f"{__file__}:")
        assert assertion.endswith("the shared extents differ")

    digest = Path("centre.c").read_bytes().split(b'"')[1]
    older = Path("centre.o").read_bytes().replace(digest, digest[::-1])
    Path("older.o").write_bytes(older)
    assert "another version of Tilewright" in run_c_program("product.o", "older.o")[1]


# Clears what the C compiler's runtime found out about the processor.
OLD_PROCESSOR = """
extern struct { unsigned vendor, type, subtype, features; } __cpu_model;
__attribute__((constructor)) static void forget_features(void) { __cpu_model.features = 0; }
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the instruction sets are x86's")
def test_an_instruction_set_that_the_processor_lacks_is_refused():
    path = export_product("product", isa="avx512")
    assert json.loads(path.read_text())["tilewright"]["isa"] == "avx512"
    tilewright.export(centre, (whole_numbers(2, 4), 0), "centre", isa="portable")
    Path("old.c").write_text(OLD_PROCESSOR)
    refusal = "the kernel needs avx512, which this processor lacks"
    assert run_c_program("old.c", "product.o", "centre.o")[:2] == [refusal, "-2 -1 0 1"]
    if "avx512" not in _native.instruction_sets():
        with pytest.raises(ValueError, match=refusal):
            tilewright.load(path)


def test_without_a_compiler_an_export_is_interpreted(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.warns(RuntimeWarning, match="no C compiler") as warned:
        path = export_product("product")
    assert warned[0].filename == __file__
    a, out = whole_numbers(2, 3, 3)
    tilewright.load(path)(a, a, out, 1, grid=(1,))
    np.testing.assert_array_equal(out, a @ a)
