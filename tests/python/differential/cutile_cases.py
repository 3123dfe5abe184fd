"""Kernels that a careless optimiser gets wrong, and kernels that it must not leave alone."""

import math
import random
import textwrap

import numpy as np

from .cutile_program import Kernel
from .memory import MARGIN, dense_view, small_integers


def case(name, grid, body, *, aliases=None, **shapes):
    """A kernel over float32 arrays of these shapes, and over `aliases` of the first of them."""
    rng = random.Random(name)
    buffers = [small_integers(rng, np.float32, math.prod(s) + 2 * MARGIN) for s in shapes.values()]
    views = {key: dense_view(i, shape) for i, (key, shape) in enumerate(shapes.items())}
    first = next(iter(views.values()))
    views |= {key: change(first) for key, change in (aliases or {}).items()}
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    source = f"@ct.kernel\ndef kernel({', '.join(views)}):\n{body}\n"
    return Kernel(name, source, grid, buffers, list(views.values()))


def overlapping(name, alias):
    body = "ct.store(y, (0, 0), ct.load(x, (0, 0), (64, 64)) * 2 + 1)"
    return case(name, (1,), body, x=(61, 61), aliases={"y": alias})


def carried(name, update):
    body = f"""
        a, b = ct.load(x, (ct.bid(0), 0), (32, 32)), ct.load(x, (ct.bid(0), 1), (32, 32))
        for i in range(3):
            {update}
        ct.store(x, (ct.bid(0), 0), a)
        ct.store(x, (ct.bid(0), 1), b)
    """
    return case(name, (2,), body, x=(60, 64))


def fusion_hazards():
    return [
        case(
            "in-place transpose",
            (2,),
            "ct.store(x, (ct.bid(0), 0), ct.transpose(ct.load(x, (ct.bid(0), 0), (64, 64))))",
            x=(128, 64),
        ),
        case(
            "in-place transpose by order",
            (1,),
            "ct.store(x, (0, 0), ct.load(x, (0, 0), (64, 64), order='F'))",
            x=(50, 50),
        ),
        case(
            "in-place reversal",
            (1,),
            "i = ct.arange(256, dtype=ct.int32); ct.scatter(x, i, ct.gather(x, 199 - i))",
            x=(200,),
        ),
        case(
            "in-place shift",
            (1,),
            "i = ct.arange(256, dtype=ct.int32); ct.scatter(x, i + 1, ct.gather(x, i))",
            x=(200,),
        ),
        case(
            "broadcast of a row that is overwritten",
            (1,),
            "ct.store(x, (0, 0), ct.load(x, (0, 0), (16, 64)) + ct.load(x, (0, 0), (1, 64)) + 1)",
            x=(16, 64),
        ),
        case(
            "exchange of two tiles",
            (1,),
            """
            first, second = ct.load(x, (0,), (64,)), ct.load(x, (1,), (64,))
            ct.store(x, (0,), second)
            ct.store(x, (1,), first)
            """,
            x=(120,),
        ),
        case(
            "load that a loop overwrites",
            (1,),
            """
            before = ct.load(x, (0,), (64,))
            for i in range(3):
                ct.store(x, (0,), ct.load(x, (0,), (64,)) * 2 + before)
            """,
            x=(64,),
        ),
        case(
            "product that overwrites its factors",
            (1,),
            """
            for repeat in range(2):
                total = ct.zeros((32, 32), ct.float32)
                for k in range(2):
                    a, b = ct.load(x, (0, k), (32, 32)), ct.load(y, (k, 0), (32, 32))
                    total = ct.mma(a, b, total)
                ct.store(y, (0, 0), total)
            """,
            x=(64, 64),
            aliases={"y": lambda x: x},
        ),
        case(
            "contraction that writes its next panel",
            (1,),
            """
            total = ct.zeros((16, 16), ct.float32)
            for k in range(3):
                total = ct.mma(ct.load(x, (0, k), (16, 16)), ct.load(y, (k, 0), (16, 16)), total)
                ct.store(x, (0, k + 1), total)
            """,
            x=(16, 64),
            y=(48, 16),
        ),
        case(
            "array chosen at run time",
            (1,),
            """
            chosen = x if ct.bid(0) == 0 else y
            i = ct.arange(64, dtype=ct.int32)
            ct.scatter(x, i + 1, ct.gather(chosen, i))
            """,
            x=(64,),
            y=(64,),
        ),
        case(
            "index that wraps before it is widened",
            (1,),
            """
            i = ct.arange(64, dtype=ct.int8) + ct.astype(ct.bid(0) + 101, ct.int8)
            ct.store(y, (0,), ct.gather(x, ct.astype(i, ct.int32) + 128))
            """,
            x=(300,),
            y=(64,),
        ),
        overlapping("one array passed twice", lambda x: x),
        overlapping("arguments shifted forward", lambda x: x.shifted(1)),
        overlapping("arguments shifted back", lambda x: x.shifted(-1)),
        overlapping("an array and its transpose", lambda x: x.transposed()),
        overlapping("an array and its mirror", lambda x: x.flipped(1)),
        carried("carried swap", "a, b = b, a"),
        carried("carried recurrence", "a, b = b, a + b"),
        carried("carried duplicate", "a, b = a + 1, a"),
        carried("carried transpose", "a = ct.transpose(a) + b"),
        carried("carried column sums", "a = a - ct.sum(a, 0, keepdims=True)"),
        carried("carried square", "a = a % 3; a = a @ a"),
        carried("carried factor and accumulator", "b = b % 3; a = ct.mma(a, b, a)"),
        case(
            "carried square alone",
            (1,),
            """
            a = ct.load(x, (0, 0), (32, 32))
            for i in range(2):
                a = a @ a
            ct.store(x, (0, 0), a)
            """,
            x=(32, 32),
        ),
    ]


def elementwise_chain():
    body = """
        a, b = ct.load(x, (ct.bid(0), 0), (16, 256)), ct.load(y, (0,), (256,))
        ct.store(z, (ct.bid(0), 0), ct.maximum(a * b + 1, 0).astype(ct.float16).astype(a.dtype))
    """
    return case("elementwise chain", (64,), body, x=(1020, 250), y=(250,), z=(1020, 250))


def matrix_product():
    body = """
        total = ct.zeros((32, 64), ct.float32)
        for k in range(ct.num_tiles(x, 1, (32, 16))):
            a, b = ct.load(x, (ct.bid(0), k), (32, 16)), ct.load(y, (k, ct.bid(1)), (16, 64))
            total = ct.mma(a, b, total)
        ct.store(z, (ct.bid(0), ct.bid(1)), total)
    """
    return case("matrix product", (5, 3), body, x=(150, 600), y=(600, 170), z=(150, 170))
