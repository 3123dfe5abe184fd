"""Random well-typed cuTile kernels, each with exactly one right answer.

Blocks never race, scatters never collide, float sums and products see only small integers,
approximate functions see only arguments where they are exact, and no NaN's bits are exposed.
"""

import math
import random
from dataclasses import replace

from .cutile_writer import (
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    SIGNED,
    Writer,
    tuple_of,
)
from .memory import SMALL, numpy_dtype

GRIDS = [(1,), (1,), (1,), (2,), (3,), (5,), (2, 3), (3, 1), (2, 2, 2)]
MAX_DEPTH = 2
MAX_ELEMENTS = 4096
EXACT_INTEGERS = {"float16": 2**11, "bfloat16": 2**8, "float32": 2**24, "float64": 2**53}
# Factor and accumulator types.
PRODUCTS = [
    *[("float32", "float32")] * 4,
    ("float16", "float32"),
    ("float16", "float16"),
    ("bfloat16", "float32"),
    ("tfloat32", "float32"),
    ("float64", "float64"),
    ("int8", "int32"),
    ("uint8", "int32"),
]


def random_kernel(seed, *, modelled=False):
    """A `modelled` kernel uses only what cutile_model has, and nothing that becomes an fma."""
    generator = Generator(random.Random(seed), modelled)
    generator.body(generator.rng.randint(4, 14))
    return generator.kernel(f"seed {seed}")


def random_large_product(seed):
    """Large enough for a gemm to cut it into blocks and to keep panels for later."""
    generator = Generator(random.Random(seed))
    rng = generator.rng
    extents = [rng.choice(choices) for choices in ([4, 16, 64], [8, 64, 128, 512], [16, 64, 256])]
    products = [pair for pair in PRODUCTS if pair[1] != "float16"]
    generator.product_loop(*rng.choice(products), extents, rng.randint(1, 5))
    return generator.kernel(f"large product {seed}")


class Generator(Writer):
    """A method that writes statements is a step; `steps` says how often each is taken."""

    def __init__(self, rng, modelled=False):
        super().__init__(rng, rng.choice(GRIDS))
        self.modelled = modelled
        # Sharing a few types and extents lets values meet without conversions.
        self.dtypes = [rng.choice(["float32", "int32"]), *rng.choices(DTYPES, k=2), "float32"]
        self.extents = [
            *rng.choices([4, 8, 16, 16, 32, 32, 64, 128], k=3),
            rng.choice([1, 2, 4, 16]),
        ]

    def steps(self):
        nesting = 1 if self.depth < MAX_DEPTH else 0
        unmodelled = 0 if self.modelled else 1
        return {
            self.atomic: unmodelled,
            self.directed_rounding: unmodelled,
            self.through_a_byte: unmodelled,
            self.load: 5,
            self.gather: 4,
            self.store: 3,
            self.scatter: 2,
            self.alias: 1,
            self.update_in_place: 2,
            self.derive_array: 1,
            self.create: 1,
            self.query: 1,
            self.unary: 3,
            self.binary: 10,
            self.compare: 2,
            self.where: 2,
            self.cast: 3,
            self.bitcast: 1,
            self.exact_exponential: 1,
            self.reshape: 2,
            self.permute: 3,
            self.broadcast: 2,
            self.cut_or_join: 2,
            self.scan: 0.5,
            self.reduce: 4,
            self.normalise_rows: 1,
            self.product: 1.5,
            self.contraction: nesting,
            self.if_: 2 * nesting,
            self.for_: 2 * nesting,
            self.while_: nesting,
            self.call: nesting,
        }

    def take_steps(self, count):
        for _ in range(count):
            steps = self.steps()
            self.rng.choices(list(steps), list(steps.values()))[0]()

    def body(self, step_count, carried=(), ending=None):
        """Take steps, update the carried tiles, and store whatever would otherwise be dead."""
        first = len(self.tiles)
        self.take_steps(step_count)
        self.update(carried)
        for tile in self.unused(self.tiles[first:]):
            self.output(tile)
        if ending:
            self.line(ending)

    # Choosing and converting values.

    def chance(self, probability):
        return self.rng.random() < probability

    def some_dtype(self, allowed=DTYPES):
        return self.rng.choice([dtype for dtype in self.dtypes if dtype in allowed] or allowed)

    def some_shape(self, rank=None):
        rank = self.rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4]) if rank is None else rank
        shape = self.rng.choices(self.extents, k=rank)
        while math.prod(shape) > MAX_ELEMENTS // 2:
            axis = self.rng.randrange(rank)
            shape[axis] = max(shape[axis] // 4, 1)
        return tuple(shape)

    def broadcastable_to(self, shape):
        if self.chance(0.65):
            return shape
        kept = shape[self.rng.choice([0, 0, self.rng.randint(0, len(shape))]) :]
        return tuple(self.rng.choice([extent, 1]) for extent in kept)

    def recent(self, tiles):
        return self.rng.choice((self.chance(0.7) and self.unused(tiles)) or tiles[-6:])

    def some_tile(self, allowed=DTYPES, min_rank=0):
        tiles = [tile for tile in self.tiles if len(tile.shape) >= min_rank]
        tiles = (self.chance(0.9) and [tile for tile in tiles if tile.shape]) or tiles
        if not tiles:
            shape = self.some_shape(self.rng.randint(max(min_rank, 1), 3))
            return self.load_new(self.some_dtype(allowed), shape)
        tile = self.recent(tiles)
        return tile if tile.dtype in allowed else self.astype(tile, self.some_dtype(allowed))

    def tile_of(self, dtype, shape):
        """A tile of just this type, made from an earlier one if any fits."""
        same_size = [tile for tile in self.tiles if math.prod(tile.shape) == math.prod(shape)]
        fitting = [tile for tile in same_size if tile.shape == shape] or same_size
        if not fitting or self.chance(0.2):
            return self.load_new(dtype, shape)
        tile = self.recent(fitting)
        if tile.shape != shape:
            tile = self.define(f"ct.reshape({tile}, {shape})", tile.dtype, shape, tile.bound)
        return self.astype(tile, dtype)

    def astype(self, tile, dtype):
        if tile.dtype == dtype:
            return tile
        exact = tile.bound is not None and tile.bound < 128 and dtype in SIGNED + FLOATS
        bound = tile.bound if exact else None
        return self.define(f"ct.astype({tile}, ct.{dtype})", dtype, tile.shape, bound)

    def small(self, tile, dtype=None):
        """Small integers that depend on `tile`."""
        dtype = dtype or tile.dtype
        if tile.dtype == dtype and tile.bound is not None and tile.bound <= SMALL:
            return tile
        expression = f"ct.astype((ct.astype({tile}, ct.int32) & 3) - 1, ct.{dtype})"
        return self.define(expression, dtype, tile.shape, SMALL)

    def literal(self, dtype):
        if dtype in FLOATS:
            return self.rng.choice([0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 0.1, -3.25, 1e4, "math.inf"])
        if dtype == "bool_":
            return self.chance(0.5)
        return self.rng.choice([1, 1, 2, 3, 4, 7, 8, 100, *([-1, -4] if dtype in SIGNED else [])])

    def operand_for(self, tile):
        """Another operand for an elementwise op on `tile`, which leaves its shape unchanged."""
        if self.chance(0.25) and tile.dtype != "bool_":
            return f"({self.literal(tile.dtype)})"
        return self.tile_of(tile.dtype, self.broadcastable_to(tile.shape))

    def some_integer(self):
        """An int32 scalar that is known only at run time."""
        scalars = [tile for tile in self.tiles if (tile.dtype, tile.shape) == ("int32", ())]
        if scalars and self.chance(0.7):
            return self.rng.choice(scalars[-3:])
        if self.chance(0.3):
            return self.scalar_parameter(self.rng.randint(-1, 4))
        return f"ct.bid({self.rng.randrange(len(self.grid))})"

    def condition(self):
        if self.chance(0.25):
            tile = self.some_tile(NUMBERS)
            return f"ct.max({tile}) > {self.literal(tile.dtype)}"
        test = f"{self.some_integer()} % {self.rng.choice([2, 3])} == {self.rng.choice([0, 1])}"
        if self.chance(0.3):
            return f"{test} {self.rng.choice(['and', 'or', 'and not'])} {self.some_integer()} < 2"
        return test

    # Tiles in memory.

    def tile_index(self, array, axis, extent):
        slots = array.slab[axis] // extent
        if axis in array.owners and slots and (array.writable or self.chance(0.7)):
            owner = array.owners[axis]
            return owner if slots == 1 else f"{owner} * {slots} + {self.some_integer()} % {slots}"
        count = max(-(-array.view.shape[axis] // extent), 1)
        if self.chance(0.08):
            return self.rng.choice([-1, count, self.some_integer()])
        if count > 1 and self.chance(0.6):
            return f"{self.some_integer()} % {count}"
        return self.rng.randrange(count)

    def some_order(self, rank):
        return self.rng.sample(range(rank), rank) if self.chance(0.25) else list(range(rank))

    def place(self, array, shape, order):
        """The index and options that name a tile of this shape, whose axes are in `order`."""
        extents = shape or (1,) * len(order)
        index = [self.tile_index(array, *pair) for pair in zip(order, extents, strict=True)]
        return tuple_of(index), "" if order == sorted(order) else f", order={tuple(order)}"

    def array_for(self, dtype, shape, **options):
        """A new array that holds tiles of this shape, and the order of their axes in it."""
        slab = shape or (1,) * self.rng.randint(1, 2)
        order = self.some_order(len(slab))
        slab = [slab[order.index(axis)] for axis in range(len(slab))]
        return self.array_parameter(dtype, slab, **options), order

    def part_of(self, array):
        """The shape and order of a tile that fits in a slab of `array`."""
        order = self.some_order(len(array.slab))
        shape = [max(array.slab[axis] // self.rng.choice([1, 1, 1, 1, 2, 4]), 1) for axis in order]
        return tuple(shape), order

    def some_array(self, *, writable):
        arrays = [array for array in self.arrays if array.writable or not writable]
        if arrays and self.chance(0.7):
            return self.rng.choice(arrays[-4:])
        slab = self.some_shape(self.rng.randint(1, 3))
        return self.array_parameter(self.some_dtype(), slab, writable=writable or self.chance(0.5))

    def load_from(self, array, shape, order):
        index, options = self.place(array, shape, order)
        modes = ["UNDETERMINED", "ZERO"]
        if array.dtype in FLOATS and array.bound is None:
            modes += ["NEG_ZERO", "NAN", "POS_INF", "NEG_INF"]
        if self.chance(0.5):
            options += f", padding_mode=ct.PaddingMode.{self.rng.choice(modes)}"
        expression = f"ct.load({array}, {index}, {shape}{options})"
        return self.define(expression, array.dtype, shape, array.bound)

    def load_new(self, dtype, shape, small=False):
        writable = not small and self.chance(0.3)
        array, order = self.array_for(dtype, shape, small=small, writable=writable)
        return self.load_from(array, shape, order)

    def store_to(self, array, tile, order):
        index, options = self.place(array, tile.shape, order)
        self.line(f"ct.store({array}, {index}, {tile}{options})")

    def output(self, tile):
        array, order = self.array_for(tile.dtype, tile.shape, writable=True)
        self.store_to(array, tile, order)

    def load(self):
        array = self.some_array(writable=False)
        self.load_from(array, *self.part_of(array))

    def store(self):
        array = self.some_array(writable=True)
        shape, order = self.part_of(array)
        self.store_to(array, self.tile_of(array.dtype, shape), order)

    def alias(self):
        """Read through one argument and write through another that overlaps it."""
        array = self.some_array(writable=True)
        source, target = self.rng.sample([array, self.alias_parameter(array)], 2)
        shape, order = self.part_of(array)
        self.load_from(source, shape, order)
        self.take_steps(self.rng.randint(0, 1))
        self.store_to(target, self.tile_of(array.dtype, shape), order)

    def update_in_place(self):
        """Read and write one place twice, with other work between."""
        array = self.some_array(writable=True)
        shape, order = self.part_of(array)
        index, options = self.place(array, shape, order)
        for _ in range(self.rng.randint(1, 2)):
            tile = self.define(f"ct.load({array}, {index}, {shape}{options})", array.dtype, shape)
            self.take_steps(self.rng.choice([0, 0, 1]))
            self.line(f"ct.store({array}, {index}, {self.next_value(tile, [tile])}{options})")

    def derive_array(self):
        """Use an array that is a slice of an argument, or one of two chosen at run time."""
        array = self.some_array(writable=True)
        free_axes = [axis for axis in range(len(array.slab)) if axis not in array.owners]
        derived = self.array_variable(array)
        if free_axes and self.chance(0.4):
            axis = self.rng.choice(free_axes)
            stop = f"{array}.shape[{axis}]"
            start = f"ct.minimum({self.some_integer()} % 3, {stop})"
            self.line(f"{derived} = {array}.slice({axis}, {start}, {stop})")
        else:
            self.line(
                f"{derived} = {array} if {self.condition()} else {self.twin_parameter(array)}"
            )
        source, target = self.rng.choice([(array, derived), (derived, array), (derived, derived)])
        shape, order = self.part_of(array)
        self.load_from(source, shape, order)
        self.store_to(target, self.tile_of(array.dtype, shape), order)

    # Elements in memory.

    def ramp(self, shape, axis, dtype="int32"):
        subscript = ", ".join(":" if other == axis else "None" for other in range(len(shape)))
        return f"ct.arange({shape[axis]}, dtype=ct.{dtype})[{subscript}]"

    def distinct_indices(self, array, shape, order):
        """One index tile for each axis of `array`. No two lanes name the same element."""
        indices = {}
        for position, axis in enumerate(order):
            ramp = self.ramp(shape, position, self.rng.choice(["int32", "int32", "int64"]))
            offset, slab = self.some_integer(), array.slab[axis]
            inside = [ramp] * 4 + [
                f"({slab - 1} - {ramp})",
                f"({ramp} ^ {self.rng.randrange(slab)})",
                f"({ramp} + {offset}) % {slab}",
            ]
            if axis in array.owners:
                indices[axis] = f"{array.owners[axis]} * {slab} + {self.rng.choice(inside)}"
            else:
                spilling = [f"{ramp} + {offset}", f"{ramp} - 3", f"{ramp} * 2 + {offset} % 2"]
                indices[axis] = self.rng.choice(inside + spilling * 2)
        return [indices[axis] for axis in sorted(indices)]

    def free_index(self, shape, extent):
        """An index tile of just this shape, which may repeat or leave an axis of this extent."""
        dtype = self.rng.choice(["int32", "int32", self.rng.choice(INTEGERS)])
        if self.chance(0.35):
            index = self.tile_of(dtype, shape)
            return index if self.chance(0.2) else f"{index} % {min(extent + 1, 127)}"
        # Narrow types wrap, which makes these only seem affine.
        terms = [
            f"{self.ramp(shape, axis, dtype)} * {self.rng.choice([1, 1, 1, 0, 2, min(extent, 99)])}"
            for axis in range(len(shape))
        ]
        offset = f"{self.some_integer()} + {self.rng.choice([0, 0, 0, -2, 120, 250, 2**31 - 9])}"
        index = " + ".join([*terms, f"ct.astype({offset}, ct.{dtype})"])
        return f"ct.astype({index}, ct.{self.rng.choice(SIGNED)})" if self.chance(0.3) else index

    def mask_option(self, shape):
        if self.chance(0.6):
            return ""
        if self.chance(0.5):
            return f", mask={self.tile_of('bool_', self.broadcastable_to(shape))}"
        axis = self.rng.randrange(len(shape))
        return f", mask={self.ramp(shape, axis)} < {self.some_integer()} + {shape[axis] // 2}"

    def gather(self):
        array = self.some_array(writable=False)
        if (array.writable and array.owners) or self.chance(0.4):
            shape, order = self.part_of(array)
            indices = self.distinct_indices(array, shape, order)
        else:
            shape = self.some_shape(self.rng.randint(1, 3))
            indices = [
                self.some_integer() if axis and self.chance(0.3) else self.free_index(shape, extent)
                for axis, extent in enumerate(array.view.shape)
            ]
        options = self.mask_option(shape)
        if self.chance(0.4):
            padding = self.tile_of(array.dtype, self.broadcastable_to(shape))
            options += f", padding_value={self.rng.choice([padding, self.literal(array.dtype)])}"
        self.define(f"ct.gather({array}, {tuple_of(indices)}{options})", array.dtype, shape)

    def scatter(self):
        array = self.some_array(writable=True)
        shape, order = self.part_of(array)
        indices = tuple_of(self.distinct_indices(array, shape, order))
        value = self.tile_of(array.dtype, self.broadcastable_to(shape))
        self.line(f"ct.scatter({array}, {indices}, {value}{self.mask_option(shape)})")

    def atomic(self):
        dtype = self.rng.choice(["int32", "int64", "uint32", "float32", "float64", "float16"])
        arrays = [array for array in self.arrays if array.writable and array.dtype == dtype]
        slab = self.some_shape(self.rng.randint(1, 2))
        array = arrays[-1] if arrays else self.array_parameter(dtype, slab, writable=True)
        shape, order = self.part_of(array)
        indices = tuple_of(self.distinct_indices(array, shape, order))
        names = ["xchg", "cas", "min", "max", "and", "or", "xor"] if dtype in INTEGERS else []
        name = self.rng.choice(["add", *names])
        operands = ", ".join(str(self.tile_of(dtype, shape)) for _ in range(1 + (name == "cas")))
        self.define(f"ct.atomic_{name}({array}, {indices}, {operands})", dtype, shape)

    # Elementwise ops.

    def create(self):
        dtype, shape = self.some_dtype(NUMBERS), self.some_shape(self.rng.randint(1, 3))
        value = self.literal(dtype)
        if dtype == "float32" and self.chance(0.5):
            value = self.scalar_parameter(self.rng.uniform(-4, 4))
        if self.chance(0.5):
            self.define(f"ct.full({shape}, {value}, ct.{dtype})", dtype, shape)
        else:
            self.define(f"ct.arange({shape[0]}, dtype=ct.{dtype})", dtype, shape[:1])

    def query(self):
        array = self.some_array(writable=False)
        axis = self.rng.randrange(len(array.slab))
        queries = [
            f"{array}.shape[{axis}]",
            f"ct.num_tiles({array}, {axis}, {array.slab})",
            f"ct.cdiv({array}.shape[{axis}], {self.rng.randint(1, 9)})",
            f"ct.num_blocks(0) - {self.some_integer()}",
        ]
        self.define(self.rng.choice(queries), "int32", ())

    def unary(self):
        x = self.some_tile()
        forms = ["~{}"]
        if x.dtype in FLOATS:
            forms = ["-{}", "ct.abs({})", "ct.floor({})", "ct.ceil({})", "ct.sqrt(ct.abs({}))"]
            forms += [f"ct.astype(ct.astype({{}}, ct.tfloat32), ct.{x.dtype})"]
        elif x.dtype in SIGNED:
            forms += ["-{}", "ct.abs({})"]
        self.define(self.rng.choice(forms).format(x), x.dtype, x.shape)

    def binary(self):
        x = self.some_tile()
        arithmetic = ["{} + {}", "{} - {}", "{} * {}"] * 3 + ["{} // {}", "{} % {}"]
        arithmetic += ["ct.minimum({}, {})", "ct.maximum({}, {})"]
        forms = ["{} & {}", "{} | {}", "{} ^ {}"]
        if x.dtype in INTEGERS:
            forms += [*arithmetic, "ct.cdiv({}, {})", "{} << {}", "{} >> {}", "{} >> ({} & 7)"]
        elif x.dtype in FLOATS:
            forms = [*arithmetic, "{} / {}", "{} / {}", "{0} * {1} + {0}", "{1} - {0} * {1}"]
            forms += [
                f"ct.{name}({{}}, {{}}, propagate_nan=True)" for name in ("minimum", "maximum")
            ]
        if x.dtype == "float32":
            forms += [f"ct.{name}({{}}, {{}}, flush_to_zero=True)" for name in ("add", "mul")]
        operands = self.rng.sample([x, self.operand_for(x)], 2)
        if self.modelled and x.dtype in FLOATS:
            forms = [f"-({form})" for form in forms if form.count("{") == 2]
        self.define(self.rng.choice(forms).format(*operands), x.dtype, x.shape)

    def compare(self):
        x = self.some_tile(NUMBERS)
        relation = self.rng.choice(["<", "<=", ">", ">=", "==", "!="])
        self.define(f"{x} {relation} {self.operand_for(x)}", "bool_", x.shape)

    def where(self):
        x = self.some_tile()
        condition = self.tile_of("bool_", self.broadcastable_to(x.shape))
        first, second = self.rng.sample([x, self.operand_for(x)], 2)
        self.define(f"ct.where({condition}, {first}, {second})", x.dtype, x.shape)

    def cast(self):
        self.astype(self.some_tile(), self.rng.choice(DTYPES))

    def directed_rounding(self):
        x = self.some_tile(FLOATS)
        option = f"rounding_mode=ct.RoundingMode.{self.rng.choice(['RZ', 'RM', 'RP'])}"
        if self.chance(0.4):
            dtype = self.rng.choice(FLOATS)
            self.define(f"ct.astype({x}, ct.{dtype}, {option})", dtype, x.shape)
        else:
            name = self.rng.choice(["add", "sub", "mul", "truediv", "sqrt"])
            operands = x if name == "sqrt" else f"{x}, {self.operand_for(x)}"
            self.define(f"ct.{name}({operands}, {option})", x.dtype, x.shape)

    def through_a_byte(self):
        """Only types with a sign and a NaN, in which a NaN's own sign stays hidden."""
        x, dtype = self.some_tile(FLOATS), self.rng.choice(FLOATS)
        byte = self.rng.choice(["float8_e4m3fn", "float8_e5m2"])
        self.define(f"ct.astype(ct.astype({x}, ct.{byte}), ct.{dtype})", dtype, x.shape)

    def bitcast(self):
        x = self.some_tile(NUMBERS)
        width = numpy_dtype(x.dtype).itemsize
        dtype = self.rng.choice([d for d in NUMBERS if numpy_dtype(d).itemsize == width])
        bits = f"ct.where({x} != {x}, 1, {x})" if x.dtype in FLOATS else x
        y = self.define(f"ct.bitcast({bits}, ct.{dtype})", dtype, x.shape)
        if dtype in FLOATS:  # The bits may spell a signalling NaN.
            self.tiles.remove(y)
            self.define(f"ct.where({y} != {y}, math.nan, {y})", dtype, x.shape)

    def exact_exponential(self):
        x = self.small(self.some_tile(FLOATS))
        form = self.rng.choice(["ct.exp2({})", "ct.log2(ct.exp2({}))", "ct.exp({} * math.inf)"])
        self.define(form.format(x), x.dtype, x.shape)

    # Changes of shape.

    def reshape(self):
        x = self.some_tile()
        shape = [1] * self.rng.randint(1, 4)
        for _ in range(math.prod(x.shape).bit_length() - 1):
            shape[self.rng.choice([-1, self.rng.randrange(len(shape))])] *= 2
        self.define(f"ct.reshape({x}, {tuple(shape)})", x.dtype, shape, x.bound)

    def permute(self):
        x = self.some_tile(min_rank=2)
        axes = tuple(self.rng.sample(range(len(x.shape)), len(x.shape)))
        if len(axes) == 2:
            self.define(f"ct.transpose({x})", x.dtype, x.shape[::-1], x.bound)
        else:
            self.define(f"ct.permute({x}, {axes})", x.dtype, [x.shape[a] for a in axes], x.bound)

    def broadcast(self):
        x = self.some_tile()
        axis, extent = self.rng.randint(0, len(x.shape)), self.rng.choice(self.extents)
        extent = max(min(extent, MAX_ELEMENTS // math.prod(x.shape)), 1)
        if len(x.shape) < 4:
            shape = (*x.shape[:axis], extent, *x.shape[axis:])
            expression = f"ct.broadcast_to(ct.expand_dims({x}, {axis}), {shape})"
            self.define(expression, x.dtype, shape, x.bound)

    def cut_or_join(self):
        x = self.some_tile(min_rank=1)
        axis = self.rng.randrange(len(x.shape))

        def with_extent(extent):
            return (*x.shape[:axis], extent, *x.shape[axis + 1 :])

        if math.prod(x.shape) < MAX_ELEMENTS and (x.shape[axis] == 1 or self.chance(0.3)):
            joined = f"ct.cat(({x}, {self.tile_of(x.dtype, x.shape)}), {axis})"
            self.define(joined, x.dtype, with_extent(2 * x.shape[axis]))
            return
        parts = min(x.shape[axis], self.rng.choice([1, 2, 4]))
        shape = with_extent(x.shape[axis] // parts)
        position = self.rng.choice([parts - 1, f"{self.some_integer()} % {parts}"])
        index = tuple_of(position if a == axis else 0 for a in range(len(shape)))
        if self.chance(0.5):
            self.define(f"ct.extract({x}, {index}, {shape})", x.dtype, shape, x.bound)
        else:
            part = self.tile_of(x.dtype, shape)
            self.define(f"ct.insert({x}, {index}, {part})", x.dtype, x.shape)

    # Reductions and products.

    def summable(self, x):
        if x.dtype not in FLOATS:
            return x
        fits = math.prod(x.shape) * SMALL <= EXACT_INTEGERS[x.dtype]
        return self.small(x, x.dtype if fits else "float32")

    def reduce(self):
        x = self.some_tile(NUMBERS, min_rank=1)
        rank = len(x.shape)
        name = self.rng.choice(
            ["sum", "sum", "sum", "max", "max", "min", "prod", "argmax", "argmin"]
        )
        axes = [self.rng.choice([rank - 1, self.rng.randrange(rank)])]
        options = f"axis={axes[0]}"
        if self.chance(0.15):
            axes, options = range(rank), "axis=None"
        elif self.chance(0.15) and not name.startswith("arg"):
            axes = self.rng.sample(range(rank), self.rng.randint(1, rank))
            options = f"axis={tuple(axes)}"
        if name == "sum":
            x = self.summable(x)
        elif name == "prod" and x.dtype in FLOATS:
            x = self.define(f"ct.maximum(ct.minimum({self.small(x)}, 1), -1)", x.dtype, x.shape)
        elif x.dtype in FLOATS and self.chance(0.3):
            options += ", propagate_nan=True"
        keep = self.chance(0.5)
        shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keep or a not in axes]
        dtype = "int32" if name.startswith("arg") else x.dtype
        self.define(f"ct.{name}({x}, {options}, keepdims={keep})", dtype, shape)

    def scan(self):
        x = self.summable(self.some_tile(NUMBERS, min_rank=1))
        self.define(f"ct.cumsum({x}, {self.rng.randrange(len(x.shape))})", x.dtype, x.shape)

    def normalise_rows(self):
        """The shape of softmax: reductions whose results return to the rows that they came from."""
        x = self.some_tile(NUMBERS, min_rank=1)
        along = f"axis={self.rng.choice([-1, -1, 0])}, keepdims=True"
        x = self.summable(self.define(f"{x} - ct.max({x}, {along})", x.dtype, x.shape))
        self.define(f"{x} * ct.sum({x}, {along})", x.dtype, x.shape)

    def factor(self, dtype, shape):
        stored = "float32" if dtype == "tfloat32" else dtype
        if self.chance(0.5):
            tile = self.load_new(stored, shape, small=True)
        else:
            tile = self.tile_of(stored, shape)
        tile = self.small(tile) if stored in FLOATS else tile
        return tile if stored == dtype else f"ct.astype({tile}, ct.{dtype})"

    def accumulator(self, dtype, shape):
        if self.chance(0.6):
            return self.define(f"ct.zeros({shape}, ct.{dtype})", dtype, shape)
        return self.define(self.small(self.tile_of(dtype, shape)), dtype, shape)

    def product_extents(self):
        return [min(self.rng.choice(self.extents), 64) for _ in range(3)]

    def product(self):
        dtype, sum_type = self.rng.choice(PRODUCTS)
        m, n, k = self.product_extents()
        batches = self.rng.choice([[(), ()]] * 6 + [[(2,), (2,)], [(1,), (2,)], [(2,), (1,)]])
        a, b = self.factor(dtype, (*batches[0], m, k)), self.factor(dtype, (*batches[1], k, n))
        shape = (*max(batches), m, n)
        if dtype != "tfloat32" and self.chance(0.3):
            product, sum_type = f"{a} @ {b}", dtype
        else:
            product = f"ct.mma({a}, {b}, {self.accumulator(sum_type, shape)})"
        # What is added to a product may be summed with its terms, so that must be small too.
        if self.chance(0.5):
            self.define(f"{self.small(self.tile_of(sum_type, shape))} + {product}", sum_type, shape)
        else:
            self.define(f"1 - {product}", sum_type, shape)

    def contraction(self):
        products = self.rng.choice(PRODUCTS)
        self.product_loop(*products, self.product_extents(), self.rng.randint(1, 4))

    def product_loop(self, dtype, sum_type, extents, count):
        """The loop of a matrix product, and near misses that must not be mistaken for one."""
        m, n, k = extents
        total = self.accumulator(sum_type, (m, n))
        step = f"k{self.depth}"
        steps = self.rng.choice(
            [count] * 5 + [count + 1, f"1, {count}", f"0, {count}, 2", f"{self.some_integer()} % 4"]
        )
        with self.block(f"for {step} in range({steps}):"):
            a = self.panel(dtype, (m, k), 1, step, count)
            b = self.panel(dtype, (k, n), 0, step, count)
            if self.chance(0.1):
                self.output(total)
            self.line(f"{total} = ct.mma({a}, {b}, {total})")
        self.output(total)

    def panel(self, dtype, shape, depth_axis, step, count):
        """An expression for the tile of a new matrix that one step of a contraction uses."""
        index = [self.rng.choice([0, f"{self.some_integer()} % 2"])] * 2
        index[depth_axis] = self.rng.choice(
            [step] * 9 + [0, f"{step} + 1", f"{count - 1} - {step}"]
        )
        counts = [count if axis == depth_axis else 2 for axis in (0, 1)]
        stored = "float32" if dtype == "tfloat32" else dtype
        stored = self.rng.choice([stored] * 4 + [self.some_dtype(SIGNED + FLOATS)])
        form = self.rng.choice(["plain", "plain", "order", "transpose", "batch"])
        slab = shape
        if form == "batch":
            slab, counts, index = (1, *shape), [2, *counts], [self.rng.randrange(2), *index]
        elif form != "plain":
            slab, counts = shape[::-1], counts[::-1]
        array = self.array_parameter(stored, slab, small=True, slab_counts=counts)
        self.disturb(self.buffers[-1], stored, dtype)
        self.arrays[-1] = replace(array, bound=None)
        load = {
            "plain": f"ct.load({array}, {tuple_of(index)}, {shape})",
            "order": f"ct.load({array}, {tuple_of(index)}, {shape}, order='F')",
            "transpose": f"ct.transpose(ct.load({array}, {tuple_of(index[::-1])}, {slab}))",
            "batch": f"ct.load({array}, {tuple_of(index)}, {slab}).reshape({shape})",
        }[form]
        return load if stored == dtype else f"ct.astype({load}, ct.{dtype})"

    def disturb(self, buffer, stored, dtype):
        """Add to a factor what leaves its products the same in any order."""
        if stored == "float32" and dtype in ("float16", "bfloat16", "tfloat32"):
            buffer *= 1 + 2**-13  # which the cast must round away
        if stored in FLOATS and dtype not in INTEGERS and self.chance(0.3):
            buffer[self.rng.randrange(buffer.size)] = self.rng.choice([math.inf, math.nan])

    # Control flow.

    def carry(self):
        """New variables for a branch or a loop to reassign."""
        tiles = [self.some_tile() for _ in range(self.rng.randint(1, 2))]
        if self.chance(0.4):
            tiles.append(self.tile_of(tiles[0].dtype, tiles[0].shape))
        return [self.define(tile, tile.dtype, tile.shape) for tile in tiles]

    def update(self, carried):
        """Assign some of the carried tiles at once, often from each other."""
        targets = [tile for tile in carried if self.chance(0.85)]
        values = [self.next_value(tile, carried) for tile in targets]
        if targets:
            self.line(f"{', '.join(map(str, targets))} = {', '.join(map(str, values))}")

    def next_value(self, tile, carried):
        peer = self.rng.choice(
            [t for t in carried if (t.dtype, t.shape) == (tile.dtype, tile.shape)]
        )
        if peer != tile and self.chance(0.5):
            return peer
        if len(tile.shape) == 2 and self.chance(0.25):
            peer = f"ct.reshape(ct.transpose({peer}), {tile.shape})"
        other = self.tile_of(tile.dtype, tile.shape)
        operator = "^" if tile.dtype == "bool_" else self.rng.choice("+-")
        return other if self.chance(0.3) else f"{peer} {operator} {other}"

    def keep(self, carried):
        for tile in carried:
            self.output(tile)

    def if_(self):
        carried = self.carry()
        headers = [f"if {self.condition()}:", f"elif {self.condition()}:", "else:"]
        for header in [headers[0], *(header for header in headers[1:] if self.chance(0.4))]:
            with self.block(header):
                self.body(self.rng.randint(0, 3), carried)
        self.keep(carried)

    def loop_body(self, carried):
        if self.chance(0.4):
            self.body(self.rng.randint(0, 1), carried)
            with self.block(f"if {self.condition()}:"):
                self.body(0, carried, self.rng.choice(["break", "continue"]))
        self.body(self.rng.randint(0, 3), carried)

    def for_(self):
        carried = self.carry()
        stop = self.rng.choice([1, 2, 3, 3, f"{self.some_integer()} % 4"])
        steps = self.rng.choice([stop, stop, f"-1, {stop}", f"{self.some_integer()} % 3, 6, 2"])
        counter = self.fresh("int32", ())
        with self.block(f"for {counter} in range({steps}):"):
            self.loop_body(carried)
        self.tiles.remove(counter)
        self.keep(carried)

    def while_(self):
        carried = self.carry()
        counter = self.define(f"{self.some_integer()} % 3", "int32", ())
        endless = self.chance(0.3)
        with self.block("while True:" if endless else f"while {counter} < 3:"):
            self.line(f"{counter} += 1")
            if endless:
                with self.block(f"if {counter} > 3:"):
                    self.line("break")
            self.loop_body(carried)
        self.keep(carried)

    def call(self):
        like = self.some_tile()
        with self.helper(like.dtype, like.shape):
            result = self.define(like, like.dtype, like.shape)
            if self.chance(0.4):
                with self.block(f"if {self.condition()}:"):
                    self.body(self.rng.randint(0, 1), [result], f"return {result}")
            self.body(self.rng.randint(1, 3), [result], f"return {result}")
