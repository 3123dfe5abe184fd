"""Runs the differential tests' programs on a GPU, against the interpreter."""

import math
import os
import random
import textwrap

import numpy as np
from differential import pypto_generator
from differential.cutile_generator import random_kernel, random_large_product
from differential.cutile_program import Kernel
from differential.harness import Program, require_no_fault
from differential.memory import bind, dense_view, numpy_dtype, small_integers
from tilewright import _native

MARGIN_BYTES = 32  # which keeps an array aligned for vectors
RANDOM_PROGRAMS = {
    "kernels": lambda seed: random_kernel(seed).program(),
    "products": lambda seed: random_large_product(seed).program(),
    "pypto": pypto_generator.random_program,
}


def run_on(gpu, program):
    # A function keeps the driver that it first met, so each run has a copy.
    [executable] = _native.compile(_native.parse(str(program.function)), target="interp")
    buffers = [buffer.copy() for buffer in program.buffers]
    with gpu.holding(*bind(program.arguments, buffers)) as arguments:
        executable(*arguments)
    return buffers


def alignments_of(program):
    seen = []
    _native.watch_launches(lambda name, function, alignments: seen.append(alignments))
    try:
        program.interpret(program.function)
    finally:
        _native.watch_launches(None)
    return seen[0]


def fault_on(gpu, program):
    try:
        fault = program.difference(run_on(gpu, program))
    except (_native.Error, RuntimeError) as error:
        fault = error
    return fault and f"on sm_{gpu.capability}: {fault}"


def check_on(gpu, *programs):
    require_no_fault(programs, [fault_on(gpu, program) for program in programs])


def seeds(usual):
    """TILEWRIGHT_TEST_SEEDS=FIRST:LAST asks for others."""
    if asked := os.environ.get("TILEWRIGHT_TEST_SEEDS"):
        first, last = map(int, asked.split(":"))
        return range(first, last + 1)
    return usual


def _data(specifications):
    """Each is a shape, perhaps after a dtype, or a number. Arrays hold small integers."""
    buffers, arguments = [], []
    for given in specifications:
        if not isinstance(given, tuple):
            arguments.append(given)
            continue
        name, *shape = given if given and isinstance(given[0], str) else ("float32", *given)
        dtype = numpy_dtype(name)
        margin = MARGIN_BYTES // dtype.itemsize
        arguments.append(dense_view(len(buffers), shape, margin))
        count = math.prod(shape) + 2 * margin
        buffers.append(small_integers(random.Random(len(buffers)), dtype, count))
    return buffers, arguments


def cutile_program(grid, body, **specifications):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    source = f"@ct.kernel\ndef kernel({', '.join(specifications)}):\n{body}\n"
    return Kernel("a kernel", source, grid, *_data(specifications.values())).program()


def ir_program(text, *specifications):
    text = f"tilewright 1\n{textwrap.dedent(text).strip()}\n"
    return Program("a function", text, _native.parse(text), *_data(specifications))


def with_data(program, index, values):
    program.arguments[index].of(program.buffers)[...] = np.asarray(values)
    return program
