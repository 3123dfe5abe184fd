"""Lists of arrays, whose length is a run-time value."""

import re
from typing import Annotated

import numpy as np
import pytest
import tilewright
from tilewright import _native
from tilewright import cutile as ct

from .support import ramp, run, small_integers

ZERO = ct.PaddingMode.ZERO


def bump(arrays):
    array = arrays[ct.bid(0)]
    ct.store(array, 0, ct.load(array, 0, 8, padding_mode=ZERO) + len(arrays))


def grouped_product(lefts, rights, outs, K: ct.Constant[int]):
    a, b = lefts[ct.bid(1)], rights[ct.bid(1)]
    total = ct.zeros((16, 16), ct.float32)
    for k in range(ct.cdiv(a.shape[1], K)):
        left = ct.load(a, (ct.bid(0), k), (16, K), padding_mode=ZERO)
        total = ct.mma(left, ct.load(b, (k, 0), (K, 16), padding_mode=ZERO), total)
    ct.store(outs[ct.bid(1)], (ct.bid(0), 0), total)


def groups(*sizes):
    lefts = [small_integers(m, k) for m, k, _ in sizes]
    rights = [small_integers(k, n) for _, k, n in sizes]
    return lefts, rights, [np.zeros((m, n), np.float32) for m, _, n in sizes]


def assert_multiplied(lefts, rights, outs):
    for a, b, out in zip(lefts, rights, outs, strict=True):
        np.testing.assert_array_equal(out, a @ b)


def lowered(function, *arguments):
    return [*_native.lowering(ct.kernel(function)._build(arguments).function).values()][-1]


def sum_of_chosen(first, second, totals):
    def chosen():
        if ct.bid(0) == 0:
            return first
        return second

    arrays = chosen()
    for i in range(len(arrays)):
        ct.atomic_add(totals, ct.bid(0), ct.sum(ct.load(arrays[i], 0, 8, padding_mode=ZERO)))


def test_one_compile_serves_every_length(target):
    kernel = ct.kernel(bump)
    for length in 1, 4, 5000:
        arrays = [ramp(1 + i % 8) for i in range(length)]
        ct.launch(None, (length,), kernel, (arrays,))
        assert all(x.tolist() == list(range(length, length + len(x))) for x in arrays)
    assert [len(versions) for versions in kernel._versions.values()] == [1]


def test_grouped_products_have_constant_operands(target):
    arguments = groups((20, 33, 16), (1, 8, 5), (32, 70, 9))
    run(grouped_product, *arguments, 16, grid=(2, 3))
    assert_multiplied(*arguments)
    assert "constant_a, constant_b" in lowered(grouped_product, *arguments, 16)
    lefts, rights, outs = arguments
    overlapping = lowered(grouped_product, lefts, rights, [*outs[:2], rights[0]], 16)
    assert "constant_a" in overlapping and "constant_b" not in overlapping


def test_operands_that_start_at_one_address_are_told_apart(target):
    lefts, [b, *_], outs = groups(*[(64, 16, 16)] * 3)
    arguments = lefts, [b, np.lib.stride_tricks.as_strided(b, strides=(4, 4)), b[:8]], outs
    run(grouped_product, *arguments, 16, grid=(4, 3))
    assert_multiplied([*lefts[:2], lefts[2][:, :8]], *arguments[1:])


def test_a_stride_is_folded_only_if_every_item_has_it():
    assert not re.search(r"= stride ", lowered(bump, [ramp(8), ramp(3)]))
    assert re.search(r"= stride ", lowered(bump, [ramp(8), ramp(6)[::2]]))


@pytest.mark.parametrize("is_one_list", [True, False])
def test_overlapping_items_keep_program_order(is_one_list, target):
    def shift(sources, targets):
        for i in range(len(sources) - 1):
            ct.store(targets[i + 1], 0, ct.load(sources[i], 0, 64) * 2)

    def windows(memory):
        return [memory[start : start + 64] for start in (200, 0, 1, 30, 29)]

    found, expected = ramp(300), ramp(300)
    sources = windows(found)
    run(shift, sources, sources if is_one_list else [ramp(64), *sources[1:]])
    for source, out in zip(windows(expected), windows(expected)[1:], strict=False):
        out[:] = source * 2
    np.testing.assert_array_equal(found, expected)


def test_alias_classes_follow_the_items_and_not_their_hull():
    rows = list(ramp(60, 4))
    arguments = rows[0::3], rows[1::3], rows[2], 7, [rows[5], rows[58]], rows[5][1:]
    assert [found[5] for found in _native.describe(arguments, False)] == [0, 1, 2, 0, 1, 1]


def test_control_flow_chooses_between_lists(target):
    totals = np.zeros(2, np.int32)
    run(sum_of_chosen, [ramp(3)], [ramp(8), ramp(10)[::2]], totals, grid=(2,))
    assert totals.tolist() == [3, 48]


def test_static_extents_select_the_code():
    Rows = Annotated[list, ct.ListAnnotation(ct.ArrayAnnotation(static_shape_dims=(0,)))]

    @ct.kernel
    def fill(arrays: Rows):
        ct.store(arrays[-1], 0, ct.full(arrays[0].shape[0], 7, ct.int32))

    for length, extent in (1, 2), (3, 2), (3, 4):
        arrays = [ramp(extent) for _ in range(length)]
        ct.launch(None, (1,), fill, (arrays,))
        assert arrays[-1].tolist() == [7] * extent
    assert len(fill._versions) == 2
    with pytest.raises(ct.TileError, match=r"must agree in .* arrays\[1\]"):
        ct.launch(None, (1,), fill, ([ramp(2), ramp(4)],))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ([], "one or more arrays"),
        ([ramp(2), 3], "one or more arrays"),
        ([[ramp(2)]], "one or more arrays"),
        ([ramp(2), ramp(2, 2)], r"must agree .* arrays\[1\]"),
        ([ramp(2), ramp(2, dtype=np.int8)], r"must agree .* arrays\[1\]"),
        ([ramp(2), np.frombuffer(bytes(8), np.int32)], r"arrays\[1\] is read-only"),
        ([ramp(2), np.broadcast_to(ramp(1), 2**31)], r"arrays\[1\] is too large"),
    ],
)
def test_unfit_lists_are_refused_after_a_fit_one(arrays, message):
    kernel = ct.kernel(bump)
    ct.launch(None, (1,), kernel, ([ramp(2), ramp(2)],))
    with pytest.raises(ct.TileError, match=message):
        ct.launch(None, (1,), kernel, (arrays,))


def test_text_form_and_an_index_outside_the_list(target):
    function = _native.parse("""tilewright 1
        function "last" (%arrays: list<?xi64> alias 0 unit 0, %index: i64) {
          %length = length %arrays : i64
          %array = item %arrays, %index : array<?xi64>
          %zero = const : i64
          %tile = broadcast %length : tile<1xi64>
          store %array, %zero, %tile
        }""")
    assert str(_native.parse(str(function))) == str(function)
    [kernel] = _native.compile(function)
    for index, expected in (1, [0, 3, 0]), (3, [0, 0, 3]), (-2, [0, 0, 3]):
        rows = np.zeros((3, 1), np.int64)
        kernel(list(rows), index)
        assert rows.ravel().tolist() == expected


@pytest.mark.parametrize(
    ("op", "rule"),
    [
        ("dim %list [axis=0] : i64", "cannot be a list"),
        ("alloc %n : list<?xf32>", "cannot be a list"),
        ("length %array : i64", "expected a list"),
        ("length %list : i32", "must be an i64"),
        ("item %list, %array : array<?xf32>", "must be an i64"),
        ("item %list, %n : array<?xf64>", "one of its arrays"),
    ],
)
def test_type_rules(op, rule):
    head = 'tilewright 1\nfunction "f" (%list: list<?xf32>, %array: array<?xf32>, %n: i64)'
    with pytest.raises(_native.Error, match=rule):
        _native.parse(f"{head} {{\n%r = {op}\n}}")


def test_findings_name_the_item():
    arrays = [ramp(8) for _ in range(4)]
    with tilewright.check() as findings:
        run(bump, [*arrays, arrays[3]], grid=(5,))
    assert {(found.kind, found.array) for found in findings} == {("race", "arrays[4]")}
    with tilewright.check() as findings:
        run(bump, [*arrays, arrays[3][2:]])
    assert [found.message for found in findings] == [
        "two arguments partly overlap: arrays[3][2] is also arrays[4][0]"
    ]


def test_the_debugger_shows_the_items():
    seen = []
    with tilewright.debug(lambda stop: seen.append(stop["[x.tolist() for x in arrays]"])):
        run(bump, [ramp(1), ramp(2)], grid=(2,))
    assert (seen[0], seen[-1]) == ([[0], [0, 1]], [[2], [0, 1]])


@pytest.mark.parametrize("target", ["cpu"], indirect=True)
def test_a_profile_counts_the_bytes_of_all_items(target):
    with tilewright.profile() as result:
        run(bump, [ramp(8) for _ in range(5)], grid=(5,))
    assert [kernel.bytes for kernel in result.kernels.values()] == [2 * 5 * 32]


def test_an_export_takes_the_items_as_arguments(tmp_path, target):
    path = tilewright.export(ct.kernel(bump), ([ramp(8), ramp(8)],), tmp_path / "bump")
    first, second = ramp(2), ramp(3)
    tilewright.load(path)(first, second, grid=(2,))
    assert (first.tolist(), second.tolist()) == ([2, 3], [2, 3, 4])


def test_tuning_leaves_written_items_as_they_were():
    lefts, rights, outs = arguments = groups((16, 32, 16), (8, 64, 4))
    kernel = ct.kernel(grouped_product)
    options = {"grid": (1, 2), "budget_seconds": 1, "quiet": True}
    tuned = tilewright.autotune(kernel, arguments, {"K": [16, 32]}, **options)
    assert not any(out.any() for out in outs)
    tuned(*arguments)
    assert_multiplied(lefts, rights, outs)


def test_pytorch_is_told_of_written_items():
    def copy(sources, targets):
        ct.store(targets[ct.bid(0)], 0, ct.load(sources[ct.bid(0)], 0, 4))

    torch = pytest.importorskip("torch")
    sources, targets = [torch.ones(4), torch.ones(4)], [torch.zeros(4), torch.zeros(4)]
    run(copy, sources, [np.zeros(4, np.float32), *targets])
    assert [x._version for x in sources + targets] == [0, 0, 1, 1]


def test_on_a_gpu(gpu):
    kernel = ct.kernel(bump)
    for length in 2, 130:  # the longer table is written in two parts
        arrays = [ramp(1 + i % 7) for i in range(length)]
        with gpu.holding(arrays) as arguments:
            ct.launch(None, (length,), kernel, arguments)
        assert all(x.tolist() == list(range(length, length + len(x))) for x in arrays)
    assert len(kernel._versions) == 1

    arguments = groups((20, 32, 16), (1, 8, 4))
    with gpu.holding(*arguments) as moved:
        run(grouped_product, *moved, 16, grid=(2, 2))
    assert_multiplied(*arguments)

    totals = np.zeros(2, np.int32)
    with gpu.holding([ramp(8)], [ramp(9)[1:], ramp(10)[::2]], totals) as moved:
        run(sum_of_chosen, *moved, grid=(2,))
    assert totals.tolist() == [28, 56]
