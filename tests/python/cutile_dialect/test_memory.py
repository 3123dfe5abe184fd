"""Views, raw memory, advanced indexing and atomics."""

import numpy as np
import pytest
from tilewright import cutile as ct

from .support import assert_same, called, ramp, run

pytestmark = pytest.mark.usefixtures("target")
ZERO = ct.PaddingMode.ZERO


def test_slice_moves_the_bounds():
    def function(x, start):
        part = x.slice(0, start, start + 3).slice(-1, 2, 5)
        tile = ct.load(part, (0, 0), (4, 4), padding_mode=ZERO)
        ct.store(part, (0, 0), -tile)
        return tile, *part.shape, *part.strides

    x, expected = ramp(6, 8), ramp(6, 8)
    tile, *layout = called(function, x, 1)
    assert_same(tile, np.pad(expected[1:4, 2:5], (0, 1)))
    expected[1:4, 2:5] *= -1
    assert_same(x, expected)
    assert layout == [3, 3, 8, 1]


def test_tiled_views_overlap_and_leave_gaps():
    def kernel(x, sums, marks):
        windows = x.tiled_view(4, padding_mode=ZERO, traversal_steps=3)
        for i in range(windows.num_tiles(0)):
            ct.scatter(sums, i, ct.sum(windows.load(i)))
            marks.tiled_view(2, traversal_steps=3).store(i, i + 1)

    sums, marks = np.full(5, -1, np.int32), np.zeros(10, np.int32)
    run(kernel, ramp(11), sums, marks)
    assert sums.tolist() == [6, 18, 30, 19, -1]
    assert marks.tolist() == [1, 1, 0, 2, 2, 0, 3, 3, 0, 4]


def test_raw_memory_reaches_the_gaps_of_a_strided_array():
    def function(x):
        raw, offsets = x.get_raw_memory(), ct.arange(4, dtype=ct.int64)
        seen = raw.load_offset(offsets, mask=offsets != 2, padding_value=-1)
        raw.store_offset(offsets + 4, seen * 10, mask=offsets < 2)
        return seen, raw.atomic_add_offset(6, 100), raw.atomic_cas_offset(0, 1, 77)

    memory = ramp(9)
    assert_same(called(function, memory[1::2]), (np.int32([1, 2, -1, 4]), *np.int32([7, 1])))
    assert memory.tolist() == [0, 77, 2, 3, 4, 10, 20, 107, 8]


def test_advanced_indexing():
    def function(x, y, start):
        indices = ct.astile((3, 0, 9, 1), dtype=ct.int32), ct.Slice(start, 4)
        tile = ct.load_advanced_indexing(x, indices, padding_mode=ct.PaddingMode.NEG_INF)
        ct.store_advanced_indexing(y, indices, tile)
        return tile

    x, y = ramp(4, 5, dtype=np.float32), np.zeros((4, 5), np.float32)
    padded = np.pad(x, (0, 6), constant_values=-np.inf)
    assert_same(called(function, x, y, 2), padded[[3, 0, 9, 1], 2:6])
    x[2] = x[:, :2] = 0
    assert_same(y, x)


def test_list_is_indexed_at_run_time():
    def kernel(arrays, totals):
        for i in range(len(arrays)):
            ct.scatter(totals, i, ct.sum(ct.load(arrays[i], 0, 8, padding_mode=ZERO)))
            ct.scatter(arrays[i], arrays[i].shape[0] - 1, -1)

    arrays, totals = [ramp(3), ramp(10)[::2], ramp(8)], np.zeros(3, np.int32)
    run(kernel, arrays, totals)
    assert totals.tolist() == [3, 20, 28]
    assert [array[-1] for array in arrays] == [-1] * 3


def test_indices_past_32_bits():
    def function(x: ct.IndexedWithInt64, place: ct.ScalarInt64, out):
        ct.store(out, 0, ct.gather(x, (place + ct.arange(4, dtype=ct.int64), 1)))
        ct.scatter(out, 4, x.shape[0])

    x, out = np.broadcast_to(np.int8([5, 6]), (2**33, 2)), np.zeros(5, np.int64)
    run(function, x, 2**33 - 3, out)
    assert out.tolist() == [6, 6, 6, 0, 2**33]


@pytest.mark.parametrize(
    ("name", "combine"),
    [
        ("add", np.add),
        ("max", np.maximum),
        ("min", np.minimum),
        ("and", np.bitwise_and),
        ("or", np.bitwise_or),
        ("xor", np.bitwise_xor),
    ],
)
def test_colliding_atomics(name, combine):
    update = getattr(ct, f"atomic_{name}")
    update_view = getattr(ct.TiledView, f"atomic_store_{name}")

    def kernel(places, values, bins, columns):
        tile = ct.load(values, ct.bid(0), 8)
        update(bins, ct.load(places, ct.bid(0), 8), tile)
        update_view(columns.tiled_view(8), 0, tile)

    rng = np.random.default_rng(0)
    places, values = rng.integers(-2, 52, 160), rng.integers(-(2**40), 2**40, 160)
    bins, columns = rng.integers(0, 2**40, 50), rng.integers(0, 2**40, 7)
    expected = bins.copy(), combine(columns, combine.reduce(values.reshape(20, 8))[:7])
    inside = (places >= 0) & (places < 50)
    combine.at(expected[0], places[inside], values[inside])
    run(kernel, places, values, bins, columns, grid=(20,))
    assert_same((bins, columns), expected)


def test_compare_and_swap_outside_the_array_gives_what_was_expected():
    x = np.float32([1, 2, 1])
    old = called(lambda x: ct.atomic_cas(x, ct.arange(4, dtype=ct.int32), 1.0, 9.0), x)
    assert (old.tolist(), x.tolist()) == ([1, 2, 1, 1], [9, 2, 9])


def test_every_block_draws_its_own_ticket():
    def kernel(counter, tickets):
        ct.scatter(tickets, ct.bid(0), ct.atomic_add(counter, (), 1))

    tickets = np.zeros(20_000, np.int32)
    run(kernel, np.zeros((), np.int32), tickets, grid=tickets.shape)
    assert_same(np.sort(tickets), ramp(20_000))


def test_spin_lock_guards_plain_accesses():
    def kernel(lock, total):
        while ct.atomic_cas(lock, (), 0, 1, memory_order=ct.MemoryOrder.ACQUIRE) == 1:
            pass
        ct.store(total, 0, ct.load(total, 0, 256) + 1)
        ct.atomic_xchg(lock, (), 0, memory_order=ct.MemoryOrder.RELEASE)

    total = np.zeros(256, np.int32)
    run(kernel, np.zeros((), np.int32), total, grid=(2000,))
    assert (total == 2000).all()


def test_block_waits_for_the_holder_of_the_ticket_before():
    acquire, release, device = ct.MemoryOrder.ACQUIRE, ct.MemoryOrder.RELEASE, ct.MemoryScope.DEVICE

    def kernel(counter, done, sums):
        turn = ct.atomic_add(counter, (), 1)
        while ct.load(done, (), (), memory_order=acquire, memory_scope=device) < turn:
            pass
        ct.scatter(sums, turn, ct.gather(sums, turn - 1) + turn)
        ct.store(done, (), turn + 1, memory_order=release, memory_scope=device)

    sums = np.zeros(64, np.int32)
    run(kernel, np.zeros((), np.int32), np.zeros((), np.int32), sums, grid=(64,))
    assert sums.tolist() == np.cumsum(range(64)).tolist()
