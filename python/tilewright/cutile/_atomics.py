"""Atomic updates of single elements. Each gives the old values."""

from collections.abc import Callable
from typing import Any

from tilewright._frontend import ops, tiles
from tilewright._frontend.errors import TypeMistake
from tilewright._frontend.merging import is_number
from tilewright.cutile._array import Array
from tilewright.cutile._context import operation
from tilewright.cutile._datatype import dtype_of
from tilewright.cutile._indexed_access import Places
from tilewright.cutile._memory_model import ATOMIC_ORDERS, MemoryOrder, MemoryScope, ordered
from tilewright.cutile._promotion import value_of
from tilewright.cutile._tile import Scalar, Tile

_INTEGERS = ("i32", "i64", "u32", "u64")
_WORDS = (*_INTEGERS, "f32", "f64")
# For each that is not named as in the IR, or not just for integers: its combiner and dtypes.
_SPECIAL = {
    "cas": ("eq", _WORDS),
    "xchg": ("write", _WORDS),
    "add": ("add", (*_WORDS, "f16", "bf16")),
}


def atomic_update(
    name: str, places: Places, update: Any, order: Any, scope: Any, expected: Any = 0
) -> Tile:
    combiner, dtypes = _SPECIAL.get(name, (name, _INTEGERS))
    dtype = places.array.dtype
    if dtype not in dtypes:
        allowed = ", ".join(str(dtype_of(known)) for known in dtypes)
        raise TypeMistake(f"atomic_{name}() works on arrays of {allowed}, not {dtype_of(dtype)}")
    if name in ("and", "or", "xor") and not is_number(update) and value_of(update).dtype != dtype:
        raise TypeMistake(
            f"atomic_{name}() needs the array's dtype, {dtype_of(dtype)}, not {update!r}"
        )
    operands = places.fitted("the update", update), places.fitted("`expected`", expected)
    with ordered(order, scope, ATOMIC_ORDERS):
        places.check_bounds()
        return Tile(
            ops.atomic(
                combiner,
                places.array,
                *tiles.addresses(places.array, places.indices, places.mask),
                *operands,
            )
        )


@operation
def atomic_cas(
    array: Array,
    indices: Any,
    expected: Scalar,
    desired: Scalar,
    /,
    *,
    check_bounds: bool = True,
    memory_order: MemoryOrder = MemoryOrder.ACQ_REL,
    memory_scope: MemoryScope = MemoryScope.DEVICE,
) -> Tile:
    """Write `desired` where the element is `expected`. Outside the array it gives `expected`."""
    places = Places(array, indices, None, check_bounds)
    return atomic_update("cas", places, desired, memory_order, memory_scope, expected)


def _updating(name: str, summary: str) -> Callable[..., Tile]:
    def atomic(
        array: Array,
        indices: Any,
        update: Scalar,
        /,
        *,
        check_bounds: bool = True,
        memory_order: MemoryOrder = MemoryOrder.ACQ_REL,
        memory_scope: MemoryScope = MemoryScope.DEVICE,
    ) -> Tile:
        places = Places(array, indices, None, check_bounds)
        return atomic_update(name, places, update, memory_order, memory_scope)

    atomic.__name__ = atomic.__qualname__ = f"atomic_{name}"
    atomic.__doc__ = f"{summary} Indices are as for `gather`, and it gives the old values."
    return operation(atomic)


atomic_xchg = _updating("xchg", "Replace elements atomically.")
atomic_add = _updating("add", "Add to elements atomically.")
atomic_max = _updating("max", "Raise elements to at least the update, atomically.")
atomic_min = _updating("min", "Lower elements to at most the update, atomically.")
atomic_and = _updating("and", "Clear bits of elements atomically.")
atomic_or = _updating("or", "Set bits of elements atomically.")
atomic_xor = _updating("xor", "Flip bits of elements atomically.")
