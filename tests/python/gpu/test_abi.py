"""Our declarations of NVIDIA's libraries against NVIDIA's headers, where those are installed."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from tilewright import _nvrtc

SOURCES = Path(__file__).parents[3] / "src"

# Two types are passed alike if they have one size and, as pointers, lead to such types or to void.
COMPARISON = """
#include <type_traits>
template <class A, class B> constexpr bool alike() {
    using namespace std;
    if constexpr (is_void_v<A> || is_void_v<B>) {
        return true;
    } else if constexpr (is_pointer_v<A> && is_pointer_v<B>) {
        return alike<remove_pointer_t<A>, remove_pointer_t<B>>();
    } else {
        return sizeof(A) == sizeof(B) && is_pointer_v<A> == is_pointer_v<B>;
    }
}
template <class R, class... A, class... B> constexpr bool same(R (*)(A...), int (*)(B...)) {
    return alike<R, int>() && (alike<A, B>() && ...);
}
#define COMPARE(name, ...) static_assert(same(name, (int (*)(__VA_ARGS__))0), #name);
"""


def folder_of(header):
    libraries = [*os.fsdecode(_nvrtc.directories()).split(":"), "/usr/local/cuda/lib64"]
    folders = [Path(library).parent / "include" for library in libraries]
    found = [folder for folder in folders if (folder / header).exists()]
    if not found or not shutil.which("g++"):
        pytest.skip(f"it needs {header} and g++")
    return found[0]


@pytest.mark.parametrize(("theirs", "ours"), [("cuda.h", "driver"), ("nvrtc.h", "nvrtc")])
def test_functions_and_constants(theirs, ours):
    header = SOURCES / "cuda" / "runtime" / f"{ours}.h"
    constants = re.findall(r"TW_(CU\w+) =", header.read_text().replace("TW_CUDA_RUNTIME", ""))
    source = "\n".join(
        [
            f"#include <{theirs}>",
            "#define _Noreturn",
            f'#include "{header}"',
            COMPARISON,
            f"TW_{ours.upper()}_FUNCTIONS(COMPARE)",
            *(f"static_assert(int({name}) == TW_{name});" for name in constants),
            # The header gives a function that has a newer version that version's name.
            "#define SPELLING(name) #name",
            "#define IS_NEWEST(name, ...) static_assert(sizeof #name == sizeof SPELLING(name));",
            f"TW_{ours.upper()}_FUNCTIONS(IS_NEWEST)",
        ]
    )
    command = (
        "g++",
        "-std=c++17",
        "-fsyntax-only",
        "-I",
        SOURCES,
        "-I",
        folder_of(theirs),
        "-xc++",
        "-",
    )
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
