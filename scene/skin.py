"""Linear blend skinning of a figure."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from .figure import BONE_COUNT, Figure
from .skeleton import HEAD, NECK


class Skin:
    def __init__(self, figure: Figure, more_parents: Sequence[int] | np.ndarray = ()) -> None:
        """A character has more bones than a figure's own, each after its parent."""
        self._neck, self._on_head, count = (*figure.joints[NECK], 1), [HEAD], len(figure.vertices)
        for bone, parent in enumerate(more_parents, BONE_COUNT):
            self._on_head += [bone] * (parent in self._on_head)
        # Both are linear in the bones' matrices, so one sparse product poses every position and every normal.
        bound = np.block([[figure.vertices, np.ones((count, 1))], [figure.normals, np.zeros((count, 1))]])
        shares = np.tile(figure.weights.astype(np.float32), (2, 1))[..., None] * bound[:, None].astype(np.float32)
        columns = 4 * np.tile(figure.bones.astype(np.int32), (2, 1))[..., None] + np.arange(4, dtype=np.int32)
        rows = np.arange(2 * count + 1, dtype=np.int32) * 16
        self._blend = scipy.sparse.csr_array(
            (shares.ravel(), columns.ravel(), rows), (2 * count, 4 * (BONE_COUNT + len(more_parents)))
        )
        self._blend.eliminate_zeros()

    def posed(self, moves: np.ndarray, headless: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Positions and normals in the room, (N, 3) float32 each, for `moves` as from `Figure.bone_moves`.

        If `headless`, as its owner sees it from inside, the head shrinks to a point, which closes the collar.
        """
        moves = moves.astype(np.float32)
        if headless:
            moves[self._on_head] = np.c_[np.zeros((3, 3)), moves[NECK] @ self._neck]
        positions, normals = (self._blend @ moves.mT.reshape(-1, 3)).reshape(2, -1, 3)
        return positions, normals
