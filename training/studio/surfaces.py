"""A studio subject dressed for the camera: one mesh of head and shirt, cut into surfaces of one material each."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ...scene.mesh import smoothstep, vertex_normals
from . import shaders
from .head import StudioHead
from .materials import (
    above_collar,
    neckline,
    painted_hair,
    read_eye,
    read_skin,
    seam_gains,
    shirt_mesh,
    tucked_in,
    with_gloss,
)
from .setups import Appearance

_IRIS_RADIUS_M, _IRIS_RADIUS_UV = 0.006, 0.118
_BLANK = np.zeros((1, 1, 3), np.uint8)


@dataclass(frozen=True, slots=True)
class MaterialSurface:
    shader: str
    picture: np.ndarray  # (height, width, 3 or 4) uint8
    faces: np.ndarray  # (F, 3), into the three arrays below
    source: np.ndarray  # (n,), into the figure's vertices
    uvs: np.ndarray  # (n, 2)
    paint: np.ndarray  # (n, 4), as its shader describes


class StudioMesh:
    """The head's vertices, then the shirt's."""

    def __init__(self, head: StudioHead, folder: Path, subject: str, look: Appearance) -> None:
        skin = head.faces[head.part("face", "head_neck")]
        ring = neckline(head.rest, skin)
        self._shirt, shirt_faces, dye = shirt_mesh(ring, look.build)
        shirt_faces = shirt_faces + len(head.rest)
        self._moving = smoothstep(0, 0.02, above_collar(head.rest))[:, None]
        self._fixed = tucked_in(head.rest, ring) - head.rest * self._moving
        self.outer_faces = np.concatenate([skin, shirt_faces])
        self.blur = _neighbour_mean(self.outer_faces, len(head.rest) + len(self._shirt))

        tiles = read_skin(head, folder, subject, look.painted_collar)
        hair = np.pad(painted_hair(head, tiles) * (look.hair_m > 0), (0, len(self._shirt)))
        for _ in range(12):
            hair = self.blur @ hair
        hair = smoothstep(0.3, 1, hair[: len(head.rest)])
        self._fixed += look.hair_m * hair[:, None] * vertex_normals(head.rest, skin)
        self.rest = rest = self.dressed(head.rest)

        self.surfaces = []
        for tile, gain in zip(tiles, seam_gains(head, tiles), strict=True):
            paint = np.column_stack([gain * look.skin_gain, hair])[tile.source]
            picture = with_gloss(tile.picture)
            self.surfaces.append(MaterialSurface(shaders.SKIN, picture, tile.faces, tile.source, tile.uvs, paint))
        weave = cv2.GaussianBlur(np.random.default_rng(0).normal(128, 24, (512, 512)), (0, 0), 0.8)[..., None]
        cloth = np.concatenate([np.zeros_like(head.rest), dye[:, None] * look.shirt])
        self._add(shaders.CLOTH, shirt_faces, cloth, 0, weave, rest[:, :2] * (1.8, -1.3) + (0.5, -0.1))
        iris = read_eye(folder / f"eye_{look.eyes}.jpg")
        for name, centre in zip(("eyeball_L", "eyeball_R"), head.eye_centres, strict=True):
            # A pupil that looks straight ahead sits a little outside the eyeball's axis; on it, the eyes look crossed.
            pupil = centre + np.array([np.copysign(0.001, centre[0]), 0.0003, 0])
            uvs = 0.5 + (rest - pupil)[:, :2] * (1, -1) * _IRIS_RADIUS_UV / _IRIS_RADIUS_M
            self._add(shaders.EYE, head.faces[head.part(name)], (0.92, 0.86, 0.83), 0, iris, uvs)
        self._add(shaders.MOUTH, head.faces[head.part("eye_socket_L", "eye_socket_R")], (0.36, 0.14, 0.12), 0.05)
        self._add(shaders.MOUTH, head.faces[head.part("mouth_socket")], (0.33, 0.075, 0.07), 0.05)
        self._add(shaders.MOUTH, head.faces[head.part("gums_tongue")], (0.46, 0.13, 0.115), 0.1)
        self._add(shaders.MOUTH, head.faces[head.part("teeth")], (0.72, 0.64, 0.5), 0.2)
        self.solid_faces = np.concatenate([surface.source[surface.faces] for surface in self.surfaces])
        # Last, because they are blended over the rest.
        from_skin = KDTree(rest[np.unique(skin)]).query(rest)[0]
        density = smoothstep(0.0055, 0.0005, from_skin) * (0.16 + 0.5 * smoothstep(-0.003, 0.0, rest[:, 1]))
        self._add(shaders.LASHES, head.faces[head.part("eyelashes_L", "eyelashes_R")], (0.012, 0.008, 0.006), density)

        # The head takes over along the neck: under the jaw at the front, and at the base of the skull behind.
        self.head_share = smoothstep(0.002, 0.062, above_collar(rest))
        self.head_share[len(head.rest) :] = 0

    def dressed(self, vertices: np.ndarray) -> np.ndarray:
        """The whole figure, in the head's frame, for the head's `vertices`."""
        return np.concatenate([vertices * self._moving + self._fixed, self._shirt], dtype=np.float32)

    def _add(
        self,
        shader: str,
        faces: np.ndarray,
        colour: np.ndarray | tuple[float, float, float],
        extra: np.ndarray | float,
        picture: np.ndarray = _BLANK,
        uvs: np.ndarray | None = None,
    ) -> None:
        source, local = np.unique(faces, return_inverse=True)
        paint = np.empty((len(self.rest), 4))
        paint[:, :3], paint[:, 3] = colour, extra
        uvs = self.rest[:, :2] if uvs is None else uvs
        self.surfaces.append(MaterialSurface(shader, picture, local.reshape(-1, 3), source, uvs[source], paint[source]))


def _neighbour_mean(faces: np.ndarray, count: int) -> sparse.csr_array:
    """The (V, V) matrix that averages each vertex with its neighbours."""
    edges = (np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, axis=1).ravel()))
    linked = sparse.csr_array(edges, shape=(count, count)) + sparse.eye_array(count)
    return sparse.csr_array(sparse.diags_array(1 / linked.sum(axis=1)) @ linked, dtype=np.float32)
