"""Linear blend skinning on the CPU, for exports and software OpenGL. `render/posing.py` does it on a GPU."""

from collections.abc import Sequence

import numpy as np

from .figure import BONE_COUNT, Figure
from .skeleton import HEAD, NECK


class Skin:
    def __init__(self, figure: Figure) -> None:
        # With the vertices along the last axis, every step is a long run of like numbers.
        self._bones = np.ascontiguousarray(figure.bones.T, np.intp)
        self._weights = np.ascontiguousarray(figure.weights.T, np.float32)
        self._bound = np.zeros((2, 4, len(figure.vertices)), np.float32)
        self._bound[0, :3], self._bound[0, 3], self._bound[1, :3] = figure.vertices.T, 1, figure.normals.T

    def posed(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions and normals in the room, (N, 3) float32 each, for `moves` as from `Figure.bone_moves`."""
        columns = np.ascontiguousarray(moves.reshape(-1, 12).T, np.float32)
        blended = np.einsum("ikn,kn->in", columns.take(self._bones, axis=1), self._weights)
        positions, normals = np.einsum("ijn,kjn->kin", blended.reshape(3, 4, -1), self._bound).mT
        return positions, normals


def headless(figure: Figure, moves: np.ndarray, more_parents: Sequence[int] | np.ndarray = ()) -> np.ndarray:
    """`moves` as the figure's owner sees it from inside: the head shrinks to a point, which closes the collar.

    A character has more bones than a figure's own, each after its parent.
    """
    on_head, moves = [HEAD], moves.copy()
    for bone, parent in enumerate(more_parents, BONE_COUNT):
        on_head += [bone] * (parent in on_head)
    moves[on_head] = np.c_[np.zeros((3, 3)), moves[NECK] @ (*figure.joints[NECK], 1)]
    return moves
