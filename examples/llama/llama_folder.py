"""Reads a model from a folder of the transformers library."""

import json
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
from llama_chat import Chat
from llama_config import Config
from llama_errors import Refusal, refusing, require
from llama_weights import FLOATS, Tensor
from safetensors import safe_open
from tokenizers import Tokenizer

FILES = ["*.json", "model*.safetensors", "chat_template.jinja"]
TYPES = {np.dtype(dtype).name: type_ for type_, dtype in FLOATS.items()}
LLAMA3_SCALING = "factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"


def fetch_folder(name):
    with refusing(f"{name} is no file or folder, and cannot be fetched from the Hub"):
        # An unsupported model is refused before its weights are downloaded.
        config_from(read_json(Path(huggingface_hub.hf_hub_download(name, "config.json"))))
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=FILES))


def read_folder(folder):
    """Gives the Config, the tensors and the Chat."""
    settings = read_json(folder / "config.json")
    with refusing(folder / "config.json"):
        config = config_from(settings)
    tensors = read_tensors(folder, config)
    if settings.get("tie_word_embeddings"):
        tensors.pop("output.weight", None)
    elif "output.weight" not in tensors:
        raise Refusal("the tensor lm_head.weight is missing, and the embeddings are not tied")
    with refusing(f"cannot read the tokenizer's settings in {folder}"):
        return config, tensors, read_chat(folder, settings)


def read_json(path, is_optional=False):
    with refusing(f"cannot read {path}"):
        return {} if is_optional and not path.exists() else json.loads(path.read_bytes())


def config_from(settings):
    require("the architecture", settings["model_type"], "llama")
    require("hidden_act", settings.get("hidden_act", "silu"), "silu")
    for option in ("attention_bias", "mlp_bias", "quantization_config", "rope_interleaved"):
        if settings.get(option):
            raise Refusal(f"the option {option} is not supported")
    rope = settings | (settings.get("rope_parameters") or settings.get("rope_scaling") or {})
    scaling = rope.get("rope_type", rope.get("type", "default"))
    require("the RoPE scaling", scaling, "default", "llama3")
    require("partial_rotary_factor", rope.get("partial_rotary_factor", 1), 1)
    width, heads = settings["hidden_size"], settings["num_attention_heads"]
    return Config(
        layers=settings["num_hidden_layers"],
        width=width,
        hidden_width=settings["intermediate_size"],
        heads=heads,
        key_heads=settings.get("num_key_value_heads") or heads,
        head_size=settings.get("head_dim") or width // heads,
        vocabulary=settings["vocab_size"],
        context=settings["max_position_embeddings"],
        epsilon=float(settings["rms_norm_eps"]),
        rotates_neighbours=False,
        rope_base=float(rope.get("rope_theta", 10000)),
        rope_scaling=tuple(float(rope[key]) for key in LLAMA3_SCALING)
        if scaling == "llama3"
        else Config.rope_scaling,
    )


def read_tensors(folder, config):
    index = read_json(folder / "model.safetensors.index.json", is_optional=True)
    shards = sorted(set(index.get("weight_map", {}).values())) or ["model.safetensors"]
    names, tensors = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.layers), {}
    for path in (folder / shard for shard in shards):
        # A memory map would keep the file resident beside the copies that the library makes.
        with refusing(f"cannot read {path}"), safe_open(path, "numpy", backend="pread") as file:
            for name in file.offset_keys():
                if name.endswith("rotary_emb.inv_freq"):  # older files hold this derived table
                    continue
                array = file.get_tensor(name)
                require(f"the type of {name}", array.dtype.name, *TYPES)
                tensor = Tensor(TYPES[array.dtype.name], array.view(np.uint8))
                tensors[names.get_name(name, (".weight", ".bias")) or name] = tensor
    return tensors


def read_chat(folder, model_settings):
    with refusing(f"cannot read {folder / 'tokenizer.json'}"):
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    if tokenizer.decoder is None:
        raise Refusal("the tokenizer has no decoder")
    tokenizer.no_truncation()
    tokenizer.no_padding()
    settings = read_json(folder / "tokenizer_config.json", is_optional=True)
    template = settings.get("chat_template")
    if (path := folder / "chat_template.jinja").exists():
        template = path.read_text("utf-8")
    marks = (settings.get(key) or "" for key in ("bos_token", "eos_token"))
    bos, eos = (mark["content"] if isinstance(mark, dict) else mark for mark in marks)
    generation = model_settings | read_json(folder / "generation_config.json", is_optional=True)
    stops = {tokenizer.token_to_id(eos), *np.ravel(generation.get("eos_token_id")).tolist()}
    return Chat(tokenizer, template, bos, eos, stops - {None})
