"""Carries the skin that was seen, with its grain and its beard, on over the ears and round the neck."""

import numpy as np
from scipy.spatial.distance import cdist

from ...scene.mesh import smoothstep
from ..colours import shaded, usual_colour
from ..laplacian import smooth_field
from .layer import Layer
from .noise import pores
from .seen import Seen
from .zones import beard_share, from_ear, under_jaw

_FLUSH = np.array([1.03, 0.95, 0.95])  # ears are thin, and redder than the skin about them


def skin_layer(seen: Seen, bare: np.ndarray, places: np.ndarray, finest_m: float) -> Layer:
    """`bare`, (V,), is 0 where hair or cloth was seen."""
    points = seen.template.vertices
    (x, y, z), jaw = points.T, beard_share(points)
    like = smoothstep(0.55, 0.3, seen.from_skin(seen.colours))
    like *= np.maximum(bare, (np.abs(y + 0.105) < 0.03) * (z > -0.09))  # the jaw's shadow is as dark as hair
    # Hair on the jaw is a beard, unless it may hang there from the head.
    beard = jaw * smoothstep(0.3, 0.7, seen.trust) * ((np.abs(x) < 0.045) | ~seen.hanging.any())
    weights, outer = seen.trust * np.maximum(like, beard) * (1 - seen.ears), (np.abs(x) > 0.042) | (y < -0.13)
    usual = 0.7 * usual_colour(seen.colours, seen.trust * like * outer * (1 - jaw)) + 0.3 * seen.skin
    # The rim of a face is dark or bright because it is turned away, and would not be so from the side.
    glancing = 0.35 * smoothstep(0.85, 0.4, seen.facing) * (1 - beard * (1 - like)) * smoothstep(-0.09, -0.05, y)
    evened = seen.colours + glancing[:, None] * (usual - seen.colours)
    field, unseen = seen.spread(evened, 6 * weights, usual, 0.072 - 0.06 * jaw), seen.unseen(6 * weights, 0.15)

    hollow = _ear_hollows(seen)
    light = unseen * (0.18 * seen.normals[:, 1] - 0.03) - 0.24 * np.sqrt(unseen.clip(0)) * under_jaw(points)
    field = shaded(field, light - 0.95 * hollow) * _FLUSH ** (seen.colourful * (seen.ears + 2 * hollow))[:, None]

    plain = weights * smoothstep(0.6, 0.9, seen.trust) * outer
    least = np.quantile(seen.roughness, 0.3, weights=plain + 1e-9, method="inverted_cdf").clip(0, 0.03)
    depth = seen.atlas.from_vertices(seen.spread(seen.roughness.clip(0, 0.12), plain * jaw, least, 1.02 - jaw))
    return Layer(seen.atlas.from_vertices(field), depth * pores(places, finest_m), np.ones_like(depth))


def _ear_hollows(seen: Seen) -> np.ndarray:
    """How much light the ears keep from each vertex, (V,), from 0 to 1: how far its neighbours rise about it."""
    points, hidden = seen.template.vertices, np.zeros(len(seen.rest))
    for outward in (1, -1):
        near = np.flatnonzero((from_ear(points) < 1.9) & (points[:, 0] * outward > 0) & ~seen.hanging)
        at, up = points[near], seen.normals[near]
        distances = cdist(at, at) + 1e-4
        rises = (up @ at.T - (up * at).sum(1)[:, None]) / distances
        weights = np.exp(-distances / 0.006) * seen.areas[near] / (distances + 0.002)
        hidden[near] = (weights * rises.clip(0)).sum(1) / weights.sum(1) * smoothstep(1.9, 1.3, from_ear(at))
    return smoothstep(-0.05, 0.55, smooth_field(seen.energy, np.full(len(points), 8.0), hidden[:, None])[:, 0]) - 0.02
