"""GPT-2 with a cache of keys and values. NumPy only holds its arrays."""

import json
from pathlib import Path

import cuda.tile as ct
import gpt2_kernels as kernels
import numpy as np
from safetensors.numpy import load_file


def power_of_two(count):
    return 1 << (count - 1).bit_length()


class GPT2:
    def __init__(self, folder):
        self.config = config = json.loads(Path(folder, "config.json").read_bytes())
        self.width, self.heads = config["n_embd"], config["n_head"]
        if config["model_type"] != "gpt2" or config["activation_function"] != "gelu_new":
            raise ValueError(f"{folder} does not hold a GPT-2 model with its usual GELU")
        self.weights = {}
        for name, array in load_file(Path(folder, "model.safetensors")).items():
            is_linear = ".c_" in name and name.endswith("weight")
            self.weights[name.removeprefix("transformer.")] = np.array(
                array.T if is_linear else array, np.float32, order="C"
            )
        words = self.weights["wte.weight"]
        self.weights |= {"words.weight": words, "words.bias": np.zeros(len(words), np.float32)}
        # Each token's query, key and value, side by side.
        self.cache = np.empty(
            (config["n_layer"], config["n_positions"], 3 * self.width), np.float32
        )
        self.length = 0

    def logits(self, tokens, kept=1):
        """Appends the tokens to the text, and gives the logits of the last `kept` of them."""
        start, end = self.length, self.length + len(tokens)
        if not start < end <= self.config["n_positions"]:
            raise ValueError(f"the text must have 1 to {self.config['n_positions']} tokens")
        x, mixed = np.empty((2, len(tokens), self.width), np.float32)
        tables = self.weights["wte.weight"], self.weights["wpe.weight"][start:end]
        arguments = np.asarray(tokens, np.int32), *tables, x, power_of_two(self.width)
        ct.launch(None, (len(x),), kernels.embed, arguments)
        for number, cache in enumerate(self.cache):
            layer = f"h.{number}"
            self._linear(f"{layer}.attn.c_attn", self._norm(f"{layer}.ln_1", x), cache[start:end])
            self._attend(cache[:end], mixed)
            self._linear(f"{layer}.attn.c_proj", mixed, x, adds=True)
            hidden = self._linear(f"{layer}.mlp.c_fc", self._norm(f"{layer}.ln_2", x), gelu=True)
            self._linear(f"{layer}.mlp.c_proj", hidden, x, adds=True)
        self.length = end
        return self._linear("words", self._norm("ln_f", x[-kept:]))

    def generate(self, prompt, count):
        """Yields the likeliest continuation of the prompt, token by token."""
        self.length, tokens = 0, prompt
        for _ in range(count):
            [logits], tokens = self.logits(tokens), np.empty(1, np.int32)
            ct.launch(None, (1,), kernels.likeliest, (logits, tokens, power_of_two(len(logits))))
            yield int(tokens[0])

    def _parameters(self, name):
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def _norm(self, name, x):
        out = np.empty_like(x)
        constants = self.config["layer_norm_epsilon"], power_of_two(self.width)
        ct.launch(
            None, (len(x),), kernels.layer_norm, (x, *self._parameters(name), out, *constants)
        )
        return out

    def _linear(self, name, x, out=None, gelu=False, adds=False):
        weight, bias = self._parameters(name)
        out = np.empty((len(x), len(weight)), np.float32) if out is None else out
        tile = (1, 32) if len(x) == 1 else (256, 64)
        grid = tuple(map(ct.cdiv, out.shape, tile))
        ct.launch(None, grid, kernels.linear, (x, weight, bias, out, gelu, adds, *tile))
        return out

    def _attend(self, cache, out):
        queries, keys, values = (cache[:, i * self.width :][:, : self.width] for i in range(3))
        rows = 1 if len(out) == 1 else 64
        arguments = queries[-len(out) :], keys, values, out, rows, 64, self.width // self.heads
        ct.launch(None, (ct.cdiv(len(out), rows), self.heads), kernels.attend, arguments)
