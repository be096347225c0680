"""Carries the skin that was seen, with its grain and its beard, on over the ears and round the neck."""

import numpy as np
from scipy.spatial.distance import cdist

from ...scene.mesh import smoothstep, vertex_normals
from ..colours import shaded, usual_colour
from ..laplacian import smooth_field
from ..template.value import Part
from .noise import pores
from .seen import Seen
from .zones import beard_share, ear_share, from_ear

_FLUSH = np.array([1.03, 0.95, 0.95])  # ears are thin, and redder than the skin about them


def paint_skin(seen: Seen, bare: np.ndarray, places: np.ndarray, finest_m: float) -> np.ndarray:
    """Skin at every texel, (size, size, 3). `bare`, (V,), is 0 where hair or cloth was seen."""
    points, ears = seen.template.vertices, ear_share(seen.template)
    like = smoothstep(0.55, 0.3, seen.from_skin(seen.colours))
    like *= np.maximum(bare, (np.abs(points[:, 1] + 0.105) < 0.03) * (points[:, 2] > -0.09))  # the jaw's shadow
    # Hair on the cheek itself is a beard; hair beside it hangs from the head.
    beard = beard_share(points) * smoothstep(0.3, 0.7, seen.trust)
    if seen.template.vertices_of(Part.HAIR).any():
        beard *= np.abs(points[:, 0]) < 0.045
    weights = seen.trust * np.maximum(like, beard) * (1 - ears)
    outer = smoothstep(0.035, 0.05, np.abs(points[:, 0])) + (points[:, 1] < -0.13)
    usual = usual_colour(seen.colours, seen.trust * like * outer * (1 - beard_share(points)), 0.5)
    usual += 0.3 * (seen.skin - usual)
    # The rim of a face is dark or bright because it is turned away, and would not be so from the side.
    glancing = (
        0.35 * smoothstep(0.85, 0.4, seen.facing) * (1 - beard * (1 - like)) * smoothstep(-0.09, -0.05, points[:, 1])
    )
    field = seen.spread(
        seen.colours + glancing[:, None] * (usual - seen.colours),
        6 * weights,
        usual,
        0.012 + 0.06 * (1 - beard_share(points)),
    )
    unseen = seen.unseen(6 * weights, 0.15)

    normals = vertex_normals(seen.rest, seen.template.faces)
    field = shaded(
        field, unseen * (0.18 * normals[:, 1] - 0.03) - 0.24 * np.sqrt(unseen.clip(0)) * (_under_jaw(points))
    )
    colourful = smoothstep(0, 0.08, np.ptp(seen.skin) / (seen.skin.max() + 1))
    hollow = _ear_hollows(seen, normals)
    field = shaded(field, -0.95 * hollow) * _FLUSH ** (colourful * (ears + 2 * hollow))[:, None]

    plain = weights * smoothstep(0.6, 0.9, seen.trust) * (outer > 0.5)
    least = np.quantile(seen.roughness, 0.3, weights=plain + 1e-9, method="inverted_cdf")
    grain = seen.spread(
        seen.roughness.clip(0, 0.12)[:, None],
        plain * beard_share(points),
        least.clip(0, 0.03),
        0.02 + (1 - beard_share(points)),
    )
    return shaded(seen.atlas.from_vertices(field), seen.atlas.from_vertices(grain[:, 0]) * pores(places, finest_m))


def _under_jaw(points: np.ndarray) -> np.ndarray:
    """1 in the shadow that runs from under the ear to under the chin, which sets the face off from the neck."""
    _, y, z = points.T
    below_m = np.interp(z, [-0.085, -0.065, -0.05, -0.02, 0.02], [-0.04, -0.058, -0.092, -0.11, -0.124]) - y
    return smoothstep(-0.004, 0.008, below_m) * smoothstep(0.05, 0.012, below_m) * smoothstep(-0.11, -0.075, z)


def _ear_hollows(seen: Seen, normals: np.ndarray) -> np.ndarray:
    """How much of the sky the ears hide from each vertex, (V,), from 0 to 1."""
    points, hidden = seen.template.vertices, np.zeros(len(seen.rest))
    for outward in (1, -1):
        near = np.flatnonzero(
            (from_ear(points) < 1.9) & (points[:, 0] * outward > 0) & ~seen.template.vertices_of(Part.HAIR)
        )
        at, up = points[near], normals[near]
        distances = cdist(at, at) + 1e-4
        # The steepest rise in each direction would be exact; the mean rise of the neighbours is near enough.
        rises = (up @ at.T - (up * at).sum(1)[:, None]) / distances
        weights = np.exp(-distances / 0.006) * seen.areas[near] / (distances + 0.002)
        hidden[near] = (weights * rises.clip(0)).sum(1) / weights.sum(1) * smoothstep(1.9, 1.3, from_ear(at))
    return smoothstep(-0.05, 0.55, smooth_field(seen.energy, np.full(len(points), 8.0), hidden[:, None])[:, 0]) - 0.02
