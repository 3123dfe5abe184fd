"""Unrolled kernels become loops again, and give what they gave unrolled."""

import inspect
import random
import re

import numpy as np
import pytest
from differential.cutile_cases import case
from differential.harness import INSTRUCTION_SETS, check_compiled, check_passes
from differential.seeds import batches
from gpu.programs import check_on
from tilewright import _native
from tilewright import cutile as ct

NUMBERS = ["i", "2 * i + 1", "i // 3", "i * i % 11", "40 - i", "3", "ct.bid(0) + i", "at"]
STEPS = [
    "{0} = ct.load(x, {3}, 8, padding_mode=ct.PaddingMode.ZERO)",
    "{0} = ct.gather(y, ct.arange(8, dtype=ct.int32) + {3}, padding_value=0)",
    "{0} = ct.minimum(ct.abs({1} + {2} * ({3})), 99)",
    "{0} = {1} - ct.max({2})",
    "{0}, {1} = {1}, {0}",
    "at = (at + {3}) % 50",
    "ct.store(x, {3}, {1})",
    "if ct.sum({1}) > {3}: {0} = {2}; ct.store(y, {3}, {1})",
    "for j in range(n): {0} = -{1}; ct.store(y, j + {3}, {0})",
]


def random_kernel(seed):
    rng = random.Random(seed)

    def step(text):
        return text.format(*rng.choices("abc", k=3), rng.choice(NUMBERS))

    steps = [*map(step, rng.choices(STEPS, k=rng.randint(1, 4))), step("ct.store(y, {3}, {1})")]
    rng.shuffle(steps)
    lines = [
        "a, b, c = ct.zeros(8, ct.float32), ct.load(x, 1, 8), ct.load(x, 2, 8)",
        "at, n = ct.bid(0), ct.num_blocks(0) + 1",
        f"for i in ct.static_iter(range({rng.randint(40, 50)})):",
        *(f"    {line}" for line in steps),
        step("ct.store(x, 0, {0})"),
    ]
    return case(f"seed {seed}", (1,), "\n".join(lines), x=(300,), y=(500,))


def count(opcode, text):
    return len(re.findall(rf"^ +(?:%[^=\n]* = )?{opcode}\b", text, re.MULTILINE))


def is_rolled(program):
    stages = _native.lowering(program.function)
    return 2 * count("store", stages["reroll"]) < count("store", stages["simplify"])


@pytest.mark.parametrize("seeds", batches(8), ids=str)
def test_random_unrolled_kernels(seeds):
    programs = [random_kernel(seed).program() for seed in seeds]
    rolled = list(filter(is_rolled, programs))
    assert 2 * len(rolled) >= len(programs)
    check_passes(rolled[::3])
    check_compiled(rolled, INSTRUCTION_SETS[0])


@pytest.mark.parametrize("seeds", batches(3), ids=str)
def test_random_unrolled_kernels_on_a_gpu(gpu, seeds):
    check_on(gpu, *filter(is_rolled, (random_kernel(seed).program() for seed in seeds)))


@ct.kernel
def transposed_blocks(x, y, ROWS: ct.Constant, COLUMNS: ct.Constant):
    for i in ct.static_iter(range(ROWS)):
        for j in ct.static_iter(range(COLUMNS)):
            ct.store(y, (j, i), ct.load(x, (i, j), (1, 8)) + 0.5 * i)


@pytest.mark.parametrize(("rows", "columns"), [(40, 40), (400, 2)])
def test_thousands_of_loads_and_stores(rows, columns):
    x = np.arange(rows * columns * 8, dtype=np.float32).reshape(rows, -1)
    arguments = x, np.zeros((columns, rows * 8), np.float32), rows, columns
    lowered = _native.lowering(transposed_blocks._build(arguments).function)["reroll"]
    assert count("store", lowered) < 10
    ct.launch(None, (1,), transposed_blocks, arguments)
    blocks = x.reshape(rows, columns, 8) + 0.5 * np.arange(rows).reshape(-1, 1, 1)
    np.testing.assert_array_equal(arguments[1], blocks.transpose(1, 0, 2).reshape(columns, -1))


@ct.kernel
def checked_copy(x, y):
    for i in ct.static_iter(range(100)):
        tile = ct.load(x, i, 8)
        ct.assert_(ct.min(tile) >= 0)
        ct.assert_(ct.max(tile) <= 1)
        ct.store(y, i, tile)


@pytest.mark.parametrize(("value", "words"), [(-1, "ct.min"), (2, "ct.max")])
def test_an_assertion_in_a_rolled_loop_names_its_line(value, words):
    x, y = np.zeros((2, 800), np.float32)
    assert count("assert", _native.lowering(checked_copy._build((x, y)).function)["reroll"]) < 8
    x[403] = value
    lines, first = inspect.getsourcelines(checked_copy._pyfunc)
    line = first + next(number for number, text in enumerate(lines) if words in text)
    with pytest.raises(Exception, match=rf"test_rerolling.py\D+{line}\b"):
        ct.launch(None, (1,), checked_copy, (x, y))
