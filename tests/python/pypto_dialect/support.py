import re

import numpy as np
from tilewright import _native

_rng = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return _rng.standard_normal(shape).astype(dtype)


def integers(*shape, dtype=np.float32):
    """Sums and products of these are exact in any order."""
    return _rng.integers(-3, 4, shape).astype(dtype)


def lowered(kernel, *args, after="simplify_tiles"):
    return _native.lowering(kernel._build(kernel._arguments(args, {})).function)[after]


def count(text, opcode):
    return len(re.findall(rf"^ +(?:%[^=\n]* = )?{opcode}\b", text, re.MULTILINE))
