"""What each texel of the template's atlas is, and the weighted average of unwrapped frames."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np
import scipy.sparse
from scipy.ndimage import distance_transform_edt

from ....scene.mesh import smoothstep
from ...common.rasterise import in_atlas
from ...common.template import Part, Template

ATLAS_SIZE = 1024

_SQUARENESS = np.linspace(0, 1, 256, dtype=np.float32) ** 4


@dataclass(frozen=True, eq=False)
class Atlas:
    """Texels between the islands copy their nearest neighbour in one."""

    source: np.ndarray  # (size, size): the flat index of the texel to copy
    part: np.ndarray  # (size, size)
    rest: np.ndarray  # (size, size, 3): where it lies on the resting template
    shares: scipy.sparse.csr_array  # (size * size, V): of the corners of its triangle

    @staticmethod
    @functools.lru_cache(3)
    def of(template: Template, size: int) -> "Atlas":
        corners = np.arange(template.faces.size)
        marks = np.c_[corners % 3 == 0, corners % 3 == 1, corners // 3]
        drawn = in_atlas(corners.reshape(-1, 3), template.uvs[template.face_uvs.ravel()], marks, size)
        nearest = distance_transform_edt(drawn[..., 3] == 0, return_distances=False, return_indices=True)
        source = nearest[0] * size + nearest[1]
        marks = drawn.reshape(-1, 4).take(source.ravel(), axis=0)[:, :3]
        face = np.rint(marks[:, 2]).astype(np.int32)
        marks[:, 2] = 1 - marks[:, 0] - marks[:, 1]
        starts = np.arange(0, marks.size + 1, 3, dtype=np.int32)
        entries = (marks.ravel().clip(0, 1), template.faces[face].ravel(), starts)
        shares = scipy.sparse.csr_array(entries, (size * size, len(template.vertices)))
        rest = (shares @ template.vertices.astype(np.float32)).reshape(size, size, 3)
        return Atlas(source, template.face_part[face].astype(np.uint8).reshape(size, size), rest, shares)

    @functools.cached_property
    def used(self) -> np.ndarray:
        """Which texels, (size, size), lie on an island."""
        return self.source == np.arange(self.source.size).reshape(self.source.shape)

    def box_of(self, part: Part) -> tuple[tuple[slice, slice], np.ndarray]:
        """The rows and columns that hold `part`, and a mask of it within them."""
        left, top, width, height = cv2.boundingRect((self.part == part).view(np.uint8))
        box = np.s_[top : top + height, left : left + width]
        return box, self.part[box] == part

    def padded(self, image: np.ndarray) -> np.ndarray:
        """`image` with its gaps filled, as (size, size, channels)."""
        return image.reshape(self.source.size, -1).take(self.source, axis=0)

    def from_vertices(self, values: np.ndarray) -> np.ndarray:
        """`values`, (V, ...), at each texel."""
        return (self.shares @ values.astype(np.float32)).reshape(*self.source.shape, *values.shape[1:])

    def to_vertices(self, image: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of `image` about each vertex by `weights`, (V, channels), and the mean weight there, (V,)."""
        used = self.used
        values = np.dstack([image * (weights * used)[..., None], weights * used, used]).astype(np.float32)
        sums = self.shares.T @ values.reshape(self.source.size, -1)
        return sums[:, :-2] / np.maximum(sums[:, -2:-1], 1e-9), sums[:, -2] / np.maximum(sums[:, -1], 0.5)


class Average:
    """Accumulates unwrapped frames. Each texel leans on the frames that saw it most squarely."""

    def __init__(self, size: int) -> None:
        self._sums = np.zeros((size, size, 4), np.float32)
        self._weights, self._sightings = np.zeros((2, size, size), np.float32)
        self._frames = 0

    def add(self, unwrapped: np.ndarray) -> None:
        cosine = cv2.extractChannel(unwrapped, 3)
        weight = cv2.LUT(cosine, _SQUARENESS)
        cv2.accumulateProduct(unwrapped.astype(np.float32), cv2.merge([weight] * 4), self._sums)
        self._weights += weight
        self._sightings += cosine > 12
        self._frames += 1

    def result(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each texel's colour, the cosine at which it was seen, and whether enough frames saw it, from 0 to 1."""
        means = self._sums / np.maximum(self._weights, 1e-12)[..., None]
        enough = smoothstep(0.5, min(1.5 + 0.02 * self._frames, self._frames), self._sightings)
        return means[..., :3], means[..., 3] / 255, enough.astype(np.float32)
