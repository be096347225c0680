"""What every engine gives the models."""

from typing import Protocol

import numpy as np

from ...scene.avatar import Arrays

Shapes = dict[str, tuple[int, ...]]


class Graph(Protocol):
    """A graph with its weights bound. Any thread may run it."""

    def run(self, **inputs: np.ndarray) -> list[np.ndarray]:
        """The graph's outputs, in order, for float32 `inputs`. They are the caller's to keep."""


def shapes_of(arrays: Arrays) -> Shapes:
    return {name: array.shape for name, array in arrays.items()}
