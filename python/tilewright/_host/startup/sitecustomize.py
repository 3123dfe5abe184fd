"""Activates Tilewright in every Python process under `tilewright run`, by way of PYTHONPATH."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]

# A subprocess may be some other Python, which has no Tilewright.
if find_spec("tilewright"):
    import_module("tilewright").install()
    import_module("tilewright._host.tracebacks").install()
    if "TILEWRIGHT_TOOL" in os.environ:
        import_module("tilewright._debugger.command").start(os.environ["TILEWRIGHT_TOOL"])
    elif "TILEWRIGHT_PROFILE" in os.environ:
        import_module("tilewright._profiler.command").start(os.environ["TILEWRIGHT_PROFILE"])
    if "TILEWRIGHT_DUMP" in os.environ:
        import_module("tilewright._dump").start(os.environ["TILEWRIGHT_DUMP"])

# Hand over to the sitecustomize that this one hides. If there is none, `site` ignores the error.
del sys.modules["sitecustomize"]
import_module("sitecustomize")
