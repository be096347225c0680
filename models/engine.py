"""Runs ONNX graphs. A graph is fixed: it holds the weights that everyone shares, and takes an avatar's as inputs."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ..scene.avatar import Arrays
from ..scene.errors import VisavisError
from ..scene.storage.files import asset
from .engines.cpu import CpuGraph, Graph
from .engines.trials import ChosenGraph, Trials

if TYPE_CHECKING:
    from .engines.nvidia import TensorRt

_trained: list[Path] = []


def load_graph(name: str, weights: Arrays | None = None, folder: Path | None = None, cpu_only: bool = False) -> Graph:
    """Load NAME.onnx: from `folder` if `visavis train` wrote it there, or else the shipped one.

    `cpu_only` is for a graph whose input shapes change too often to be worth a TensorRT build.
    """
    cpu = CpuGraph(model_file(f"{name}.onnx", folder), weights or {})
    return cpu if cpu_only or why_no_tensorrt() else ChosenGraph(cpu, _trials())


@contextmanager
def trained_weights(folder: str | Path) -> Iterator[None]:
    """Within the block, on every thread, load models from `folder` unless they are given another."""
    model_file("", Path(folder))  # refuses a wrong folder now, and not when a model is first needed
    _trained.append(Path(folder))
    try:
        yield
    finally:
        _trained.pop()


def model_file(name: str, folder: Path | None) -> Path:
    folder = folder or next(reversed(_trained), None)
    if folder is not None and not any(folder.glob("*.onnx")):
        raise VisavisError(f"{folder}: not a folder that `visavis train` wrote")
    return folder / name if folder is not None and (folder / name).is_file() else asset(name)


def why_no_tensorrt() -> str | None:
    """The reason that TensorRT will not be tried, or None if it will."""
    if os.environ.get("VISAVIS_CPU", "0") not in ("", "0"):
        return "VISAVIS_CPU is set"
    return None if find_spec("tensorrt") else "it is not installed"


def open_tensorrt(stop: threading.Event | None = None) -> "TensorRt":
    from .engines.nvidia import TensorRt

    return TensorRt(stop or threading.Event())


@functools.cache
def _trials() -> Trials:
    return Trials(open_tensorrt)
