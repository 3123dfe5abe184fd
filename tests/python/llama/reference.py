"""Llama in plain NumPy and float64, with no cache."""

import numpy as np


def logits(tiny, tokens):
    settings, size = tiny.settings, tiny.settings["head_dim"]
    w = {name.removesuffix(".weight"): x.astype(float) for name, x in tiny.weights.items()}
    frequencies = settings["rope_theta"] ** -(np.arange(0, size, 2) / size) / w.get("rope_freqs", 1)
    turn = np.exp(1j * np.outer(np.arange(len(tokens)), frequencies))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + settings["rms_norm_eps"]) * w[name]

    def heads(x, name):
        y = (x @ w[name].T).reshape(len(x), -1, size).swapaxes(0, 1)
        return y.repeat(settings["num_attention_heads"] // len(y), 0)

    x = w["model.embed_tokens"][tokens]
    for layer in (f"model.layers.{i}" for i in range(settings["num_hidden_layers"])):
        y = norm(x, f"{layer}.input_layernorm")
        q, k, v = (heads(y, f"{layer}.self_attn.{part}_proj") for part in "qkv")
        q, k = ((z[..., : size // 2] + 1j * z[..., size // 2 :]) * turn for z in (q, k))
        shares = np.tril(np.exp((q @ k.conj().mT).real / np.sqrt(size)))
        attended = shares / shares.sum(-1, keepdims=True) @ v
        x = x + attended.swapaxes(0, 1).reshape(len(x), -1) @ w[f"{layer}.self_attn.o_proj"].T
        y = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (y @ w[f"{layer}.mlp.{part}_proj"].T for part in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[f"{layer}.mlp.down_proj"].T
    return norm(x, "model.norm") @ w.get("lm_head", w["model.embed_tokens"]).T


def continuation(tiny, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits(tiny, tokens)[-1].argmax()))
    return tokens[len(prompt) :]
