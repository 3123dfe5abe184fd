"""The class of a kernel's arrays."""

from collections.abc import Hashable, Sequence
from typing import Any, NoReturn, Self

from tilewright import cutile as ct
from tilewright._frontend import elements, ops, shapes, tiles
from tilewright._frontend.builder import Value
from tilewright._frontend.errors import TypeMistake
from tilewright._frontend.language import Symbolic
from tilewright.cutile._arguments import integer, signed_scalar
from tilewright.cutile._context import operation
from tilewright.cutile._datatype import DType, dtype_of
from tilewright.cutile._numeric_semantics import PaddingMode
from tilewright.cutile._tile import Scalar, Tile


class Array(Symbolic):
    """A strided view of memory, whose extents are known only at run time."""

    def __init__(self, value: Value, index_dtype: str = "i32") -> None:
        self._value = value
        self._index_dtype = index_dtype

    def _split(self) -> tuple[Hashable, Sequence[Any]]:
        return self._index_dtype, (self._value,)

    def _rebuilt(self, parts: Sequence[Any]) -> Self:
        return type(self)(parts[0], self._index_dtype)

    def _index(self, value: Value) -> Tile:
        return Tile(ops.cast(value, self._index_dtype))

    @property
    def dtype(self) -> DType:
        return dtype_of(self._value.dtype)

    @property
    def ndim(self) -> int:
        return len(self._value.shape)

    @property
    def shape(self) -> tuple[Tile, ...]:
        return tuple(map(self._index, ops.dims(self._value)))

    @property
    def strides(self) -> tuple[Tile, ...]:
        """In elements."""
        size = elements.bits(self._value.dtype) // 8
        return tuple(self._index(ops.apply("floordiv", s, size)) for s in ops.strides(self._value))

    def __repr__(self) -> str:
        return f"<array[{self.dtype}, ({', '.join('?' * self.ndim)})]>"

    def __getitem__(self, key: Any) -> NoReturn:
        raise TypeMistake("an array has no subscripts; use load(), gather() or slice()")

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeMistake("an array has no subscripts; use store() or scatter()")

    @operation
    def slice(self, axis: int, start: Scalar, stop: Scalar) -> Self:
        """The elements from start up to stop along one axis, in the same memory."""
        along = shapes.axis_in(integer("the axis", axis), self.ndim)
        first, end = signed_scalar("start", start), signed_scalar("stop", stop)
        known = [0, *(bound.constant for bound in (first, end) if bound.constant is not None)]
        if known != sorted(known):
            raise TypeMistake(f"a slice needs 0 <= start <= stop, not {start!r} and {stop!r}")
        return self._rebuilt([tiles.sliced_view(self._value, along, first, end)])

    @operation
    def tiled_view(
        self,
        tile_shape: Any,
        *,
        padding_mode: PaddingMode = PaddingMode.UNDETERMINED,
        traversal_steps: Any = None,
    ) -> "ct.TiledView":
        """The array as a grid of tiles, whose origins are `traversal_steps` apart."""
        return ct.TiledView(self, tile_shape, padding_mode, traversal_steps)


def array_of(x: Any) -> Array:
    if not isinstance(x, Array):
        raise TypeMistake(f"expected an array, not {x!r}")
    return x
