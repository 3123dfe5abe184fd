"""Casts, directed rounding and flushing as the back end spells them, against the interpreter."""

import random

import numpy as np
import pytest
from differential.harness import INSTRUCTION_SETS, Program, check_compiled, check_passes
from differential.memory import dense_view, edge_values
from tilewright import _native

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COUNT = 4096
STORED = {
    **{f"f{bits}": f"float{bits}" for bits in (32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
INTEGERS = [name for name in STORED if name[0] != "f"]
TINY = ["f8e4m3", "f8e5m2", "f8e5m3", "f8e8m0", "f4e2m1"]
NARROW = ["f16", "bf16", "tf32", *TINY]
DIRECTED = ["zero", "down", "up"]


def numbers(dtype, seed):
    """Bit patterns of few digits, which make ties, and their neighbours, at every scale."""
    rng, dtype = np.random.default_rng(seed), np.dtype(STORED[dtype])
    unsigned, bits = f"u{dtype.itemsize}", 8 * dtype.itemsize
    patterns = np.frombuffer(rng.bytes(COUNT * dtype.itemsize), unsigned).copy()
    if dtype.kind == "f":
        scales = 2.0 ** rng.choice([-150, -130, -24, -15, -8, 0, 0, 7, 15, 31, 52, 63, 127], COUNT)
        moderate = (rng.standard_normal(COUNT) * scales).astype(dtype).view(unsigned)
        patterns = np.where(rng.random(COUNT) < 0.8, moderate, patterns)
    dropped = rng.integers(0, bits - 6, COUNT).astype(unsigned)
    patterns = (patterns >> dropped << dropped) + rng.integers(-1, 2, COUNT).astype(unsigned)
    values = patterns.view(dtype)
    if dtype.kind != "f":
        values = values >> (rng.integers(0, bits, COUNT) * rng.integers(0, 2, COUNT)).astype(dtype)
    values = np.where(rng.random(COUNT) < 0.2, rng.choice(edge_values(dtype), COUNT), values)
    return np.where(np.isnan(values), np.nan, values).astype(dtype) if dtype.kind == "f" else values


def program(source, *steps):
    """Each step is (op, dtype, whether to store it). They call the inputs %a, %b and %c."""
    inputs = [numbers(source, seed) for seed in range(3)]
    # Sums that cancel, wholly or nearly.
    inputs[1][:256] = -inputs[0][:256]
    inputs[2][256:1024] = -(inputs[0] * inputs[1])[256:1024]
    dtypes = [source] * 3
    lines = ["%zero = const : i64", f"%pad = const : {source}"]
    lines += [
        f"%{x} = load %p{i}, %zero, %pad : tile<{COUNT}x{source}>" for i, x in enumerate("abc")
    ]
    for i, (op, dtype, is_stored) in enumerate(steps):
        lines.append(f"%{i} = {op} : tile<{COUNT}x{dtype}>")
        if is_stored:
            stored = dtype if dtype in STORED else "f32"
            lines.append(f"%wide{i} = cast %{i} : tile<{COUNT}x{stored}>")
            lines.append(f"store %p{len(dtypes)}, %zero, %wide{i}")
            dtypes.append(stored)
    parameters = ", ".join(f"%p{i}: array<?x{t}> alias {i} unit 0" for i, t in enumerate(dtypes))
    text = "\n".join(["tilewright 1", f'function "steps" ({parameters}) {{', *lines, "}\n"])
    buffers = inputs + [np.zeros(COUNT, STORED[dtype]) for dtype in dtypes[3:]]
    views = [dense_view(i, (COUNT,), 0) for i in range(len(buffers))]
    return Program("steps", text, _native.parse(text), buffers, views)


def cast(to, rounding=None):
    return f"cast %a [rounding={rounding}]" if rounding else "cast %a", to, True


def rounded_casts(source, targets):
    modes = ["nearest", "away", "odd", *DIRECTED]
    return [program(source, *(cast(to, mode) for mode in modes)) for to in targets if to != source]


def directed_arithmetic(dtype):
    ops = ["add %a, %b", "sub %a, %b", "mul %a, %b", "div %a, %b", "sqrt %a", "fma %a, %b, %c"]
    steps = [(f"{op} [rounding={mode}]", dtype, True) for op in ops for mode in DIRECTED]
    return program(dtype, *steps)


def flushing_chain(seed):
    """Ops of which most flush, on values of which few are stored."""
    rng = random.Random(seed)
    constants = np.float32([1, 0.5, 2.0**-100, 2.0**-104, 2.0**-130]).view("u4")
    steps = [(f"const [value={bits:#x}]", "f32", False) for bits in constants]
    names = ["%a", "%b", "%c"]
    for _ in range(4):
        op = rng.choice(["add", "sub", "mul", "div", "min", "max", "sqrt", "neg", "floor"])
        operands = [rng.choice(names[-2:])]
        if op not in ("sqrt", "neg", "floor"):
            operands.append(rng.choice([*names, *(f"%{i}" for i in range(len(constants)))]))
        attributes = ["flush"] * (op not in ("neg", "floor") and rng.random() < 0.8)
        if op in ("add", "mul") and rng.random() < 0.3:
            attributes.append(f"rounding={rng.choice(DIRECTED)}")
        suffix = f" [{', '.join(attributes)}]" if attributes else ""
        names.append(f"%{len(steps)}")
        steps.append((f"{op} {', '.join(operands)}{suffix}", "f32", False))
    last = rng.choice([f"cast {names[-1]}", f"cast {names[-1]} [rounding=up]"])
    return program("f32", *steps, (last, rng.choice(["f64", "f16", "bf16", "i32"]), True))


@pytest.mark.parametrize("source", ["f32", "f64", "i64"])
def test_casts_round_in_every_mode(source):
    check_passes(rounded_casts(source, [*NARROW, "f32", *(["i8", "i64"] * (source != "i64"))]))


@pytest.mark.parametrize("dtype", TINY)
def test_every_tiny_float_widens(dtype):
    check_passes([program("u8", ("bitcast %a", dtype, True))])


def test_directed_arithmetic():
    check_passes([directed_arithmetic("f32"), directed_arithmetic("f64")])


def test_flushes_are_left_out_only_where_nothing_can_tell():
    check_passes([flushing_chain(seed) for seed in range(150)])


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_compiled(isa):
    floats, longs = ["f32", "f64"], ["i64", "u64"]
    programs = [
        *(program(source, *map(cast, INTEGERS + NARROW)) for source in floats),
        *(program(source, *map(cast, [*floats, "bf16"]), cast("f64", "odd")) for source in longs),
        *(program(source, ("div %a, %b", source, True)) for source in longs),
        program(
            "f64", *((f"{op} %a", "f64", True) for op in ("floor", "ceil")), cast("f32", "odd")
        ),
        *map(directed_arithmetic, floats),
        program("f32", cast("f16", "up"), cast("bf16", "odd"), cast("i32", "nearest")),
    ]
    check_compiled(programs, isa)
