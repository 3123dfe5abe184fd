"""A tiny random model, written as a folder or as a GGUF file."""

import json
import re
from itertools import cycle

import gguf
import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SPECIAL = ["<s>", "</s>", "<user>"]
MERGES = [("h", "e"), ("l", "l"), ("he", "ll"), ("1", "2"), ("Ġ", "w")]
TOKENS = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, MERGES)]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %}:{% endif %}"
)
# No size is a power of two, and groups of 32 span heads.
SETTINGS = {
    "model_type": "llama",
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 48,
    "vocab_size": len(TOKENS),
    "max_position_embeddings": 300,
    "rms_norm_eps": 0.01,
    "rope_theta": 500.0,
    "tie_word_embeddings": False,
    "eos_token_id": 1,
}
GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    r"self_attn.(.)_proj": r"attn_\1",
    r"mlp.(\w+)_proj": r"ffn_\1",
}


def tokenizer():
    made = Tokenizer(models.BPE({token: i for i, token in enumerate(TOKENS)}, MERGES))
    made.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    made.decoder = decoders.ByteLevel()
    made.add_special_tokens(SPECIAL)
    return made


def any_q6_k(shape):
    """The gguf package can only decode this type, so these are random bytes with a modest scale."""
    groups = np.random.default_rng(shape).integers(
        256, size=(shape[0], shape[1] // 256, 210), dtype="u1"
    )
    groups[:, :, 208:].view(np.float16)[:] = 4e-5
    return groups.reshape(shape[0], -1)


class Tiny:
    """Its `weights` have the names, and the order of rows, of the transformers library."""

    def __init__(self, **changes):
        self.settings = s = SETTINGS | changes
        width, hidden = s["hidden_size"], s["intermediate_size"]
        queries, keys = (s[f"num_{x}_heads"] * s["head_dim"] for x in ("attention", "key_value"))
        layer = {
            "input_layernorm": (width,),
            "self_attn.q_proj": (queries, width),
            "self_attn.k_proj": (keys, width),
            "self_attn.v_proj": (keys, width),
            "self_attn.o_proj": (width, queries),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (hidden, width),
            "mlp.up_proj": (hidden, width),
            "mlp.down_proj": (width, hidden),
        }
        shapes = {"model.embed_tokens": (len(TOKENS), width), "model.norm": (width,)}
        shapes |= {f"model.layers.{i}.{k}": shape for i in range(2) for k, shape in layer.items()}
        if not s["tie_word_embeddings"]:
            shapes["lm_head"] = len(TOKENS), width
        rng, self.weights = np.random.default_rng(0), {}
        for name, shape in shapes.items():
            noise = rng.standard_normal(shape, np.float32) / shape[-1] ** 0.5
            self.weights[f"{name}.weight"] = noise + (len(shape) == 1)

    def write_folder(self, folder, dtype=np.float32, shards=1):
        """Rounds `weights` to what the folder holds."""
        stored = {name: array.astype(dtype) for name, array in self.weights.items()}
        self.weights = {name: array.astype(np.float32) for name, array in stored.items()}
        files = [f"model-{i}.safetensors" for i in range(shards)]
        places = dict(zip(stored, cycle(files if shards > 1 else ["model.safetensors"])))
        for file in set(places.values()):
            save_file(
                {name: stored[name] for name in stored if places[name] == file}, folder / file
            )
        if shards > 1:
            (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
        (folder / "config.json").write_text(json.dumps(self.settings))
        tokenizer().save(str(folder / "tokenizer.json"))
        chat = {"chat_template": TEMPLATE, "bos_token": {"content": "<s>"}, "eos_token": "</s>"}
        (folder / "tokenizer_config.json").write_text(json.dumps(chat))
        return folder

    def write_gguf(self, folder, types=("F32",), fields=None):
        """Matrices take the types in turn, and `weights` is rounded to them. None drops a field."""
        writer, types = gguf.GGUFWriter(folder / "tiny.gguf", "llama"), cycle(types)
        writer.kv_data[0].clear()
        for key, value in (self.gguf_fields() | (fields or {})).items():
            if value is not None:
                kind = gguf.GGUFValueType.get_type(value)
                is_count = kind == gguf.GGUFValueType.INT32
                writer.add_key_value(key, value, gguf.GGUFValueType.UINT32 if is_count else kind)
        for name, array in self.weights.items():
            kind = gguf.GGMLQuantizationType[next(types) if array.ndim == 2 else "F32"]
            stored = any_q6_k(array.shape) if kind.name == "Q6_K" else gguf.quantize(array, kind)
            self.weights[name] = gguf.dequantize(stored, kind)
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                rows = np.arange(len(stored)).reshape(-1, 2, self.settings["head_dim"] // 2)
                stored = stored[rows.swapaxes(1, 2).ravel()]
            for pattern, replacement in GGUF_NAMES.items():
                name = re.sub(pattern, replacement, name)
            writer.add_tensor(name, stored, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return folder / "tiny.gguf"

    def gguf_fields(self):
        s = self.settings
        return {
            "general.architecture": "llama",
            "llama.block_count": s["num_hidden_layers"],
            "llama.context_length": s["max_position_embeddings"],
            "llama.embedding_length": s["hidden_size"],
            "llama.feed_forward_length": s["intermediate_size"],
            "llama.attention.head_count": s["num_attention_heads"],
            "llama.attention.head_count_kv": s["num_key_value_heads"],
            "llama.attention.key_length": s["head_dim"],
            "llama.attention.layer_norm_rms_epsilon": s["rms_norm_eps"],
            "llama.rope.freq_base": s["rope_theta"],
            "tokenizer.chat_template": TEMPLATE,
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.pre": "smollm",
            "tokenizer.ggml.tokens": TOKENS,
            "tokenizer.ggml.token_type": [3 if token in SPECIAL else 1 for token in TOKENS],
            "tokenizer.ggml.merges": [" ".join(merge) for merge in MERGES],
            "tokenizer.ggml.bos_token_id": 0,
            "tokenizer.ggml.eos_token_id": 1,
        }
