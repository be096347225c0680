"""Host memory plays the GPU's. As on a GPU, work waits in its stream, and all of it needs the context."""

import ctypes
import threading

import numpy as np

uploaded_bytes, allocations = [], []
_thread = threading.local()


def init():
    pass


def _need_context():
    assert getattr(_thread, "depth", 0), "no context is current"


class Device:
    def __init__(self, index):
        pass

    def name(self):
        return "Stand-in"

    def compute_capability(self):
        return 9, 0

    def retain_primary_context(self):
        return self

    def push(self):
        _thread.depth = getattr(_thread, "depth", 0) + 1

    def pop(self):
        _thread.depth -= 1


class Stream:
    def __init__(self):
        _need_context()
        self.handle, self.work = self, []

    def synchronize(self):
        while self.work:
            self.work.pop(0)()


class _Allocation:
    def __init__(self, size):
        self._memory = np.full(size + 256, 0xFF, np.uint8)  # as float32, NaN

    def __int__(self):
        return -(-self._memory.ctypes.data // 256) * 256

    def __del__(self):
        _need_context()


def mem_alloc(size):
    _need_context()
    allocations.append(size)
    return _Allocation(size)


def pagelocked_zeros(shape, dtype):
    _need_context()
    return np.zeros(shape, dtype)


def memcpy_htod_async(device, host, stream):
    _need_context()
    uploaded_bytes.append(host.nbytes)
    stream.work.append(lambda: ctypes.memmove(int(device), host.ctypes.data, host.nbytes))


def memcpy_dtoh_async(host, device, stream):
    _need_context()
    stream.work.append(lambda: ctypes.memmove(host.ctypes.data, int(device), host.nbytes))
