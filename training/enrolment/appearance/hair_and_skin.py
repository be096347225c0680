"""Carries the hair and skin that were seen on over the sides, the back, the ears and the neck."""

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from ....scene.mesh import smoothstep, unit, vertex_normals
from ...common.meshes import smooth_field
from ..frames.masks import shaded, tone_gap, usual_colour
from ..geometry.zones import AXIS_Z_M, beard_share, from_ear, into_hair_m, under_jaw
from .seen import MaterialGuess, Seen, pores, strands

# How far the pattern of hair runs one way, from curls to straight hair, and how long its strands look then.
_ONE_WAY, _SHORT_STRANDS_M, _LONG_STRANDS_M = (0.42, 0.58, 0.75), (0.004, 0.012, 0.026), (0.008, 0.04, 0.08)

_FLUSH = np.array([1.03, 0.95, 0.95])  # ears are thin, and redder than the skin about them


class Hair:
    def __init__(self, seen: Seen) -> None:
        self._seen, self._usual_m = seen, np.where(seen.hanging, 0.05, into_hair_m(seen.template.vertices))
        scalp = seen.trust**0.5 * smoothstep(-0.003, 0.012, self._usual_m) * (1 - seen.ears) * seen.areas
        # A high forehead or a parting is in the scalp too.
        darker = smoothstep(1.15, 0.8, seen.colours.sum(1) / (seen.skin.sum() + 1))
        to_skin = tone_gap(seen.colours, seen.skin)
        scalp *= (0.1 + darker) * (0.15 + seen.colourful * smoothstep(0.12, 0.4, to_skin))
        # The top of the head shines, and skin shows through short sides. Both make hair look lighter than it is.
        top = smoothstep(0.2, 0.6, seen.normals[:, 1])
        colours = (usual_colour(seen.colours, scalp * (0.15 + share), 0.4) for share in (top, 1 - top))
        dull, bright = sorted(colours, key=np.sum)
        self.colour = dull**0.9 * bright**0.1 if scalp.sum() > 0.05 else 0.4 * seen.skin
        self._roughness = float(np.average(seen.roughness, weights=scalp * seen.trust + 1e-9))
        self._cropped = 0.0 if seen.hanging.any() else float(smoothstep(0.016, 0.006, self._thickness_m()))
        self._contrast = float(smoothstep(0.15, 0.35, tone_gap(self.colour, seen.skin)))  # 0 on a bald head
        by_colour = smoothstep(0.35, 0.65, to_skin / (tone_gap(seen.colours, self.colour) + to_skin + 1e-6))
        by_place = smoothstep(-0.01, 0.01, self._usual_m)
        self.share = by_place + self._contrast * (by_colour - by_place)  # (V,): of what was seen at each vertex

    def layer(self, places: np.ndarray, finest_m: float) -> MaterialGuess:
        seen, atlas, hairy = self._seen, self._seen.atlas, 1 - self._cropped * (1 - 0.6 * self._contrast)
        weights = 4 * seen.trust * self.share * smoothstep(-0.02, 0, self._usual_m) * (1 - seen.ears)
        weights *= 1 - seen.hanging * smoothstep(0.12, 0.25, tone_gap(seen.colours, self.colour))
        # Light comes from above, and little of it reaches the hair that hangs close to the neck.
        # The slope is that of a ball, so that it runs on from the scalp to long hair with no step.
        upward, (x, _, z) = unit(seen.rest - (0, 0.02, AXIS_Z_M))[:, 1].clip(-0.4), seen.rest.T
        light = 0.25 * upward - 0.1 + 0.14 * np.exp(-(((upward - 0.5) / 0.25) ** 2))
        light -= 0.7 * seen.hanging * smoothstep(0.08, 0.04, np.hypot(x, z - AXIS_Z_M))
        light *= seen.unseen(weights, 0.4) * (0.5 + 0.5 * hairy)
        colours = atlas.from_vertices(shaded(seen.spread(seen.colours, weights, self.colour, 0.4), light))

        pattern = hairy * strands(places, self._strand_length_m(), finest_m)
        inside_m = into_hair_m(atlas.rest) + atlas.from_vertices(self._hairline_shift_m()) + 0.002 * pattern
        soft_m = 0.005 + 0.02 * (1 - hairy) + 0.005 * smoothstep(-0.03, -0.07, atlas.rest[..., 1])
        cover = smoothstep(-0.8, 1.2, inside_m / soft_m) * atlas.from_vertices(1 - seen.ears)
        depth = min(max(1.3 * self._roughness, 0.075), 0.2)
        return MaterialGuess(colours, depth * pattern, np.maximum(cover, atlas.from_vertices(seen.hanging)))

    def _hairline_shift_m(self) -> np.ndarray:
        """How much further inside the hair each vertex is than usual, (V,): under a fringe, or at a high temple."""
        seen, (x, y, z) = self._seen, self._seen.template.vertices.T
        # Low on the cheek what is dark is a beard or a shadow, unless hair hangs there. In the middle it is a brow.
        curtain = seen.hanging.any() * smoothstep(0.8, 1, self.share) * (y > -0.09)
        weights = np.maximum(smoothstep(-0.02, 0.0, y), curtain)
        weights *= np.maximum(smoothstep(0.04, 0.05, np.abs(x)), y > 0.04)
        weights *= 6 * seen.trust * np.abs(2 * self.share - 1) * (1 - seen.ears) * self._contrast
        weights *= np.maximum(self.share, seen.colourful)  # in grey, fair hair passes for skin
        forward_m = (0.006 - self._usual_m).clip(0, 0.005 + 0.05 * np.maximum(0.8 * smoothstep(0.0, 0.06, y), curtain))
        wanted_m = np.where(self.share > 0.5, forward_m, np.minimum(-0.006 - self._usual_m, 0))
        return seen.spread(wanted_m, weights, 0.0, 0.1 + smoothstep(-0.05, -0.08, z))

    def _strand_length_m(self) -> float:
        seen = self._seen
        grain = cv2.GaussianBlur(seen.grain, (0, 0), 1.2)
        across, down = cv2.Sobel(grain, -1, 1, 0), cv2.Sobel(grain, -1, 0, 1)
        weights = seen.atlas.from_vertices(self.share * (self._usual_m > 0)) * (seen.clear > 0.9)
        tensor = np.dstack([across**2 - down**2, 2 * across * down, across**2 + down**2]) * weights[..., None]
        patches = cv2.resize(tensor, (32, 32), interpolation=cv2.INTER_AREA)
        one_way = np.hypot(patches[..., 0], patches[..., 1]).sum() / (patches[..., 2].sum() + 1e-9)
        lengths_m = _LONG_STRANDS_M if seen.hanging.any() else _SHORT_STRANDS_M
        return 0.002 + (1 - self._cropped) ** 2 * float(np.interp(one_way, _ONE_WAY, lengths_m))

    def _thickness_m(self) -> float:
        """How far the crown stands off a bare skull that suits this face."""
        template, rest = self._seen.template, self._seen.rest
        usual, own = template.landmarks, template.at_landmarks(rest)
        skull = (template.vertices - usual.mean(0)) * own.std(0)[:2].sum() / usual.std(0)[:2].sum() + own.mean(0)
        _, y, z = template.vertices.T
        crown = (self._usual_m > 0.01) & (y > 0.04) & (np.abs(z - AXIS_Z_M) < 0.035)
        return float(np.median(((rest - skull) * vertex_normals(skull, template.faces)).sum(1)[crown]))


def skin_layer(seen: Seen, bare: np.ndarray, places: np.ndarray, finest_m: float) -> MaterialGuess:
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
    return MaterialGuess(seen.atlas.from_vertices(field), depth * pores(places, finest_m), np.ones_like(depth))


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
    return (
        smoothstep(-0.05, 0.55, smooth_field(seen.template.laplacian, np.full(len(points), 8.0), hidden[:, None])[:, 0])
        - 0.02
    )
