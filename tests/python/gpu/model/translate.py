"""Compiles CUDA source for the host. Only its asm statements change, into calls of the model."""

import re
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
COMPILER = "g++"
_COMMON = [COMPILER, "-std=c++17", "-fPIC", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]
_WATCHED = [
    "-fsanitize=thread",
    "--param=tsan-distinguish-volatile=1",
    "--param=tsan-instrument-func-entry-exit=0",
]

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_ASM = re.compile(rf"{_STRING}|\basm\b(?: volatile)?\s*\(((?:{_STRING}|[^;\"])*)\);")
_OPERAND = re.compile(r'"[+=]?(?:"\s*")?([a-z])"\s*\(')


def _run(*command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def build_model(directory):
    sources = sorted(HERE.glob("*.cpp"))
    whole = "".join(f'#include "{source}"\n' for source in sources)
    library = directory / "model.so"
    _run(*_COMMON, "-O1", "-shared", "-Wl,-Bsymbolic", "-xc++", "-", "-o", library, text=whole)
    return library


def _as_call(statement):
    if statement[1] is None:
        return statement[0]
    instruction, *lists = statement[1].split(":")[:3]
    operands = [_OPERAND.sub(r"operand<'\1'>(", found) for found in lists if found.strip()]
    return f"ptx({', '.join([instruction, *operands])});"


def _entries(source):
    for threads, name in re.findall(r"__launch_bounds__\((\d+)[^)]*\)\s+(\w+)\(", source):
        yield f'extern "C" void enter_{name}(const void *bytes) {{ enter({name}, bytes); }}\n'
        yield f'extern "C" const int about_{name}[] = {{{threads}, size_of_arguments({name})}};\n'


def build_module(source, capability, model, path):
    """A shared library with `enter_K` and `about_K` for each kernel K."""
    prefix = ["-include", HERE / "builtins.hpp", f"-D__CUDA_ARCH__={capability}0"]
    expanded = _run(*_COMMON, "-E", "-P", *prefix, "-xc++", "-", text=source)
    text = _ASM.sub(_as_call, expanded) + "".join(_entries(source))
    flags = ["-w", "-ffp-contract=off", "-frounding-math", "-fno-exceptions", "-pipe", *_WATCHED]
    code = path.with_suffix(".o")
    _run(*_COMMON, *flags, "-c", "-xc++-cpp-output", "-", "-o", code, text=text)
    _run("gcc", "-shared", "-Wl,-Bsymbolic", code, model, "-lm", "-o", path)
