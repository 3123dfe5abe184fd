"""Numbers that are known only at run time. They behave as Python's int, float and bool do."""

import builtins
import math
import numbers
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, NoReturn, Self

from tilewright._frontend import builder, bytecode, elements, natively, ops
from tilewright._frontend.builder import Deferred, Type, Value
from tilewright._frontend.elements import BOOL, INDEX, Number, category
from tilewright._frontend.errors import TypeMistake, ValueMistake
from tilewright._frontend.language import Symbolic
from tilewright._frontend.merging import as_python, is_number
from tilewright.pypto._context import kernel_builder
from tilewright.pypto._errors import NeedsConstants

FLOAT = "f64"
# How the text of a run-time number starts.
PLACEHOLDER = "<run-time "


class Recipe(NamedTuple):
    """How the host works a scalar out from a call's arguments."""

    compute: Callable[[tuple[Any, ...]], Any]
    # The scalar parameters that it needs; None if it needs a dynamic axis too.
    parameters: frozenset[str] | None


def _method(opcode: str, *, reflected: bool = False) -> Callable[["Scalar", Any], Any]:
    def method(self: "Scalar", other: Any) -> Any:
        other = as_python(other)
        if not is_number(other) and not isinstance(other, Scalar):
            if isinstance(other, numbers.Number):  # a Fraction, say
                self._demand_constant()
            return NotImplemented
        return binary(opcode, other, self) if reflected else binary(opcode, self, other)

    return method


class Scalar(Symbolic):
    """A loop index, a scalar argument, a dynamic extent, or what is computed from them."""

    __array_ufunc__ = None

    def __init__(self, value: Value, recipe: Recipe | None = None) -> None:
        self._value = value
        self._recipe = recipe
        # What type() gives, or None if that depends on the path taken.
        self._class: type | None = (bool, int, float)[category(value.dtype)]

    def _split(self) -> tuple[Hashable, Sequence[Any]]:
        return (), (self._value,)

    def _rebuilt(self, parts: Sequence[Any]) -> Self:
        return Scalar(*parts)  # type: ignore[return-value]

    def _generalised(self, other: Self) -> Self:
        dtype = max(self._value.dtype, other._value.dtype, key=category)
        value = self._value
        cast = Deferred(Type(dtype), value, lambda: ops.cast(value, dtype))
        return Scalar(value if dtype == value.dtype else cast)  # type: ignore[return-value]

    def _may_be(self, other: Any) -> None:
        if class_of(other) is not self._class:
            self._class = None

    def _python_class(self) -> type:
        if self._class is None and not self._fixed_by:
            raise TypeMistake("the class of this number depends on the path taken at run time")
        return self._class or self._demand_constant()

    def _text(self) -> str:
        """Only the kernel's own text makes a constant of it. A message of ours does not."""
        caller = sys._getframe(2)
        is_wanted = natively.is_for_user(caller) and builder.is_building()
        if self._fixed_by and is_wanted and not kernel_builder().is_describing:
            self._demand_constant()
        if is_wanted and not bytecode.is_ours(caller.f_globals):
            kernel_builder().placeholders_shown += 1
        return f"{PLACEHOLDER}{('bool', 'int', 'float')[category(self._value.dtype)]}>"

    def __repr__(self) -> str:
        return self._text()

    def __format__(self, spec: str) -> str:
        return self._text()

    @property
    def _fixed_by(self) -> frozenset[str] | None:
        """The scalar parameters that make it a constant once they are, if any do."""
        return self._recipe.parameters if self._recipe else None

    def _demand_constant(self) -> NoReturn:
        if self._fixed_by:
            raise NeedsConstants(self._fixed_by)
        raise TypeMistake(f"this needs a number that is known at compile time, not a {self}")

    __index__ = __bool__ = __float__ = _demand_constant
    __hash__ = _demand_constant

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self * 1

    def __abs__(self) -> Any:
        if self._value.dtype == FLOAT:
            return Scalar(ops.apply("abs", self._value), _derived(abs, self))
        return binary("max", +self, -self)

    def __invert__(self) -> Any:
        return -1 - self

    def __floor__(self) -> Any:
        return converted(unary("floor", self) if self._value.dtype == FLOAT else self, INDEX)

    def __ceil__(self) -> Any:
        return -math.floor(-self)

    def __trunc__(self) -> Any:
        return converted(self, INDEX)

    def __round__(self, digits: Any = None) -> Any:
        if self._value.dtype != FLOAT and digits is None:
            return +self
        if digits is not None:
            self._demand_constant()
        _require_fit(self)
        nearest = ops.cast(self._value, INDEX, rounding="nearest")
        return Scalar(nearest, _derived(round, self))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    __eq__, __ne__ = _method("eq"), _method("ne")
    __lt__, __le__, __gt__, __ge__ = _method("lt"), _method("le"), _method("gt"), _method("ge")
    __add__, __radd__ = _method("add"), _method("add", reflected=True)
    __sub__, __rsub__ = _method("sub"), _method("sub", reflected=True)
    __mul__, __rmul__ = _method("mul"), _method("mul", reflected=True)
    __truediv__, __rtruediv__ = _method("div"), _method("div", reflected=True)
    __floordiv__, __rfloordiv__ = _method("floordiv"), _method("floordiv", reflected=True)
    __mod__, __rmod__ = _method("mod"), _method("mod", reflected=True)
    __pow__, __rpow__ = _method("pow"), _method("pow", reflected=True)
    __and__, __rand__ = _method("and"), _method("and", reflected=True)
    __or__, __ror__ = _method("or"), _method("or", reflected=True)
    __xor__, __rxor__ = _method("xor"), _method("xor", reflected=True)
    __lshift__, __rlshift__ = _method("shl"), _method("shl", reflected=True)
    __rshift__, __rrshift__ = _method("shr"), _method("shr", reflected=True)


Extent = int | Scalar

_ON_HOST: dict[str, Callable[..., Any]] = {
    **{n: getattr(operator, n) for n in ("add", "sub", "mul", "floordiv", "mod", "pow", "xor")},
    **{name: getattr(operator, name) for name in ops.COMPARISONS},
    "div": operator.truediv,
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "min": builtins.min,
    "max": builtins.max,
}


_DOMAINS: dict[str, Callable[[Scalar], Any]] = {
    "sqrt": lambda x: x >= 0,
    "log2": lambda x: x > 0,
    **dict.fromkeys(("sin", "cos"), lambda x: abs(x) != math.inf),
}


def dtype_of(x: Number | Scalar) -> str:
    if isinstance(x, Scalar):
        return x._value.dtype
    return BOOL if isinstance(x, bool) else INDEX if isinstance(x, int) else FLOAT


def class_of(x: Any) -> type | None:
    return x._class if isinstance(x, Scalar) else type(x)


def value_of(x: Number | Scalar, dtype: str) -> Value:
    if isinstance(x, Scalar):
        return ops.cast(x._value, dtype)
    if type(x) is int and elements.is_integer(dtype):
        low, high = elements.limits(dtype)
        if not low <= x <= high:
            raise ValueMistake(f"the integer {x} is outside the dtype's range, {low} to {high}")
    return ops.constant(dtype, x)


def form_of(x: Extent) -> int:
    """The number of its linear form, which is shared by all that are known to equal it."""
    building = kernel_builder()
    if not isinstance(x, Scalar):
        return int(building.prover.constant(int(x)))
    if x._value not in building.forms:
        building.forms[x._value] = building.prover.unknown()
    return building.forms[x._value]


def natural(value: Value, most: Extent | None = None, less: int = 0) -> Value:
    """Notes that a value is at least 0, and at most `most - less`."""
    building = kernel_builder()
    limits = [form_of(0)]
    if most is not None:
        limits.append(building.prover.result("sub", form_of(most), form_of(less)))
    building.forms[value] = building.prover.unknown(*limits)
    return value


def greatest(a: Extent, minus: Extent = 0) -> float:
    """An upper bound on the difference. It may be infinite."""
    if not isinstance(a, Scalar) and not isinstance(minus, Scalar):
        return a - minus
    bound: float = kernel_builder().prover.greatest_difference(form_of(a), form_of(minus))
    return bound


def recipe_of(x: Any) -> Recipe | None:
    return x._recipe if isinstance(x, Scalar) else Recipe(lambda arguments: x, frozenset())


def _derived(function: Callable[..., Any], *operands: Any) -> Recipe | None:
    recipes = [recipe for recipe in map(recipe_of, operands) if recipe]
    if len(recipes) < len(operands):
        return None
    needs = [recipe.parameters for recipe in recipes if recipe.parameters is not None]
    return Recipe(
        lambda arguments: function(*(recipe.compute(arguments) for recipe in recipes)),
        frozenset().union(*needs) if len(needs) == len(recipes) else None,
    )


def are_equal(a: Extent, b: Extent) -> bool:
    """Whether that can be proved."""
    if isinstance(a, Scalar) or isinstance(b, Scalar):
        return form_of(a) == form_of(b)
    return a == b


def _decided(opcode: str, a: Extent, b: Extent) -> Extent | None:
    """The result of a comparison, min or max, if the operands' ranges settle it."""
    most, least = greatest(a, b), -greatest(b, a)
    if opcode in ("min", "max"):
        is_lower = True if most <= 0 else False if least >= 0 else None
        return None if is_lower is None else a if is_lower == (opcode == "min") else b
    signs = [-1] * (least < 0) + [0] * (least <= 0 <= most) + [1] * (most > 0)
    outcomes = {_ON_HOST[opcode](sign, 0) for sign in signs}
    return outcomes.pop() if len(outcomes) == 1 else None


def floor_quotient(a: Any, b: Any, apply: Callable[..., Any], select: Callable[..., Any]) -> Any:
    """`a // b` of floats, as Python and NumPy have it: the quotient that goes with `a % b`.

    1 / 0.1 rounds up to 10, but 0.1 goes into 1 only 9 times. So the exact remainder is taken off
    first, which leaves a quotient within rounding of a whole number.
    """
    rough = apply("div", a, b)
    size, unit = apply("abs", a), apply("abs", b)
    rest = apply("mod", size, unit)
    whole = apply("div", apply("sub", size, rest), unit)
    is_negative = apply("ne", apply("lt", a, 0), apply("lt", b, 0))
    below = apply("neg", select(apply("ne", rest, 0), apply("add", whole, 1), whole))
    quotient = select(is_negative, below, whole)
    floor = apply("floor", quotient)
    nearest = select(apply("gt", apply("sub", quotient, floor), 0.5), apply("add", floor, 1), floor)
    signed = select(apply("eq", quotient, 0), apply("mul", rough, 0), nearest)
    return select(apply("eq", b, 0), rough, signed)


def _emitted(opcode: str, a: Value, b: Value) -> Value:
    if opcode == "floordiv" and a.dtype == FLOAT:
        quotient: Value = floor_quotient(a, b, ops.apply, ops.select)
        return quotient
    if opcode in ("min", "max") and a.dtype == FLOAT:  # As in Python, a NaN wins if it is first.
        return ops.select(ops.apply("lt" if opcode == "min" else "gt", b, a), b, a)
    if opcode in ("and", "or", "xor", "shl", "shr") and a.dtype == FLOAT:
        raise TypeMistake("a bitwise operator needs integers, not a float")
    return ops.apply(opcode, a, b)


def binary(opcode: str, a: Any, b: Any) -> Any:
    if is_number(a) and is_number(b):
        return _ON_HOST[opcode](a, b)
    dtype = max(dtype_of(a), dtype_of(b), key=category)
    if opcode == "pow" and dtype != FLOAT:
        exponent = operator.index(b)
        if 0 <= exponent < 64:
            return math.prod([a] * exponent)
    if opcode in ("div", "floordiv", "mod"):
        require(b != 0, "division by zero")
    elif opcode == "pow":
        require((b >= 0) | (b != b) | (a != 0), "0 cannot be raised to a negative power")
    elif opcode in ("shl", "shr"):
        require(b >= 0, "a shift count cannot be negative")
    if opcode in ("div", "pow"):
        dtype = FLOAT
    elif dtype == BOOL and opcode not in ("and", "or", "xor"):
        dtype = INDEX
    form = None
    if dtype == INDEX:
        compares = opcode in ("min", "max", *ops.COMPARISONS)
        if compares and (decided := _decided(opcode, a, b)) is not None:
            return decided
        if opcode not in ops.COMPARISONS:
            prover = kernel_builder().prover
            form = prover.result(opcode, form_of(a), form_of(b))
            if (number := prover.number_of(form)) is not None:
                return number
    value = _emitted(opcode, value_of(a, dtype), value_of(b, dtype))
    if form is not None:
        kernel_builder().forms[value] = form
    result = Scalar(value, _derived(_ON_HOST[opcode], a, b))
    classes = {class_of(a), class_of(b)}
    is_choice = opcode in ("min", "max") and len(classes) > 1
    if opcode not in ops.COMPARISONS and (is_choice or not classes <= {bool, int, float}):
        result._class = None
    return result


def unary(name: str, x: Scalar) -> Scalar:
    """One of the functions that the IR and the math module share."""
    if name in _DOMAINS:
        require(_DOMAINS[name](x) | (x != x), f"math.{name}(): math domain error")
    return Scalar(ops.apply(name, value_of(x, FLOAT)), _derived(getattr(math, name), x))


def _require_fit(x: Scalar) -> None:
    require(abs(x) < 2.0**63, "a NaN, an infinity or a float past 2^63 cannot become an integer")


def converted(x: Scalar, dtype: str) -> Scalar:
    if x._class is (bool, int, float)[category(dtype)]:
        return x
    if (x._value.dtype, dtype) == (FLOAT, INDEX):
        _require_fit(x)
    return Scalar(value_of(x, dtype), _derived((bool, int, float)[category(dtype)], x))


def least(*extents: Extent) -> Extent:
    found = extents[0]
    for extent in extents[1:]:
        found = binary("min", found, extent)
    return found


def at_least_zero(extent: Extent) -> Extent:
    found: Extent = binary("max", extent, 0)
    return found


def require(holds: Any, rule: str) -> None:
    """Checked now if that is possible, and else when the kernel runs."""
    if isinstance(holds, Scalar):
        ops.require(holds._value, rule)
    elif not holds:
        raise ValueMistake(rule)
