"""cuTile kernels that are measured beside the examples': other work, and other wordings."""

import cuda.tile as ct

ZERO = ct.PaddingMode.ZERO
Int = ct.Constant[int]


@ct.kernel
def linear(x, weight, bias, out, TM: Int, TN: Int, TK: Int):
    row, column = ct.bid(0), ct.bid(1)
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(x.shape[1], TK)):
        left = ct.load(x, (row, k), (TM, TK), padding_mode=ZERO)
        right = ct.load(weight, (column, k), (TN, TK), padding_mode=ZERO)
        total += left @ right.transpose()
    ct.store(out, (row, column), total + ct.load(bias, column, TN))


def multiply_tile(a, b, out, row, column, TM, TN, TK):
    total = ct.zeros((TM, TN), ct.int32 if a.dtype == ct.int8 else ct.float32)
    for k in range(ct.cdiv(a.shape[1], TK)):
        left = ct.load(a, (row, k), (TM, TK), padding_mode=ZERO)
        right = ct.load(b, (k, column), (TK, TN), padding_mode=ZERO)
        total = ct.mma(left, right, total)
    ct.store(out, (row, column), total.astype(out.dtype))


def swizzle(block, out, TM, TN):
    """Groups of eight rows of tiles are walked down first, as suits a GPU's cache."""
    rows, columns = ct.num_tiles(out, 0, (TM, TN)), ct.num_tiles(out, 1, (TM, TN))
    first = block // (8 * columns) * 8
    height = min(rows - first, 8)
    return first + block % height, block % (8 * columns) // height


@ct.kernel
def columns_first_matmul(a, b, out, TM: Int, TN: Int, TK: Int):
    multiply_tile(a, b, out, ct.bid(1), ct.bid(0), TM, TN, TK)


@ct.kernel
def swizzled_matmul(a, b, out, TM: Int, TN: Int, TK: Int):
    multiply_tile(a, b, out, *swizzle(ct.bid(0), out, TM, TN), TM, TN, TK)


@ct.kernel
def persistent_matmul(a, b, out, TM: Int, TN: Int, TK: Int):
    count = ct.num_tiles(out, 0, (TM, TN)) * ct.num_tiles(out, 1, (TM, TN))
    for block in range(ct.bid(0), count, ct.num_blocks(0)):
        multiply_tile(a, b, out, *swizzle(block, out, TM, TN), TM, TN, TK)


@ct.kernel
def gathering_matmul(a, b, out, TM: Int, TN: Int, TK: Int):
    rows = (ct.bid(0) * TM + ct.arange(TM, dtype=ct.int32))[:, None]
    columns = ct.bid(1) * TN + ct.arange(TN, dtype=ct.int32)
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(a.shape[1], TK)):
        steps = k * TK + ct.arange(TK, dtype=ct.int32)
        total = ct.mma(ct.gather(a, (rows, steps)), ct.gather(b, (steps[:, None], columns)), total)
    ct.scatter(out, (rows, columns), total)


@ct.kernel
def rms_norm(x, weight, out, TILE: Int):
    row, count = ct.bid(0), x.shape[1]
    squares = ct.zeros((TILE,), ct.float32)
    for step in range(ct.cdiv(count, TILE)):
        part = ct.gather(x, (row, step * TILE + ct.arange(TILE, dtype=ct.int32)))
        squares += part * part
    scale = ct.rsqrt(ct.sum(squares) / count + 1e-5)
    for step in range(ct.cdiv(count, TILE)):
        columns = step * TILE + ct.arange(TILE, dtype=ct.int32)
        scaled = ct.gather(x, (row, columns)) * scale * ct.gather(weight, columns)
        ct.scatter(out, (row, columns), scaled)


@ct.kernel
def swiglu(gate, up, out, TILE: Int):
    place = ct.bid(0), ct.bid(1) * TILE + ct.arange(TILE, dtype=ct.int32)
    x = ct.gather(gate, place)
    ct.scatter(out, place, x / (1 + ct.exp(-x)) * ct.gather(up, place))
