"""The class of tensors.

A tensor is a value of the IR for as long as that can be, so that ops on it fuse. It moves to memory
when part of it is changed, or something needs its address.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Self

from tilewright import pypto
from tilewright._frontend import builder, ops
from tilewright._frontend.builder import Block, Deferred, Type, Value
from tilewright._frontend.elements import INDEX
from tilewright._frontend.errors import TypeMistake
from tilewright._frontend.language import Symbolic
from tilewright.pypto import config
from tilewright.pypto._axes import Axes, Axis, bounds, generalised, in_ir, shown, sizes
from tilewright.pypto._context import Line, StartAgain, kernel_builder
from tilewright.pypto._dtypes import DataType
from tilewright.pypto._errors import ProgramError
from tilewright.pypto._linear import Linear, Unknown
from tilewright.pypto._scalar import Extent, Scalar, form_of, value_of


def tensor_type(dtype: str, axes: Axes) -> Type:
    return Type(dtype, bounds(axes), is_tensor=True)


def indices(extents: Sequence[Extent]) -> list[Value]:
    return [value_of(extent, INDEX) for extent in extents]


def valid_extents(axes: Axes) -> list[Value]:
    return indices([axis.valid for axis in in_ir(axes)])


def new_memory(dtype: str, axes: Axes) -> Value:
    type = builder.array_type(dtype, len(in_ir(axes)))
    return kernel_builder().emit("alloc", valid_extents(axes), type)


def fetch(memory: Value, origin: Sequence[Extent], axes: Axes) -> Value:
    operands = [memory, *indices(origin or [0] * len(memory.shape)), *valid_extents(axes)]
    return kernel_builder().emit("fetch", operands, tensor_type(memory.dtype, axes))


def assign(memory: Value, origin: Sequence[Extent], value: Value) -> None:
    operands = [memory, *indices(origin or [0] * len(memory.shape)), value]
    kernel_builder().effect("assign", operands, tiling=config._in_force().vector)


def _method(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    if reflected:
        return lambda self, other: getattr(pypto, name)(other, self)
    return lambda self, *args, **kwargs: getattr(pypto, name)(self, *args, **kwargs)


def _operator(name: str) -> tuple[Callable[..., Any], ...]:
    """Its plain, reflected and in-place methods."""

    def in_place(self: "Tensor", other: Any) -> "Tensor":
        pypto._blocks.overwrite(self, getattr(pypto, name)(self, other))
        return self

    return _method(name), _method(name, reflected=True), in_place


class Tensor(Symbolic):
    """Outside a kernel, the annotation of a parameter. Inside one, a new tensor of zeros.

    An axis of -1 or DYNAMIC may differ from call to call. With no shape, any is accepted, and the
    kernel is compiled for each.
    """

    __array_ufunc__ = None
    _is_mutable = True

    _axes: Axes
    _value: Value  # a tensor or an array
    _line: Line
    _is_parameter = False
    _is_dense = True  # in memory
    # Whether it was copied from something that its author may expect a write to reach.
    _is_copy: bool | Scalar = False
    _read_in: Block | None = None  # the loop, opened since it was made, that last used the value

    def __new__(cls, shape: Any = None, dtype: DataType | None = None, name: str = "") -> Any:
        if builder.is_building():
            return pypto.zeros(shape, dtype=dtype or DataType.DT_FP32)
        return Annotation(shape, dtype)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @classmethod
    def _of(cls, value: Value, axes: Axes) -> Self:
        made = object.__new__(cls)
        made._value, made._axes = value, axes
        made._line = kernel_builder().file, kernel_builder().line
        return made

    @property
    def _element(self) -> str:
        return self._value.dtype

    @property
    def _is_in_memory(self) -> bool:
        return self._value.type.is_array

    def _memory(self) -> Value:
        """Where it lives from now on, which is as visible as the value was."""
        if not self._is_in_memory:
            building, value = kernel_builder(), self._value
            with building.inside(
                value.block if value.is_visible and value.block else building.block
            ):
                extents = [ops.dim(value, axis) for axis in range(len(value.shape))]
                array_type = builder.array_type(value.dtype, len(extents))
                self._value = building.emit("alloc", extents, array_type)
                assign(self._value, (), value)
        return self._value

    def _memory_to_change(self) -> Value:
        if self._read_in and self._read_in.is_open:
            kernel_builder().lessons.changed_late.add(self._line)
            raise StartAgain
        return self._memory()

    def _source(self) -> Value:
        """The value or the memory, for something that reads it here."""
        building = kernel_builder()
        home = None if self._is_in_memory else self._value.block
        if home and home.is_open and (loop := building.outermost_loop_inside(home)):
            if self._line in building.lessons.changed_late:
                return self._memory()
            self._read_in = loop
        return self._value

    def _read(self) -> Value:
        source = self._source()
        return fetch(source, (), self._axes) if source.type.is_array else source

    def _split(self) -> tuple[Hashable, Sequence[Any]]:
        value = self._source()
        if self._is_in_memory:
            value = Deferred(tensor_type(self._element, self._axes), value, self._read)
        return tuple(map(form_of, self.shape)), (value, self._is_parameter or self._is_copy)

    def _generalised(self, other: Self) -> Self:
        if self.ndim != other.ndim:
            return self
        axes = tuple(map(generalised, self._axes, other._axes))
        value, is_copy = self._split()[1]
        if bounds(axes) != bounds(self._axes):
            type = tensor_type(self._element, axes)
            value = Deferred(
                type,
                value,
                lambda: kernel_builder().emit("expand", [self._read(), *valid_extents(axes)], type),
            )
        made = self._of(value, axes)
        made._is_copy = is_copy
        return made

    def _rebuilt(self, parts: Sequence[Any]) -> Self:
        value, is_copy = parts

        def measured(position: int, axis: Axis) -> Axis:
            is_known = not isinstance(axis.size, Scalar) or axis.size._value.is_visible
            form = Linear.of(Unknown([Linear(0)], [form_of(axis.size)]))
            valid = Scalar(Deferred(Type(INDEX), value, lambda: ops.dim(value, position)), form)
            return Axis(axis.size if is_known else valid, valid, axis.bound)

        made = self._of(value, tuple(measured(*entry) for entry in enumerate(self._axes)))
        made._is_copy = is_copy
        return made

    @property
    def shape(self) -> list[Extent]:
        """The size of each axis: an int, or a run-time number if the axis is dynamic."""
        return sizes(self._axes)

    @property
    def valid_shape(self) -> list[Extent]:
        """How much of each axis exists. In a tail that is less than its size."""
        return [axis.valid for axis in self._axes]

    @property
    def dtype(self) -> DataType:
        """The type of the elements."""
        return DataType(self._element)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._axes)

    def clone(self) -> "Tensor":
        """A copy that can be changed on its own."""
        return Tensor._of(self._read(), self._axes)

    def __repr__(self) -> str:
        return f"Tensor({shown(self._axes)}, {self.dtype})"

    def __getitem__(self, key: Any) -> Any:
        return pypto._subscripts.read(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        pypto._subscripts.write(self, key, value)

    def __iter__(self) -> Iterator[Any]:
        if not self._axes:
            raise TypeMistake(f"{self} has no axis to iterate over")
        if isinstance(self.shape[0], Scalar) and not self.shape[0]._fixed_by:
            raise TypeMistake(f"the first axis of {self} is dynamic; index it in a pypto.loop()")
        return (self[position] for position in range(self.shape[0]))

    def __bool__(self) -> bool:
        raise TypeMistake(f"the elements of {self} are not known at compile time")

    def __pos__(self) -> Self:
        return self

    def __matmul__(self, other: "Tensor") -> "Tensor":
        return pypto.matmul(self, other)

    __hash__ = object.__hash__
    __neg__, __abs__, __invert__ = _method("neg"), _method("abs"), _method("bitwise_not")
    __eq__, __ne__ = _method("eq"), _method("ne")
    __lt__, __le__, __gt__, __ge__ = _method("lt"), _method("le"), _method("gt"), _method("ge")
    __add__, __radd__, __iadd__ = _operator("add")
    __sub__, __rsub__, __isub__ = _operator("sub")
    __mul__, __rmul__, __imul__ = _operator("mul")
    __pow__, __rpow__, __ipow__ = _operator("pow")
    __truediv__, __rtruediv__, __itruediv__ = _operator("div")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator("floor_divide")
    __mod__, __rmod__, __imod__ = _operator("remainder")
    __and__, __rand__, __iand__ = _operator("bitwise_and")
    __or__, __ror__, __ior__ = _operator("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operator("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operator("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operator("bitwise_right_shift")


_METHODS = (
    "add sub mul div neg abs exp log sqrt rsqrt reciprocal pow sin cos tanh sigmoid relu maximum "
    "minimum clip cast sum amax amin argmax argmin mean cumsum softmax topk reshape transpose "
    "unsqueeze gather scatter index_select matmul view"
)
for _name in _METHODS.split():
    setattr(Tensor, _name, _method(_name))
    getattr(Tensor, _name).__doc__ = f"`pypto.{_name}`, with this tensor as its first argument."


class Annotation:
    """What `Tensor(shape, dtype)` says of a parameter."""

    def __init__(self, shape: Any, dtype: DataType | None) -> None:
        if not isinstance(shape, Iterable | None):
            raise ProgramError(f"a Tensor takes a list of sizes and then a dtype, not {shape!r}")
        self.shape = () if shape is None else tuple(shape)
        self.dtype = dtype
        if not all(hasattr(size, "__index__") and size >= -1 for size in self.shape):
            raise ProgramError(f"each axis must be a size, or -1 if it is dynamic, not {shape!r}")
        if dtype is not None and not isinstance(dtype, DataType):
            raise ProgramError(f"expected a dtype such as pypto.DT_FP32, not {dtype!r}")

    def __repr__(self) -> str:
        return f"Tensor({list(self.shape)}, {self.dtype})"
