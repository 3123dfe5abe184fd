"""Replacements for the functions and classes of `torch.cuda` and `torch.accelerator`."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import torch

from tilewright._host import device, streams
from tilewright._host.device import do_nothing
from tilewright._host.pytorch.placement import GPU, names_gpu


class Event(streams.Event):
    device = GPU

    def elapsed_time(self, end_event: "Event") -> float:
        return self._milliseconds_until(end_event)

    def query(self) -> bool:
        return True

    wait = do_nothing


class Stream(streams.Stream):
    _selection = threading.local()
    device = GPU
    device_index = 0
    priority = 0

    @property
    def cuda_stream(self) -> int:
        return self._handle

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    wait_stream = do_nothing


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    major: int
    minor: int
    multi_processor_count: int
    total_memory: int
    # The rest are typical of a GPU, for scripts that size their work by them.
    L2_cache_size: int = 32 << 20
    warp_size: int = 32
    max_threads_per_block: int = 1024
    max_threads_per_multi_processor: int = 1536
    regs_per_multiprocessor: int = 64 << 10
    shared_memory_per_block: int = 48 << 10
    shared_memory_per_block_optin: int = 99 << 10
    shared_memory_per_multiprocessor: int = 100 << 10


class DeviceSelection(contextlib.nullcontext[None]):
    def __init__(self, device: object) -> None:
        super().__init__()
        _select(device)


def _select(device: object = None) -> None:
    if device != -1:  # PyTorch's way of saying "leave it as it is".
        names_gpu(device)


def _properties(where: object) -> DeviceProperties:
    _select(where)
    return DeviceProperties(
        device.NAME,
        *device.compute_capability(),
        device.multiprocessor_count(),
        device.memory_bytes(),
    )


def _capability(where: object) -> tuple[int, int]:
    properties = _properties(where)
    return properties.major, properties.minor


def _set_stream(stream: Stream) -> None:
    Stream._entered()[-1] = stream


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(int(seed))


def _refuse_graphs(*args: object, **kwargs: object) -> NoReturn:
    raise NotImplementedError("CUDA graphs need a GPU; Tilewright's stand-in cannot replay work")


def _always(answer: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer


def _announced(function: Callable[..., Any]) -> Callable[..., Any]:
    def announce_and_call(*args: Any, **kwargs: Any) -> Any:
        # PyTorch asks about the GPU of its own accord, even in a script that never uses one.
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("torch."):
            device.announce()
        return function(*args, **kwargs)

    return announce_and_call


_MEMORY_COUNTERS = [
    f"{peak}memory_{kind}" for peak in ("", "max_") for kind in ("allocated", "reserved")
]


def _common() -> dict[str, Any]:
    """Made afresh for each module, since torch.compile tells their functions apart."""
    return {
        "is_available": _always(True),
        "device_count": _always(1),
        "current_stream": _announced(lambda device=None: Stream._entered()[-1]),
        "set_stream": _set_stream,
        "synchronize": _announced(_select),
        "empty_cache": do_nothing,
        "reset_peak_memory_stats": do_nothing,
        **dict.fromkeys(_MEMORY_COUNTERS, _always(0)),
    }


_CUDA = {
    "Event": Event,
    "Stream": Stream,
    "ExternalStream": lambda stream_ptr, device=None: Stream._from_handle(stream_ptr),
    "default_stream": _announced(lambda device=None: Stream._from_handle(0)),
    "stream": lambda stream: stream or contextlib.nullcontext(),
    "init": do_nothing,
    "device": DeviceSelection,
    "device_of": lambda obj: contextlib.nullcontext(),
    "current_device": _always(0),
    "set_device": _select,
    "get_device_properties": _announced(lambda device=None: _properties(device)),
    "get_device_name": _announced(lambda device=None: _properties(device).name),
    "get_device_capability": _announced(lambda device=None: _capability(device)),
    "is_bf16_supported": _always(True),
    "is_tf32_supported": _always(True),
    "mem_get_info": lambda device=None: (_properties(device).total_memory,) * 2,
    "reset_max_memory_allocated": do_nothing,
    "ipc_collect": do_nothing,
    # Random "cuda" tensors are drawn from the CPU's generator.
    "manual_seed": _seed,
    "manual_seed_all": _seed,
    "initial_seed": torch.initial_seed,
    "get_rng_state": lambda device=None: torch.get_rng_state(),
    "set_rng_state": lambda new_state, device=None: torch.set_rng_state(new_state),
    "get_rng_state_all": lambda: [torch.get_rng_state()],
    "set_rng_state_all": lambda new_states: torch.set_rng_state(*new_states),
    "is_current_stream_capturing": _always(False),
}

_ACCELERATOR = {
    "current_accelerator": _always(torch.device("cuda")),
    "current_device_index": _always(0),
    "set_device_index": _select,
    "device_index": DeviceSelection,
}


def install() -> None:
    # Or else torch.compile would believe in the GPU, and look for its driver.
    os.environ.setdefault("TORCHINDUCTOR_TRITON_DISABLE_DEVICE_DETECTION", "1")
    vars(torch.cuda).update(_common() | _CUDA)
    vars(torch.accelerator).update(_common() | _ACCELERATOR)
    graph: Any = torch.cuda.CUDAGraph
    graph.__new__ = _refuse_graphs
