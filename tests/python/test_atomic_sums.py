"""Atomic sums that threads gather first, against NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tilewright
from tilewright import cutile as ct

TILE = 256


@ct.kernel
def scatter_add(places, amounts, out):
    ct.atomic_add(out, ct.load(places, ct.bid(0), TILE), ct.load(amounts, ct.bid(0), TILE))


@ct.kernel
def add_rows(rows, out):
    columns = ct.bid(1) * TILE + ct.arange(TILE, dtype=ct.int32)
    ct.atomic_add(out, columns, ct.load(rows, (ct.bid(0), ct.bid(1)), (1, TILE)).reshape((TILE,)))


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "float32", "float64"])
@pytest.mark.parametrize("bins", [5, 9000, 3 << 20], ids=["a few", "pages", "past the mirror"])
def test_scattered(dtype, bins):
    rng = np.random.default_rng(0)
    places = rng.integers(-1, bins + 1, 400 * TILE, np.int32)
    amounts = rng.integers(0, 4, places.size).astype(dtype)
    out = np.ones(bins + 2, dtype)
    for _ in range(2):
        ct.launch(None, (400,), scatter_add, (places, amounts, out[1:-1]))
    expected = 1 + 2 * np.bincount(places + 1, amounts, bins + 2)
    expected[[0, -1]] = 1
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", ["int32", "float32", "float64"])
def test_rows_that_straddle_pages(dtype):
    rows = np.random.default_rng(0).integers(-3, 4, (50, 3001)).astype(dtype)
    out = np.zeros(3004, dtype)
    ct.launch(None, (50, ct.cdiv(3001, TILE)), add_rows, (rows, out[3:]))
    np.testing.assert_array_equal(out, [0, 0, 0, *rows.sum(0)])


@pytest.mark.parametrize("dtype", ["int32", "float32", "int64", "float64"])
def test_unaligned_elements(dtype):
    rows = np.full((3, TILE), 70000, dtype)
    records = np.zeros(TILE, [("tag", "u1"), ("sum", dtype)])
    shifted = np.zeros(rows[0].nbytes + 1, "u1")[1:].view(dtype)
    for out in records["sum"], shifted:
        ct.launch(None, (3, 1), add_rows, (rows, out))
        np.testing.assert_array_equal(out, 210000)
    assert not records["tag"].any()


def test_zeros_keep_their_signs_and_infinities_arrive():
    rows = np.tile(np.float32([-0.0, 0.0, np.inf, -0.0]), (2, TILE // 4))
    out = np.tile(np.float32([-0.0, -0.0, 1, 0.0]), TILE // 4)
    expected = out + rows[0] + rows[1]
    ct.launch(None, (2, 1), add_rows, (rows, out))
    assert out.tobytes() == expected.tobytes()


def test_launches_at_the_same_time_lose_nothing():
    rows, out = np.ones((64, 4 * TILE), "f"), np.zeros(4 * TILE, "f")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: ct.launch(None, (64, 4), add_rows, (rows, out)), range(200)))
    np.testing.assert_array_equal(out, 64 * 200)


def test_the_profile_says_why_a_sum_is_not_gathered():
    x = np.ones(TILE, "i")
    with tilewright.profile() as profile:
        ct.launch(None, (1,), scatter_add, (np.zeros(TILE, "i"), x, x))
    assert x[0] == 1 + TILE
    assert any("in another way" in remark.text for remark in profile.kernels["scatter_add"].remarks)
