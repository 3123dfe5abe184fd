"""Prints the peak memory of the Llama example on a GGUF file, as a multiple of the file's size.

It leaves out the cache, and Python's own: what the process holds once its imports are done.
"""

import runpy
import sys
from argparse import Namespace
from pathlib import Path

import setting  # noqa: F401

ROOT = Path(__file__).parent.parent
PROMPT = (ROOT / "LICENSE").read_text()[:1500]  # more tokens than one batch


def status_bytes(name):
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0])


prepare = runpy.run_path(ROOT / "examples/llama/__main__.py")["prepare"]
path, pythons_own = Path(sys.argv[1]), status_bytes("VmRSS")
model, prompt, streamer = prepare(Namespace(prompt=PROMPT, model=path, weights=None, tokens=8))
list(streamer.stream(model.generate(prompt)))
print((status_bytes("VmHWM") - pythons_own - model.cache.nbytes) / path.stat().st_size)
