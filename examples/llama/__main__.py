"""Answers a prompt with a Llama-family model, all of whose arithmetic is in tile kernels.

pip install '.[llama]'
tilewright run examples/llama "What does a compiler do?" --weights Q8_0
"""

import argparse
import gc
import sys
from pathlib import Path

from llama_chat import Streamer
from llama_errors import Refusal, refusing
from llama_folder import fetch_folder, read_folder
from llama_gguf import read_gguf
from llama_model import Llama
from llama_weights import FORMS, Weights


def read_model(name):
    path = Path(name)
    if path.is_dir():
        return read_folder(path)
    if path.exists() or path.suffix == ".gguf":
        return read_gguf(path)
    return read_folder(fetch_folder(name))


def prepare(options):
    """Gives the model, the prompt's tokens and a Streamer."""
    config, tensors, chat = read_model(options.model)
    with refusing("the prompt cannot be tokenised"):
        prompt = chat.encode(options.prompt)
    if not prompt:
        raise Refusal("the prompt is empty")
    if len(prompt) > config.context:
        raise Refusal(f"the prompt has {len(prompt)} tokens, but the context is {config.context}")
    if max(prompt) >= config.vocabulary:
        raise Refusal(f"the tokenizer gives the token {max(prompt)}, which the model lacks")
    streamer = Streamer(chat, config.vocabulary)
    del chat  # a tokenizer's memory shows beside a small model's
    gc.collect()
    # The last token is never read back, and so needs no room.
    capacity = min(len(prompt) + options.tokens - 1, config.context)
    return Llama(config, Weights(config, tensors, options.weights), capacity), prompt, streamer


def main():
    parser = argparse.ArgumentParser("llama", description=__doc__.splitlines()[0])
    parser.add_argument("prompt")
    parser.add_argument(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="a name on the Hugging Face Hub, a folder or a GGUF file (default: %(default)s)",
    )
    parser.add_argument("--weights", choices=FORMS, help="convert them (default: as stored)")
    parser.add_argument("--tokens", type=int, default=256, help="the most to add (default: 256)")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")
    try:
        model, prompt, streamer = prepare(options)
        for text in streamer.stream(model.generate(prompt)):
            print(text, end="", flush=True)
    except (Refusal, MemoryError, BrokenPipeError) as error:
        sys.exit(f"llama: {error}")
    print()


if __name__ == "__main__":
    main()
