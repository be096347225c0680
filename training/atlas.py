"""What each texel of the template's atlas is."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt

from .rasterise import in_atlas
from .template.value import Template

ATLAS_SIZE = 1024


@dataclass(frozen=True, eq=False)
class Atlas:
    """Texels between the islands copy their nearest neighbour in one."""

    source: np.ndarray  # (size, size): the flat index of the texel to copy
    part: np.ndarray  # (size, size)
    rest: np.ndarray  # (size, size, 3): where it lies on the resting template

    @staticmethod
    @functools.lru_cache(2)
    def of(template: Template, size: int) -> "Atlas":
        rest = _interpolated(template, template.vertices[template.faces.ravel()], size)
        part = _interpolated(template, template.face_part.repeat(9).reshape(-1, 3), size)[..., 0]
        nearest = distance_transform_edt(rest[..., 3] == 0, return_distances=False, return_indices=True)
        source = nearest[0] * size + nearest[1]
        return Atlas(source, np.rint(part).astype(np.uint8).ravel()[source], rest.reshape(-1, 4)[source, :3])

    def padded(self, image: np.ndarray) -> np.ndarray:
        """`image` with its gaps filled, as (size, size, channels)."""
        return image.reshape(self.source.size, -1).take(self.source, axis=0)

    def from_vertices(self, template: Template, values: np.ndarray) -> np.ndarray:
        """`values`, (V, 3), at each texel."""
        return self.padded(_interpolated(template, values[template.faces.ravel()], len(self.source))[..., :3])


def _interpolated(template: Template, corner_values: np.ndarray, size: int) -> np.ndarray:
    faces = np.arange(template.faces.size).reshape(-1, 3)
    return in_atlas(faces, template.uvs[template.face_uvs.ravel()], corner_values, size)
