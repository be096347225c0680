"""Moves arrays to the GPU and back, with pycuda."""

import ctypes
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
from pycuda import driver

from ...scene.avatar import Arrays
from .graph import Shapes, shapes_of

_ALIGNMENT = 64  # floats: TensorRT wants each tensor on a 256-byte boundary


class Gpu:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves."""

    def __init__(self) -> None:
        driver.init()
        device = driver.Device(0)
        self.name = "{} (compute capability {}.{})".format(device.name(), *device.compute_capability())
        _make_primary_context()
        self._context = device.retain_primary_context()  # the one that TensorRT and torch use

    @contextmanager
    def current(self) -> Iterator[None]:
        """pycuda aborts the process if a thread ends with a context still pushed."""
        self._context.push()
        try:
            yield
        finally:
            self._context.pop()


def _make_primary_context() -> None:
    """pycuda would hold the interpreter through this slow call, and so freeze the loop. It reports any error."""
    with suppress(OSError):
        library, device = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"), ctypes.c_int()
        if not library.cuDeviceGet(ctypes.byref(device), 0):
            library.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), device)


class _Block:
    """Float32 arrays end to end, in pinned memory and on the GPU, so that one copy moves them all."""

    def __init__(self, shapes: Shapes) -> None:
        sizes = [math.prod(shape) for shape in shapes.values()]
        *starts, end = np.cumsum([0, *((size // _ALIGNMENT + 1) * _ALIGNMENT for size in sizes)]).tolist()
        self.host = driver.pagelocked_zeros(max(end, 1), np.float32)
        self.device = driver.mem_alloc(self.host.nbytes)
        places = list(zip(shapes, starts, sizes, strict=True))
        self.arrays = {name: self.host[start : start + size].reshape(shapes[name]) for name, start, size in places}
        self.addresses = {name: int(self.device) + self.host.itemsize * start for name, start, _ in places}

    def upload(self, arrays: Arrays, stream: driver.Stream) -> None:
        for name, pinned in self.arrays.items():
            pinned[...] = arrays[name]
        driver.memcpy_htod_async(self.device, self.host, stream)


class Channel:
    """A stream and a graph's buffers, all made once. `weights` cross the bus now, and never again."""

    def __init__(self, gpu: Gpu, weights: Arrays, inputs: Shapes, outputs: Shapes) -> None:
        self._gpu, self._lock = gpu, threading.Lock()
        with gpu.current():
            self._stream, self._inputs, self._outputs = driver.Stream(), _Block(inputs), _Block(outputs)
            fixed = _Block(shapes_of(weights))
            fixed.upload(weights, self._stream)
            self._stream.synchronize()
            self._weights = fixed.device
            self.addresses = fixed.addresses | self._inputs.addresses | self._outputs.addresses
            del fixed  # its pinned half

    def exchange(self, inputs: Arrays, enqueue: Callable[[int], None]) -> list[np.ndarray]:
        """Send `inputs`, call `enqueue` with the stream's handle, and fetch the outputs. Threads take turns."""
        with self._lock, self._gpu.current():
            self._inputs.upload(inputs, self._stream)
            enqueue(self._stream.handle)
            driver.memcpy_dtoh_async(self._outputs.host, self._outputs.device, self._stream)
            self._stream.synchronize()
            return [np.array(pinned) for pinned in self._outputs.arrays.values()]

    def __del__(self) -> None:
        # Unless its context is current, pycuda frees memory only on the thread that made the context.
        with self._gpu.current():
            vars(self).clear()
