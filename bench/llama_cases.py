"""The Llama example beside llama.cpp, on the same GGUF files.

They are measured in a process of their own, without PyTorch, whose OpenMP threads both sides would
otherwise share.
"""

from functools import partial
from pathlib import Path

import setting  # noqa: F401
from llama_files import gguf_file
from llama_gguf import read_gguf
from llama_model import Llama
from llama_peer import Peer
from llama_weights import Weights
from method import Case, Contest

TEXT = Path(__file__).parent.parent / "LICENSE"
PROMPT_TOKENS = 256
# Generating sees 64 earlier tokens on average, as in llama-bench's usual test.
EARLIER_TOKENS, NEW_TOKENS = 32, 64
# For a prompt, and for generating.
GOALS = {"float32": (1.25, 1.05), "float16": (1.25, 1.05), "Q8_0": (1.25, 1.0), "Q4_0": (1.0, 1.0)}
# llama.cpp's cache is always float16, and a rounding to int8 can go either way.
TOLERANCES = {"float32": 0.01, "float16": 0.01, "Q8_0": 0.1, "Q4_0": 0.1}


def load(form, count):
    """Our model, and the first tokens of the text."""
    config, tensors, chat = read_gguf(gguf_file(form))
    tokens = chat.tokenizer.encode(TEXT.read_text()).ids[:count]
    return Llama(config, Weights(config, tensors), count), tokens


def peers(form, count):
    return {
        "llama.cpp": Peer(gguf_file(form), count, flash_attention=False),
        "llama.cpp, flash attention": Peer(gguf_file(form), count, flash_attention=True),
    }


def prompt_contest(form):
    model, prompt = load(form, PROMPT_TOKENS)

    def theirs(peer):
        peer.forget_from(0)
        peer.decode(prompt, 0)
        return peer.logits()

    sides = {name: partial(theirs, peer) for name, peer in peers(form, len(prompt)).items()}
    return Contest(partial(model.read, prompt), sides, TOLERANCES[form], tokens=len(prompt))


def generation_contest(form):
    """Both sides are fed the text, so that they do the same work. Only ours also picks a token."""
    model, text = load(form, EARLIER_TOKENS + NEW_TOKENS)
    earlier, steps = text[:EARLIER_TOKENS], list(enumerate(text))[EARLIER_TOKENS:]

    def ours():
        for position, token in steps:
            model.step(token, position)
        return model.step_logits

    def theirs(peer):
        peer.forget_from(len(earlier))
        for position, token in steps:
            peer.decode([token], position)
        return peer.logits()

    model.read(earlier)
    sides = {}
    for name, peer in peers(form, len(text)).items():
        peer.decode(earlier, 0)
        sides[name] = partial(theirs, peer)
    weights = sum(array.nbytes for matrix in model.weights.matrices for array in matrix)
    cached = sum(model.cache[..., : position + 1, :].nbytes for position, _ in steps)
    read = len(steps) * weights + cached
    return Contest(ours, sides, TOLERANCES[form], bytes=read, tokens=len(steps))


CASES = [
    Case(f"llama {form}, {work}", goal, partial(contest, form))
    for form, goals in GOALS.items()
    for work, contest, goal in [
        (f"a prompt of {PROMPT_TOKENS}", prompt_contest, goals[0]),
        ("generating", generation_contest, goals[1]),
    ]
]
