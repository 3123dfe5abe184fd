"""Reads a model from a GGUF file. Its tensors stay in the file's memory map."""

import struct

import gguf
import numpy as np
from gguf import GGUFValueType as ValueType
from llama_config import Config
from llama_errors import Refusal, refusing, require
from llama_vocabulary import chat_from
from llama_weights import Tensor

# These stay arrays, which take a fraction of a list's memory.
VOCABULARY = {f"tokenizer.ggml.{name}" for name in ("tokens", "token_type", "merges")}


class Reader(gguf.GGUFReader):
    """Reads each list whole. GGUFReader makes arrays for each item, which for a vocabulary takes
    seconds, and more memory than a small model."""

    def _get_field_parts(self, start, raw_type):
        require("the byte order", self.endianess.name, "LITTLE")
        if raw_type != ValueType.ARRAY:
            return super()._get_field_parts(start, raw_type)
        data = memoryview(self.data)
        item_type, count = struct.unpack_from("<IQ", data, start)
        offset = start + 12
        if item_type == ValueType.STRING:
            items = np.empty(count, np.dtypes.StringDType())
            for i in range(count):
                [length] = struct.unpack_from("<Q", data, offset)
                offset += 8 + length
                items[i] = str(data[offset - length : offset], "utf-8")
        else:
            items = np.frombuffer(data, self.gguf_scalar_to_np[item_type], count, offset)
            offset += items.nbytes
        return offset - start, [items], [0], [ValueType.ARRAY]


def read_gguf(path):
    """Gives the Config, the tensors and the Chat."""
    with refusing(f"cannot read {path}"), path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise Refusal(f"{path} is not a GGUF file")
    with refusing(f"{path} is truncated or damaged"):
        reader = Reader(path)
        fields = {
            name: field.parts[-1] if name in VOCABULARY else field.contents()
            for name, field in reader.fields.items()
        }
    tensors = {
        tensor.name: Tensor(tensor.tensor_type, np.asarray(tensor.data).view(np.uint8))
        for tensor in reader.tensors
    }
    with refusing(path):
        return config_from(fields), tensors, chat_from(fields)


def config_from(fields):
    require("the number of files in the model", fields.get("split.count") or 1, 1)
    require("the architecture", fields["general.architecture"], "llama")
    require("the number of experts", fields.get("llama.expert_count", 0), 0)
    require("the RoPE scaling", fields.get("llama.rope.scaling.type", "none"), "none")
    for key in ("llama.rope.scaling.factor", "llama.rope.scale_linear"):
        require(key, fields.get(key) or 1, 1)
    width, heads = fields["llama.embedding_length"], fields["llama.attention.head_count"]
    head_size = fields.get("llama.attention.key_length") or width // heads
    for key in ("llama.attention.value_length", "llama.rope.dimension_count"):
        require(key, fields.get(key, head_size), head_size)
    return Config(
        layers=fields["llama.block_count"],
        width=width,
        hidden_width=fields["llama.feed_forward_length"],
        heads=heads,
        key_heads=fields.get("llama.attention.head_count_kv", heads),
        head_size=head_size,
        vocabulary=len(fields["tokenizer.ggml.tokens"]),
        context=fields["llama.context_length"],
        epsilon=fields["llama.attention.layer_norm_rms_epsilon"],
        rotates_neighbours=True,  # the rows of Q and K were permuted to make it so
        rope_base=fields.get("llama.rope.freq_base", 10000.0),
    )
