"""A look's triangles on the GPU, posed afresh for each frame."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..scene.avatar import Look
from ..scene.mesh import welded
from ..scene.pose import RigidPose
from ..scene.skin import Skin
from .gl import Mesh
from .outline import Outline


class SkinnedMesh:
    def __init__(self, look: Look, lowest_m: float = -np.inf) -> None:
        """It leaves out the triangles that lie below `lowest_m` in the bind pose."""
        figure, self._rest = look.figure, look.decoder["mesh_rest"]
        faces = np.concatenate([look.faces, figure.faces[figure.vertices[figure.faces, 1].max(1) > lowest_m]])
        used, index = np.unique(np.r_[: len(look.uvs), faces.ravel()], return_inverse=True)
        kept = {name: getattr(figure, name)[used] for name in ("vertices", "normals", "colours", "bones", "weights")}
        self._figure = figure = replace(figure, faces=index[len(look.uvs) :].reshape(-1, 3), **kept)
        uvs = np.pad(look.uvs, ((0, len(used) - len(look.uvs)), (0, 0)))
        self.mesh, self._skin = (
            Mesh(figure.faces, figure.vertices, figure.normals, uvs, figure.colours / 255),
            Skin(figure),
        )
        self._moves: np.ndarray | None = None

    def pose(self, moves: np.ndarray, decoded: np.ndarray, head: RigidPose, headless: bool) -> None:
        """`moves` are from `Figure.bone_moves`, and `decoded` are a `Surface`'s vertices."""
        if moves is not self._moves:  # a headset draws one pose for each eye
            self._moves, self._skinned = moves, dict[bool, tuple[np.ndarray, np.ndarray]]()
        if headless not in self._skinned:
            self._skinned[headless] = self._skin.posed(moves, headless)
        positions, normals = self._skinned[headless]
        self.positions = positions.copy()
        if not headless:  # an expression moves only what the head carries
            self.positions[: len(decoded)] += (decoded - self._rest) @ head.rotation.T.astype(np.float32)
        self.mesh.write(0, self.positions)
        self.mesh.write(1, normals)

    @cached_property
    def outline(self) -> Outline:
        return Outline(self._figure.faces, welded(self._figure.vertices))
