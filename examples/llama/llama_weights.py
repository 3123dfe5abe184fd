"""Checks a model's tensors, and views them as the kernels take them. Names are GGUF's."""

from types import SimpleNamespace
from typing import NamedTuple

import gguf
import ml_dtypes
import numpy as np
from gguf import GGMLQuantizationType as Type
from llama_errors import Refusal, refusing
from llama_products import GROUP, SUPER_GROUP

FORMS = {"float32": Type.F32, "float16": Type.F16, "Q8_0": Type.Q8_0, "Q4_0": Type.Q4_0}
FLOATS = {Type.F32: np.float32, Type.F16: np.float16, Type.BF16: ml_dtypes.bfloat16}
# A group's bytes are so many float16 numbers (its scale, and perhaps a minimum), then its values.
GROUPS = {Type.Q8_0: (1, np.int8), Type.Q4_0: (1, np.uint8), Type.Q4_1: (2, np.uint8)}
SUPPORTED = [*FLOATS, *GROUPS, Type.Q6_K]


class Tensor(NamedTuple):
    type: Type
    data: np.ndarray  # of bytes

    @property
    def shape(self):
        return gguf.quant_shape_from_byte_shape(self.data.shape, self.type)

    def floats(self):
        return gguf.dequantize(self.data, self.type)

    def converted(self, target):
        # A few rows at a time, so that no large matrix is ever whole in float32.
        data = np.empty(gguf.quant_shape_to_byte_shape(self.shape, target), np.uint8)
        for start in range(0, len(data), 256):
            rows = gguf.dequantize(self.data[start : start + 256], self.type)
            data[start : start + 256] = gguf.quantize(rows, target).view(np.uint8)
        return Tensor(target, data)

    def views(self):
        """The tuple that llama_products.py describes. Nothing is copied."""
        if self.type in FLOATS:
            return (self.data.view(FLOATS[self.type]),)
        if self.type == Type.Q6_K:
            groups = self.data.reshape(len(self.data), self.shape[1] // SUPER_GROUP, -1)
            low, high, small, scales = np.split(groups, [128, 192, 208], 2)
            return low, high, small.view(np.int8), scales.view(np.float16)[:, :, 0]
        count, dtype = GROUPS[self.type]
        groups = self.data.reshape(len(self.data), self.shape[1] // GROUP, -1)
        numbers = groups[:, :, : 2 * count].view(np.float16)
        return groups[:, :, 2 * count :].view(dtype), *np.moveaxis(numbers, 2, 0)


def layer_shapes(config):
    return {
        "attn_norm": (config.width,),
        "attn_q": (config.query_width, config.width),
        "attn_k": (config.key_width, config.width),
        "attn_v": (config.key_width, config.width),
        "attn_output": (config.width, config.query_width),
        "ffn_norm": (config.width,),
        "ffn_gate": (config.hidden_width, config.width),
        "ffn_up": (config.hidden_width, config.width),
        "ffn_down": (config.width, config.hidden_width),
    }


class Weights:
    """`tensors` maps names to Tensors, and is emptied. Matrices are converted to any `form`."""

    def __init__(self, config, tensors, form=None):
        self._tensors, self.matrices = tensors, []
        target = FORMS.get(form)
        # As in llama.cpp, since four bits are too few for the logits.
        output_target = Type.Q8_0 if target == Type.Q4_0 else target
        table = config.vocabulary, config.width
        if "output.weight" in tensors:
            self.embedding = self._take("token_embd", table, target)
            self.output = self._take("output", table, output_target)
        else:
            self.embedding = self.output = self._take("token_embd", table, output_target)
        self.output_norm = self._take("output_norm", (config.width,))
        self.rope_divisors = np.ones(config.head_size // 2, np.float32)
        if "rope_freqs.weight" in tensors:
            self.rope_divisors = self._take("rope_freqs", self.rope_divisors.shape)
        shapes = layer_shapes(config).items()
        self.layers = [
            SimpleNamespace(
                **{part: self._take(f"blk.{i}.{part}", s, target) for part, s in shapes}
            )
            for i in range(config.layers)
        ]
        if tensors:
            raise Refusal(f"the tensor {min(tensors)} is not supported: a plain Llama has none")

    def _take(self, name, shape, target=None):
        tensor = self._tensors.pop(f"{name}.weight", None)
        if tensor is None:
            raise Refusal(f"the tensor {name}.weight is missing")
        if tensor.shape != shape:
            raise Refusal(f"{name} has the shape {tensor.shape}, but the settings imply {shape}")
        with refusing(f"{name} cannot be converted from {tensor.type.name}"):
            if len(shape) == 1:
                return tensor.floats()
            if target not in (None, tensor.type):
                tensor = tensor.converted(target)
        if tensor.type not in SUPPORTED:
            supported = ", ".join(known.name for known in SUPPORTED)
            raise Refusal(
                f"{name} has the type {tensor.type.name}, which is not supported "
                f"(only {supported}); --weights converts a model as it is loaded"
            )
        self.matrices.append(tensor.views())
        return self.matrices[-1]
