"""Products of quantised weights, each in the packing that some library stores."""

import cuda.tile as ct

Int = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO


def linear(unpack, depth):
    """`unpack(weights, scales, step, TN)` gives a tile of depth x TN."""

    @ct.kernel
    def kernel(x, weights, scales, out, TM: Int, TN: Int):
        total = ct.zeros((TM, TN), ct.float32)
        for step in range(ct.cdiv(x.shape[1], depth)):
            left = ct.load(x, (ct.bid(0), step), (TM, depth), padding_mode=ZERO)
            total = ct.mma(left, unpack(weights, scales, step, TN).astype(x.dtype), total)
        ct.store(out, (ct.bid(0), ct.bid(1)), total)

    return kernel


def scaled_rows(levels, scales, step, TN):
    return (levels * ct.load(scales, (ct.bid(1), step), (TN, 1))).transpose()


def scaled_columns(levels, scales, step, TN):
    """The zero points are a second plane of the scales."""
    scale = ct.load(scales, (0, step, ct.bid(1)), (1, 1, TN)).reshape((1, TN))
    zero = ct.load(scales, (1, step, ct.bid(1)), (1, 1, TN)).reshape((1, TN))
    return (levels.astype(ct.float32) - zero) * scale


def plain(weights, scales, step, TN):
    levels = ct.load(weights, (ct.bid(1), step), (TN, 128)).astype(scales.dtype)
    return scaled_rows(levels, scales, step, TN)


def neighbours(weights, scales, step, TN):
    pairs = ct.load(weights, (ct.bid(1), step), (TN, 64))[:, :, None]
    levels = ct.cat((pairs & 15, pairs >> 4), 2).reshape((TN, 128))
    return scaled_rows(levels.astype(scales.dtype) - 8, scales, step, TN)


def words_along_k(weights, scales, step, TN):
    """As GPTQ's: eight rows of K to a word."""
    words = ct.load(weights, (step, ct.bid(1)), (16, TN))[:, None, :]
    levels = (words >> 4 * ct.arange(8, dtype=ct.int32)[None, :, None]) & 15
    return scaled_columns(levels.reshape((128, TN)), scales, step, TN)


def words_along_n(weights, scales, step, TN):
    """As AWQ's: eight columns to a word, the even ones first."""
    words = ct.load(weights, (step, ct.bid(1)), (128, TN // 8))[:, :, None]
    place = ct.arange(8, dtype=ct.int32)
    levels = ((words >> 4 * (place // 2 + place % 2 * 4)) & 15).reshape((128, TN))
    return scaled_columns(levels, scales, step, TN)


@ct.kernel
def sum_of_products(x, weights, scales, out, TM: Int, TN: Int):
    total = ct.zeros(TN, ct.float32)
    for step in range(scales.shape[1]):
        levels = ct.load(weights, (ct.bid(1), step), (TN, 128)).astype(ct.float32)
        sums = ct.sum(levels * ct.load(x, (ct.bid(0), step), (1, 128)), axis=1)
        total += sums * ct.load(scales, (ct.bid(1), step), (TN, 1)).reshape(TN)
    ct.store(out, (ct.bid(0), ct.bid(1)), total[None, :])


@ct.kernel
def block_scaled(x, x_scales, weights, scales, out, TM: Int, TN: Int):
    """int8 by int8 or by int4, with a scale for each 32 along K. Nibbles are in GGUF's order."""
    row, column = ct.bid(0), ct.bid(1)
    total = ct.zeros((TM, TN), ct.float32)
    for step in range(scales.shape[1]):
        if weights.dtype == ct.int8:
            levels = ct.load(weights, (column, step), (TN, 32))
        else:
            pairs = ct.load(weights, (column, step), (TN, 16))
            levels = ct.cat((pairs & 15, pairs >> 4), 1).astype(ct.int8) - 8
        left = ct.load(x, (row, step), (TM, 32))
        sums = ct.mma(left, levels.transpose(), ct.zeros((TM, TN), ct.int32))
        scale = ct.load(scales, (column, step), (TN, 1)).astype(ct.float32).transpose()
        total += sums.astype(ct.float32) * (ct.load(x_scales, (row, step), (TM, 1)) * scale)
    ct.store(out, (row, column), total)


def tiny_floats(array, index, rows):
    """A tile of 128 along K, from float8 or from bytes that hold two float4 each."""
    if array.dtype != ct.uint8:
        return ct.load(array, index, (rows, 128))
    pairs = ct.load(array, index, (rows, 64)).reshape(rows * 64)
    return ct.unpack_from_bytes(pairs, ct.float4_e2m1fn).reshape((rows, 128))


@ct.kernel
def microscaled(x, x_scales, weights, scales, out, TM: Int, TN: Int):
    row, column = ct.bid(0), ct.bid(1)
    total = ct.zeros((TM, TN), ct.float32)
    for step in range(scales.shape[1] // 4):
        left, right = tiny_floats(x, (row, step), TM), tiny_floats(weights, (column, step), TN)
        left_scale = ct.load(x_scales, (row, step), (TM, 4))
        right_scale = ct.load(scales, (column, step), (TN, 4))
        total = ct.mma_scaled(left, left_scale, right.transpose(), right_scale.transpose(), total)
    ct.store(out, (row, column), total)
