"""Products of activations and weights, in each form that weights are stored in.

A matrix of weights has a row for each output. It is a tuple of arrays:

    floats   (values,)                    values is (N, K)
    Q8_0     (values, scales)             values is int8 (N, K / 32, 32), scales (N, K / 32)
    Q4_0     (values, scales)             values is uint8 (N, K / 32, 16), with two in a byte
    Q4_1     (values, scales, minimums)
    Q6_K     (low bits, high bits, small scales, scales), for each 256: see load_six_bits

Activations have a row for each token. They are a tuple too, of what the model's matrices take:
`(floats,)`, `(int8 values, scales)`, or all three.
"""

import cuda.tile as ct

ZERO = ct.PaddingMode.ZERO
GROUP = 32  # how many neighbours in a row share a scale
SUPER_GROUP = 256  # of Q6_K
TK = 64  # the depth of a tile of float weights


def product(x, weight, row, column, TM, TN):
    """One tile of x @ weight.T, in float32."""
    total = ct.zeros((TM, TN), ct.float32)
    if len(weight) == 4:
        for k in range(weight[0].shape[1]):
            x_tile = ct.load(x[-2], (row, k), (TM, SUPER_GROUP), padding_mode=ZERO)
            x_scales = ct.load(x[-1], (row, k), (TM, 8), padding_mode=ZERO).transpose()
            w_tile, w_scales = load_six_bits(weight, column, k, TN)
            factors = x_tile.reshape((TM, 16, 16)).permute((1, 0, 2)), w_tile.permute((1, 2, 0))
            sums = ct.mma(*factors, ct.zeros((16, TM, TN), ct.int32)).astype(ct.float32)
            sums = (sums * w_scales.transpose()[:, None, :]).reshape((8, 2, TM, TN))
            total += ct.sum(ct.sum(sums, 1) * x_scales[:, :, None], 0)
    elif len(weight) == 1:
        for k in range(ct.cdiv(weight[0].shape[1], TK)):
            x_tile = ct.load(x[0], (row, k), (TM, TK), padding_mode=ZERO)
            w_tile = ct.load(weight[0], (column, k), (TN, TK), padding_mode=ZERO)
            total = ct.mma(x_tile, w_tile.astype(ct.float32).transpose(), total)
    else:
        for k in range(weight[0].shape[1]):
            x_tile = ct.load(x[-2], (row, k), (TM, GROUP), padding_mode=ZERO)
            x_scale = load_scales(x[-1], row, k, TM)
            w_tile = load_group(weight, column, k, TN)
            w_scale = load_scales(weight[1], column, k, TN)
            sums = ct.mma(x_tile, w_tile.transpose(), ct.zeros((TM, TN), ct.int32))
            total += sums.astype(ct.float32) * (x_scale * w_scale.transpose())
            if len(weight) == 3:
                x_sum = ct.sum(x_tile.astype(ct.float32), axis=1, keepdims=True) * x_scale
                total += x_sum * load_scales(weight[2], column, k, TN).transpose()
    return total


def load_group(weight, tile, k, ROWS):
    """The integers of the k-th group in a tile of rows, as int8."""
    if weight[0].dtype == ct.int8:
        values = ct.load(weight[0], (tile, k, 0), (ROWS, 1, GROUP), padding_mode=ZERO)
        return values.reshape((ROWS, GROUP))
    packed = ct.load(weight[0], (tile, k, 0), (ROWS, 1, GROUP // 2), padding_mode=ZERO)
    packed = packed.reshape((ROWS, GROUP // 2))
    values = ct.cat((packed & 15, packed >> 4), 1).astype(ct.int8)
    return values - 8 if len(weight) == 2 else values


def load_six_bits(weight, tile, k, ROWS):
    """The k-th 256 weights in a tile of rows, as 16 groups of 16 int8, and a scale for each group.

    Each half has 64 bytes of nibbles, and 32 bytes of pairs of bits.
    """

    def fields(array, count, bits):
        packed = ct.load(array, (tile, k, 0), (ROWS, 1, 2 * count), padding_mode=ZERO)
        shifts = bits * ct.arange(8 // bits, dtype=ct.uint8)[:, None]
        unpacked = packed.reshape((ROWS, 2, 1, count)) >> shifts & (1 << bits) - 1
        return unpacked.reshape((ROWS, 16, 16))

    values = (fields(weight[0], 64, 4) | fields(weight[1], 32, 2) << 4).astype(ct.int8) - 32
    small = ct.load(weight[2], (tile, k, 0), (ROWS, 1, 16), padding_mode=ZERO).reshape((ROWS, 16))
    return values, small * load_scales(weight[3], tile, k, ROWS)


def load_scales(scales, tile, k, ROWS):
    return ct.load(scales, (tile, k), (ROWS, 1), padding_mode=ZERO).astype(ct.float32)


def load_floats(weight, row, k):
    """The k-th group of one row, in float32."""
    if len(weight) == 1:
        return ct.load(weight[0], (row, k), (1, GROUP)).astype(ct.float32)
    if len(weight) == 4:
        groups = SUPER_GROUP // GROUP
        values, scales = load_six_bits(weight, row, k // groups, 1)
        return ct.extract(
            (values * scales[:, :, None]).reshape((groups, GROUP)), (k % groups, 0), (1, GROUP)
        )
    values = load_group(weight, row, k, 1) * load_scales(weight[1], row, k, 1)
    return values + load_scales(weight[2], row, k, 1) if len(weight) == 3 else values


def store_activations(out, index, tile):
    if len(out) != 2:
        ct.store(out[0], index, tile)
    if len(out) != 1:
        store_quantised(out, index, tile)


def store_quantised(out, index, tile):
    rows, columns = tile.shape
    groups = tile.reshape((rows, columns // GROUP, GROUP))
    scales = ct.max(ct.abs(groups), axis=2) / 127
    inverses = 1 / ct.maximum(scales, 1e-30)  # a group may be all zeros
    values = ct.floor(groups * inverses[:, :, None] + 0.5).astype(ct.int8)
    ct.store(out[-2], index, values.reshape(tile.shape))
    ct.store(out[-1], index, scales)
