"""Linear blend skinning of a look, from head to foot."""

import numpy as np
import scipy.sparse

from .avatar import Look
from .figure import BONE_COUNT
from .pose import RigidPose
from .skeleton import HEAD, NECK, BodyPose


class Skin:
    def __init__(self, look: Look) -> None:
        self._figure = figure = look.figure
        self._undecoded = look.decoder["mesh_rest"]
        self.faces = np.concatenate([look.faces, figure.faces])
        count = len(figure.vertices)
        # Both are linear in the bones' matrices, so one sparse product poses every position and every normal.
        bound = np.block([[figure.vertices, np.ones((count, 1))], [figure.normals, np.zeros((count, 1))]])
        shares = np.tile(figure.weights.astype(np.float32), (2, 1))[..., None] * bound[:, None].astype(np.float32)
        columns = 4 * np.tile(figure.bones.astype(np.int32), (2, 1))[..., None] + np.arange(4, dtype=np.int32)
        rows = np.arange(2 * count + 1, dtype=np.int32) * 16
        self._blend = scipy.sparse.csr_array((shares.ravel(), columns.ravel(), rows), (2 * count, 4 * BONE_COUNT))
        self._blend.eliminate_zeros()

    def posed(
        self, decoded: np.ndarray, head: RigidPose, body: BodyPose, headless: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Positions and normals in the room, (N, 3) float32 each. `decoded` are a `Surface`'s vertices.

        If `headless`, as its owner sees it from inside, the head shrinks to a point, which closes the collar.
        """
        moves = self._figure.bone_moves(body, head)
        if headless:
            moves[HEAD] = np.c_[np.zeros((3, 3)), moves[NECK] @ (*self._figure.joints[NECK], 1)]
        positions, normals = (self._blend @ moves.mT.reshape(-1, 3).astype(np.float32)).reshape(2, -1, 3)
        if not headless:  # an expression moves only what the head carries
            positions[: len(decoded)] += (decoded - self._undecoded) @ head.rotation.T.astype("f4")
        return positions, normals
