"""Matrix products."""

from tilewright._frontend import elements
from tilewright._frontend.errors import TypeMistake
from tilewright.pypto import config
from tilewright.pypto._arguments import tensor
from tilewright.pypto._axes import common_axes, matched, shown
from tilewright.pypto._dtypes import DataType, element_of, working
from tilewright.pypto._primitives import broadcast, convert, emit
from tilewright.pypto._shapes import transpose
from tilewright.pypto._tensor import Tensor


def _sum_dtype(a: Tensor, b: Tensor) -> str:
    if a._element != b._element:
        raise TypeMistake(f"matmul() needs factors of one dtype, not {a.dtype} and {b.dtype}")
    if not elements.is_float(a._element) and a._element not in ("i8", "u8"):
        raise TypeMistake(f"matmul() needs floats or 8-bit integers, not {a.dtype}")
    return working(a._element) if elements.is_float(a._element) else "i32"


def matmul(
    a: Tensor,
    b: Tensor,
    out_dtype: DataType | None = None,
    a_trans: bool = False,
    b_trans: bool = False,
) -> Tensor:
    """The product of the last two axes. Up to two batch axes before them broadcast.

    The sums are in DT_FP32, DT_DOUBLE or DT_INT32, and are then cast to `out_dtype`. That defaults
    to the factors' dtype for floats, and to DT_INT32.
    """
    if not (2 <= tensor(a).ndim <= 4 and 2 <= tensor(b).ndim <= 4):
        raise TypeMistake(f"matmul() needs tensors of 2 to 4 axes, not {a} and {b}")
    dtype = _sum_dtype(a, b)
    a, b = transpose(a) if a_trans else a, transpose(b) if b_trans else b
    depth = matched(
        a._axes[-1],
        b._axes[-2],
        f"matmul() cannot multiply {shown(a._axes)} by {shown(b._axes)}: the left factor must "
        "have as many columns as the right has rows",
    )
    batch, rows, columns = common_axes(a._axes[:-2], b._axes[:-2]), a._axes[-2], b._axes[-1]
    axes = (*batch, rows, columns)
    operands = (
        broadcast(a, a._element, (*batch, rows, depth)),
        broadcast(b, b._element, (*batch, depth, columns)),
        broadcast(0, dtype, axes),
    )
    m, k, n, split = config._in_force().cube or ((), (), (), False)
    values = [x._read() for x in operands]
    product = emit("mma", values, dtype, axes, tiling=(*m, *k[:2], *n), split=split)
    return convert(
        product, element_of(out_dtype) if out_dtype else dtype if dtype == "i32" else a._element
    )
