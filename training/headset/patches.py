"""The pieces of a head that each headset camera sees, thinned to be quick to draw, and their shaders."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...models.headset.reader import MIRRORS

SKIN, FLESH, TEETH, EYEBALL, LASH = range(5)

# Among a head's outline points: each lid from the inner corner to the outer, or each lip from corner to corner.
UPPER, LOWER = slice(0, 4), slice(4, 8)
_REACH_M, _CELL_M = (0.05, 0.05, 0.105), (0.0021, 0.0021, 0.0036)


@dataclass(frozen=True, eq=False)
class Patch:
    """Triangles near one camera."""

    source: np.ndarray  # (V + 8,) into the head's vertices: the triangles' own, then the outline
    faces: np.ndarray  # (F, 3)
    surface: np.ndarray  # (V, 3): u, v and the material
    gather: sparse.csr_array  # (V, F): which triangles meet at each vertex


@dataclass(frozen=True, eq=False)
class Sitter:
    """One patch of one head through some expressions, in millimetres. A right eye is mirrored into a left one."""

    patch: Patch
    rest: np.ndarray  # (V + 8, 3)
    shapes: np.ndarray  # (N, V + 8, 3)
    origin: np.ndarray  # (3,) and
    unit_mm: float  # of `headset_views.local_frame`
    skin: np.ndarray  # (side, side, 1) uint8, with a median of 128
    ball: np.ndarray | None = None  # (4,): the eyeball's centre and radius
    gazes: np.ndarray | None = None  # (N, 3) unit vectors
    filmed: np.ndarray | None = None  # (N, side, side, 1) uint8: textures that hold their own light, in place of `skin`


def cut_patch(
    camera: int, faces: np.ndarray, surface: np.ndarray, gaping: np.ndarray, outline: np.ndarray, thinned: bool = True
) -> Patch:
    """From a whole head, whose vertices are `gaping`, (V, 3), with lips and lids apart so that they do not merge."""
    arms = gaping - gaping[outline].mean(0)
    near = (np.linalg.norm(arms, axis=1) < _REACH_M[camera]) & ((surface[:, 2] != TEETH) | (arms[:, 2] > -0.03))
    # Cells grow away from the eye or the lips, where less happens.
    spread = 1 + (np.linalg.norm(arms, axis=1, keepdims=True) / (0.6 * _REACH_M[camera])) ** 2
    scale = spread**0.4 * _CELL_M[camera] * np.where(surface[:, 2:] == FLESH, 2.2, 1)
    cells = np.c_[np.rint(arms / scale), surface[:, 2], np.rint(surface[:, :2] * 3) * (surface[:, 2:] == SKIN)]
    used = np.unique(faces)
    _, first, cell = np.unique(cells[used], axis=0, return_index=True, return_inverse=True)
    stand_in = np.zeros(len(gaping), int)
    stand_in[used] = used[first][cell] if thinned else used
    kept = stand_in[faces[near[faces].all(1)]]
    kept = np.unique(kept[(kept != np.roll(kept, 1, 1)).all(1)], axis=0)
    source, local = np.unique(kept, return_inverse=True)
    local = local.reshape(-1, 3)[:, :: int(MIRRORS[camera, 0])]
    entries = (np.ones(local.size, np.float32), (local.ravel(), np.arange(len(local)).repeat(3)))
    return Patch(np.r_[source, outline], local, surface[source].astype(np.float32), sparse.csr_array(entries))


def grey_skin(picture: np.ndarray, uvs: np.ndarray) -> np.ndarray:
    """An RGB texture as `Sitter.skin`. Red counts most, being nearest infrared; `uvs` lie on the face."""
    grey = picture @ np.array([0.6, 0.3, 0.1], np.float32) + 4
    column, row = (uvs * len(grey)).astype(int).clip(0, len(grey) - 1).T
    return (128 * grey / np.median(grey[row, column])).clip(0, 255).astype(np.uint8)[..., None]
