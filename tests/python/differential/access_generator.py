"""Random cuTile kernels in the spellings that people use for rows, products and sums.

Their tiles are long enough for loops to be partitioned, and their arrays end anywhere in a tile.
All numbers are small integers, so that any order of summation gives the same bits.
"""

import math
import random

from . import memory
from .cutile_program import Kernel

GRID = 2


def random_spelling(seed):
    writer = Spellings(random.Random(seed))
    kinds = [writer.rows, writer.product, writer.chain, writer.interleaved, writer.sums]
    writer.rng.choices([*kinds, writer.pieces, writer.flat], [4, 4, 2, 2, 1, 1, 2])[0]()
    return writer.kernel(f"spelling {seed}")


class Spellings:
    def __init__(self, rng):
        self.rng = rng
        self.lines = []
        self.buffers = []
        self.arguments = {}

    def kernel(self, name):
        header = f"@ct.kernel\ndef kernel({', '.join(self.arguments)}):\n"
        source = header + "".join(f"    {line}\n" for line in self.lines)
        return Kernel(name, source, (GRID,), self.buffers, list(self.arguments.values()))

    def pick(self, *choices):
        return self.rng.choice(choices)

    def number(self, value):
        """As a constant, or as an argument."""
        if self.pick(True, False):
            return f"({value})"
        self.arguments[f"s{len(self.arguments)}"] = value
        return f"s{len(self.arguments) - 1}"

    def ragged(self, extent):
        return self.pick(extent, extent, max(extent - 1, 1), self.rng.randint(1, extent))

    def array(self, dtype, shape, values=None):
        if self.rng.random() < 0.75:
            view = memory.dense_view(len(self.buffers), shape)
            length = math.prod(shape) + 2 * memory.MARGIN
        else:
            view, length = memory.random_view(self.rng, len(self.buffers), shape, may_repeat=False)
        self.buffers.append(memory.small_integers(self.rng, memory.numpy_dtype(dtype), length))
        if values is not None:
            view.of(self.buffers)[...] = values
        self.arguments[f"a{len(self.arguments)}"] = view
        return f"a{len(self.arguments) - 1}"

    def ramp(self, extent, axis, start="0"):
        ramp = f"ct.arange({extent}, dtype=ct.{self.pick('int32', 'int32', 'int64')})"
        ramp = f"({start} + {ramp})"
        ramp = self.pick(ramp, ramp, ramp, f"{ramp}.astype(ct.int64)")
        return ramp + ("[:, None]", "[None, :]")[axis]

    def bounds(self, indices, extents):
        """A mask in one of its spellings."""
        tests = [
            self.pick(f"({i} < {n})", f"({n} > {i})", f"~({i} >= {n})", f"({i} + 1 <= {n})")
            for i, n in zip(indices, map(self.number, extents), strict=True)
        ]
        tests += self.pick([], [], [], [f"({indices[-1]} >= {self.number(self.pick(0, 3, 17))})"])
        return " & ".join(tests)

    def picked_rows(self, count, rows):
        """Distinct rows for each block, of which the last few may be out of range."""
        picks = self.rng.sample(range(max(rows, GRID * count)), GRID * count)
        used = self.rng.randint(0, count)
        picks = [pick if i % count < used else rows + 5 for i, pick in enumerate(picks)]
        table = self.array("int32", (GRID * count,), picks)
        self.lines.append(f"picks_{table} = ct.load({table}, ct.bid(0), {count})")
        return f"picks_{table}[:, None]"

    def read(self, dtype, shape, index=("ct.bid(0)", "0"), tiles=(GRID, 1), padding=0):
        """One tile of a new matrix."""
        size = [self.ragged(n * count) for n, count in zip(shape, tiles, strict=True)]
        starts = [f"({i}) * {n}" for i, n in zip(index, shape, strict=True)]
        starts[1] += self.pick(*[""] * 6, f" + {self.number(self.pick(-19, -1, 5, 2**31 - 9))}")
        rows, columns = (self.ramp(shape[axis], axis, starts[axis]) for axis in (0, 1))
        mask = self.pick("", f", mask={self.bounds((rows, columns), map(self.ragged, size))}")
        options = f"{mask}, padding_value={padding}"
        form = self.pick(
            "load", "load", "gather", "flat", "turned", "picked", "reversed", "strided", "wrapped"
        )
        if form == "load":
            return f"ct.load({self.array(dtype, size)}, ({index[0]}, {index[1]}), {shape})"
        if form == "flat":
            array = self.array(dtype, (math.prod(size),))
            return f"ct.gather({array}, {rows} * {self.number(size[1])} + {columns}{options})"
        if form == "strided":
            step = self.pick(1, 1, 1, 2, 0, -1)
            self.arguments[name := f"s{len(self.arguments)}"] = step
            array = self.array(dtype, (math.prod(size),))
            return f"ct.gather({array}, {rows} * {size[1]} + {columns} * {name}{options})"
        if form == "wrapped":
            periods = [self.number(self.pick(n, n, n, 300, -n)) for n in size]
            rows, columns = f"{rows} % {periods[0]}", f"{columns} % {periods[1]}"
        if form == "turned":
            return f"ct.gather({self.array(dtype, size[::-1])}, ({columns}, {rows}){options})"
        if form == "picked" and index[0] == "ct.bid(0)":
            rows = self.picked_rows(shape[0], size[0])
        if form == "reversed":
            columns = f"{self.number(size[1] - 1)} - {columns}"
        return f"ct.gather({self.array(dtype, size)}, ({rows}, {columns}){options})"

    def write(self, tile, dtype, shape, picks=None):
        size = [self.ragged(GRID * shape[0]), self.ragged(shape[1])]
        array = self.array(dtype, size)
        tile = f"({tile}).astype(ct.{dtype})"
        if not picks and self.pick(True, False):
            self.lines.append(f"ct.store({array}, (ct.bid(0), 0), {tile})")
            return
        rows = picks or self.ramp(shape[0], 0, f"ct.bid(0) * {shape[0]}")
        columns = self.ramp(shape[1], 1, self.pick("0", "0", self.number(-3)))
        mask = self.pick("", f", mask={self.bounds((rows, columns), map(self.ragged, size))}")
        self.lines.append(f"ct.scatter({array}, ({rows}, {columns}), {tile}{mask})")

    def step_on_rows(self, shape, dtype, work):
        axis = self.pick(1, 1, 1, 0)
        rows, columns = self.ramp(shape[0], 0), self.ramp(shape[1], 1)
        edge = self.number(self.rng.randint(-2, shape[1]))
        return self.pick(
            lambda: f"x - ct.{self.pick('max', 'min', 'sum')}(x, {axis}, keepdims=True)",
            lambda: f"ct.cumsum(x, {axis}, reverse={self.pick(False, False, True)})",
            lambda: f"ct.where({columns} < {edge}, x, 1)",
            lambda: f"ct.where({columns} > {rows} + {edge}, -1, x)",
            lambda: f"x + {self.read(dtype, (1, shape[1]), ('0', '0'), (1, 1))}.astype(ct.{work})",
            lambda: f"x + ct.gather({self.array(work, (9,))}, {columns} // {self.pick(4, 16, 32)})",
        )()

    def rows(self):
        """Masks, reductions and scans along the rows of a tile, or across them."""
        shape = self.pick((1, 64), (1, 512), (2, 256), (8, 32), (16, 128), (32, 2), (64, 4))
        shape = (64, 512) if self.rng.random() < 0.15 else shape
        dtype = self.pick("float32", "float32", "bfloat16", "int32", "int8", "float64")
        work = dtype if dtype in ("int32", "float64") else "float32"
        self.lines.append(
            f"x = {self.read(dtype, shape, padding=self.pick(0, 1))}.astype(ct.{work})"
        )
        for _ in range(self.rng.randint(1, 3)):
            step = self.step_on_rows(shape, dtype, work)
            self.lines.append(f"x = ct.minimum(ct.maximum({step}, -99), 99) + 0")
        self.write("x", dtype, shape)
        if self.pick(True, False):
            self.write("ct.sum(x, 1, keepdims=True) + 0", work, (shape[0], 1))

    def pieces(self):
        """Rows that are longer than a tile, gathered up in a loop and reduced after it."""
        shape, count = self.pick((1, 256), (4, 256), (256, 2)), self.pick(0, 1, 3)
        dtype = self.pick("float32", "int32", "float64")
        tile = self.read(dtype, shape, ("ct.bid(0)", "k"), (GRID, 3))
        step, reduction = self.pick(
            ("total + x", "sum"), ("x * x + total", "sum"), ("ct.maximum(x, total)", "max")
        )
        axis = shape.index(256)
        self.lines += [
            f"total = ct.full({shape}, {self.pick(0, 0, 0, 1)}, ct.{dtype})",
            f"for k in range({self.number(count)}):",
            f"    x = {tile}",
            f"    total = {step}",
        ]
        shape = (shape[0], 1) if axis else (1, shape[1])
        self.write(f"ct.{reduction}(total, {axis}, keepdims=True) + 0", dtype, shape)

    def flat(self):
        """One index for all axes, taken apart by quotients and remainders."""
        shape = self.pick((1, 64), (1, 256), (1, 1024), (4, 128))
        dtype = self.pick("float32", "float32", "bfloat16", "int32", "int8")
        height, width = self.pick(1, 3, 7), self.pick(3, 8, 16, 21, 64, 100, 700)
        size = (-(-GRID * math.prod(shape) // (height * width)), height, self.ragged(width))
        first = self.pick(*["0"] * 6, self.number(self.pick(-70, 5, 2**31 - 300)))
        rows = self.ramp(shape[0], 0, f"ct.bid(0) * {shape[0]}")
        start = self.pick(f"{rows} * {shape[1]}", f"({rows} * {shape[1]}).astype(ct.int32)")
        h, w = self.number(height), self.number(self.pick(*[width] * 9, -width))
        self.lines.append(f"i = {start} + {self.ramp(shape[1], 1, first)}")
        self.lines += self.pick(
            [f"c, y, x = i // {w} // {h}, i // {w} % {h}, i % {w}"],
            [f"c, y, x = i // ({h} * {w}), i // {w} % {h}, i - i // {w} * {w}"],
            [f"c, rest = i // ({h} * {w}), i % ({h} * {w})", f"y, x = rest // {w}, rest % {w}"],
        )
        mask = self.pick("", f", mask={self.bounds(('y', 'x'), (height, self.ragged(width)))}")
        self.lines += [
            f"total = ct.gather({self.array(dtype, size[-1:])}, x).astype(ct.float32)",
            f"for k in range({self.pick(1, 3)}):",
            f"    total += ct.gather({self.array(dtype, size)}, (c, y, x - k){mask})",
        ]
        ending = self.pick("store", "sum", "scatter", "atomic")
        if ending == "store":
            self.write("total", "float32", shape)
        elif ending == "sum":
            terms = f"total + ct.gather({self.array('float32', size[:1])}, c)"
            self.write(f"ct.sum({terms}, 1, keepdims=True) + 0", "float32", (shape[0], 1))
        elif ending == "scatter":
            self.lines.append(f"ct.scatter({self.array('float32', size)}, (c, y, x), total)")
        else:
            self.lines.append(f"ct.atomic_add({self.array('float32', size[1:])}, (y, x), total)")

    def operand(self, dtype, shape, side, count):
        index = (("ct.bid(0)", "k"), ("k", "0"))[side]
        tiles = ((GRID, count), (count, 1))[side]
        if self.rng.random() < 0.2:
            size = [n * tiles[axis] for axis, n in enumerate(shape)]
            first = self.ramp(shape[0], 0, "0" if side else f"ct.bid(0) * {shape[0]}")
            first += self.pick("", f" % {self.number(self.ragged(size[0]))}")
            stride = self.number(size[1])
            array = self.array(dtype, (math.prod(size) - self.pick(0, 0, 3),))
            self.lines.append(f"at{side} = {first} * {stride} + {self.ramp(shape[1], 1)}")
            advance = f"{shape[0]} * {stride}" if side else shape[1]
            left = f"{self.number(self.ragged(size[1 - side]))} - k * {shape[1 - side]}"
            mask = self.pick("", f", mask={self.ramp(shape[1 - side], 1 - side)} < {left}")
            return f"ct.gather({array}, at{side}{mask})", [f"at{side} += {advance}"]
        tile = self.read(dtype, shape, index, tiles)
        if self.rng.random() < 0.3:
            tile = f"({tile} * {self.read(dtype, (shape[0], 1), index, tiles)})"
        return tile, []

    def product(self):
        m, n, k = self.pick(2, 8, 16, 32), self.pick(1, 4, 16, 32), self.pick(4, 16, 128)
        count = self.pick(1, 3, 3, 9)
        dtype = self.pick("float32", "float32", "float16", "bfloat16")
        picks = self.pick(None, None, "picks") and self.picked_rows(m, GRID * m)
        a, advance_a = self.operand(dtype, (m, k), 0, count)
        b, advance_b = self.operand(dtype, (k, n), 1, count)
        self.lines.append(f"total = ct.full(({m}, {n}), {self.pick(0, 0, 1)}, ct.float32)")
        end, depth = self.number(count), self.number(count * k)
        header, footer = self.pick(
            *[([f"for k in range({end}):"], [])] * 3,
            ([f"for done in range(0, {depth}, {k}):", f"    k = done // {k}"], []),
            (["k = 0", f"while k < {end}:"], ["k += 1"]),
            (["done = 0", f"while done < {depth}:", f"    k = done // {k}"], [f"done += {k}"]),
        )
        self.lines += header
        sums = [f"total = ct.mma({a}, {b}, total)"] * self.pick(1, 1, 1, 2)
        self.lines += [f"    {line}" for line in sums + advance_a + advance_b + footer]
        self.write("total + 0", "float32", (m, n), picks)

    def chain(self):
        """Two products in a loop, with work on rows between them, as in attention."""
        m, n = self.pick(8, 16, 32), self.pick(4, 8, 16)
        picks = self.pick(None, None, "picks") and self.picked_rows(m, GRID * m)
        self.lines.append(f"q = {self.read('float32', (m, n))}")
        keys, values = (self.read("float32", (n, n), ("k", "0"), (2, 1)) for _ in range(2))
        self.lines += [
            f"total = ct.zeros(({m}, {n}), ct.float32)",
            f"best = ct.zeros(({m}, 1), ct.float32)",
            f"for k in range({self.number(2)}):",
            f"    scores = q @ {keys}",
            "    best = ct.maximum(best, ct.max(scores, 1, keepdims=True))",
            f"    scores -= {self.pick('best', 'best', 'ct.min(scores, 0, keepdims=True)')}",
            f"    total = ct.mma(scores, {values}, total + best)",
        ]
        self.write("total + 0", "float32", (m, n), picks)
        if self.pick(True, False):
            self.write("best + 0", "float32", (m, 1))

    def interleaved(self):
        """Elements that are a few places apart, as in complex numbers or the colours of pixels."""
        m, n, step = self.pick(1, 4), self.pick(16, 64), self.pick(2, 2, 3, 4)
        dtype = self.pick("float32", "float32", "int8", "bfloat16", "int64")
        source, target = (self.array(dtype, (GRID * m, self.ragged(step * n))) for _ in range(2))
        target = self.pick(target, target, source)
        rows = self.ramp(m, 0, f"ct.bid(0) * {m}")
        self.lines.append(f"at = {step} * {self.ramp(n, 1, self.pick('0', self.number(-2)))}")
        for i in range(step):
            self.lines.append(f"x{i} = ct.gather({source}, ({rows}, at + {i}))")
        if step != 3 and self.rng.random() < 0.4:
            parts = [f"x{i}[:, :, None]" for i in self.rng.sample(range(step), step)]
            while len(parts) > 1:
                parts = [*parts[2:], f"ct.cat(({parts[0]}, {parts[1]}), 2)"]
            self.write(f"{parts[0]}.reshape(({m}, {step * n}))", dtype, (m, step * n))
        for i in self.rng.sample(range(step), self.pick(step, step, step - 1)):
            self.lines.append(f"ct.scatter({target}, ({rows}, at + {i}), x{i} - x{(i + 1) % step})")

    def sums(self):
        """Atomic sums by all blocks, along rows or into bins."""
        shape = self.pick((1, 64), (4, 32), (16, 128))
        dtype = self.pick("float32", "int32", "int64", "float64")
        size = (self.ragged(shape[0]), self.ragged(shape[1]))
        rows, columns = self.ramp(shape[0], 0), self.ramp(shape[1], 1)
        columns = self.pick(columns, f"{self.read('int32', shape)} * {self.pick(1, 9)} + 3")
        order = self.pick("", ", memory_order=ct.MemoryOrder.RELAXED")
        values = self.read(dtype, shape)
        name = self.pick("add", "add", "max") if dtype.startswith("int") else "add"
        array = self.array(dtype, size)
        self.lines.append(f"ct.atomic_{name}({array}, ({rows}, {columns}), {values}{order})")
