"""Quantised products, beside PyTorch's float32 one on weights that were unpacked beforehand."""

from functools import partial

import cuda.tile as ct
import ml_dtypes
import numpy as np
import pypto
import quantised_kernels as kernels
import torch
from method import Case, Contest

TILE_COLUMNS = 64
_random = np.random.default_rng(0)


def levels(size, low=0, high=16):
    return _random.integers(low, high, (size, size), np.int16)


def scales_of(size, group=128, dtype=np.float32):
    """One for each group of a row, and then spread over the row."""
    scales = _random.uniform(0.5, 1, (size, size // group)).astype(dtype)
    return scales, scales.astype(np.float32).repeat(group, 1)


def normal(rows, size, dtype=np.float32):
    return _random.standard_normal((rows, size), np.float32).astype(dtype)


def nibbles(low, high):
    return (low | high << 4).astype(np.uint8)


def words(parts):
    return sum(part.astype(np.uint32) << 4 * i for i, part in enumerate(parts)).view(np.int32)


# Each gives a kernel, its inputs, and the two matrices that they stand for.


def int8(rows, size, kernel=kernels.linear(kernels.plain, 128)):  # noqa: B008
    x, q, (scales, spread) = normal(rows, size), levels(size, -128, 128), scales_of(size)
    return kernel, (x, q.astype(np.int8), scales), x, q * spread


def float8(rows, size):
    x, q = normal(rows, size), normal(size, size, ml_dtypes.float8_e4m3fn)
    scales, spread = scales_of(size)
    return kernels.linear(kernels.plain, 128), (x, q, scales), x, q.astype(np.float32) * spread


def int4(rows, size, dtype=np.float32):
    x, q, (scales, spread) = normal(rows, size, dtype), levels(size), scales_of(size, 128, dtype)
    inputs = x, nibbles(q[:, ::2], q[:, 1::2]), scales
    return kernels.linear(kernels.neighbours, 128), inputs, x, ((q - 8) * spread).astype(dtype)


def int4_in_words(along_k, rows, size):
    x, q, (scales, spread), (zeros, offsets) = (
        normal(rows, size),
        levels(size),
        *map(scales_of, [size] * 2),
    )
    if along_k:
        unpack, packed = kernels.words_along_k, words(q[:, i::8].T for i in range(8))
    else:
        unpack, packed = kernels.words_along_n, words(q[i::8].T for i in (0, 2, 4, 6, 1, 3, 5, 7))
    inputs = x, np.ascontiguousarray(packed), np.ascontiguousarray([scales.T, zeros.T])
    return kernels.linear(unpack, 128), inputs, x, (q - offsets) * spread


def block_scaled(bits, rows, size):
    x, (x_scales, x_spread) = levels(size, -128, 128)[:rows], scales_of(size, 32)
    q, (scales, spread) = (
        levels(size, -(1 << bits - 1), 1 << bits - 1),
        scales_of(size, 32, np.float16),
    )
    halves = (q + 8).reshape(size, -1, 2, 16).transpose(2, 0, 1, 3)
    stored = q.astype(np.int8) if bits == 8 else nibbles(*halves).reshape(size, -1)
    inputs = x.astype(np.int8), x_scales[:rows], stored, scales
    return kernels.block_scaled, inputs, x * x_spread[:rows], q * spread


def microscaled(dtype, rows, size):
    inputs, matrices = [], []
    for count in rows, size:
        q = normal(count, size, dtype)
        scales, spread = scales_of(size, 32, ml_dtypes.float8_e8m0fnu)
        bits = q.view(np.uint8)
        stored = nibbles(bits[:, ::2], bits[:, 1::2]) if dtype == ml_dtypes.float4_e2m1fn else q
        inputs += stored, scales[:count]
        matrices.append(q.astype(np.float32) * spread[:count])
    return kernels.microscaled, inputs, *matrices


def contest(ours, x, weights):
    x, weights = (torch.from_numpy(array.astype(np.float32)) for array in (x, weights))
    peer = partial(torch.mm, x, weights.T, out=torch.empty(len(x), len(weights)))
    return Contest(ours, {"PyTorch, float32": peer})


def cutile_contest(prepare, rows, size, tile_rows):
    kernel, inputs, x, weights = prepare(rows, size)
    out = np.empty((rows, size), np.float32)

    def ours():
        grid = ct.cdiv(rows, tile_rows), size // TILE_COLUMNS
        ct.launch(None, grid, kernel, (*inputs, out, tile_rows, TILE_COLUMNS))
        return out

    return contest(ours, x, weights)


@pypto.frontend.jit
def pypto_by_channel(
    x: pypto.Tensor([], pypto.DT_FP32),
    q: pypto.Tensor([], pypto.DT_INT8),
    scales: pypto.Tensor([], pypto.DT_FP32),
    out: pypto.Tensor([], pypto.DT_FP32),
):
    out[:] = pypto.matmul(x, pypto.cast(q, pypto.DT_FP32) * scales, pypto.DT_FP32, b_trans=True)


@pypto.frontend.jit
def pypto_by_group(
    x: pypto.Tensor([], pypto.DT_FP32),
    pairs: pypto.Tensor([], pypto.DT_UINT8),
    scales: pypto.Tensor([], pypto.DT_FP32),
    out: pypto.Tensor([], pypto.DT_FP32),
):
    size, groups = scales.shape
    pairs = pypto.reshape(pairs, [size, groups, 64, 1])
    q = pypto.concat([pypto.bitwise_and(pairs, 15), pypto.bitwise_right_shift(pairs, 4)], 3)
    weights = (pypto.cast(q, pypto.DT_FP32) - 8) * pypto.reshape(scales, [size, groups, 1, 1])
    out[:] = pypto.matmul(
        x, pypto.reshape(weights, [size, groups * 128]), pypto.DT_FP32, b_trans=True
    )


def pypto_contest(bits, rows, size, _):
    if bits == 4:
        kernel, (_, inputs, x, weights) = pypto_by_group, int4(rows, size)
    else:
        x, q, (scales, spread) = normal(rows, size), levels(size, -128, 128), scales_of(size, size)
        kernel, inputs, weights = pypto_by_channel, (x, q.astype(np.int8), scales), q * spread
    out = np.empty((rows, size), np.float32)

    def ours():
        kernel(*inputs, out)
        return out

    return contest(ours, x, weights)


FORMS = {
    "int8": partial(cutile_contest, int8),
    "int4": partial(cutile_contest, int4),
    "int4 to float16": partial(cutile_contest, partial(int4, dtype=np.float16)),
    "int4 in GPTQ's order": partial(cutile_contest, partial(int4_in_words, True)),
    "int4 in AWQ's order": partial(cutile_contest, partial(int4_in_words, False)),
    "float8": partial(cutile_contest, float8),
    "float8 by mma_scaled": partial(cutile_contest, partial(microscaled, ml_dtypes.float8_e4m3fn)),
    "float4 by mma_scaled": partial(cutile_contest, partial(microscaled, ml_dtypes.float4_e2m1fn)),
    "int8 by int8 in blocks": partial(cutile_contest, partial(block_scaled, 8)),
    "int4 by int8 in blocks": partial(cutile_contest, partial(block_scaled, 4)),
    "int8 in PyPTO": partial(pypto_contest, 8),
    "int4 in PyPTO": partial(pypto_contest, 4),
}
CASES = [
    *(
        Case(f"quantised, 1 row: {name}", 2, partial(form, 1, 4096, 1))
        for name, form in FORMS.items()
    ),
    Case(
        "quantised, 1 row: int8 by sum",
        2,
        partial(cutile_contest, partial(int8, kernel=kernels.sum_of_products), 1, 4096, 1),
    ),
    Case("quantised, 1 row in a tile of 16: int4", 2, partial(FORMS["int4"], 1, 4096, 16)),
    Case("quantised, 4 rows: int4", 2, partial(FORMS["int4"], 4, 4096, 16)),
    Case("quantised, 16 rows: int4", 1, partial(FORMS["int4"], 16, 4096, 16)),
    *(
        Case(f"quantised, 512 rows: {name}", 0.9, partial(form, 512, 1024, 128))
        for name, form in FORMS.items()
    ),
]
