"""Elementwise ops."""

from ..cutile_writer import DTYPES, FLOATS, INTEGERS, NUMBERS, SIGNED
from ..memory import numpy_dtype
from .choices import Choices


class Elementwise(Choices):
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
