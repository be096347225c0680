"""Runs ONNX graphs. A graph is fixed: it holds the weights that everyone shares, and takes an avatar's as inputs."""

import functools
import os
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..scene.avatar import Arrays
from ..scene.errors import VisavisError
from ..scene.files import asset


class Graph(Protocol):
    """A graph with its weights bound. This is all that the models know of an engine."""

    def run(self, **inputs: np.ndarray) -> list[np.ndarray]:
        """The graph's outputs, in order, for float32 `inputs`."""


def load_graph(name: str, weights: Arrays | None = None, folder: Path | None = None) -> Graph:
    """The graph NAME.onnx: the one that `visavis train` wrote into `folder`, or else the shipped one."""
    return _OnnxRuntimeGraph(model_file(f"{name}.onnx", folder), weights or {})


def model_file(name: str, folder: Path | None) -> Path:
    if folder is not None and not any(folder.glob("*.onnx")):
        raise VisavisError(f"{folder}: not a folder that `visavis train` wrote")
    return folder / name if folder is not None and (folder / name).is_file() else asset(name)


def describe_engines() -> dict[str, str]:
    """The version of each engine that can run here."""
    return {"ONNX Runtime": _onnxruntime().__version__}


class _OnnxRuntimeGraph:
    def __init__(self, path: Path, weights: Arrays) -> None:
        self._session = _session(path, path.stat().st_mtime_ns)
        self._weights = {key: np.ascontiguousarray(value, np.float32) for key, value in weights.items()}
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, **inputs: np.ndarray) -> list[np.ndarray]:
        return self._session.run(self._outputs, self._weights | inputs)


def _onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when the library loads
    import onnxruntime

    return onnxruntime


@functools.cache
def _session(path: Path, _changed_ns: int) -> Any:
    runtime = _onnxruntime()
    options = runtime.SessionOptions()
    # The graphs are small, and an idle worker would spin on a core that drawing needs.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    try:
        return runtime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise VisavisError(f"{path}: not a model that can be run; train it again") from error
