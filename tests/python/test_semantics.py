"""Every op on every dtype, at edge values, against NumPy and Python's exact arithmetic."""

import itertools
import math
import operator
import random

import ml_dtypes
import numpy as np
import pytest
from differential.arithmetic import converted, extremum, flushed, rounded
from differential.cutile_program import cutile_kernel
from differential.cutile_writer import DTYPES, FLOATS, INTEGERS, NUMBERS
from differential.harness import INSTRUCTION_SETS
from differential.memory import (
    edge_values,
    mixed_values,
    numpy_dtype,
    same_elements,
    small_integers,
)
from tilewright import cutile as ct

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TILE = 64
# What moves elements about is compiled in test_differential.py. Arithmetic needs its edge values.
on_every_target = pytest.mark.parametrize("runner", ["interp", *INSTRUCTION_SETS], indirect=True)


@pytest.fixture(autouse=True)
def runner(request, monkeypatch):
    name = getattr(request, "param", "interp")
    monkeypatch.setenv("TILEWRIGHT_TARGET", "interp" if name == "interp" else "cpu")
    monkeypatch.setenv("TILEWRIGHT_ISA", name)


def evaluate(expected, operands, *, tile=None):
    """Each key of `expected`, computed by one kernel from tiles of the operands.

    Operands are cut into tiles of this shape or, by default, are one tile each.
    """
    outputs = {expression: np.zeros_like(value) for expression, value in expected.items()}
    parameters = [*(f"{name}_array" for name in operands), *(f"o{i}" for i in range(len(outputs)))]

    def index(array):
        return "(ct.bid(0),)" if tile else (0,) * array.ndim

    lines = [
        *(
            f"{name} = ct.load({name}_array, {index(array)}, {tile or array.shape})"
            for name, array in operands.items()
        ),
        *(
            f"ct.store(o{i}, {index(array)}, of_type({expression}, o{i}))"
            for i, (expression, array) in enumerate(outputs.items())
        ),
    ]
    source = "\n    ".join([f"@ct.kernel\ndef kernel({', '.join(parameters)}):", *lines])
    # A store would widen a tile of the wrong type silently.
    source += (
        "\ndef of_type(tile, array):\n    return tile if tile.dtype == array.dtype else None\n"
    )
    blocks = math.ceil(len(operands["x"]) / tile[0]) if tile else 1
    ct.launch(None, (blocks,), cutile_kernel(source), (*operands.values(), *outputs.values()))
    return outputs


def check(expected, *, tile=None, **operands):
    faults = []
    for expression, got in evaluate(expected, operands, tile=tile).items():
        wanted = np.asarray(expected[expression])
        for place in map(tuple, np.argwhere(~same_elements(got, wanted))[:3]):
            given = {name: array[place] for name, array in operands.items()} if tile else place
            faults.append(f"{expression} at {given} is {got[place]!r}, not {wanted[place]!r}")
    assert not faults, "\n".join(faults)


def pairs(dtype):
    """Every pair of edge values, and some random pairs."""
    dtype, rng = numpy_dtype(dtype), random.Random(0)
    grids = np.meshgrid(edge_values(dtype), edge_values(dtype))
    return [np.concatenate([grid.ravel(), mixed_values(rng, dtype, 501)]) for grid in grids]


def wrapped(integers, dtype):
    return np.array([value % 2**64 for value in integers], np.uint64).astype(dtype)


def comparisons(x, y):
    relations = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
    relations |= {"==": np.equal, "!=": np.not_equal}
    return {f"x {symbol} y": relation(x, y) for symbol, relation in relations.items()}


@pytest.mark.parametrize("dtype", INTEGERS)
@on_every_target
def test_integer_arithmetic(dtype):
    x, y = pairs(dtype)
    bits = 8 * x.itemsize
    exact = {
        "x + y": operator.add,
        "x - y": operator.sub,
        "x * y": operator.mul,
        "x // y": lambda a, b: a // b if b else 0,
        "x % y": lambda a, b: a % b if b else 0,
        "ct.cdiv(x, y)": lambda a, b: -(-a // b) if b else 0,
        "x // 4": lambda a, b: a // 4,
        "x % 4": lambda a, b: a % 4,
        "x // 7": lambda a, b: a // 7,
        "x % 7": lambda a, b: a % 7,
        "ct.cdiv(x, 4)": lambda a, b: -(-a // 4),
        "x & y": operator.and_,
        "x | y": operator.or_,
        "x ^ y": operator.xor,
        "x << y": lambda a, b: a << (b if 0 <= b < bits else bits),
        "x >> y": lambda a, b: a >> (b if 0 <= b < bits else bits),
        "ct.minimum(x, y)": min,
        "ct.maximum(x, y)": max,
        "-x": lambda a, b: -a,
        "~x": lambda a, b: ~a,
        "ct.abs(x)": lambda a, b: abs(a),
        "ct.where(x < y, x, 3)": lambda a, b: a if a < b else 3,
    }
    expected = {
        expression: wrapped(map(function, x.tolist(), y.tolist()), dtype)
        for expression, function in exact.items()
    }
    expected["x / y"] = x.astype(np.float32) / y.astype(np.float32)
    check(expected | comparisons(x, y), tile=(TILE,), x=x, y=y)


@pytest.mark.parametrize("dtype", FLOATS)
@on_every_target
def test_float_arithmetic(dtype):
    x, y = pairs(dtype)
    wide_x, wide_y = x.astype(np.float64), y.astype(np.float64)
    expected = {
        "x + y": x + y,
        "x - y": x - y,
        "x * y": x * y,
        "x / y": x / y,
        "x // y": np.floor(x / y),
        "x % y": converted(wide_x % wide_y, x.dtype),
        "-x": -x,
        "ct.abs(x)": np.abs(x),
        "ct.floor(x)": np.floor(x),
        "ct.ceil(x)": np.ceil(x),
        "ct.sqrt(x)": np.sqrt(x),
        "ct.isnan(x)": np.isnan(x),
        "ct.where(x < 0, -0.0, x)": np.where(x < 0, -np.zeros_like(x), x),
        "ct.where(x > 0, x, -0.0)": np.where(x > 0, x, -np.zeros_like(x)),
        "ct.where(x < 0, 0, x)": np.where(x < 0, np.zeros_like(x), x),
        "ct.where(x <= 0, 0, x)": np.where(x <= 0, np.zeros_like(x), x),
        "ct.maximum(-0.0, x)": extremum(-np.zeros_like(x), x, greatest=True),
        "ct.minimum(0, x)": extremum(np.zeros_like(x), x, greatest=False),
        "0 - x": np.zeros_like(x) - x,
        "ct.where(x < y, x, -y)": np.where(x < y, x, -y),
    }
    for name, nan in itertools.product(["minimum", "maximum"], [False, True]):
        result = extremum(x, y, greatest=name == "maximum", propagate_nan=nan)
        expected[f"ct.{name}(x, y, propagate_nan={nan})"] = result
    check(expected | comparisons(x, y), tile=(TILE,), x=x, y=y)


@on_every_target
def test_bool_logic():
    x, y = pairs("bool_")
    expected = {"x & y": x & y, "x | y": x | y, "x ^ y": x ^ y, "~x": ~x, "-x": -x.astype(np.int32)}
    expected |= {"x == y": x == y, "x != y": x != y, "ct.where(x, y, ~y)": np.where(x, y, ~y)}
    check(expected, tile=(TILE,), x=x, y=y)


@on_every_target
def test_flush_to_zero():
    x, y = pairs("float32")
    functions = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
    expected = {
        f"ct.{name}(x, y, flush_to_zero=True)": flushed(function(flushed(x), flushed(y)))
        for name, function in functions.items()
    }
    expected["ct.sqrt(x, flush_to_zero=True)"] = np.sqrt(flushed(x))
    check(expected, tile=(TILE,), x=x, y=y)


def cast_inputs(dtype):
    """Also the limits of every integer type, and values on and just past each format's ties."""
    limits = [2**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, 0, 1)]
    ties = [
        2**top + odd * 2 ** (top - digits) + past
        for top in (14, 30, 52, 62)
        for digits in (8, 11, 24, 53)
        if digits <= top
        for odd in (1, 3)
        for past in (-1, 0, 1)
    ]
    numbers = [sign * number for number in [*limits, *ties, 65519, 65520] for sign in (1, -1)]
    if dtype in FLOATS:
        scales = [1, 2.0**-14, 2.0**-52, 2.0**-72, 2.0**-182]
        extra = np.outer(np.array(numbers, np.float64), scales).astype(numpy_dtype(dtype))
    else:
        extra = wrapped(numbers, numpy_dtype(dtype))
    return np.concatenate([pairs(dtype)[0], extra.ravel()])


@pytest.mark.parametrize("dtype", DTYPES)
@on_every_target
def test_casts(dtype):
    x = cast_inputs(dtype)
    expected = {f"ct.astype(x, ct.{to})": converted(x, numpy_dtype(to)) for to in DTYPES}
    tfloat32 = rounded(x, exponent_bits=8, mantissa_bits=10).astype(np.float32)
    expected["ct.astype(ct.astype(x, ct.tfloat32), ct.float32)"] = tfloat32
    for to in NUMBERS:
        if dtype != "bool_" and numpy_dtype(to).itemsize == x.itemsize:
            expected[f"ct.bitcast(x, ct.{to})"] = x.view(numpy_dtype(to))
    check(expected, tile=(TILE,), x=x)


def error_in_ulps(got, exact):
    """Infinite where a NaN, an infinity or the sign of a zero is wrong."""
    info = ml_dtypes.finfo(got.dtype)
    exponent = np.maximum(np.frexp(exact)[1] - 1, info.minexp)
    error = np.abs(got.astype(np.float64) - exact) / np.ldexp(1.0, exponent - info.nmant)
    nearest = converted(exact.astype(np.float64), got.dtype)
    is_special = ~np.isfinite(nearest) | ~np.isfinite(got) | (exact == 0)
    return np.where(is_special, np.where(same_elements(got, nearest), 0, np.inf), error)


@pytest.mark.parametrize(
    ("dtype", "ulps"), [("float16", 0.51), ("bfloat16", 0.51), ("float32", 2), ("float64", 2)]
)
@on_every_target
def test_approximate_maths(dtype, ulps):
    x, y = pairs(dtype)
    x = np.concatenate([x, np.linspace(-3, 3, 997).astype(x.dtype)])
    y = np.concatenate([y, np.linspace(9, -9, 997).astype(x.dtype)])
    wide_x, wide_y = (a.astype(np.float64).astype(np.longdouble) for a in (x, y))
    names = ["exp", "exp2", "log", "log2", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
    exact = {f"ct.{name}(x)": getattr(np, name)(wide_x) for name in names}
    exact["ct.rsqrt(x)"] = 1 / np.sqrt(wide_x)
    exact["x ** y"] = np.power(wide_x, wide_y)
    exact["ct.atan2(x, y)"] = np.arctan2(wide_x, wide_y)
    results = evaluate(dict.fromkeys(exact, x), {"x": x, "y": y}, tile=(TILE,))
    for expression, got in results.items():
        errors = error_in_ulps(got, exact[expression])
        worst = errors.argmax()
        assert errors[worst] <= ulps, f"{expression} at {x[worst]}, {y[worst]} is {got[worst]}"


@pytest.mark.parametrize("dtype", DTYPES)
def test_reductions(dtype):
    rng, shape = random.Random(0), (2, 4, 16)
    x = small_integers(rng, numpy_dtype(dtype), math.prod(shape)).reshape(shape)
    if dtype in INTEGERS:
        x = mixed_values(rng, x.dtype, x.size).reshape(shape) | 1
    # Floats are exact in float64, integers wrap, and bool becomes int32.
    wide = x.astype(np.float64 if dtype in FLOATS else np.int32 if dtype == "bool_" else x.dtype)
    result_type = x.dtype if dtype in FLOATS else wide.dtype
    expected = {}
    for axis, keepdims in [(0, False), (1, True), (-1, False), (None, True), ((0, 2), False)]:
        options = {"axis": axis, "keepdims": keepdims}
        call = f"(x, axis={axis}, keepdims={keepdims})"
        expected[f"ct.sum{call}"] = wide.sum(**options).astype(result_type)
        expected[f"ct.min{call}"] = wide.min(**options).astype(result_type)
        expected[f"ct.max{call}"] = wide.max(**options).astype(result_type)
        if not isinstance(axis, tuple):
            expected[f"ct.argmin{call}"] = wide.argmin(**options).astype(np.int32)
            expected[f"ct.argmax{call}"] = wide.argmax(**options).astype(np.int32)
        if isinstance(axis, int):
            expected[f"ct.prod{call}"] = wide.prod(**options).astype(result_type)
    check(expected, x=x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [0, 1])
@on_every_target
def test_reductions_of_special_values(dtype, axis):
    nan, inf = np.nan, np.inf
    rows = [[nan] * 4, [nan, -inf, nan, -inf], [1, nan, 3, nan], [0.0, -0.0, -0.0, 0.0]]
    x = np.repeat(np.array(rows), 8, axis=1).astype(numpy_dtype(dtype))
    values = {
        "max(x, {})": [nan, -inf, 3, 0.0],
        "min(x, {})": [nan, -inf, 1, -0.0],
        "max(x, {}, propagate_nan=True)": [nan, nan, nan, 0.0],
        "min(x, {}, propagate_nan=True)": [nan, nan, nan, -0.0],
        "sum(x, {})": [nan, nan, nan, 0.0],
        "sum(-ct.abs(x), {})": [nan, nan, nan, -0.0],
    }
    positions = {
        "argmax(x, {})": [0, 8, 16, 0],
        "argmin(x, {})": [0, 8, 0, 0],
        "argmax(x, {}, propagate_nan=True)": [0, 0, 8, 0],
    }
    expected = {call: np.array(row).astype(x.dtype) for call, row in values.items()}
    expected |= {call: np.array(row, np.int32) for call, row in positions.items()}
    expected = {f"ct.{call.format(axis)}": row for call, row in expected.items()}
    check(expected, x=x if axis else x.T.copy())


@pytest.mark.parametrize(
    ("x_type", "y_type", "sum_type"),
    [
        *((dtype, dtype, "float32") for dtype in ("float16", "bfloat16", "float32")),
        ("float16", "float16", "float16"),
        ("float64", "float64", "float64"),
        *((x, y, "int32") for x in ("int8", "uint8") for y in ("int8", "uint8")),
    ],
)
def test_mma(x_type, y_type, sum_type):
    rng = random.Random(0)
    fill = mixed_values if sum_type == "int32" else small_integers
    x = fill(rng, numpy_dtype(x_type), 2 * 8 * 16).reshape(2, 8, 16)
    y = fill(rng, numpy_dtype(y_type), 16 * 32).reshape(1, 16, 32)
    z = fill(rng, numpy_dtype(sum_type), 2 * 8 * 32).reshape(2, 8, 32)
    product = x.astype(np.int64) @ y.astype(np.int64)
    expected = {"ct.mma(x, y, z)": (product + z.astype(np.int64)).astype(z.dtype)}
    if x_type == y_type:
        expected["x @ y"] = product.astype(x.dtype)
    check(expected, x=x, y=y, z=z)


@on_every_target
def test_mma_keeps_float32_and_rounds_tfloat32():
    x = np.diag(np.array([1 + 2**-11, 1 + 3 * 2**-11], np.float32))
    y = np.eye(2, dtype=np.float32)
    tfloat32_product = "ct.mma(x.astype(ct.tfloat32), y.astype(ct.tfloat32), y * 0)"
    nearest_even = np.diag(np.array([1, 1 + 2**-9], np.float32))
    check({"ct.mma(x, y, y * 0)": x, tfloat32_product: nearest_even}, x=x, y=y)


@pytest.mark.parametrize("dtype", DTYPES)
def test_shapes_and_creation(dtype):
    x = mixed_values(random.Random(0), numpy_dtype(dtype), 256).reshape(2, 4, 32)
    expected = {
        f"ct.permute(x, {axes})": x.transpose(axes).copy()
        for axes in itertools.permutations(range(3))
    }
    expected |= {
        "ct.transpose(x, 0, 2).reshape((16, -1))": x.swapaxes(0, 2).reshape(16, -1),
        "ct.transpose(x.reshape((16, 16)))": x.reshape(16, 16).T.copy(),
        "ct.broadcast_to(x[:, None], (2, 8, 4, 32))": np.repeat(x[:, None], 8, 1),
        "ct.broadcast_to(ct.expand_dims(x, 3), (2, 4, 32, 2))": np.repeat(x[..., None], 2, 3),
        "ct.zeros((4, 2), x.dtype)": np.zeros((4, 2), x.dtype),
        "ct.ones((32,), x.dtype)": np.ones(32, x.dtype),
    }
    if dtype != "bool_":
        expected["ct.full((2, 2), 100, x.dtype)"] = np.full((2, 2), 100, x.dtype)
        expected["ct.arange(128, dtype=x.dtype)"] = np.arange(128).astype(x.dtype)
    check(expected, x=x)


@pytest.mark.parametrize("dtype", DTYPES)
def test_loads_and_gathers_pad(dtype):
    """`x_array` is read past its edges, through strides that are neither dense nor positive."""
    x = mixed_values(random.Random(0), numpy_dtype(dtype), 8 * 32).reshape(8, 32)[::-2, ::2]
    paddings = {"UNDETERMINED": 0, "ZERO": 0}
    if dtype in FLOATS:
        paddings |= {"NEG_ZERO": -0.0, "NAN": np.nan, "POS_INF": np.inf, "NEG_INF": -np.inf}

    def padded(value, before=0):
        result = np.full((8, 32), value, x.dtype)
        result[before : before + 4, before : before + 16] = x
        return result

    expected = {
        f"ct.load(x_array, (0, 0), (8, 32), padding_mode=ct.PaddingMode.{mode})": padded(value)
        for mode, value in paddings.items()
    }
    rows, columns = "ct.arange(8, dtype=ct.int32)[:, None]", "ct.arange(32, dtype=ct.int64)"
    one = "ct.ones((), x.dtype)"
    expected |= {
        "ct.load(x_array, (1, 0), (8, 8), order='F')": padded(0).T[8:16].copy(),
        "ct.load(x_array, (-1, 0), (4, 16))": np.zeros((4, 16), x.dtype),
        f"ct.gather(x_array, ({rows} - 2, {columns} - 2))": padded(0, before=2),
        f"ct.gather(x_array, ({rows}, {columns}), padding_value={one})": padded(1),
        f"ct.gather(x_array, ({rows}, {columns}), mask={columns} % 3 == 0)": np.where(
            np.arange(32) % 3 == 0, padded(0), np.zeros((), x.dtype)
        ),
    }
    check(expected, x=x)


@ct.kernel
def store_and_scatter(source, stored, scattered):
    tile = ct.load(source, (0, 0), (4, 32))
    ct.store(stored, (1, 0), ct.transpose(tile), order="F")
    rows, columns = ct.arange(4, dtype=ct.int32)[:, None], ct.arange(32, dtype=ct.int32)
    ct.scatter(scattered, (2 - rows, columns), tile, mask=columns != 3)


@pytest.mark.parametrize("dtype", DTYPES)
def test_stores_and_scatters_clip(dtype):
    rng, dtype = random.Random(0), numpy_dtype(dtype)
    source = mixed_values(rng, dtype, 4 * 32).reshape(4, 32)
    memory = mixed_values(rng, dtype, 2 * 6 * 70).reshape(2, 6, 70)
    expected = memory.copy()
    expected[0, 1:4, 32:51] = source[:3, :19]
    kept = [column for column in range(19) if column != 3]
    expected[1, 1:4][:, kept] = source[2::-1, kept]
    ct.launch(None, (1,), store_and_scatter, (source, memory[0, 1:4, :51], memory[1, 1:5, :19]))
    assert same_elements(memory, expected).all()
