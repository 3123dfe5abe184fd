"""A Llama model with a cache of keys and values, as launches. NumPy only holds its arrays."""

from functools import cached_property
from typing import NamedTuple

import cuda.tile as ct
import llama_kernels as kernels
import numpy as np
import tilewright
from llama_products import GROUP

BATCH = 256  # the most tokens that go through the layers together
TM, TN = 256, 64  # a tile of a product: the most rows, and the columns, a multiple of GROUP
ATTENTION_TM, ATTENTION_TN = 64, 64  # the queries and the keys in a tile


def power_of_two(count):
    return 1 << (count - 1).bit_length()


def launch(kernel, grid, *arguments):
    ct.launch(None, grid, kernel, arguments)


def launch_product(kernel, results, *arguments):
    """Launches a block for each tile of these results."""
    columns = sum(ct.cdiv(result.shape[1], TN) for result in results)
    rows = len(results[0])
    tm = min(power_of_two(rows), TM)
    launch(kernel, (ct.cdiv(rows, tm), columns), *arguments, tm, TN)


class Batch(NamedTuple):
    """What the kernels hand each other, with a row for each token."""

    tokens: np.ndarray
    positions: np.ndarray
    residual: np.ndarray
    queries: np.ndarray
    qkv: tuple
    normed: tuple
    attended: tuple
    hidden: tuple

    @classmethod
    def allocate(cls, config, matrices):
        def rows(*shape, dtype=np.float32):
            return np.zeros((BATCH, *shape), dtype)

        def floats(width):
            return (rows(width),) if any(len(matrix) == 1 for matrix in matrices) else ()

        def quantised(width):
            is_needed = any(len(matrix) > 1 for matrix in matrices)
            return (rows(width, dtype=np.int8), rows(ct.cdiv(width, GROUP))) if is_needed else ()

        qkv = rows(config.query_width), rows(config.key_width), rows(config.key_width)
        return cls(
            tokens=rows(dtype=np.int32),
            positions=rows(dtype=np.int32),
            residual=rows(config.width),
            queries=rows(config.query_width),
            qkv=qkv,
            normed=floats(config.width) + quantised(config.width),
            attended=(qkv[0], *quantised(config.query_width)),  # which RoPE is done with
            hidden=floats(config.hidden_width) + quantised(config.hidden_width),
        )

    def last(self, count):
        def tail(item):
            return tuple(map(tail, item)) if isinstance(item, tuple) else item[-count:]

        return Batch(*tail(self))


class Llama:
    """Holds a text of up to `capacity` tokens. A call rewrites it from the position it is given."""

    def __init__(self, config, weights, capacity):
        self.config, self.weights, self.capacity = config, weights, capacity
        self.batch = Batch.allocate(config, weights.matrices)
        is_exact = all(matrix[0].dtype == np.float32 for matrix in weights.matrices)
        shape = config.layers, 2, config.key_heads, capacity, config.head_size
        self.cache = np.zeros(shape, np.float32 if is_exact else np.float16)
        self.step_logits = np.empty((1, config.vocabulary), np.float32)
        self.chosen = np.empty(1, np.int32)
        self.frequencies = np.empty(config.head_size // 2, np.float32)
        rope = config.rope_base, config.rope_scaling, power_of_two(len(self.frequencies))
        launch(kernels.rope_frequencies, (1,), weights.rope_divisors, self.frequencies, *rope)

    def generate(self, prompt):
        """Yields the likeliest continuation, token by token, until the cache is full."""
        _ = self._step_graph  # now, so that no compiler interrupts the text or adds to the peak
        self._choose(self.read(prompt))
        token = self.chosen.item()
        yield token
        for position in range(len(prompt), self.capacity):
            token = self.step(token, position)
            yield token

    def read(self, tokens, position=0, kept=1):
        """Gives the logits that follow each of the last `kept` tokens."""
        logits = np.empty((kept, self.config.vocabulary), np.float32)
        skipped = len(tokens) - kept
        for start in range(0, len(tokens), BATCH):
            end = min(start + BATCH, len(tokens))
            batch = self._fill(tokens[start:end], position + start)
            self._forward(batch, logits[max(start - skipped, 0) : max(end - skipped, 0)])
        return logits

    def step(self, token, position):
        """Gives the likeliest token after this one, and leaves the logits in `step_logits`."""
        self._check_room(position + 1)
        self.batch.tokens[-1], self.batch.positions[-1] = token, position
        self._step_graph.replay()
        return self.chosen.item()

    @cached_property
    def _step_graph(self):
        graph = tilewright.Graph()
        with graph:
            self._forward(self.batch.last(1), self.step_logits)
            self._choose(self.step_logits)
        return graph

    def _check_room(self, length):
        if length > self.capacity:
            raise ValueError(f"{length} tokens do not fit in a cache of {self.capacity}")

    def _fill(self, tokens, position):
        self._check_room(position + len(tokens))
        batch = self.batch.last(len(tokens))
        batch.tokens[:], batch.positions[:] = tokens, range(position, position + len(tokens))
        return batch

    def _forward(self, batch, logits):
        weights = self.weights
        launch(kernels.embed, batch.tokens.shape, batch.tokens, weights.embedding, batch.residual)
        for layer, (keys, values) in zip(weights.layers, self.cache, strict=True):
            self._norm(batch, layer.attn_norm)
            matrices = layer.attn_q, layer.attn_k, layer.attn_v
            launch_product(kernels.query_key_value, batch.qkv, batch.normed, matrices, batch.qkv)
            self._rope_and_cache(batch, keys, values)
            if layer is weights.layers[-1]:  # the rest of it serves only the logits
                if len(logits) == 0:
                    return
                batch = batch.last(len(logits))
            self._attend(batch, keys, values)
            self._linear(batch.attended, layer.attn_output, batch.residual, adds=True)
            self._norm(batch, layer.ffn_norm)
            arguments = batch.normed, layer.ffn_gate, layer.ffn_up, batch.hidden
            launch_product(kernels.swiglu, batch.hidden[:1], *arguments)
            self._linear(batch.hidden, layer.ffn_down, batch.residual, adds=True)
        self._norm(batch, weights.output_norm)
        self._linear(batch.normed, weights.output, logits, adds=False)

    def _linear(self, x, weight, out, adds):
        launch_product(kernels.linear, [out], x, weight, out, adds)

    def _norm(self, batch, weight):
        constants = self.config.epsilon, power_of_two(max(self.config.width, GROUP))
        arguments = batch.residual, weight, batch.normed, *constants
        launch(kernels.rms_norm, batch.tokens.shape, *arguments)

    def _rope_and_cache(self, batch, keys, values):
        half = self.config.head_size // 2

        def halves(x):
            return x.reshape(len(x), -1, 2, half)

        def neighbours(x):
            return x.reshape(len(x), -1, half, 2).swapaxes(2, 3)

        # Scores do not depend on the order within a head, if queries and keys agree on it.
        pairs = neighbours if self.config.rotates_neighbours else halves
        q, k, v = batch.qkv
        sources = pairs(q), pairs(k), v.reshape(len(v), -1, 2 * half)
        results = halves(batch.queries), halves(keys).swapaxes(0, 1), values.swapaxes(0, 1)
        arguments = *sources, batch.positions, self.frequencies, *results, power_of_two(half)
        launch(kernels.rope_and_cache, batch.tokens.shape, *arguments)

    def _attend(self, batch, keys, values):
        config, rows = self.config, len(batch.tokens)
        sharing = config.heads // config.key_heads
        shape = rows, config.key_heads, sharing, config.head_size
        queries, out = batch.queries.reshape(shape), batch.attended[0].reshape(shape)
        tm, th = (1, power_of_two(sharing)) if rows == 1 else (ATTENTION_TM, 1)
        grid = ct.cdiv(rows, tm), config.key_heads, ct.cdiv(sharing, th)
        tile = tm, th, ATTENTION_TN, power_of_two(config.head_size)
        launch(kernels.attend, grid, queries, batch.positions, keys, values, out, *tile)
        if len(batch.attended) > 1:  # a launch of its own, since a group may span two heads
            width = power_of_two(max(config.query_width, GROUP))
            launch(kernels.quantise, (rows,), batch.attended, width)

    def _choose(self, logits):
        launch(kernels.likeliest, (1,), logits, self.chosen, power_of_two(logits.shape[1]))
