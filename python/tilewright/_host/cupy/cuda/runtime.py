"""Stands in for `cupy.cuda.runtime`."""

from tilewright._host import device

deviceSynchronize = streamSynchronize = device.do_nothing
setDevice = device.check_index


def getDevice() -> int:
    return 0


def getDeviceCount() -> int:
    return 1


def getDeviceProperties(index: int) -> dict[str, object]:
    device.check_index(index)
    major, minor = device.compute_capability()
    return {
        "name": device.NAME.encode(),
        "major": major,
        "minor": minor,
        "multiProcessorCount": device.multiprocessor_count(),
        "totalGlobalMem": device.memory_bytes(),
    }


def memGetInfo() -> tuple[int, int]:
    return device.memory_bytes(), device.memory_bytes()
