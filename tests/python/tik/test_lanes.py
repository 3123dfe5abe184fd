"""Instructions that move values between lanes: reductions, selections and transposes."""

import itertools
import operator

import numpy as np
import pytest
from tilewright import tik

from .rig import MOST_REPEATS, Operand, lanes_of, rounded, strides, widened

FLOATS = ("float16", "float32")
TIES = np.arange(-40, 40) / 2


def tree_sum(values):
    """Neighbours are added, and each sum is rounded."""
    while len(values) > 1:
        padded = widened(np.append(values, np.zeros(len(values) % 2, values.dtype)))
        values = rounded(padded[0::2] + padded[1::2], values.dtype)
    return values[0]


def with_identity(src, repeat, on, lanes, identity):
    row = np.full(lanes, identity, src.array.dtype)
    row[on] = src[repeat, on]
    return row


def index_bits(index, dtype):
    return np.array(index, f"u{np.dtype(dtype).itemsize}").view(dtype)


def test_reductions_of_all_repeats(rig):
    for kind, dtype, has_index in itertools.product(("add", "max", "min"), FLOATS, (False, True)):
        with rig.case(kind, dtype, has_index):
            lanes = lanes_of(dtype)
            src = Operand(rig, dtype, lanes, False, values=None if kind == "add" else TIES)
            dst, work = rig.tensor(dtype, 16), rig.tensor(dtype, 64)
            (mask, on), times = rig.mask(lanes), rig.between(1, MOST_REPEATS)
            given = dst.tensor[2], src.tensor, work.tensor, *rig.numbers(times, src.repeat_stride)
            identity = {"add": 0, "max": -np.inf, "min": np.inf}[kind]
            rows = np.array([with_identity(src, r, on, lanes, identity) for r in range(times)])
            if kind == "add":
                rig.tik.vec_reduce_add(mask, *given)
                dst.array[2] = tree_sum(np.array([tree_sum(row) for row in rows]))
            else:
                getattr(rig.tik, f"vec_reduce_{kind}")(mask, *given, cal_index=has_index)
                dst.array[2] = getattr(rows, kind)()
                if has_index:
                    dst.array[3] = index_bits(getattr(rows, f"arg{kind}")(), dtype)
            rig.expect(*dst)
    rig.check()


def test_the_910b_adds_repeats_in_sequence(rig):
    tik.platform.set_current_compile_soc_info("Ascend910B1")
    src, dst, work = (rig.tensor("float16", count) for count in (600 * 16, 16, 608))
    rig.tik.vec_reduce_add(16, dst.tensor, src.tensor, work.tensor, 600, 1)
    sums = [tree_sum(row) for row in src.array.reshape(600, 16)]
    runs = [list(itertools.accumulate(sums[first : first + 255]))[-1] for first in (0, 255, 510)]
    dst.array[0] = tree_sum(np.array(runs))
    rig.expect(*dst)
    rig.check()


def test_reductions_within_repeats(rig):
    names = ["vcadd", "vcmax", "vcmin", "vcgadd", "vcgmax", "vcgmin", "vcpadd"]
    for name, dtype in itertools.product(names, FLOATS):
        with rig.case(name, dtype):
            kind, lanes = name[-3:], lanes_of(dtype)
            group = {"vc": lanes, "vcg": lanes // 8, "vcp": 2}[name[:-3]]
            src = Operand(rig, dtype, lanes, True, values=None if kind == "add" else TIES)
            dst, step = rig.tensor(dtype, 1024), rig.between(1, 3)
            (mask, on), times = rig.mask(lanes), rig.between(1, MOST_REPEATS)
            given = *rig.numbers(times, step), *strides(rig, [src], True)
            getattr(rig.tik, name)(mask, dst.tensor, src.tensor, *given)
            for repeat in range(times):
                identity = {"add": 0, "max": -np.inf, "min": np.inf}[kind]
                row = with_identity(src, repeat, on, lanes, identity)
                if name in ("vcmax", "vcmin"):
                    index = getattr(row, f"arg{kind}")()
                    dst.array[2 * step * repeat :][:2] = row[index], index_bits(index, dtype)
                    continue
                for number in np.unique(on // group):
                    values = row.reshape(-1, group)[number]
                    result = tree_sum(values) if kind == "add" else getattr(values, kind)()
                    dst.array[repeat * step * lanes // group + number] = result
            rig.expect(*dst)
    rig.check()


@pytest.mark.parametrize("family", ["vec_cmpv", "vcmpv", "vcmpvs", "vcmp"])
def test_comparisons(rig, family):
    tests = ("lt", "gt", "le", "ge", "eq", "ne")
    for test, dtype in zip(tests, itertools.cycle(FLOATS)):
        with rig.case(test, dtype):
            lanes, is_older = lanes_of(dtype), family != "vec_cmpv"
            values = [-1.0, 0.0, -0.0, 2.0, np.nan]
            a, b = (Operand(rig, dtype, lanes, is_older, values=values) for _ in range(2))
            dst, instruction = rig.tensor("uint8", 96), getattr(rig.tik, f"{family}_{test}")
            on, times = np.arange(lanes), rig.between(1, MOST_REPEATS)
            if family == "vcmp":
                (mask, on), times = rig.mask(lanes), 1
                rig.tik.mov_tensor_to_cmpmask(dst.tensor)
                register = instruction(mask, a.tensor, b.tensor, a.block_stride, b.block_stride)
                rig.tik.mov_cmpmask_to_tensor(dst.tensor, register)
            elif family == "vcmpvs":
                b.array[:] = 2
                scalar = rig.number(2, dtype)
                instruction(dst.tensor, a.tensor, scalar, times, *strides(rig, [a], True))
            else:
                given = rig.number(times), *strides(rig, (a, b), is_older)
                instruction(dst.tensor, a.tensor, b.tensor, *given)
            bits = np.zeros((times, lanes), bool)
            for repeat in range(times):
                bits[repeat, on] = getattr(operator, test)(a[repeat, on], b[repeat, on])
            dst.array[: bits.size // 8] = np.packbits(bits, bitorder="little")
            rig.expect(*dst)
    rig.check()


def test_selections_and_gathers(rig):
    for name, mode, dtype in itertools.product(("vec_sel", "vsel"), range(3), FLOATS):
        with rig.case(name, mode, dtype):
            lanes, is_older = lanes_of(dtype), name == "vsel"
            dst, a, b = (Operand(rig, dtype, lanes, is_older, is_dst=i == 0) for i in range(3))
            sel, packed = rig.tensor("uint16", 32)
            if is_older and mode == 0:
                sel = rig.tik.mov_tensor_to_cmpmask(sel)
            if mode == 1:
                b.array[:] = 7
            (mask, on), times = rig.mask(lanes), rig.between(1, MOST_REPEATS)
            sources = a.tensor, rig.number(7, dtype) if mode == 1 else b.tensor
            given = rig.number(times), *strides(rig, (dst, a, b), is_older)
            getattr(rig.tik, name)(mask, mode, dst.tensor, sel, *sources, *given)
            bits = np.unpackbits(packed.view(np.uint8), bitorder="little")
            for repeat in range(times):
                takes_a = bits[on + (repeat * lanes if mode else 0)]
                dst[repeat, on] = np.where(takes_a, a[repeat, on], b[repeat, on])
            rig.expect(dst.whole, dst.array)
    for dtype in ("float16", "int32"):
        with rig.case("vgather", dtype):
            lanes, size = lanes_of(dtype), np.dtype(dtype).itemsize
            dst, src = Operand(rig, dtype, lanes, False), rig.tensor(dtype, 256)
            offsets = rig.holding(size * rig.rng.integers(0, 200, 512, np.int32))
            (mask, on), times = rig.mask(lanes), rig.between(1, MOST_REPEATS)
            given = rig.numbers(times, dst.repeat_stride, 32)
            rig.tik.vgather(mask, dst.tensor, src.tensor, offsets.tensor, *given)
            for repeat in range(times):
                dst[repeat, on] = src.array[(offsets.array[repeat * lanes + on] + 32) // size]
            rig.expect(dst.whole, dst.array)
    rig.check()


def test_transposes(rig):
    for dtype in ("float16", "int16", "uint16"):
        with rig.case("vec_trans", dtype):
            dst, src = rig.tensor(dtype, 2560), rig.tensor(dtype, 2560)
            times, to, source = rig.between(1, 4), rig.between(0, 3), rig.between(0, 3)
            rig.tik.vec_trans(dst.tensor, src.tensor, *rig.numbers(times, to, source))
            rig.tik.vtranspose(src.tensor, src.tensor)
            tiles, given = dst.array.reshape(-1, 16, 16), src.array.reshape(-1, 16, 16)
            for repeat in range(times):
                tiles[repeat * to] = given[repeat * source].T
            given[0] = given[0].T.copy()
            rig.expect(*dst)
            rig.expect(*src)
    for dtype, times in [("float16", 1), ("uint16", 3), ("int8", 2), ("uint8", 3), ("int32", 2)]:
        with rig.case("vec_trans_scatter", dtype, times):
            size = 32 // np.dtype(dtype).itemsize
            dst, src = rig.tensor(dtype, 80 * size), rig.tensor(dtype, 80 * size)
            to, source = rig.rng.permutation(20)[:16], rig.rng.integers(0, 20, 16)
            steps, halves = (rig.between(1, 20), rig.between(1, 20)), (times == 2, times == 3)
            instruction = rig.tik.vnchwconv if times == 2 else rig.tik.vec_trans_scatter
            lists = [dst.tensor[i * size] for i in to], [src.tensor[i * size] for i in source]
            instruction(*halves, *lists, *rig.numbers(times, *steps))
            dst_half, src_half = (slice(16, 32) if x and size == 32 else slice(16) for x in halves)
            for repeat in [1] if times == 1 else range(times):
                rows = src.array.reshape(-1, size)[source + repeat * steps[1], src_half]
                blocks = dst.array.reshape(-1, size)
                blocks[to + repeat * steps[0], dst_half] = rows.T.reshape(16, -1)
            rig.expect(*dst)
    rig.check()
