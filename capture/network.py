"""One picture network on LiteRT."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

_STDERR_LOCK = threading.Lock()


@contextmanager
def native_logs_hidden() -> Iterator[None]:
    """Drop what C++ code writes to stderr meanwhile: LiteRT's interpreter has no log level that Python can set."""
    if sys.stderr is None:
        yield
        return
    with _STDERR_LOCK, Path(os.devnull).open("wb") as null:
        sys.stderr.flush()
        saved = os.dup(2)
        try:
            os.dup2(null.fileno(), 2)
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def likelihood(logits: np.ndarray) -> np.ndarray:
    """The logistic function, in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(logits / 2)


class Network:
    """A .tflite graph that takes one square RGB picture, with 0..255 mapped to `darkest`..1. It uses one thread."""

    def __init__(self, graph: bytes, darkest: float = 0.0) -> None:
        with native_logs_hidden():
            self._interpreter = Interpreter(model_content=graph, num_threads=1)
            self._interpreter.allocate_tensors()
        (picture,) = self._interpreter.get_input_details()
        self.side = int(picture["shape"][1])
        self._input = self._interpreter.tensor(picture["index"])
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]
        self._gain, self._darkest = np.float32((1 - darkest) / 255), np.float32(darkest)

    def run(self, image: np.ndarray) -> list[np.ndarray]:
        """The graph's outputs for `image`, (side, side, 3) uint8."""
        # Written straight into LiteRT's buffer. It refuses to run while a view of that is alive, so none is kept.
        np.multiply(image, self._gain, out=self._input()[0])
        if self._darkest:
            np.add(self._input(), self._darkest, out=self._input())
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in self._outputs]
