"""The still texture: the average of what was seen, and a plausible guess where nothing was."""

from dataclasses import dataclass

import cv2
import numpy as np
import scipy.sparse
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree

from ..scene import landmarks as where
from ..scene.mesh import smoothstep, vertex_normals
from .laplacian import adjacency, membrane, smooth_field
from .rasterise import in_atlas
from .template.paint import default_colours
from .template.value import EYES, TEETH, Part, Template

ATLAS_SIZE = 1024
_SHIRT = np.array([58, 66, 84])
_LIT_SKIN = 205  # the red of well-lit light skin, which the default colours are painted to go with


@dataclass(frozen=True, eq=False)
class Atlas:
    """What each texel is. Texels between the islands copy their nearest neighbour in one."""

    source: np.ndarray  # (size, size): the flat index of the texel to copy
    part: np.ndarray  # (size, size)
    rest: np.ndarray  # (size, size, 3): where it lies on the resting template

    @staticmethod
    def of(template: Template, size: int) -> "Atlas":
        corners = template.faces.ravel()
        rest = _in_atlas(template, template.vertices[corners], size)
        part = _in_atlas(template, template.face_part.repeat(9).reshape(-1, 3), size)[..., 0]
        nearest = distance_transform_edt(rest[..., 3] == 0, return_distances=False, return_indices=True)
        source = nearest[0] * size + nearest[1]
        return Atlas(source, np.rint(part).astype(np.uint8).ravel()[source], rest.reshape(-1, 4)[source, :3])

    def padded(self, image: np.ndarray) -> np.ndarray:
        return image.reshape(self.source.size, -1)[self.source]


def _in_atlas(template: Template, corner_values: np.ndarray, size: int) -> np.ndarray:
    faces = np.arange(template.faces.size).reshape(-1, 3)
    return in_atlas(faces, template.uvs[template.face_uvs.ravel()], corner_values, size)


class Average:
    """Accumulates unwrapped frames. Each texel leans on the frames that saw it most squarely."""

    def __init__(self) -> None:
        self._sums = np.zeros((ATLAS_SIZE, ATLAS_SIZE, 4), np.float32)
        self._cosines = np.zeros((ATLAS_SIZE, ATLAS_SIZE), np.float32)
        self._sightings = np.zeros((ATLAS_SIZE, ATLAS_SIZE), np.float32)
        self._frames = 0

    def add(self, unwrapped: np.ndarray) -> None:
        cosine = cv2.extractChannel(unwrapped, 3)
        weight = cv2.LUT(cosine, np.float32((np.arange(256) / 255) ** 4))
        opaque = cv2.cvtColor(cv2.cvtColor(unwrapped, cv2.COLOR_RGBA2RGB), cv2.COLOR_RGB2RGBA)
        cv2.accumulateProduct(opaque.astype(np.float32), cv2.merge([weight] * 4), self._sums)
        self._cosines += weight * cosine
        self._sightings += cosine > 12
        self._frames += 1

    def result(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each texel's colour, the cosine at which it was seen, and whether enough frames saw it, from 0 to 1."""
        total = np.maximum(self._sums[..., 3], 1e-12)
        enough = smoothstep(0.5, 1.5 + 0.02 * self._frames, self._sightings)
        return self._sums[..., :3] * (255 / total[..., None]), self._cosines / total, np.float32(enough)


def complete_texture(template: Template, atlas: Atlas, rest: np.ndarray, average: Average) -> np.ndarray:
    """The whole texture, (ATLAS_SIZE, ATLAS_SIZE, 3) float32."""
    colour, cosine, enough = (atlas.padded(image) for image in average.result())
    outside = np.isin(atlas.part, (Part.SKIN, Part.TORSO))[..., None]
    # A glancing look stretches a few pixels into streaks, but on the face it is the best there is.
    on_face = smoothstep(-0.06, -0.035, atlas.rest[..., 2:]) * smoothstep(-0.135, -0.115, atlas.rest[..., 1:2])
    squarely = on_face * smoothstep(0.03, 0.2, cosine) + (1 - on_face) * smoothstep(0.2, 0.5, cosine)
    known = np.float32(enough * np.where(outside, squarely, smoothstep(0.03, 0.2, cosine)))

    guess = _spread_over_skin(template, rest, colour, np.float32(enough * smoothstep(0.1, 0.5, cosine)))
    cheeks = template.anchor_vertices[[50, 280, 101, 330, 4, 151, *where.OUTER_LIPS[::5]], 0]
    light = np.clip(guess[cheeks].max(1).mean() / _LIT_SKIN, 0.62, 1.0)
    guess = atlas.padded(_in_atlas(template, guess[template.faces.ravel()], ATLAS_SIZE)[..., :3])
    for part in (Part.MOUTH, Part.TONGUE, *TEETH, *EYES):
        texels = atlas.part == part
        guess[texels] = light * default_colours(part, atlas.rest[texels])
        # What was seen carries on a little way under the lids and lips, so that a wider opening shows no edge.
        seen = known * texels[..., None]
        near = cv2.GaussianBlur(np.dstack([colour * seen, seen]), (0, 0), 6 if part in EYES else 2)[texels]
        guess[texels] = (near[:, :3] + 0.01 * guess[texels]) / (near[:, 3:] + 0.01)
    return atlas.padded(guess + known * (colour - guess))


def _spread_over_skin(template: Template, rest: np.ndarray, colour: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A colour for each vertex, (V, 3): hair spreads over the scalp, skin over skin, and clothes over the torso."""
    count = len(rest)
    texels = np.int32(template.uvs[template.face_uvs.ravel()] * ATLAS_SIZE)
    sums = np.zeros((count, 4))
    blurred = cv2.GaussianBlur(np.dstack([colour * known, known]), (0, 0), 2)
    np.add.at(sums, template.faces.ravel(), blurred[texels[:, 1], texels[:, 0]])
    sums /= np.bincount(template.faces.ravel(), minlength=count)[:, None]
    sums[~template.vertices_of(Part.SKIN, Part.TORSO)] = 0
    # One side of a head is a fair guess at the other.
    sums += 0.05 * sums[KDTree(template.vertices).query(template.vertices * (-1, 1, 1))[1]]

    _, height, depth = template.vertices.T
    clothed = smoothstep(0.008, -0.008, height - np.interp(depth, [-0.15, -0.03], [-0.145, -0.185]))
    sums += 1e-5 * clothed[:, None] * np.r_[_SHIRT, 1]
    kind = template.scalp - clothed
    edges = scipy.sparse.coo_array(adjacency(template.faces, count))
    edges.data = np.exp(-14 * np.abs(kind[edges.row] - kind[edges.col]))
    seen = sums[:, :3] / np.maximum(sums[:, 3:], 1e-12)
    colours = smooth_field(membrane(edges.tocsr()), 8 * sums[:, 3], seen)
    # Far from anything seen, settle on the usual colour of the kind, and shade it so that its form shows.
    unseen = 1 - smoothstep(0.0, 0.25, smooth_field(membrane(edges.tocsr()), np.full(count, 0.5), sums[:, 3:])[:, 0])
    for share in (template.scalp, clothed):
        if (weights := sums[:, 3] * (share > 0.9)).sum() > 1:
            usual = np.quantile(seen, 0.4, axis=0, weights=weights, method="inverted_cdf")
            colours += (0.8 * unseen * share)[:, None] * (usual - colours)
    return colours * (1 + unseen * (0.18 * vertex_normals(rest, template.faces)[:, 1] - 0.06))[:, None]
