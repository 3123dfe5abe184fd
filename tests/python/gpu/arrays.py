"""Arrays on a GPU, made with the driver API alone, so that the model and a real GPU both serve."""

import ctypes
from contextlib import contextmanager
from ctypes import POINTER, byref, c_int, c_int32, c_int64, c_size_t, c_uint8, c_uint64, c_void_p

import numpy as np
from numpy.lib.array_utils import byte_bounds

DL_CUDA = 2
_DL_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
_DL_NAMED_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12, "float8_e8m0fnu": 14}
_ALIGNMENT = 256

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class InterfaceArray:
    """The twin on a GPU of a NumPy array. It offers only __cuda_array_interface__."""

    def __init__(self, mirror, twin, address):
        self.mirror, self.twin, self.address = mirror, twin, address
        self.shape, self.dtype, self.stream = twin.shape, twin.dtype, None

    @property
    def __cuda_array_interface__(self):
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.address, not self.twin.flags.writeable),
            "strides": None if self.twin.flags.c_contiguous else self.twin.strides,
            "stream": self.stream,
        }

    def __array_function__(self, function, types, arguments, keywords):
        """For np.empty(like=...), as CuPy has it."""
        return self.mirror.add([function(*arguments, **keywords)])[0]


class DLPackArray(InterfaceArray):
    def __dlpack_device__(self):
        return DL_CUDA, self.mirror.gpu.ordinal

    def tensor(self):
        dtype, extents = self.dtype, c_int64 * self.twin.ndim
        code = _DL_NAMED_CODES.get(dtype.name) or _DL_CODES[dtype.kind]
        strides = extents(*(stride // dtype.itemsize for stride in self.twin.strides))
        element = code, 8 * dtype.itemsize, 1
        place = self.address, self.__dlpack_device__()
        self._tensor = DLTensor(*place, self.twin.ndim, *element, extents(*self.shape), strides)
        return self._tensor

    def __dlpack__(self, *, stream):
        assert stream == -1, "any other would make the producer wait"
        return new_capsule(ctypes.addressof(self.tensor()), b"dltensor", None)


class Gpu:
    def __init__(self, driver_path, ordinal=0):
        self._driver = ctypes.CDLL(driver_path)
        self.ordinal = ordinal
        self._context, device, major, minor = c_void_p(), c_int(), c_int(), c_int()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(device), ordinal)
        self.call("cuDevicePrimaryCtxRetain", byref(self._context), device)
        self.call("cuDeviceGetAttribute", byref(major), 75, device)
        self.call("cuDeviceGetAttribute", byref(minor), 76, device)
        self.capability = 10 * major.value + minor.value

    def call(self, name, *arguments):
        if result := self._driver[name](*arguments):
            raise RuntimeError(f"{name} gave {result}{self.explanation()}")

    def explanation(self):
        return ""

    def expose(self, address, size):
        """Told of each array's bytes."""

    @contextmanager
    def current(self):
        self.call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            self.call("cuCtxPopCurrent_v2", byref(c_void_p()))

    @contextmanager
    def holding(self, *values, kind=None):
        """Gives the values with each NumPy array on the GPU, and copies them back at the end."""
        mirror = Mirror(self, kind)
        try:
            yield mirror.add(values)
            mirror.download()
        finally:
            mirror.free()


class ModelledGpu(Gpu):
    def __init__(self, driver, ordinal):
        self.driver = driver
        super().__init__(driver.path, ordinal)

    def explanation(self):
        return f": {self.driver.fault or self.driver.bugs}"

    def expose(self, address, size):
        self.driver.expose(address, size)


def _arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _arrays_in(item)


def _whole(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def bytes_behind(values):
    return sum(high - low for low, high in map(byte_bounds, map(_whole, _arrays_in(values))))


class Mirror:
    """Copies of stretches of host memory. Arrays keep their strides, alignments and overlaps."""

    def __init__(self, gpu, kind):
        self.gpu, self._kind = gpu, kind
        self._stretches = []  # first and last host address, device address, the arrays' owners

    def add(self, values):
        merged = []
        for array in sorted(map(_whole, _arrays_in(values)), key=byte_bounds):
            low, high = byte_bounds(array)
            if merged and low < merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], high)
                merged[-1][2].append(array)
            elif array.size:
                merged.append([low, high, [array]])
        with self.gpu.current():
            for low, high, owners in merged:
                start = c_uint64()
                self.gpu.call("cuMemAlloc_v2", byref(start), c_size_t(high - low + _ALIGNMENT))
                address = start.value + low % _ALIGNMENT
                self._stretches.append((low, high, address, owners))
                copy = c_uint64(address), c_void_p(low), c_size_t(high - low)
                self.gpu.call("cuMemcpyHtoD_v2", *copy)
        return self._moved(values)

    def _moved(self, value):
        if type(value) in (tuple, list):
            return type(value)(map(self._moved, value))
        if not isinstance(value, np.ndarray):
            return value
        is_packable = value.flags.writeable and not any(s % value.itemsize for s in value.strides)
        kind = self._kind or (DLPackArray if is_packable else InterfaceArray)
        if value.size == 0:
            return kind(self, value, 0)
        first, last = byte_bounds(value)
        shift = next(at - low for low, high, at, _ in self._stretches if low <= first < high)
        self.gpu.expose(first + shift, last - first)
        return kind(self, value, value.ctypes.data + shift)

    def download(self):
        with self.gpu.current():
            self.gpu.call("cuCtxSynchronize")
            ctypes.CDLL(None).fflush(None)  # a driver prints through C's buffered stdout
            for low, high, address, owners in self._stretches:
                if any(owner.flags.writeable for owner in owners):
                    copy = c_void_p(low), c_uint64(address), c_size_t(high - low)
                    self.gpu.call("cuMemcpyDtoH_v2", *copy)

    def free(self):
        with self.gpu.current():
            for _, _, address, _ in self._stretches:
                self.gpu.call("cuMemFree_v2", c_uint64(address - address % _ALIGNMENT))
