"""From a prompt to tokens, and from tokens to a stream of text."""

from dataclasses import dataclass

import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment
from llama_errors import Refusal, refusing
from tokenizers import Tokenizer


@dataclass
class Chat:
    tokenizer: Tokenizer
    template: str | None  # a model without one continues the prompt
    bos_token: str
    eos_token: str
    stops: set[int]

    def encode(self, prompt):
        if not self.template:
            return self.tokenizer.encode(prompt).ids
        # The template is a program that came with the model.
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        with refusing("the chat template fails"):
            text = jinja.from_string(self.template).render(
                messages=[{"role": "user", "content": prompt}],
                add_generation_prompt=True,
                bos_token=self.bos_token,
                eos_token=self.eos_token,
            )
        return self.tokenizer.encode(text, add_special_tokens=False).ids


class Streamer:
    """Keeps only each token's spelling, which takes a tenth of a tokenizer's memory."""

    def __init__(self, chat, vocabulary):
        self.decoder, self.stops = chat.tokenizer.decoder, chat.stops
        self.pieces = np.zeros(vocabulary, np.dtypes.StringDType())
        added = chat.tokenizer.get_added_tokens_decoder()
        for token in range(vocabulary):
            if not (token in added and added[token].special):
                self.pieces[token] = chat.tokenizer.id_to_token(token) or ""

    def stream(self, tokens):
        """Yields the text of the tokens, up to the end of text."""
        seen, shown = ["."], 1  # some decoders drop a space from the start of a text
        for token in tokens:
            if token in self.stops:
                return
            if token >= len(self.pieces):  # the padding of their tile has won
                raise Refusal("the logits are not numbers, so the model is damaged")
            seen.append(self.pieces[token])
            text = self.decoder.decode(seen)
            if not text.endswith("\N{REPLACEMENT CHARACTER}"):  # else a character is unfinished
                yield text[shown:]
                shown = len(text)
