"""The GPT-2 example beside the transformers library, in PyTorch's eager mode."""

import functools

import torch
from gpt2_model import GPT2
from method import Case, Contest

MODEL = "distilbert/distilgpt2"
PROMPT_TOKENS, NEW_TOKENS = 256, 32


@functools.cache
def models():
    from huggingface_hub import snapshot_download
    from transformers import GPT2LMHeadModel

    folder = snapshot_download(MODEL, allow_patterns=["config.json", "model.safetensors"])
    return GPT2(folder), GPT2LMHeadModel.from_pretrained(folder).eval()


def prompt_contest():
    ours, theirs = models()
    prompt = torch.randint(50000, (PROMPT_TOKENS,))

    def with_kernels():
        ours.length = 0
        return ours.logits(prompt.numpy())

    peer = torch.inference_mode()(lambda: theirs(prompt[None], logits_to_keep=1).logits)
    return Contest(with_kernels, {"transformers": peer}, tolerance=1e-5)


def generation_contest():
    ours, theirs = models()
    prompt = torch.randint(50000, (16,))

    # A bare loop is quicker than the library's `generate`.
    @torch.inference_mode()
    def peer():
        tokens, cache, added = prompt[None], None, []
        for _ in range(NEW_TOKENS):
            output = theirs(tokens, cache=cache, logits_to_keep=1)
            tokens, cache = output.logits.argmax(-1), output.cache
            added.append(tokens.item())
        return added

    return Contest(
        lambda: list(ours.generate(prompt.numpy(), NEW_TOKENS)), {"transformers": peer}, tolerance=0
    )


CASES = [
    Case(f"GPT-2, a prompt of {PROMPT_TOKENS} tokens", 1.2, prompt_contest),
    Case(f"GPT-2, {NEW_TOKENS} new tokens", 1.2, generation_contest),
]
