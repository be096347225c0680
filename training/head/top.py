"""Finds the neckline of what the person wears, and carries it and the cloth on round the back."""

import itertools

import numpy as np

from ...scene.mesh import smoothstep, vertex_normals
from ..colours import shaded, tone_gap, usual_colour
from ..template.value import Part
from .noise import pores
from .seen import Seen

_PLAIN = np.array([58.0, 66, 84])
# A neckline is how much higher than usual it is at the sides, how far it drops in front, half its width there,
# and how round it is: 1 for a V. A crew neck is chosen where the pictures do not tell.
_CREW = (0, 0.042, 0.065, 2.4)
_CHOICES = (np.arange(-0.024, 0.045, 0.008), np.arange(0.02, 0.17, 0.011), (0.055, 0.068, 0.085, 0.105), (1.15, 2.4))
_NECKLINES = np.array([_CREW, *itertools.product(*_CHOICES)], np.float32)
_SPREADS = np.array([0.02, 0.06, 0.04, 3])


class Top:
    def __init__(self, seen: Seen, hair: np.ndarray | None) -> None:
        """`hair` is the colour of any that is long enough to lie on it."""
        self._seen, points = seen, seen.template.vertices
        low = (
            seen.trust
            * seen.areas
            * seen.template.vertices_of(Part.TORSO)
            * _below(points, _NECKLINES[0]).clip(0, 0.02)
            * 50
        )
        low *= smoothstep(0.18, 0.4, tone_gap(seen.colours, seen.skin))
        low *= 1 if hair is None else 0.1 + smoothstep(0.1, 0.3, tone_gap(seen.colours, hair))
        self.colour = usual_colour(seen.colours, low) if low.sum() > 3 else _PLAIN

        at, colours, clear = (image[::6, ::6] for image in (seen.atlas.rest, seen.texels, seen.clear))
        chosen = (at[..., 1] < -0.105) & (at[..., 1] > -0.32) & (np.abs(at[..., 0]) < 0.125)
        chosen &= (at[..., 2] > -0.13) & (seen.atlas.part[::6, ::6] == Part.TORSO) & seen.atlas.used[::6, ::6]
        votes = 2 * self._cloth_share(colours[chosen]) - 1
        votes *= 1 if hair is None else smoothstep(0.1, 0.3, tone_gap(colours[chosen], hair))
        # Where the picture ends or hair hides it, the opening is no larger than it must be.
        votes = np.where(clear[chosen] > 0.3, votes, 0.3 * (_below(at[chosen], _NECKLINES[0]) > 0.005))
        agreed = (_below(at[chosen], _NECKLINES.T[..., None]) > 0) @ votes
        self._neckline = _NECKLINES[(agreed - 4 * (((_NECKLINES - _NECKLINES[0]) / _SPREADS) ** 2).sum(1)).argmax()]
        self.share = smoothstep(-0.012, 0.0, _below(points, self._neckline))  # (V,): with a margin

    def _cloth_share(self, colours: np.ndarray) -> np.ndarray:
        return smoothstep(
            0.7, 1.3, self._seen.from_skin(colours) / np.minimum(tone_gap(colours, self.colour) + 0.02, 0.45)
        )

    def paint(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cloth's colour at each texel, (size, size, 3), and how far it covers the skin there, (size, size)."""
        seen = self._seen
        weights = seen.trust * smoothstep(0.0, 0.012, _below(seen.template.vertices, self._neckline))
        weights *= smoothstep(0.6, 0.25, tone_gap(seen.colours, self.colour))
        below_m = _below(seen.atlas.rest, self._neckline)
        hem = -0.1 * smoothstep(0.004, 0.0, below_m) - 0.06 * smoothstep(0.003, 0, np.abs(below_m - 0.013))
        normals, unseen = vertex_normals(seen.rest, seen.template.faces), seen.unseen(weights, 0.15)
        light = unseen * (0.1 * normals[:, 1] - 0.16 * normals[:, 0] ** 2 - 0.06)
        field = shaded(seen.spread(seen.colours, weights, self.colour, 0.15), light)
        colours = shaded(seen.atlas.from_vertices(field), hem + 0.012 * pores(places, 0.003))
        return colours, smoothstep(-0.0015, 0.0015, below_m) * (seen.atlas.part != Part.HAIR)


def _below(points: np.ndarray, neckline: np.ndarray) -> np.ndarray:
    """How far `points`, (..., 3), of the resting template lie below a neckline."""
    (x, y, z), (lift_m, drop_m, width_m, roundness) = np.moveaxis(points, -1, 0), neckline
    opening = np.maximum(1 - (np.abs(x) / width_m) ** roundness, 0) * smoothstep(-0.115, -0.06, z)
    level_m = -0.148 + 0.01 * smoothstep(-0.1, -0.15, z) - smoothstep(-0.06, -0.03, z) * np.maximum(y + 0.14, 0) * 9
    return level_m + lift_m - drop_m * opening - y
