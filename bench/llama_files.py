"""The benchmark's model as GGUF files, which are made once in build/."""

import json
from functools import cache
from pathlib import Path

import gguf
import llama_peer
from llama_folder import fetch_folder, read_folder

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GGUF_FOLDER = Path(__file__).parent.parent / "build" / "gguf"
FILE_TYPES = {
    "float32": gguf.LlamaFileType.ALL_F32,
    "float16": gguf.LlamaFileType.MOSTLY_F16,
    "Q8_0": gguf.LlamaFileType.MOSTLY_Q8_0,
    "Q4_0": gguf.LlamaFileType.MOSTLY_Q4_0,
}


@cache
def model_folder():
    return fetch_folder(MODEL)


def gguf_file(form):
    path = GGUF_FOLDER / f"{Path(MODEL).name}-{form}.gguf"
    if not path.exists():
        GGUF_FOLDER.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        if form == "float32":
            write_float32(unfinished)
        else:
            llama_peer.quantise(gguf_file("float32"), unfinished, FILE_TYPES[form])
        unfinished.rename(path)
    return path


def write_float32(path):
    config, tensors, _ = read_folder(model_folder())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(FILE_TYPES["float32"])
    writer.add_block_count(config.layers)
    writer.add_context_length(config.context)
    writer.add_embedding_length(config.width)
    writer.add_feed_forward_length(config.hidden_width)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.key_heads)
    writer.add_layer_norm_rms_eps(config.epsilon)
    writer.add_rope_freq_base(config.rope_base)
    add_vocabulary(writer)
    for name, tensor in tensors.items():
        array = tensor.floats()
        if name.endswith(("attn_q.weight", "attn_k.weight")):  # llama.cpp rotates neighbours
            halves = array.reshape(-1, 2, config.head_size // 2, config.width)
            array = halves.swapaxes(1, 2).reshape(array.shape)
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_vocabulary(writer):
    tokenizer = json.loads((model_folder() / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    types = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        types[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    gguf.SpecialVocab(model_folder(), load_merges=True).add_to_gguf(writer, quiet=True)
