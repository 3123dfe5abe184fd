"""Gives reference results the numerics that they have on a GPU, using PyTorch's own CPU ops."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_map_only

from tilewright._host.pytorch.placement import tensors_in

_Function = Callable[..., Any]
_NARROW = (torch.float16, torch.bfloat16)


def _functions_and_methods(*names: str) -> list[_Function]:
    return [getattr(owner, name) for name in names for owner in (torch, torch.Tensor)]


# Each product, with the position and keyword of the argument that is only added to it.
_PRODUCTS: dict[_Function, tuple[object, ...]] = {
    **dict.fromkeys(_functions_and_methods("matmul", "mm", "bmm", "mv", "dot", "inner"), ()),
    **dict.fromkeys((torch.Tensor.__matmul__, torch.Tensor.__rmatmul__), ()),
    **dict.fromkeys((torch.linalg.matmul, torch.einsum, torch.tensordot), ()),
    **dict.fromkeys(_functions_and_methods("addmm", "addbmm", "baddbmm", "addmv"), (0, "input")),
    functional.linear: (2, "bias"),
}
_LAYER_NORMS = (functional.layer_norm, torch.layer_norm)
_ROOTS = _functions_and_methods("sqrt")
_MAGNITUDES = [*_functions_and_methods("abs"), torch.Tensor.__abs__]


def call_as_on_gpu(func: _Function, args: Any, kwargs: dict[str, Any]) -> Any:
    if func in _PRODUCTS:
        return _product(func, args, kwargs)
    if func in _LAYER_NORMS:
        return _widened(func, args, kwargs)
    if func in _ROOTS and _float_type(args, kwargs) is torch.float32:
        # A GPU rounds it correctly, and the CPU's vector library not always.
        return _call_in(torch.float64, torch.float32, func, args, kwargs)
    if func in _MAGNITUDES and args and not kwargs and args[0].dtype is torch.bool:
        return args[0].clone()
    if func is functional.scaled_dot_product_attention:
        # The script may have allowed only back ends that the CPU lacks.
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
            return _widened(func, args, kwargs)
    return func(*args, **kwargs)


def _product(func: _Function, args: Any, kwargs: dict[str, Any]) -> Any:
    out_dtype = kwargs.get("out_dtype")
    if out_dtype is not None:
        kwargs = {key: value for key, value in kwargs.items() if key != "out_dtype"}
    if _float_type(args, kwargs) is not torch.float32:
        return _widened(func, args, kwargs, out_dtype)
    not_factors = (*_PRODUCTS[func], "out")
    arguments: dict[Any, Any] = dict(enumerate(args)) | kwargs
    factors = {key: value for key, value in arguments.items() if key not in not_factors}
    # Products with a vector do not use the tensor cores.
    has_vector = any(factor.ndim < 2 for factor in tensors_in(factors.values()))
    if has_vector or torch.backends.cuda.matmul.fp32_precision != "tf32":
        return func(*args, **kwargs)
    arguments |= tree_map_only(torch.Tensor, _round_to_tfloat32, factors)
    args = [arguments.pop(position) for position in range(len(args))]
    return _call_in(_wide_type(), torch.float32, func, args, arguments)


def _round_to_tfloat32(x: torch.Tensor) -> torch.Tensor:
    """Keep 10 bits of mantissa, to nearest even. Gradients pass through unchanged."""
    rounded = x.clone()
    bits = rounded.detach().view(torch.int32)
    nearest = (bits + 0xFFF + ((bits >> 13) & 1)) & ~0x1FFF
    bits.copy_(torch.where(x.isnan(), bits, nearest))
    return rounded


def _float_type(args: Any, kwargs: dict[str, Any]) -> torch.dtype | None:
    """The one type of the dense float operands. PyTorch itself judges any other mixture."""
    tensors = tensors_in((*args, *(value for key, value in kwargs.items() if key != "out")))
    if torch.is_autocast_enabled("cpu") or any(x.layout != torch.strided for x in tensors):
        return None
    dtypes = {x.dtype for x in tensors if x.dtype != torch.bool}
    return dtypes.pop() if len(dtypes) == 1 else None


def _wide_type() -> torch.dtype:
    # At matmul precision "medium", some CPUs would multiply float32 as bfloat16.
    backend: Any = torch.backends.mkldnn
    return torch.float64 if backend.matmul.fp32_precision == "bf16" else torch.float32


def _widened(
    func: _Function, args: Any, kwargs: dict[str, Any], out_dtype: torch.dtype | None = None
) -> Any:
    """Compute on 16-bit floats in a wide type and round once. Autograd then does the same."""
    dtype = _float_type(args, kwargs)
    if dtype is None or dtype not in _NARROW:
        return func(*args, **kwargs)
    # A float32 sum would by itself be off by more than PyTorch's default tolerance for float16.
    wide = torch.float64 if dtype is torch.float16 and func in _PRODUCTS else _wide_type()
    return _call_in(wide, out_dtype or dtype, func, args, kwargs)


def _call_in(
    wide: torch.dtype, result_type: torch.dtype, func: _Function, args: Any, kwargs: Any
) -> torch.Tensor:
    out: torch.Tensor | None = kwargs.get("out")
    kwargs = {key: value for key, value in kwargs.items() if key != "out"}
    args, kwargs = tree_map_only(
        torch.Tensor, lambda x: x.to(wide) if x.is_floating_point() else x, (args, kwargs)
    )
    result: torch.Tensor = func(*args, **kwargs).to(result_type)
    return result if out is None else out.resize_(result.shape).copy_(result)
