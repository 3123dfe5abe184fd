"""Sees every PyTorch call, runs it on the CPU, and tracks which results are "on the GPU".

PyTorch suspends a mode while it handles a call, so the code here sees tensors as they really are.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._device import DeviceContext, _device_constructors

from tilewright._host import cupy
from tilewright._host.pytorch import numerics
from tilewright._host.pytorch.placement import (
    GPU,
    is_marked,
    is_on_gpu,
    mark,
    memory_of,
    names_gpu,
    tensors_in,
)

_Function = Callable[..., Any]
_Tensor: Any = torch.Tensor
_parse_to: Any = torch._C._nn._parse_to
_FACTORIES: Any = _device_constructors
_CONVERTERS = (torch.as_tensor, torch.asarray)

_GPU_ANSWERS = {
    _Tensor.device.__get__: GPU,
    _Tensor.is_cuda.__get__: True,
    _Tensor.is_cpu.__get__: False,
    _Tensor.get_device: 0,
    _Tensor.record_stream: None,
}

# Most of what a kernel's wrapper asks of its tensors, which no device changes.
_QUERIES = {
    *(getattr(_Tensor, name).__get__ for name in ("shape", "dtype", "ndim", "requires_grad")),
    *(_Tensor.size, _Tensor.stride, _Tensor.dim, _Tensor.numel),
    *(_Tensor.element_size, _Tensor.is_contiguous, _Tensor.data_ptr),
}


class StandInMode(TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    def __torch_function__(
        self, func: _Function, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _QUERIES:
            return func(*args, **kwargs)
        if func in _GPU_ANSWERS and is_on_gpu(args[0]):
            return _GPU_ANSWERS[func]
        if func in _TRANSFERS:
            return _TRANSFERS[func](*args, **kwargs)
        if func is torch.device or func is _parse_to:
            return func(*args, **kwargs)
        if kwargs.get("pin_memory"):
            kwargs = {**kwargs, "pin_memory": False}
        where = kwargs.get("device")
        if where is None and func in _CONVERTERS and args and isinstance(args[0], cupy.ndarray):
            where = GPU
        if where is None and func in _FACTORIES():
            where = _default_device()
        if where is not None:
            return _create(func, where, args, kwargs)
        return _compute(func, args, kwargs)


def install() -> None:
    # Modes belong to a thread, so each new thread enters its own.
    start = threading.Thread.start

    def start_in_mode(self: Any) -> None:
        run = self.run

        def run_in_mode() -> None:
            del self.run
            with StandInMode():
                run()

        self.run = run_in_mode
        start(self)

    threading.Thread.start = start_in_mode  # type: ignore[method-assign]
    StandInMode().__enter__()


def _default_device() -> object:
    # `set_default_device` puts its mode below ours, where it would act too late.
    modes = _get_current_function_mode_stack()
    return next((mode.device for mode in modes if isinstance(mode, DeviceContext)), None)


def _compute(func: _Function, args: Any, kwargs: dict[str, Any]) -> Any:
    """Results live where the operands do."""
    operands = [memory_of(tensor) for tensor in tensors_in((*args, *kwargs.values()))]
    if not any(map(is_marked, operands)):
        return func(*args, **kwargs)
    result = numerics.call_as_on_gpu(func, args, kwargs)
    for memory in map(memory_of, tensors_in([result])):
        # `host.copy_(x)` returns a tensor that stays where it was.
        if not any(memory is operand for operand in operands):
            mark(memory)
    return result


def _create(func: _Function, where: object, args: Any, kwargs: dict[str, Any]) -> Any:
    """Results live on the device that the call names."""
    to_gpu = names_gpu(where)
    result = func(*args, **{**kwargs, "device": "cpu" if to_gpu else where})
    if func in _CONVERTERS and args and _crosses(args[0], to_gpu):
        result = result.clone()
    if to_gpu:
        for tensor in tensors_in([result]):
            mark(memory_of(tensor))
    return result


def _crosses(source: object, to_gpu: bool) -> bool:
    """Whether `source` is an array that a real GPU would have to copy."""
    if isinstance(source, torch.Tensor):
        return is_on_gpu(source) != to_gpu
    return isinstance(source, np.ndarray) and isinstance(source, cupy.ndarray) != to_gpu


def _move(tensor: torch.Tensor, where: Any, copy: bool = False, **options: Any) -> torch.Tensor:
    to_gpu = is_on_gpu(tensor) if where is None else names_gpu(where)
    copy = copy or _crosses(tensor, to_gpu)
    moved = tensor.to(device="cpu" if to_gpu else where, copy=copy, **options)
    if to_gpu:
        mark(memory_of(moved))
    return moved


def _to(tensor: torch.Tensor, *args: Any, copy: bool = False, **kwargs: Any) -> torch.Tensor:
    if args and type(args[0]) is int:
        args = (torch.device("cuda", args[0]), *args[1:])
    if type(kwargs.get("device")) is int:
        kwargs["device"] = torch.device("cuda", kwargs["device"])
    if sum(type(argument) is bool for argument in args) == 2:  # non_blocking, then copy
        args, copy = args[:-1], args[-1]
    where, dtype, _, memory_format = _parse_to(*args, **kwargs)
    if any(map(is_on_gpu, tensors_in((*args, *kwargs.values())))):
        where = GPU
    return _move(tensor, where, copy, dtype=dtype, memory_format=memory_format)


def _cuda(
    tensor: torch.Tensor, device: object = None, non_blocking: bool = False, **options: Any
) -> torch.Tensor:
    if device is not None and not names_gpu(device):
        raise RuntimeError(f"cuda() needs a CUDA device, but was given {device!r}")
    return _move(tensor, GPU, **options)


_TRANSFERS: dict[object, _Function] = {
    _Tensor.to: _to,
    _Tensor.type_as: lambda tensor, other: _to(tensor, other),
    _Tensor.cuda: _cuda,
    _Tensor.cpu: lambda tensor, **options: _move(tensor, "cpu", **options),
    _Tensor.pin_memory: lambda tensor, device=None: tensor.clone(),
}
