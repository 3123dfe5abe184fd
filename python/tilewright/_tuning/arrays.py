"""The arrays among a kernel's arguments, whichever library they come from."""

import dataclasses
import sys
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from tilewright import _native


def _is_array(value: Any) -> bool:
    return hasattr(value, "__dlpack__")


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "data_ptr")


def _parts(value: Any) -> Any:
    """What a container holds, or None."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return value if isinstance(value, tuple | list) else None


def arrays_in(value: Any) -> Iterator[Any]:
    """Each as a tensor without gradients, or as a NumPy or CuPy array."""
    if _is_tensor(value):
        yield value.detach()
    elif _is_array(value):
        yield value if hasattr(value, "flags") else np.from_dlpack(value)
    for part in _parts(value) or ():
        yield from arrays_in(part)


def fingerprint(value: Any) -> Hashable:
    """Equal for arguments that take equally long."""
    if (parts := _parts(value)) is not None:
        return tuple(map(fingerprint, parts))
    if not _is_array(value):
        return repr(value)
    [(dtype, _, shape, strides, *_)] = _native.describe((value,), False)
    return dtype, shape, strides, str(getattr(value, "device", "cpu"))


def wait_for(arrays: list[Any]) -> None:
    """Returns when any GPU that holds one of them has finished."""
    for array in arrays:
        if _is_tensor(array) and array.is_cuda:
            sys.modules["torch"].cuda.synchronize(array.device)
            return
        if hasattr(array, "__cuda_array_interface__") and not _is_tensor(array):
            array.device.synchronize()
            return


def is_writable(array: Any) -> bool:
    return _is_tensor(array) or getattr(array.flags, "writeable", True)


def copy_of(array: Any) -> Any:
    return array.clone() if _is_tensor(array) else array.copy()


def are_same(a: Any, b: Any) -> bool:
    return bool(((a == b) | ((a != a) & (b != b))).all())


def as_numbers(array: Any) -> Any:
    """A copy on the host. Integers stay exact."""
    if _is_tensor(array):
        return np.array((array.double() if array.is_floating_point() else array).cpu().numpy())
    array = array.get() if hasattr(array, "get") else array
    return np.array(array, None if array.dtype.kind in "biu" else np.float64)


def usual_tolerance(array: Any) -> float:
    """What a change in the order of a long sum may do, as a share of the largest element."""
    return {8: 1e-10, 4: 1e-4, 2: 2e-2}.get(array.itemsize, 0.2)
