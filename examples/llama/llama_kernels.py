"""The arithmetic of a Llama model. llama_products.py describes weights and activations."""

import math

import cuda.tile as ct
from llama_products import GROUP, ZERO, load_floats, product, store_activations, store_quantised

LOG2_E = math.log2(math.e)
Int, Bool = ct.Constant[int], ct.Constant[bool]


@ct.kernel
def embed(tokens, table, out):
    row = ct.bid(0)
    token = ct.load(tokens, row, ())
    for k in range(ct.cdiv(out.shape[1], GROUP)):
        ct.store(out, (row, k), load_floats(table, token, k))


@ct.kernel
def rms_norm(x, weight, out, epsilon, WIDTH: Int):
    index = ct.bid(0), 0
    row = ct.load(x, index, (1, WIDTH), padding_mode=ZERO)
    scale = ct.rsqrt(ct.sum(row * row) / x.shape[1] + epsilon)
    store_activations(out, index, row * scale * ct.load(weight, 0, WIDTH, padding_mode=ZERO))


@ct.kernel
def quantise(x, WIDTH: Int):
    index = ct.bid(0), 0
    store_quantised(x, index, ct.load(x[0], index, (1, WIDTH), padding_mode=ZERO))


@ct.kernel
def linear(x, weight, out, ADDS_TO_OUT: Bool, TM: Int, TN: Int):
    index = row, column = ct.bid(0), ct.bid(1)
    y = product(x, weight, row, column, TM, TN)
    if ADDS_TO_OUT:
        y += ct.load(out, index, (TM, TN))
    ct.store(out, index, y)


@ct.kernel
def query_key_value(x, weights, outs, TM: Int, TN: Int):
    """Three products in one launch. The grid's columns cover one result after another."""
    row, column = ct.bid(0), ct.bid(1)
    for i in ct.static_iter(range(3)):
        columns = ct.cdiv(outs[i].shape[1], TN)
        if column >= 0 and column < columns:
            ct.store(outs[i], (row, column), product(x, weights[i], row, column, TM, TN))
        column -= columns


@ct.kernel
def swiglu(x, gate_weight, up_weight, out, TM: Int, TN: Int):
    index = row, column = ct.bid(0), ct.bid(1)
    gate = product(x, gate_weight, row, column, TM, TN)
    up = product(x, up_weight, row, column, TM, TN)
    store_activations(out, index, gate / (1 + ct.exp(-gate)) * up)


@ct.kernel
def rope_frequencies(divisors, out, base, scaling, HALF: Int):
    """Llama 3 slows the long waves: a folder gives its rule, and a GGUF file the divisors."""
    factor, low, high, trained_context = scaling
    frequency = 1 / base ** (ct.arange(HALF, dtype=ct.float32) / out.shape[0])
    turns = frequency * trained_context / math.tau
    kept = min(max((turns - low) / (high - low), 0), 1)
    ct.store(out, 0, frequency * (kept + (1 - kept) / factor) / ct.load(divisors, 0, HALF))


def rotate(source, row, out, out_row, cos, sin):
    """Both arrays are (tokens, heads, 2, pairs)."""
    for head in range(source.shape[1]):
        a = ct.load(source, (row, head, 0, 0), cos.shape)
        b = ct.load(source, (row, head, 1, 0), cos.shape)
        ct.store(out, (out_row, head, 0, 0), (a * cos - b * sin).astype(out.dtype))
        ct.store(out, (out_row, head, 1, 0), (b * cos + a * sin).astype(out.dtype))


@ct.kernel
def rope_and_cache(q, k, v, positions, frequencies, queries, keys, values, HALF: Int):
    """Rotates a token's q into `queries` and its k into the cache, and copies its v there."""
    row = ct.bid(0)
    position = ct.load(positions, row, ())
    angles = position * ct.load(frequencies, 0, HALF).reshape((1, 1, 1, HALF))
    cos, sin = ct.cos(angles), ct.sin(angles)
    rotate(q, row, queries, row, cos, sin)
    rotate(k, row, keys, position, cos, sin)
    for head in range(v.shape[1]):
        value = ct.load(v, (row, head, 0), (1, 1, 2 * HALF))
        ct.store(values, (position, head, 0), value.astype(values.dtype))


def load_cached(cache, head, step, TN, D):
    tile = ct.load(cache, (head, step, 0), (1, TN, D), padding_mode=ZERO)
    return tile.reshape((TN, D)).astype(ct.float32)


@ct.kernel
def attend(queries, positions, keys, values, out, TM: Int, TH: Int, TN: Int, D: Int):
    """A block takes TM tokens, and TH of the query heads that share one head of the cache.

    `queries` and `out` are (tokens, cache heads, sharing heads, head size), and `keys` and
    `values` (cache heads, positions, head size).
    """
    tile, head = ct.bid(0), ct.bid(1)
    index, rows = (tile, head, ct.bid(2), 0), TM * TH
    q = ct.load(queries, index, (TM, 1, TH, D), padding_mode=ZERO).reshape((rows, D))
    q *= LOG2_E / ct.sqrt(ct.float32(queries.shape[3]))
    position = ct.load(positions, tile, TM, padding_mode=ZERO)
    position = ct.broadcast_to(position[:, None], (TM, TH)).reshape((rows, 1))

    greatest = ct.full((rows, 1), -math.inf, ct.float32)
    total = ct.zeros((rows, 1), ct.float32)
    weighted = ct.zeros((rows, D), ct.float32)
    for step in range(ct.max(position) // TN + 1):
        scores = q @ load_cached(keys, head, step, TN, D).transpose()
        is_seen = step * TN + ct.arange(TN, dtype=ct.int32)[None, :] <= position
        scores = ct.where(is_seen, scores, -math.inf)
        new_greatest = max(greatest, ct.max(scores, axis=1, keepdims=True))
        weights, decay = ct.exp2(scores - new_greatest), ct.exp2(greatest - new_greatest)
        total = total * decay + ct.sum(weights, axis=1, keepdims=True)
        weighted = ct.mma(weights, load_cached(values, head, step, TN, D), weighted * decay)
        greatest = new_greatest
    ct.store(out, index, (weighted / total).reshape((TM, 1, TH, D)))


@ct.kernel
def likeliest(logits, token, WIDTH: Int):
    scores = ct.load(logits, (0, 0), (1, WIDTH), padding_mode=ct.PaddingMode.NEG_INF)
    ct.store(token, 0, ct.argmax(scores))
