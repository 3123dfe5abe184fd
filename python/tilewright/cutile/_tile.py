"""The class of tiles and scalars."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

from tilewright import cutile as ct
from tilewright._frontend import ops
from tilewright._frontend.builder import Shape, Value
from tilewright._frontend.errors import TypeMistake
from tilewright._frontend.language import Symbolic
from tilewright.cutile._datatype import DType, dtype_of


def _operator(name: str, *, reflected: bool = False) -> Callable[["Tile", Any], Any]:
    if reflected:
        return lambda self, other: getattr(ct, name)(other, self)
    return lambda self, other: getattr(ct, name)(self, other)


class Tile(Symbolic):
    """An immutable block of elements with a constant shape. A scalar is a tile of shape ()."""

    __slots__ = ("_value",)
    __array_ufunc__ = None

    def __init__(self, value: Value) -> None:
        self._value = value

    def _split(self) -> tuple[Hashable, Sequence[Any]]:
        return (), (self._value,)

    def _rebuilt(self, parts: Sequence[Any]) -> Self:
        return type(self)(*parts)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return dtype_of(self._value.dtype)

    @property
    def shape(self) -> Shape:
        """The extents, as constants."""
        return self._value.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __repr__(self) -> str:
        return f"<tile[{self.dtype}, {self.shape}]>"

    def item(self) -> "Tile":
        """The one element, as a scalar."""
        return ct.reshape(self, ())

    def reshape(self, shape: Any) -> "Tile":
        """See `reshape`."""
        return ct.reshape(self, shape)

    def permute(self, axes: Any) -> "Tile":
        """See `permute`."""
        return ct.permute(self, axes)

    def transpose(self, axis0: int | None = None, axis1: int | None = None) -> "Tile":
        """See `transpose`."""
        return ct.transpose(self, axis0, axis1)

    def astype(self, dtype: Any, *, rounding_mode: "ct.RoundingMode | None" = None) -> "Tile":
        """See `astype`."""
        return ct.astype(self, dtype, rounding_mode=rounding_mode)

    def extract(self, index: Any, shape: Any) -> "Tile":
        """See `extract`."""
        return ct.extract(self, index, shape)

    def insert(self, index: Any, value: Any) -> "Tile":
        """See `insert`."""
        return ct.insert(self, index, value)

    def __getitem__(self, key: Any) -> "Tile":
        """Add axes of extent 1 where the subscript has None."""
        keys = key if isinstance(key, tuple) else (key,)
        whole = [k for k in keys if isinstance(k, slice) and k.start is k.stop is k.step is None]
        ellipses = sum(k is ... for k in keys)
        if len(whole) + ellipses + sum(k is None for k in keys) < len(keys) or ellipses > 1:
            raise TypeMistake(
                "a tile's subscript can hold only None, : and one ...; use extract() or item()"
            )
        if len(whole) > self.ndim or (len(whole) < self.ndim and len(whole) == len(keys)):
            raise TypeMistake(f"the subscript has {len(whole)} axes, but the tile has {self.ndim}")
        rest = list(self.shape)
        shape: list[int] = []
        for k in keys:
            taken = 0 if k is None else self.ndim - len(whole) if k is ... else 1
            shape += [1] if k is None else rest[:taken]
            del rest[:taken]
        return Tile(ops.reshape(self._value, (*shape, *rest)))

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeMistake("a tile cannot be changed; use insert() or where() to make another")

    def __index__(self) -> int:
        raise TypeError(f"the value of {self} is not known at compile time")

    def __bool__(self) -> bool:
        return bool(self.__index__())

    def __neg__(self) -> Any:
        return ct.negative(self)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Any:
        return ct.abs(self)

    def __invert__(self) -> Any:
        return ct.bitwise_not(self)

    __hash__ = object.__hash__
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", reflected=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", reflected=True)
    __divmod__, __rdivmod__ = _operator("divmod"), _operator("divmod", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", reflected=True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", reflected=True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", reflected=True)
    __lshift__ = _operator("bitwise_lshift")
    __rlshift__ = _operator("bitwise_lshift", reflected=True)
    __rshift__ = _operator("bitwise_rshift")
    __rrshift__ = _operator("bitwise_rshift", reflected=True)


Scalar = bool | int | float | Tile
