"""The sizes and settings of a model, whichever kind of file they came from."""

from dataclasses import dataclass, fields

from llama_errors import Refusal


@dataclass(frozen=True)
class Config:
    layers: int
    width: int
    hidden_width: int
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int
    context: int
    epsilon: float
    # RoPE turns pairs of a head's elements: neighbours, or else one from each half.
    rotates_neighbours: bool
    rope_base: float
    # Llama 3's factor, low and high frequency factors, and original context.
    rope_scaling: tuple = (1.0, 1.0, 4.0, 8192.0)

    def __post_init__(self):
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int and not (isinstance(value, int) and value > 0):
                raise Refusal(f"the model's {field.name} is {value}, not a positive integer")
        if self.heads % self.key_heads:
            raise Refusal(f"{self.heads} query heads cannot share {self.key_heads} key heads")
        if self.head_size % 2:
            raise Refusal(f"RoPE needs an even head size, not {self.head_size}")

    @property
    def query_width(self):
        return self.heads * self.head_size

    @property
    def key_width(self):
        return self.key_heads * self.head_size
