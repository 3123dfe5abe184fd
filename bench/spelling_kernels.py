"""cuTile kernels as people port them from Triton and CUDA: offsets, masks and padded tiles."""

import cuda.tile as ct

ZERO = ct.PaddingMode.ZERO
Int = ct.Constant[int]


def span(block, size):
    return block * size + ct.arange(size, dtype=ct.int32)


@ct.kernel
def pointer_matmul(a, b, out, m, n, k, TM: Int, TN: Int, TK: Int):
    """Flat arrays, offsets that advance, and a mask on every access."""
    rows, columns = span(ct.bid(0), TM)[:, None], span(ct.bid(1), TN)[None, :]
    steps = span(0, TK)
    left, right = rows * k + steps[None, :], steps[:, None] * n + columns
    total = ct.zeros((TM, TN), ct.float32)
    for done in range(0, k, TK):
        x = ct.gather(a, left, mask=(rows < m) & (steps[None, :] < k - done))
        y = ct.gather(b, right, mask=(steps[:, None] < k - done) & (columns < n))
        total = ct.mma(x, y, total)
        left += TK
        right += TK * n
    ct.scatter(out, rows * n + columns, total, mask=(rows < m) & (columns < n))


@ct.kernel
def batched_matmul(a, b, out, TB: Int, T: Int):
    batch, row, column = ct.bid(0), ct.bid(1), ct.bid(2)
    total = ct.zeros((TB, T, T), ct.float32)
    for k in range(ct.num_tiles(a, 2, (TB, T, T))):
        left = ct.load(a, (batch, row, k), (TB, T, T), padding_mode=ZERO)
        total += left @ ct.load(b, (batch, k, column), (TB, T, T), padding_mode=ZERO)
    ct.store(out, (batch, row, column), total)


@ct.kernel
def atomic_matmul(a, b, out, T: Int):
    """The third axis of the grid shares K."""
    steps = ct.cdiv(ct.num_tiles(a, 1, (T, T)), ct.num_blocks(2))
    total = ct.zeros((T, T), ct.float32)
    for k in range(steps):
        left = ct.load(a, (ct.bid(0), ct.bid(2) * steps + k), (T, T), padding_mode=ZERO)
        total += left @ ct.load(b, (ct.bid(2) * steps + k, ct.bid(1)), (T, T), padding_mode=ZERO)
    ct.atomic_add(out, (span(ct.bid(0), T)[:, None], span(ct.bid(1), T)[None, :]), total)


@ct.kernel
def picked_rows_matmul(table, picks, weight, out, TM: Int, TN: Int, TK: Int):
    rows = ct.load(picks, ct.bid(0), TM, padding_mode=ZERO)[:, None]
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(table.shape[1], TK)):
        left = ct.gather(table, (rows, span(k, TK)[None, :]))
        total += left @ ct.load(weight, (k, ct.bid(1)), (TK, TN), padding_mode=ZERO)
    ct.store(out, (ct.bid(0), ct.bid(1)), total)


@ct.kernel
def complex_product(x, y, out, T: Int):
    real = 2 * span(ct.bid(0), T)
    a, b, c, d = (
        ct.gather(x, real),
        ct.gather(x, real + 1),
        ct.gather(y, real),
        ct.gather(y, real + 1),
    )
    ct.scatter(out, real, a * c - b * d)
    ct.scatter(out, real + 1, a * d + b * c)


@ct.kernel
def log_softmax(x, out, ROWS: Int, T: Int):
    tile = ct.load(x, (ct.bid(0), 0), (ROWS, T), padding_mode=ct.PaddingMode.NEG_INF)
    tile -= ct.max(tile, 1, keepdims=True)
    ct.store(out, (ct.bid(0), 0), tile - ct.log(ct.sum(ct.exp(tile), 1, keepdims=True)))


@ct.kernel
def running_total(x, out, T: Int):
    ct.store(
        out, (ct.bid(0), 0), ct.cumsum(ct.load(x, (ct.bid(0), 0), (4, T), padding_mode=ZERO), 1)
    )


@ct.kernel
def weighted_histogram(bins, weights, out, T: Int):
    places = span(ct.bid(0), T)
    ct.atomic_add(out, ct.gather(bins, places), ct.gather(weights, places))


@ct.kernel
def flat_bias(x, bias, out, TILE: ct.Constant[int]):
    index = ct.bid(0) * TILE + ct.arange(TILE, dtype=ct.int32)
    place = index // x.shape[1], index % x.shape[1]
    ct.scatter(out, place, ct.gather(x, place) + ct.gather(bias, place[1]))
