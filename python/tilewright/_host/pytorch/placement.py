"""Which CPU tensors count as being on the stand-in GPU.

The mark is on a tensor's storage, so views, parameters and `.data` agree without further help.
"""

from collections.abc import Iterable
from typing import Any

import torch

from tilewright._host import device

GPU = torch.device("cuda", 0)
_MARK = "_tilewright_on_gpu"
_has_marked = False


def names_gpu(where: object) -> bool:
    """Whether a `device` argument asks for the GPU. It is an error to ask for a second one."""
    if isinstance(where, str):
        where = torch.device(where)
    if isinstance(where, torch.device) and where.type == "cuda":
        device.check_index(where.index)
        return True
    if type(where) is int:
        device.check_index(where)
        return True
    return False


def memory_of(tensor: torch.Tensor) -> object:
    try:
        return tensor.untyped_storage()
    except RuntimeError:  # Sparse tensors and those inside torch.func transforms have none.
        return tensor


def is_marked(memory: object) -> bool:
    # torch.compile cannot trace the second test, so a script with only host tensors is spared it.
    return _has_marked and hasattr(memory, _MARK)


def mark(memory: object) -> None:
    global _has_marked
    _has_marked = True
    device.announce()
    setattr(memory, _MARK, True)


def is_on_gpu(tensor: torch.Tensor) -> bool:
    return is_marked(memory_of(tensor))


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    tensors = []
    for value in values:
        if isinstance(value, torch.Tensor):
            tensors.append(value)
        elif isinstance(value, tuple | list):
            tensors += tensors_in(value)
    return tensors
