"""The TensorRT engine. Its calls are those that versions 10 and 11 share."""

import threading
from pathlib import Path

import numpy as np
import tensorrt

from ...scene.avatar import Arrays
from ...scene.errors import VisavisError
from .cpu import CpuGraph
from .cuda import Channel, Gpu
from .graph import Graph, shapes_of
from .lowering import precisions
from .plans import Order, built_plan, cached_plan

_LOGGER = tensorrt.Logger(tensorrt.Logger.Severity.ERROR)  # it must outlive all that is made with it


class TensorRt:
    """Setting `stop` ends a build."""

    def __init__(self, stop: threading.Event) -> None:
        self.gpu, self._stop = Gpu(), stop
        self.name = f"{tensorrt.__version__} on {self.gpu.name}"
        with self.gpu.current():
            self._runtime = tensorrt.Runtime(_LOGGER)

    def precisions(self, path: Path) -> list[str]:
        return precisions(path)

    def graph(self, cpu: CpuGraph, sample: Arrays, precision: str) -> Graph:
        weights = {name: array for name, array in cpu.weights.items() if name not in sample}
        order = Order(str(cpu.path), shapes_of(weights) | shapes_of(sample), precision, self.name)
        if (engine := self._loaded(cached_plan(order))) is None:
            engine = self._loaded(built_plan(order, self._stop))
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
