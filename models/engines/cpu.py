"""The `Graph` interface that every engine gives, and the CPU engine, which the others must agree with."""

import functools
import os
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ...scene.avatar import Arrays
from ...scene.errors import refusing

Shapes = dict[str, tuple[int, ...]]


class Graph(Protocol):
    """A graph with its weights bound. Any thread may run it."""

    def run(self, **inputs: np.ndarray) -> list[np.ndarray]:
        """The graph's outputs, in order, for float32 `inputs`. They are the caller's to keep."""


def shapes_of(arrays: Arrays) -> Shapes:
    return {name: array.shape for name, array in arrays.items()}


class CpuGraph:
    def __init__(self, path: Path, weights: Arrays) -> None:
        self.path, self._session = path, _session(path, path.stat().st_mtime_ns)
        self.weights = {key: np.ascontiguousarray(value, np.float32) for key, value in weights.items()}
        self.outputs = [output.name for output in self._session.get_outputs()]

    def run(self, **inputs: np.ndarray) -> list[np.ndarray]:
        return self._session.run(self.outputs, self.weights | inputs)


def onnx_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when the library loads
    import onnxruntime

    return onnxruntime


@functools.cache
def _session(path: Path, _changed_ns: int) -> Any:
    runtime = onnx_runtime()
    options = runtime.SessionOptions()
    # The graphs are small, and an idle worker would spin on a core that drawing needs.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    with refusing(f"{path}: not a model that can be run; train it again", Exception):  # they have no common base
        return runtime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
