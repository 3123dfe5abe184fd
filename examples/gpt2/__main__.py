"""Continues a text with GPT-2, all of whose arithmetic is in tile kernels.

pip install huggingface_hub safetensors tokenizers
tilewright run examples/gpt2 "A compiler is"
"""

import argparse
import time
from pathlib import Path

from gpt2_model import GPT2
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

FILES = ["config.json", "model.safetensors", "tokenizer.json"]

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("prompt")
parser.add_argument(
    "--model", default="distilbert/distilgpt2", help="a folder, or a name on the Hub"
)
parser.add_argument("--tokens", type=int, default=40, help="how many to add")
options = parser.parse_args()

folder = options.model
if not Path(folder).is_dir():
    folder = snapshot_download(folder, allow_patterns=FILES)
model, tokenizer = GPT2(folder), Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
prompt = tokenizer.encode(options.prompt).ids

list(model.generate(prompt, 2))  # compiles the kernels
start = time.perf_counter()
added = list(model.generate(prompt, options.tokens))
seconds = time.perf_counter() - start
print(tokenizer.decode(prompt + added))
print(f"\n{len(added) / seconds:.0f} tokens a second")
