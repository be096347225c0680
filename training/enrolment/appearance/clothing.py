"""Finds the neckline of what the person wears, and carries it and the cloth on round the back."""

import itertools

import numpy as np

from ....scene.mesh import smoothstep
from ...common.template import Part
from ..frames.masks import shaded, tone_gap, usual_colour
from .seen import MaterialGuess, Seen, pores

_PLAIN = np.array([58.0, 66, 84])
# A neckline is how much higher than usual it is at the sides, how far it drops in front, half its width there,
# and how round it is: 1 for a V. A crew neck is chosen where the pictures do not tell.
_CREW = np.array([0, 0.042, 0.065, 2.4], np.float32)
_CHOICES = (np.arange(-0.008, 0.045, 0.008), np.arange(0.02, 0.17, 0.011), (0.055, 0.068, 0.085, 0.105), (1.15, 2.4))
_NECKLINES = np.array([_CREW, *itertools.product(*_CHOICES)], np.float32)
_ODDNESS = (((_NECKLINES - _CREW) / (0.01, 0.03, 0.02, 1.5)) ** 2).sum(1)  # in votes


class Top:
    def __init__(self, seen: Seen, hair: np.ndarray | None) -> None:
        """`hair` is the colour of any that is long enough to lie on it."""
        self._seen, self._hair, points = seen, hair, seen.template.vertices
        low = seen.template.vertices_of(Part.TORSO) * smoothstep(0, 0.02, _below(points, _CREW))
        # Bare shoulders are no top, but in a grey picture any middling cloth would pass for skin in the shade.
        gaps = seen.from_skin(seen.colours) if seen.colourful else 1.5 * tone_gap(seen.colours, seen.skin)
        low = low * seen.trust * seen.areas * smoothstep(0.17, 0.35, gaps)
        low *= 0.1 + 0.9 * self._unlike_hair(seen.colours)
        plain = _PLAIN if seen.colourful else np.full(3, _PLAIN.mean())
        self._colour = usual_colour(seen.colours, low) if low.sum() > 3 else plain
        self._neckline = self._best_neckline()
        self.share = smoothstep(-0.012, 0.0, _below(points, self._neckline))  # (V,): with a margin

    def layer(self, places: np.ndarray) -> MaterialGuess:
        seen = self._seen
        weights = seen.trust * smoothstep(0.0, 0.012, _below(seen.template.vertices, self._neckline))
        weights *= smoothstep(0.6, 0.25, tone_gap(seen.colours, self._colour))
        light = seen.unseen(weights, 0.15) * (0.1 * seen.normals[:, 1] - 0.16 * seen.normals[:, 0] ** 2 - 0.06)
        colours = seen.atlas.from_vertices(shaded(seen.spread(seen.colours, weights, self._colour, 0.15), light))
        below_m = _below(seen.atlas.rest, self._neckline)
        hem = -0.1 * smoothstep(0.004, 0.0, below_m) - 0.06 * smoothstep(0.003, 0, np.abs(below_m - 0.013))
        return MaterialGuess(colours, hem + 0.014 * pores(places, 0.003), smoothstep(-0.0015, 0.0015, below_m))

    def _unlike_hair(self, colours: np.ndarray) -> np.ndarray | float:
        return 1.0 if self._hair is None else smoothstep(0.1, 0.3, tone_gap(colours, self._hair))

    def _best_neckline(self) -> np.ndarray:
        """The one that most texels agree with, each voting for cloth or for skin."""
        seen, some = self._seen, np.s_[::6, ::6]
        x, y, z = np.moveaxis(seen.atlas.rest[some], -1, 0)
        chosen = (seen.atlas.part[some] == Part.TORSO) & seen.atlas.used[some]
        chosen &= (np.abs(x) < 0.125) & (y > -0.32) & (z > -0.13)
        points, colours, clear = (image[some][chosen] for image in (seen.atlas.rest, seen.texels, seen.clear))
        nearer_cloth = seen.from_skin(colours) / np.minimum(tone_gap(colours, self._colour) + 0.02, 0.45)
        votes = 2 * smoothstep(0.7, 1.3, nearer_cloth) - 1
        # Where the picture ends or hair hides it, the opening is no larger than it must be.
        shown = (clear > 0.3) * self._unlike_hair(colours)
        votes = shown * votes + (1 - shown) * 0.3 * (_below(points, _CREW) > 0.005)
        scores = (_below(points, _NECKLINES.T[..., None]) > 0) @ votes - _ODDNESS
        # Long hair hides the tops of the shoulders, and a wrong guess of skin there would peep through it.
        return _NECKLINES[np.where(seen.hanging.any() & (_NECKLINES[:, 0] < 0.005), -np.inf, scores).argmax()]


def _below(points: np.ndarray, neckline: np.ndarray) -> np.ndarray:
    """How far `points`, (..., 3), of the resting template lie below a neckline."""
    (x, y, z), (lift_m, drop_m, width_m, roundness) = np.moveaxis(points, -1, 0), neckline
    opening = np.maximum(1 - (np.abs(x) / width_m) ** roundness, 0) * smoothstep(-0.115, -0.06, z)
    chin_m = 9 * smoothstep(-0.06, -0.03, z) * np.maximum(y + 0.14, 0)  # no collar is high enough to cover it
    return -0.148 + 0.01 * smoothstep(-0.1, -0.15, z) + lift_m - drop_m * opening - chin_m - y
