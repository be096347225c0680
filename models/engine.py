"""Runs the shipped ONNX graphs. A graph is fixed; an avatar's weights are among its inputs."""

import functools
import os
from typing import Any, Protocol

import numpy as np

from ..scene.avatar import Arrays
from ..scene.files import asset


class Graph(Protocol):
    """A graph with its weights bound. This is all that the models know of an engine."""

    def run(self, **inputs: np.ndarray) -> list[np.ndarray]:
        """The graph's outputs, in order, for float32 `inputs`."""


def load_graph(name: str, weights: Arrays) -> Graph:
    return _OnnxRuntimeGraph(name, weights)


def describe_engines() -> dict[str, str]:
    """The version of each engine that can run here."""
    return {"ONNX Runtime": _onnxruntime().__version__}


class _OnnxRuntimeGraph:
    def __init__(self, name: str, weights: Arrays) -> None:
        self._session = _session(name)
        self._weights = {key: np.ascontiguousarray(value, np.float32) for key, value in weights.items()}
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, **inputs: np.ndarray) -> list[np.ndarray]:
        return self._session.run(self._outputs, self._weights | inputs)


def _onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when the library loads
    import onnxruntime

    return onnxruntime


@functools.cache
def _session(name: str) -> Any:
    runtime = _onnxruntime()
    options = runtime.SessionOptions()
    # The graphs are small, and an idle worker would spin on a core that drawing needs.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return runtime.InferenceSession(asset(f"{name}.onnx").read_bytes(), options, providers=["CPUExecutionProvider"])
