"""The TensorRT engine, with pycuda for its buffers. Its calls are those that versions 10 and 11 share."""

import ctypes
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
import tensorrt
from pycuda import driver

from ...scene.avatar import Arrays
from ...scene.errors import VisavisError
from .cpu import CpuGraph, Graph, Shapes, shapes_of
from .plans import PlanSpec, built_plan, cached_plan, precisions

_ALIGNMENT = 64  # floats: TensorRT wants each tensor on a 256-byte boundary
_LOGGER = tensorrt.Logger(tensorrt.Logger.Severity.ERROR)  # it must outlive all that is made with it


class Gpu:
    """The CUDA context of the first visible GPU."""

    def __init__(self) -> None:
        driver.init()
        device = driver.Device(0)
        self.name = "{} (compute capability {}.{})".format(device.name(), *device.compute_capability())
        _make_primary_context()
        self._context = device.retain_primary_context()  # the one that TensorRT and torch use

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the CUDA context current for the block. pycuda aborts if a thread ends with one still pushed."""
        self._context.push()
        try:
            yield
        finally:
            self._context.pop()


def _make_primary_context() -> None:
    """Create CUDA's context through ctypes, since pycuda would hold the GIL through this slow call."""
    with suppress(OSError):
        library, device = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"), ctypes.c_int()
        if not library.cuDeviceGet(ctypes.byref(device), 0):
            library.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), device)


class _Buffer:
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
    """A CUDA stream and a graph's buffers, all allocated once. `weights` are uploaded here and never again."""

    def __init__(self, gpu: Gpu, weights: Arrays, inputs: Shapes, outputs: Shapes) -> None:
        self._gpu, self._lock = gpu, threading.Lock()
        with gpu.current():
            self._stream, self._inputs, self._outputs = driver.Stream(), _Buffer(inputs), _Buffer(outputs)
            fixed = _Buffer(shapes_of(weights))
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


class TensorRt:
    """The TensorRT `Accelerator`. Setting `stop` cancels a build."""

    precisions = staticmethod(precisions)

    def __init__(self, stop: threading.Event) -> None:
        self.gpu, self._stop = Gpu(), stop
        self.name = f"{tensorrt.__version__} on {self.gpu.name}"
        with self.gpu.current():
            self._runtime = tensorrt.Runtime(_LOGGER)

    def graph(self, cpu: CpuGraph, sample: Arrays, precision: str) -> Graph:
        weights = {name: array for name, array in cpu.weights.items() if name not in sample}
        spec = PlanSpec(str(cpu.path), shapes_of(weights) | shapes_of(sample), precision, self.name)
        if (engine := self._loaded(cached_plan(spec))) is None:
            engine = self._loaded(built_plan(spec, self._stop))
        if engine is None:
            raise VisavisError("it cannot load the engine that it built")
        return _TensorRtGraph(self, engine, weights, sample, cpu.outputs)

    def _loaded(self, plan: bytes | None) -> tensorrt.ICudaEngine | None:
        with self.gpu.current():
            return None if plan is None else self._runtime.deserialize_cuda_engine(plan)


class _TensorRtGraph:
    def __init__(
        self, owner: TensorRt, engine: tensorrt.ICudaEngine, weights: Arrays, sample: Arrays, outputs: list[str]
    ) -> None:
        shapes = {name: tuple(engine.get_tensor_shape(name)[:]) for name in outputs}
        self._channel = Channel(owner.gpu, weights, shapes_of(sample), shapes)
        with owner.gpu.current():
            self._context = engine.create_execution_context()
        if self._context is None:
            raise VisavisError("the GPU has no memory to spare")
        self._makers = engine, owner  # which must outlive the context
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            if not self._context.set_tensor_address(name, self._channel.addresses[name]):
                raise VisavisError(f"it refused the buffer for {name}")

    def run(self, **inputs: np.ndarray) -> list[np.ndarray]:
        return self._channel.exchange(inputs, self._enqueue)

    def _enqueue(self, stream: int) -> None:
        if not self._context.execute_async_v3(stream):
            raise VisavisError("the engine failed to run")
