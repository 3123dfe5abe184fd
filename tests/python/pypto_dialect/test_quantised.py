"""Weights that are unpacked on their way into a product, and the reshapes that this takes."""

import numpy as np
import pytest
from tilewright import pypto

from .support import count, integers, lowered

pytestmark = pytest.mark.usefixtures("target")


def int4_product(axis, depth):
    """Along axis 3 the nibbles of a byte are neighbours, and along axis 2 half a group apart."""

    @pypto.jit
    def kernel(x: pypto.Tensor([-1, depth], pypto.DT_FP32), pairs, scales):
        size, groups = scales.shape
        pairs = pypto.reshape(pairs, [size, groups, -1, 1])
        levels = pypto.cast(pypto.concat([pairs & 15, pairs >> 4], axis), pypto.DT_FP32) - 8
        weights = levels * pypto.reshape(scales, [size, groups, 1, 1])
        return pypto.matmul(x, pypto.reshape(weights, [size, -1]), b_trans=True)

    return kernel


@pytest.mark.parametrize(("axis", "group"), [(3, 32), (2, 32), (3, 24)])
def test_int4_with_group_scales(axis, group):
    kernel, scales = int4_product(axis, 12 * group), integers(48, 12)
    pairs = np.random.default_rng(0).integers(256, size=(48, 12, group // 2, 1), dtype=np.uint8)
    weights = (np.concatenate([pairs & 15, pairs >> 4], axis) - 8.0) * scales[:, :, None, None]
    for rows in 1, 3, 20:
        x = integers(rows, 12 * group)
        found = kernel(x, pairs.reshape(48, -1), scales)
        np.testing.assert_array_equal(found, x @ weights.reshape(48, -1).T)
    # Groups that do not divide the tile along K have to go through memory.
    tiles = lowered(kernel, x, pairs.reshape(48, -1), scales)
    assert (count(tiles, "alloc") == 0) == (group == 32)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_a_merged_block_past_the_end_stays_empty(dtype):
    @pypto.jit
    def kernel(x, row: int, out):
        flat = pypto.reshape(pypto.view(x, [1, 2, 2], [row, 0, 0]) + 1, [4]) + 2
        pypto.assemble(pypto.concat([flat, flat]), [0], out)

    for row, expected in (1, 4), (2, 9):
        out = np.full(8, 9, dtype)
        kernel(np.ones((2, 2, 2), dtype), row, out)
        assert out.tolist() == [expected] * 8
