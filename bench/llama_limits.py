"""How exact the Llama example is, and how much memory it takes."""

from functools import partial

import numpy as np
import torch
from cost_cases import number_from
from llama_cases import PROMPT_TOKENS, load, peers
from llama_files import FILE_TYPES, gguf_file, model_folder
from method import Limit

PERPLEXITY_TOKENS = 2048


def logits_error():
    from transformers import LlamaForCausalLM

    model, tokens = load("float32", PROMPT_TOKENS)
    reference = LlamaForCausalLM.from_pretrained(model_folder(), dtype=torch.float32)
    with torch.inference_mode():
        theirs = reference(torch.tensor([tokens])).logits[0].numpy()
    ours = model.read(tokens, kept=len(tokens))
    return 1e6 * np.abs(ours - theirs).max() / np.abs(theirs).max()


def perplexity(logits, tokens):
    loss = torch.nn.functional.cross_entropy(torch.tensor(logits[:-1]), torch.tensor(tokens[1:]))
    return loss.exp().item()


def perplexity_gap(form):
    model, tokens = load(form, PERPLEXITY_TOKENS)
    peer = peers(form, len(tokens))["llama.cpp"]
    peer.decode(tokens, 0, kept=len(tokens))
    theirs = perplexity(peer.logits(len(tokens)), tokens)
    return 100 * abs(perplexity(model.read(tokens, kept=len(tokens)), tokens) / theirs - 1)


def memory_over_file(form):
    return number_from("llama_memory.py", gguf_file(form))


LIMITS = [
    Limit(
        "llama float32, logits against transformers', millionths of the largest",
        logits_error,
        at_most=20,
    ),
    *(
        Limit(
            f"llama {form}, perplexity against llama.cpp's, per cent",
            partial(perplexity_gap, form),
            at_most=1,
        )
        for form in ["float16", "Q8_0", "Q4_0"]
    ),
    *(
        Limit(
            f"llama {form}, peak memory less the cache and Python's own, over the file",
            partial(memory_over_file, form),
            at_most=1.3,
        )
        for form in FILE_TYPES
    ),
]
