import numpy as np
import pytest
from tilewright import pypto

from .support import count, integers, lowered

pytestmark = pytest.mark.usefixtures("target")
Rows = pypto.Tensor([pypto.DYNAMIC, 8], pypto.DT_FP32)


def loops(kernel, *args):
    """How many of the author's loops run in parallel, and how many in order."""
    text = lowered(kernel, *args, after="parallelize")
    return count(text, "parallel"), count(text, "for")


@pytest.mark.parametrize("bounds", [(7,), (2, 9), (1, 12, 5), (9, 0, -2), (5, 5), (4, 1)])
def test_bounds_are_those_of_range(bounds):
    def mark(bounds, out):
        for i in pypto.loop(*bounds, name="marks", idx_name="i"):
            out[i] = 1 + 2 * pypto.is_loop_begin(i) + 4 * pypto.is_loop_end(i)

    wanted, visited = np.zeros(12, np.int32), list(range(*bounds))
    for places, bit in (visited, 1), (visited[:1], 2), (visited[-1:], 4):
        wanted[places] += bit
    static, dynamic = np.zeros((2, 12), np.int32)
    pypto.jit(lambda out: mark(bounds, out))(static)
    pypto.jit(mark)(bounds, dynamic)
    np.testing.assert_array_equal([static, dynamic], [wanted, wanted])


def test_nested_independent_loops_are_parallel():
    @pypto.jit
    def kernel(x, out):
        for i in pypto.loop(3):
            for j in pypto.loop(0, 10, 4):
                out[i, j : j + 4] = x[i, j : j + 4] * (i + j)

    x, out = integers(2, 3, 10)
    assert loops(kernel, x, out) == (2, 0)
    kernel(x, out)
    np.testing.assert_array_equal(out, x * (np.arange(3)[:, None] + np.arange(10) // 4 * 4))


@pytest.mark.parametrize("flag", [False, True])
def test_a_dependent_loop_keeps_its_order_with_or_without_the_flag(flag):
    @pypto.jit
    def kernel(x):
        for i in pypto.loop(1, 64, submit_before_loop=flag):
            x[i : i + 1, ...] = x[i - 1 : i, ...] + x[i : i + 1, ...]

    x = integers(64, 40000)
    wanted = x.cumsum(0)
    assert loops(kernel, x) == (0, 1)
    assert count(lowered(kernel, x), "parallel") == 1
    kernel(x)
    np.testing.assert_array_equal(x, wanted)


def test_the_flag_keeps_an_independent_loop_in_order():
    @pypto.jit
    def kernel(x):
        for i in pypto.loop(4, submit_before_loop=True):
            x[i] = i

    assert loops(kernel, integers(4, 8)) == (0, 1)


def test_overlapping_arguments_keep_a_loop_in_order():
    @pypto.jit
    def shift(x, out):
        for i in pypto.loop(x.shape[0]):
            out[i] = x[i] + 1

    x = np.zeros((100, 8), np.float32)
    assert loops(shift, x[:-1], x[1:].copy()) == (1, 0)
    shift(x[:-1], x[1:])
    np.testing.assert_array_equal(x[:, 0], np.arange(100))


def test_variables_are_carried_and_may_start_as_numbers():
    @pypto.jit
    def kernel(x: Rows):
        total, a, b, weight = 0, x[0], x[1], 1
        for i in pypto.loop(x.shape[0]):
            total = total + x[i] * weight
            a, b = b, a
            weight = weight / 2
        return total, a, weight

    x = integers(5, 8)
    total, a, weight = kernel(x)
    np.testing.assert_array_equal([total, a], [0.5 ** np.arange(5) @ x, x[1]])
    assert weight == 1 / 32


def test_a_change_in_place_is_seen_by_the_next_trip_and_by_other_names():
    def accumulate(total, x):
        total += x

    @pypto.jit
    def kernel(x, before, out):
        total = pypto.zeros([8])
        alias = total
        for i in pypto.loop(5):
            before[i] = alias
            accumulate(total, x[i])
            out += 1

    x, before, out = integers(5, 8), integers(5, 8), np.zeros(2, np.float32)
    kernel(x, before, out)
    np.testing.assert_array_equal(before, x.cumsum(0) - x)
    assert (out == 5).all()


def test_a_slice_keeps_what_it_read():
    @pypto.jit
    def swap(x):
        first = x[0]
        x[0] = x[1]
        x[1] = first

    x = integers(2, 20000)
    wanted = x[::-1].copy()
    swap(x)
    np.testing.assert_array_equal(x, wanted)


def test_a_view_may_overhang_an_axis_that_a_reduction_kept():
    @pypto.jit
    def kernel(x: Rows, out):
        total = pypto.sum(x, 0, True)
        for i in pypto.loop(1):
            pypto.assemble(pypto.view(total, [2, 8], [i, 0]) + 1, [i, 0], out)

    x, out = integers(3, 8), np.zeros((2, 8), "f")
    kernel(x, out)
    np.testing.assert_array_equal(out, [x.sum(0) + 1, np.zeros(8)])


@pytest.mark.parametrize("rows", [0, 1, 4, 11])
def test_only_the_valid_part_of_a_tail_counts(rows):
    @pypto.jit
    def kernel(x: Rows, out: Rows, most, gram, valid: int):
        for i in pypto.loop(3):
            block = pypto.view(x, [4, 8], [4 * i, 0], valid_shape=[4, valid])
            assert block.shape == [4, 8]
            pypto.assemble(block - pypto.mean(block, 0, True), [4 * i, 0], out)
            most[i] = pypto.amax(block - 10)
            gram[i] = pypto.matmul(block + 1, block + 1, a_trans=True)

    x, out, most, gram = (
        integers(rows, 8),
        np.zeros((12, 8), "f"),
        integers(3),
        np.zeros((3, 8, 8), "f"),
    )
    kernel(x, out, most, gram, 5)
    for i in range(3):
        block = x[4 * i : 4 * i + 4, :5]
        centred, product = np.zeros((4, 8)), np.zeros((8, 8))
        centred[: len(block), :5] = block - block.sum(0) / max(len(block), 1)
        product[:5, :5] = (block + 1).T @ (block + 1)
        np.testing.assert_allclose(out[4 * i : 4 * i + 4], centred, atol=1e-6)
        np.testing.assert_array_equal(gram[i], product)
        assert most[i] == (block - 10).max(initial=-np.inf)


def test_a_block_of_one_row_past_the_end_is_empty():
    @pypto.jit
    def kernel(x, out):
        for i in pypto.loop(4):
            out[i] = pypto.reshape(x[i : i + 1], [8]) + 1

    x, out = integers(2, 8), np.full((4, 8), 9, np.float32)
    kernel(x, out)
    np.testing.assert_array_equal(out, np.concatenate([x + 1, np.full((2, 8), 9)]))


def test_bounds_may_come_from_min_and_from_a_tensor():
    @pypto.jit
    def kernel(x: Rows, lengths, out):
        for batch in pypto.loop(len(lengths)):
            total, length = pypto.zeros([8]), lengths[batch]
            for start in pypto.loop(0, length, 4):
                total += pypto.sum(x[start : min(start + 4, length)], 0)
            out[batch] = total

    x, lengths, out = integers(13, 8), np.array([13, 0, 6], np.int32), integers(3, 8)
    assert loops(kernel, x, lengths, out) == (1, 1)
    kernel(x, lengths, out)
    np.testing.assert_array_equal(out, [x[:n].sum(0) for n in lengths])


def test_branches_breaks_and_while():
    @pypto.jit
    def kernel(x, limit: float):
        total = pypto.zeros([8])
        for i in pypto.loop(6):
            if i % 2 == 1 and i != 5:
                continue
            total = total + x[i] if i else total - x[i]
            if pypto.sum(total) > limit:
                break
        while pypto.amax(total) < 100:
            total = total * 2
        return total

    x = np.arange(48, dtype=np.float32).reshape(6, 8)
    np.testing.assert_array_equal(kernel(x, 0), (x[2] - x[0]) * 8)
    np.testing.assert_array_equal(kernel(x, 1e9), (x[2] + x[4] + x[5] - x[0]))
