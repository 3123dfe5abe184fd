"""Matrix products."""

from tilewright._frontend import ops
from tilewright._frontend.builder import Shape, Value
from tilewright._frontend.errors import TypeMistake
from tilewright._frontend.shapes import common_shape
from tilewright.cutile._arguments import flag
from tilewright.cutile._context import operation
from tilewright.cutile._datatype import dtype_of
from tilewright.cutile._promotion import common_dtype, converted, value_of
from tilewright.cutile._tile import Tile

# By the factors' dtype. matmul() uses the first.
_ACCUMULATORS = {
    "f16": ("f16", "f32"),
    "bf16": ("f32",),
    "tf32": ("f32",),
    "f32": ("f32",),
    "f64": ("f64",),
    "i8": ("i32",),
    "u8": ("i32",),
}


def _accumulators(dtype: str) -> tuple[str, ...]:
    if dtype not in _ACCUMULATORS:
        raise TypeMistake(f"matrices of {dtype_of(dtype)} cannot be multiplied")
    return _ACCUMULATORS[dtype]


def _product_shape(a: Shape, b: Shape) -> Shape:
    if not (2 <= len(a) <= 3 and 2 <= len(b) <= 3):
        raise TypeMistake(f"a product needs tiles of 2 or 3 axes, not the shapes {a} and {b}")
    if a[-1] != b[-2]:
        raise TypeMistake(
            f"cannot multiply the shapes {a} and {b}: {a[-1]} columns do not match {b[-2]} rows"
        )
    return (*common_shape(a[:-2], b[:-2]), a[-2], b[-1])


def _multiply(a: Value, b: Value, addend: Value) -> Value:
    shape = _product_shape(a.shape, b.shape)
    if addend.shape != shape:
        raise TypeMistake(f"the product has shape {shape}, but acc has shape {addend.shape}")
    a, b = (ops.broadcast(factor, (*shape[:-2], *factor.shape[-2:])) for factor in (a, b))
    return ops.mma(a, b, addend)


@operation
def mma(x: Tile, y: Tile, /, acc: Tile, *, use_fast_acc: bool = False) -> Tile:
    """x @ y + acc, in the dtype of acc. The factors are not promoted."""
    a, b, addend = value_of(x), value_of(y), value_of(acc)
    if a.dtype != b.dtype and {a.dtype, b.dtype} != {"i8", "u8"}:
        raise TypeMistake(f"mma() needs factors of one dtype, not {x.dtype} and {y.dtype}")
    if addend.dtype not in _accumulators(a.dtype):
        allowed = " or ".join(str(dtype_of(dtype)) for dtype in _accumulators(a.dtype))
        raise TypeMistake(f"a product of {x.dtype} accumulates in {allowed}, not {acc.dtype}")
    if flag("use_fast_acc", use_fast_acc) and not a.dtype.startswith("f8"):
        raise TypeMistake(f"use_fast_acc is only for float8 factors, not {x.dtype}")
    return Tile(_multiply(a, b, addend))


@operation
def matmul(x: Tile, y: Tile, /) -> Tile:
    """x @ y, in their common dtype. A vector counts as one row on the left, one column on the right."""
    dtype = common_dtype(x, y)
    a, b = converted(x, dtype), converted(y, dtype)
    rows = ops.reshape(a, (1, *a.shape)) if len(a.shape) == 1 else a
    columns = ops.reshape(b, (*b.shape, 1)) if len(b.shape) == 1 else b
    shape = _product_shape(rows.shape, columns.shape)
    product = _multiply(rows, columns, ops.constant(_accumulators(dtype)[0], 0, shape))
    kept = (*shape[:-2], *a.shape[-2:-1], *b.shape[1:][-1:])
    return Tile(ops.reshape(ops.cast(product, dtype), kept))
