"""Carries the hair that was seen on over the sides and the back of the head."""

import cv2
import numpy as np

from ...scene.mesh import smoothstep, vertex_normals
from ..colours import shaded, tone_gap, usual_colour
from ..template.value import Part
from .noise import strands
from .seen import Seen
from .zones import AXIS_Z_M, ear_share, into_hair_m


class Hair:
    def __init__(self, seen: Seen) -> None:
        self._seen, template = seen, seen.template
        self._hanging = template.vertices_of(Part.HAIR)
        self._usual_m = np.where(self._hanging, 0.05, into_hair_m(template.vertices))
        self._ears = ear_share(template)
        self._normals = vertex_normals(seen.rest, template.faces)
        scalp = seen.trust**0.5 * smoothstep(-0.003, 0.012, self._usual_m) * (1 - self._ears) * seen.areas
        # A high forehead or a parting is in the scalp too.
        darker = smoothstep(1.15, 0.8, seen.colours.sum(1) / seen.skin.sum())
        scalp *= (0.1 + darker) * (0.15 + smoothstep(0.12, 0.4, tone_gap(seen.colours, seen.skin)))
        # The top of the head shines, and skin shows through short sides. Both make hair look lighter than it is.
        top = smoothstep(0.2, 0.6, self._normals[:, 1])
        colours = (usual_colour(seen.colours, scalp * (0.15 + share), 0.4) for share in (top, 1 - top))
        self.colour = min(colours, key=np.sum) if scalp.sum() > 0.05 else 0.4 * seen.skin
        self._roughness = np.average(seen.roughness, weights=scalp * seen.trust + 1e-9)
        self._cropped = smoothstep(0.016, 0.006, _thickness_m(seen, self._usual_m)) * (not self._hanging.any())
        self._contrast = smoothstep(0.15, 0.35, tone_gap(self.colour, seen.skin))  # 0 on a bald head
        to_hair, to_skin = tone_gap(seen.colours, self.colour), tone_gap(seen.colours, seen.skin)
        by_colour = smoothstep(0.35, 0.65, to_skin / (to_hair + to_skin + 1e-6))
        by_place = smoothstep(-0.01, 0.01, self._usual_m)
        self.share = by_place + self._contrast * (by_colour - by_place)  # (V,): of what was seen at each vertex

    def paint(self, places: np.ndarray, finest_m: float) -> tuple[np.ndarray, np.ndarray]:
        """The hair's colour at each texel, (size, size, 3), and how far it covers the skin there, (size, size)."""
        seen, atlas = self._seen, self._seen.atlas
        long = self._hanging.any()
        pattern = strands(places, 0.09 if long else self._strand_length_m(), finest_m)
        on_hair = seen.trust * self.share * smoothstep(-0.02, 0, self._usual_m) * (1 - self._ears)
        field = seen.spread(seen.colours, 4 * on_hair, self.colour, 0.4)
        unseen = seen.unseen(4 * on_hair, 0.4)
        normals, (x, _, z) = self._normals, seen.rest.T
        # Light comes from above, and little of it reaches the hair that hangs close to the neck.
        light = 0.25 * normals[:, 1] - 0.05 + 0.14 * np.exp(-(((normals[:, 1] - 0.5) / 0.25) ** 2))
        light -= 0.7 * self._hanging * smoothstep(0.08, 0.04, np.hypot(x, z - AXIS_Z_M))
        hairy = 1 - self._cropped * (1 - 0.6 * self._contrast)
        depth = hairy * np.clip(1.3 * self._roughness, 0.075, 0.2)
        colours = shaded(atlas.from_vertices(shaded(field, unseen * light * (0.5 + 0.5 * hairy))), depth * pattern)

        inside_m = into_hair_m(atlas.rest) + atlas.from_vertices(self._hairline_shift_m()) + 0.002 * hairy * pattern
        soft_m = 0.004 + 0.02 * (1 - hairy) + 0.005 * smoothstep(-0.03, -0.07, atlas.rest[..., 1])
        cover = smoothstep(-0.8, 1.2, inside_m / soft_m) * atlas.from_vertices(1 - self._ears)
        return colours, np.maximum(cover, atlas.part == Part.HAIR)

    def _hairline_shift_m(self) -> np.ndarray:
        """How much further inside the hair each vertex is than usual, (V,): under a fringe, or at a high temple."""
        seen = self._seen
        wanted_m = np.where(
            self.share > 0.5, np.maximum(0.006 - self._usual_m, 0), np.minimum(-0.006 - self._usual_m, 0)
        )
        long = self._hanging.any()  # otherwise what is dark below the temple is a beard or a shadow
        upper = smoothstep(*((-0.11, -0.09) if long else (-0.02, 0.0)), seen.rest[:, 1]) * smoothstep(
            0.04, 0.05, np.abs(seen.rest[:, 0]) + 9 * (seen.rest[:, 1] > 0.04)
        )
        weights = 6 * seen.trust * upper * np.abs(2 * self.share - 1) * (1 - self._ears) * self._contrast
        behind = smoothstep(-0.05, -0.08, seen.template.vertices[:, 2])
        return seen.spread(wanted_m[:, None], weights, np.zeros(1), 0.1 + behind * (not long))[:, 0]

    def _strand_length_m(self) -> float:
        """Long where the pattern of the hair that was seen runs one way, and short on curls and stubble."""
        seen = self._seen
        across, down = (cv2.Sobel(cv2.GaussianBlur(seen.grain, (0, 0), 1.2), -1, *way) for way in ((1, 0), (0, 1)))
        weights = seen.atlas.from_vertices(self.share * (self._usual_m > 0)) * (seen.clear > 0.9)
        sums = cv2.resize(
            np.dstack([across**2 - down**2, 2 * across * down, across**2 + down**2]) * weights[..., None],
            (32, 32),
            interpolation=cv2.INTER_AREA,
        )
        one_way = np.hypot(sums[..., 0], sums[..., 1]).sum() / (sums[..., 2].sum() + 1e-9)
        return 0.002 + (1 - self._cropped) ** 2 * float(np.interp(one_way, [0.42, 0.58, 0.75], [0.004, 0.012, 0.026]))


def _thickness_m(seen: Seen, into_hair_m: np.ndarray) -> float:
    """How far the top of the head stands off a bare skull that suits this face."""
    template, crown = seen.template, (into_hair_m > 0.01) & (seen.template.vertices[:, 1] > 0.04)
    usual, own = template.at_landmarks(template.vertices), template.at_landmarks(seen.rest)
    skull = (template.vertices - usual.mean(0)) * own.std(0)[:2].sum() / usual.std(0)[:2].sum() + own.mean(0)
    offsets = ((seen.rest - skull) * vertex_normals(skull, template.faces)).sum(1)
    return float(np.median(offsets[crown & (np.abs(skull[:, 2] - AXIS_Z_M) < 0.035)]))
