"""The arithmetic of GPT-2. Activations have a row for each token."""

import math

import cuda.tile as ct

ZERO = ct.PaddingMode.ZERO
LOG2_E, GELU_SCALE = math.log2(math.e), 2 * math.sqrt(2 / math.pi)
Int, Bool = ct.Constant[int], ct.Constant[bool]


@ct.kernel
def embed(tokens, words, positions, out, WIDTH: Int):
    row = ct.bid(0)
    word = ct.load(words, (ct.load(tokens, row, ()), 0), (1, WIDTH))
    ct.store(out, (row, 0), word + ct.load(positions, (row, 0), (1, WIDTH)))


@ct.kernel
def layer_norm(x, weight, bias, out, epsilon, WIDTH: Int):
    index, count = (ct.bid(0), 0), x.shape[1]
    row = ct.load(x, index, (1, WIDTH), padding_mode=ZERO)
    centred = ct.where(ct.arange(WIDTH, dtype=ct.int32) < count, row - ct.sum(row) / count, 0)
    scale = ct.rsqrt(ct.sum(centred * centred) / count + epsilon)
    ct.store(out, index, centred * scale * ct.load(weight, 0, WIDTH) + ct.load(bias, 0, WIDTH))


@ct.kernel
def linear(x, weight, bias, out, GELU: Bool, ADDS_TO_OUT: Bool, TM: Int, TN: Int):
    """`weight` has a row for each output."""
    index = row, column = ct.bid(0), ct.bid(1)
    y = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(x.shape[1], 64)):
        left = ct.load(x, (row, k), (TM, 64), padding_mode=ZERO)
        y += left @ ct.load(weight, (column, k), (TN, 64), padding_mode=ZERO).transpose()
    y += ct.load(bias, column, TN)
    if GELU:  # y (1 + tanh u) / 2 is y / (1 + exp(-2 u))
        y /= 1 + ct.exp(-GELU_SCALE * (y + 0.044715 * y * y * y))
    if ADDS_TO_OUT:
        y += ct.load(out, index, (TM, TN))
    ct.store(out, index, y)


@ct.kernel
def attend(queries, keys, values, out, TM: Int, TN: Int, D: Int):
    """The queries are those of the last tokens. Each head has D columns."""
    index = tile, head = ct.bid(0), ct.bid(1)
    first = keys.shape[0] - queries.shape[0] + tile * TM
    position = first + ct.arange(TM, dtype=ct.int32)[:, None]
    q = ct.load(queries, index, (TM, D), padding_mode=ZERO) * (LOG2_E / ct.sqrt(D))

    greatest = ct.full((TM, 1), -math.inf, ct.float32)
    total = ct.zeros((TM, 1), ct.float32)
    weighted = ct.zeros((TM, D), ct.float32)
    for step in range(ct.cdiv(min(first + TM, keys.shape[0]), TN)):
        scores = q @ ct.load(keys, (step, head), (TN, D), padding_mode=ZERO).transpose()
        is_seen = step * TN + ct.arange(TN, dtype=ct.int32)[None, :] <= position
        scores = ct.where(is_seen, scores, -math.inf)
        new_greatest = max(greatest, ct.max(scores, axis=1, keepdims=True))
        weights, decay = ct.exp2(scores - new_greatest), ct.exp2(greatest - new_greatest)
        total = total * decay + ct.sum(weights, axis=1, keepdims=True)
        v = ct.load(values, (step, head), (TN, D), padding_mode=ZERO)
        weighted = ct.mma(weights, v, weighted * decay)
        greatest = new_greatest
    ct.store(out, index, weighted / total)


@ct.kernel
def likeliest(logits, token, WIDTH: Int):
    scores = ct.load(logits, 0, WIDTH, padding_mode=ct.PaddingMode.NEG_INF)
    ct.store(token, 0, ct.argmax(scores))
