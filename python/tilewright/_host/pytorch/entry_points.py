"""The ways of naming the GPU that do not pass through a torch function mode."""

import functools
from typing import Any

import torch
import torch.utils.dlpack

from tilewright._host import cupy
from tilewright._host.pytorch.placement import GPU, is_marked, is_on_gpu, mark, memory_of, names_gpu

_CpuGenerator: Any = torch.Generator


class _AnyGenerator(type(_CpuGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _CpuGenerator)


class Generator(_CpuGenerator, metaclass=_AnyGenerator):  # type: ignore[misc]
    """A CPU generator that says it is on the GPU."""

    device = GPU

    def __new__(cls, device: object = "cpu") -> Any:
        return super().__new__(cls) if names_gpu(device) else _CpuGenerator(device)


def install() -> None:
    module: Any = torch
    module.Generator = Generator
    module.from_dlpack = module.utils.dlpack.from_dlpack = _keeping_device(module.from_dlpack)
    module.autocast.__init__ = _autocasting_on_cpu(module.autocast.__init__)
    if module.distributed.is_available():
        module.distributed.init_process_group = _without_nccl(module.distributed.init_process_group)
    # A lower number goes first, and PyTorch's own handlers start at 10.
    torch.serialization.register_package(0, _location_to_save, _restore_location)


def _keeping_device(from_dlpack: Any) -> Any:
    @functools.wraps(from_dlpack)
    def from_gpu_dlpack(ext_tensor: object, **options: Any) -> Any:
        tensor = from_dlpack(ext_tensor, **options)
        if isinstance(ext_tensor, cupy.ndarray) or (
            isinstance(ext_tensor, torch.Tensor) and is_on_gpu(ext_tensor)
        ):
            mark(memory_of(tensor))
        return tensor

    return from_gpu_dlpack


def _autocasting_on_cpu(initialise: Any) -> Any:
    @functools.wraps(initialise)
    def initialise_for_cpu(
        self: object, device_type: str, dtype: object = None, *args: Any, **kwargs: Any
    ) -> None:
        if device_type == "cuda":
            device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
        initialise(self, device_type, dtype, *args, **kwargs)

    return initialise_for_cpu


def _without_nccl(init_process_group: Any) -> Any:
    @functools.wraps(init_process_group)
    def init_on_host(backend: str | None = None, *args: Any, **kwargs: Any) -> Any:
        # PyTorch would abort the process on finding no driver.
        if "nccl" in str(backend).lower():
            raise NotImplementedError('NCCL needs real GPUs; without them use the back end "gloo"')
        return init_process_group(backend or "gloo", *args, **kwargs)

    return init_on_host


def _location_to_save(storage: object) -> str | None:
    return str(GPU) if is_marked(storage) else None


def _restore_location(storage: Any, location: str) -> Any:
    if not names_gpu(location):
        return None
    mark(storage)
    return storage
