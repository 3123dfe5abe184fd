"""Random PyPTO programs. Every value is a small integer, so any order of rounding is exact."""

import math
import random
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from tilewright import pypto

from .harness import Program
from .memory import bind, random_view, small_integers
from .pypto_model import run_model
from .sources import kernel_from_source

SIZES = (1, 2, 3, 5, 8, 16, 17, 33, 70)
LARGE_SIZES = (130, 257, 300)
DTYPES = {"float32": "pypto.DT_FP32", "float64": "pypto.DT_DOUBLE", "int64": "pypto.DT_INT64"}
# Values are brought back under this before they are combined.
LIMIT = 30


@dataclass(frozen=True)
class Variable:
    text: str
    shape: tuple[int, ...]
    # The axis that may be cut short. Only ops that keep it last or first are applied then.
    tail: int | None = None


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.dtype = self.rng.choice(["float32", "float32", "float64", "int64"])
        self.type = DTYPES[self.dtype]
        self.lines, self.depth = [], 1
        self.parameters, self.buffers, self.arguments = [], [], []
        self.variables, self.count = [], 0
        self.sets_tiles = self.rng.random() < 0.6
        self.is_large = self.rng.random() < 0.15

    def write(self, line):
        self.lines.append("    " * self.depth + line)

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def define(self, text, shape, tail=None):
        variable = Variable(self.name("t"), tuple(shape), tail)
        self.write(f"{variable.text} = {text}")
        self.variables.append(variable)
        return variable

    def bounded(self, text, shape, tail=None):
        forms = [f"pypto.clip({text}, -{LIMIT}, {LIMIT})", f"({text}) % 7 - 3"]
        return self.define(self.rng.choice(forms), shape, tail)

    def size(self):
        return self.rng.choice(LARGE_SIZES if self.is_large and self.rng.random() < 0.5 else SIZES)

    def shape(self):
        shape = [self.size() for _ in range(self.rng.choice([1, 2, 2, 2, 3, 4]))]
        while math.prod(shape) > (100_000 if self.is_large else 6000):
            shape[self.rng.randrange(len(shape))] = self.rng.choice(SIZES[:4])
        return tuple(shape)

    def parameter(self, shape):
        view, length = random_view(self.rng, len(self.buffers), shape, may_repeat=False)
        self.buffers.append(small_integers(self.rng, self.dtype, length))
        self.arguments.append(view)
        name = self.name("p")
        # An axis of 1 is repeated only if that is known at compile time.
        shown = [-1 if size > 1 and self.rng.random() < 0.2 else size for size in shape]
        self.parameters.append(f"{name}: pypto.Tensor({shown})")
        return Variable(name, tuple(shape))

    def scalar(self, number):
        self.arguments.append(number)
        self.parameters.append(name := self.name("n"))
        return name

    def whole(self, shape=None):
        """A variable with no tail."""
        fitting = [v for v in self.variables if v.tail is None and shape in (None, v.shape)]
        if fitting and self.rng.random() < 0.85:
            return self.rng.choice(fitting[-5:])
        self.variables.append(self.parameter(shape or self.shape()))
        return self.variables[-1]

    def companion(self, x):
        """Something that broadcasts to x."""
        if self.rng.random() < 0.2:
            return self.rng.choice(["2", "-1", self.scalar(self.rng.randrange(-3, 4))])
        shape = [
            1 if axis == x.tail or self.rng.random() < 0.25 else size
            for axis, size in enumerate(x.shape)
        ]
        return self.whole(tuple(shape[self.rng.randrange(len(shape)) :])).text

    def set_tiles(self):
        if not self.sets_tiles:
            return
        least = 8 if self.is_large else 1
        sizes = [max(self.rng.choice([1, 2, 3, 4, 8, 16, 24, 64]), least) for _ in range(6)]
        if self.rng.random() < 0.6:
            shown = ", ".join(map(str, sizes[: self.rng.randint(1, 4)]))
            self.write(f"pypto.set_vec_tile_shapes({shown})")
        else:
            pairs = ", ".join(str(sorted(sizes[i : i + 2])) for i in (0, 2, 4))
            self.write(f"pypto.set_cube_tile_shapes({pairs}, {self.rng.random() < 0.4})")

    def elementwise(self, x):
        a, b = x.text, self.companion(x)
        forms = [
            f"{a} + {b}",
            f"{b} - {a}",
            f"{a} * {b} + 0",
            f"pypto.maximum({a}, {b})",
            f"pypto.where({a} < {b}, {a} + 1, {b})",
            f"pypto.abs({a}) - {b}",
        ]
        return self.bounded(self.rng.choice(forms), x.shape, x.tail)

    def reduction(self, x, keep=False):
        axis = self.rng.randrange(len(x.shape))
        name = self.rng.choice(["sum", "sum", "amax", "amin", "argmax", "argmin"])
        keep = keep or len(x.shape) == 1 or self.rng.random() < 0.5
        shape = (*x.shape[:axis], *[1] * keep, *x.shape[axis + 1 :])
        text = f"pypto.cast(pypto.{name}({x.text}, {axis}, {keep}), {self.type})"
        return self.bounded(text, shape, None if axis == x.tail else x.tail)

    def normalisation(self, x):
        return self.bounded(f"{x.text} - {self.reduction(x, keep=True).text}", x.shape, x.tail)

    def product(self, x):
        if self.dtype == "int64" or len(x.shape) < 2 or x.tail == len(x.shape) - 1:
            return self.elementwise(x)
        batch = [1 if axis == x.tail else size for axis, size in enumerate(x.shape[:-2])]
        columns, turns = self.size(), self.rng.random() < 0.4
        matrix = (columns, x.shape[-1]) if turns else (x.shape[-1], columns)
        other = self.whole((*batch[self.rng.randint(0, len(batch)) :], *matrix))
        text = f"pypto.matmul({x.text}, {other.text}, {self.type}, b_trans={turns}) + 0"
        return self.bounded(text, (*x.shape[:-1], columns), x.tail)

    def rearrangement(self, x):
        rank, shape = len(x.shape), list(x.shape)
        a, b = self.rng.randrange(rank), self.rng.randrange(rank)
        match self.rng.randrange(7):
            case 0:
                shape[a], shape[b] = shape[b], shape[a]
                return self.define(f"pypto.transpose({x.text}, {a}, {b})", shape)
            case 1:
                shape[a : a + 2] = [math.prod(shape[a : a + 2])]
                return self.define(f"pypto.reshape({x.text}, {shape})", shape)
            case 2 if rank < 4:
                shape.insert(a, 1)
                return self.define(f"pypto.unsqueeze({x.text}, {a})", shape)
            case 3 if math.prod(shape) < 3000:
                shape[a] *= 2
                return self.define(
                    f"pypto.concat([{x.text}, {self.whole(x.shape).text}], {a})", shape
                )
            case 4:
                index = f"pypto.arange({(count := self.rng.choice(SIZES[:6]))}) * 3 % {shape[a]}"
                shape[a] = count
                return self.define(f"pypto.index_select({x.text}, {a}, {index})", shape)
            case 5:
                return self.bounded(f"pypto.cumsum({x.text}, {a})", shape)
            case 6 if self.rng.random() < 0.5:
                shape[a] = min(shape[a], self.rng.choice([1, 3, max(LARGE_SIZES)]))
                found = f"pypto.topk({x.text}, {shape[a]}, {a}, {self.rng.random() < 0.5})"
                return self.bounded(
                    f"pypto.cast({found}[{self.rng.randrange(2)}], {self.type})", shape
                )
        key, shape = self.subscript(x)
        return self.define(f"{x.text}[{key}]", shape)

    def subscript(self, x):
        keys, shape = [], []
        for size in x.shape:
            start = self.rng.randrange(size)
            cut = range(start, self.rng.randint(start + 1, size), self.rng.choice([1, 1, 1, 2]))
            if self.rng.random() < 0.4:
                cut = range(size)
            keys.append(f"{cut.start}:{cut.stop}:{cut.step}")
            shape.append(len(cut))
        return ", ".join(keys), tuple(shape)

    def step(self, x):
        steps = [self.elementwise, self.elementwise, self.normalisation, self.product]
        if x.tail is None:
            steps += [self.reduction, self.rearrangement, self.rearrangement]
        return self.rng.choice(steps)(x)

    def chain(self, x, keeps_shape=False):
        for _ in range(self.rng.randint(1, 3)):
            if self.rng.random() < 0.15:
                self.set_tiles()
            x = (
                self.rng.choice([self.elementwise, self.normalisation])(x)
                if keeps_shape
                else self.step(x)
            )
        return x

    @contextmanager
    def block(self, heading):
        self.write(heading)
        known = len(self.variables)
        self.depth += 1
        yield
        self.depth -= 1
        del self.variables[known:]

    def loop(self, *bounds):
        index, shown = self.name("i"), [*map(str, bounds)]
        if self.rng.random() < 0.3:
            shown[1] = self.scalar(bounds[1])
        flag = ", submit_before_loop=True" * (self.rng.random() < 0.2)
        return index, self.block(f"for {index} in pypto.loop({', '.join(shown)}{flag}):")

    def output(self):
        x = self.chain(self.whole())
        self.write(f"{self.parameter(x.shape).text}[:] = {x.text}")

    def update(self):
        """Changes part of a tensor that may have been read, from a value that may read it."""
        x = self.whole()
        if x.text.startswith("t"):
            x = self.define(f"{x.text}.clone()", x.shape)
        key, shape = self.subscript(x)
        value = self.chain(self.whole(shape), keeps_shape=True)
        self.write(f"{x.text}[{key}] = {value.text}")

    def blocked(self):
        """A loop over blocks of the first axis, the last of which may be a tail."""
        x = self.whole()
        size = self.rng.choice([1, 2, 4, 16]) if x.shape[0] < 100 else 64
        # Blocks that overlap must be written in order.
        stride = max(size - (self.rng.random() < 0.25), 1)
        out = x if x.text.startswith("p") and self.rng.random() < 0.3 else None
        index, loop = self.loop(0, x.shape[0], stride)
        with loop:
            shape, offsets = [size, *x.shape[1:]], f"[{index}{', 0' * (len(x.shape) - 1)}]"
            forms = [
                f"{x.text}[{index}:{index} + {size}]",
                f"pypto.view({x.text}, {shape}, {offsets})",
            ]
            block = self.define(self.rng.choice(forms), shape, tail=0)
            block = self.chain(block, keeps_shape=out is not None or len(shape) == 1)
            out = out or self.parameter((x.shape[0], *block.shape[1:]))
            forms = [
                f"{out.text}[{index}:{index} + {size}, ...] = {block.text}",
                f"pypto.assemble({block.text}, {offsets}, {out.text})",
            ]
            self.write(self.rng.choice(forms))
        self.variables.append(out)

    def carried(self):
        x = self.whole()
        a, b = (self.define(f"{v.text}.clone()", x.shape) for v in (x, self.whole(x.shape)))
        index, loop = self.loop(0, self.rng.randrange(4), 1)
        with loop:
            value = self.chain(replace(a), keeps_shape=True).text
            if self.depth < 3 and self.rng.random() < 0.3:
                self.statement()
            if len(x.shape) == 2 and x.shape[0] == x.shape[1]:
                value = f"pypto.transpose({value}, 0, 1).clone()"
            forms = [
                f"{a.text} = {value} + {index}",
                f"{a.text}, {b.text} = {b.text} + 0, {value} + 0",
                f"{a.text} += {value} % 2",
                f"{a.text}[:] = {value}",
            ]
            self.write(self.rng.choice(forms))

    def branch(self):
        x = self.whole()
        chosen = self.define(f"{x.text}.clone()", x.shape)
        with self.block(f"if {self.scalar(self.rng.randrange(2))} > 0:"):
            value = self.chain(chosen, keeps_shape=True)
            self.write(f"{chosen.text}{self.rng.choice(['', '[:]'])} = {value.text} + 1")

    def statement(self):
        self.rng.choice([self.output, self.update, self.blocked, self.carried, self.branch])()

    def source(self):
        self.set_tiles()
        for _ in range(self.rng.randint(1, 3)):
            self.statement()
        for x in [v for v in self.variables if v.text.startswith("t")][-2:]:
            self.write(f"{self.parameter(x.shape).text}[:] = {x.text}")
        heading = f"@pypto.jit\ndef kernel({', '.join(self.parameters)}):"
        return "\n".join([heading, *self.lines, ""])


def random_program(seed):
    writer = Writer(seed)
    source = writer.source()
    kernel = kernel_from_source(source, pypto=pypto)
    try:
        built = kernel._build(kernel._arguments(bind(writer.arguments, writer.buffers), {}))
    except Exception as error:
        error.add_note(f"in PyPTO program {seed}:\n{source}")
        raise
    return Program(
        f"PyPTO program {seed}", source, built.function, writer.buffers, writer.arguments
    )


def modelled_results(program):
    buffers = [buffer.copy() for buffer in program.buffers]
    with np.errstate(all="raise"):
        run_model(program.source, bind(program.arguments, buffers))
    return buffers
