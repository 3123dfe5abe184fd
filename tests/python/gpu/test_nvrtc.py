"""The real NVRTC must take the emitted source, and make good code of it."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from differential import pypto_generator
from differential.cutile_generator import random_kernel, random_large_product
from tilewright import _native

from . import example_launches
from .fixtures import CAPABILITIES
from .programs import alignments_of, seeds

pytestmark = pytest.mark.usefixtures("real_nvrtc")

UNUSED_VARIABLE = {"#177-D:", "#550-D:"}


def compile_all(launches):
    """From IR text, alignments and a capability, under any key, to NVRTC's outputs."""

    def compiled(text, alignments, capability):
        _, source, kernels = _native.gpu_lowering(_native.parse(text), capability, alignments)
        cubin, ptx, log = _native.run_nvrtc(source, capability)
        assert cubin.startswith(b"\x7fELF") and f".target sm_{capability}\n" in ptx
        assert re.findall(r"\.entry (\w+)", ptx) == [name for name, *_ in kernels]
        assert set(re.findall(r"warning (\S+)", log)) <= UNUSED_VARIABLE, log
        return SimpleNamespace(ptx=ptx, log=log, kernels=kernels)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        futures = {launch: pool.submit(compiled, *launch) for launch in set(launches.values())}
    return {key: futures[launch].result() for key, launch in launches.items()}


@pytest.fixture(scope="module")
def examples(real_nvrtc):
    """By title and capability."""
    command = "-m", "tilewright", "run", "--target", "interp", example_launches.__file__
    said = subprocess.run([sys.executable, *command], stdout=subprocess.PIPE, check=True).stdout
    return compile_all(
        {
            (title, capability): (text, bytes.fromhex(alignments), capability)
            for title, (text, alignments) in json.loads(said.splitlines()[-1]).items()
            for capability in CAPABILITIES
        }
    )


def test_every_example_compiles(examples):
    scripts = {path.stem for path in example_launches.SCRIPTS}
    assert {title.partition(":")[0] for title, _ in examples} > scripts > {"cutile_matmul"}


@pytest.mark.parametrize("capability", CAPABILITIES)
@pytest.mark.parametrize("title", ["matmul", "attention", "causal attention"])
def test_products_use_tensor_cores_and_do_not_spill(examples, title, capability):
    made = examples[f"float16 {title}", capability]
    assert "mma.sync.aligned" in made.ptx and "ldmatrix" in made.ptx
    assert ("cp.async.cg" in made.ptx) == (capability >= 80)
    assert " 0 bytes stack frame, 0 bytes spill stores" in made.log
    [(*_, workspace_bytes)] = made.kernels
    assert workspace_bytes == 0


@pytest.mark.parametrize("script", ["cutile_softmax", "cutile_layer_norm", "pypto_layer_norm"])
def test_rows_move_16_bytes_at_a_time_and_are_reduced_by_shuffles(examples, script):
    [ptx] = [m.ptx for (title, sm), m in examples.items() if script in title and sm == 90]
    accesses = set(re.findall(r"\b(ld|st)\.global\S*?(\.v\d|)\.[a-z](\d+)\s", ptx))
    assert {kind for kind, *_ in accesses} == {"ld", "st"}
    assert {tuple(width) for _, *width in accesses} <= {(".v4", "32"), (".v2", "64")}
    assert "shfl.sync.bfly" in ptx


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: random_kernel(seed).program(),
        lambda seed: random_large_product(seed).program(),
        pypto_generator.random_program,
    ],
    ids=["kernels", "products", "pypto"],
)
def test_random_programs_compile(make):
    programs = {seed: make(seed) for seed in seeds(range(4, 8))}
    launches = {
        seed: (
            str(program.function),
            alignments_of(program),
            CAPABILITIES[seed % len(CAPABILITIES)],
        )
        for seed, program in programs.items()
    }
    assert compile_all(launches).keys() == programs.keys()
