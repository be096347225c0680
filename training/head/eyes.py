"""Completes the eyes under the lids, and the lids for when they shut."""

import itertools

import cv2
import numpy as np

from ...scene.arkit import ARKIT_NAMES
from ...scene.landmarks import EYE_CORNERS, UPPER_LIDS
from ...scene.mesh import smoothstep
from ..colours import usual_colour
from ..template.paint import default_colours
from ..template.parts import IRIS_RADIUS_M
from ..template.value import Part
from .seen import Seen

_SHIFTS_M = np.arange(-0.0015, 0.0016, 0.0005)
_RINGS = np.arange(0.05, 1.5, 0.1)  # in radii of the iris


def whole_eye(seen: Seen, part: Part, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The colours of an eyeball's texels, (n, 3), as rings of what was seen of it; and the colour of its white."""
    texels, ball = seen.atlas.part == part, seen.template.vertices[seen.template.vertices_of(part)]
    points, colours, weights = seen.atlas.rest[texels], seen.texels[texels], known[texels] ** 2
    across = points[:, :2] - (ball[:, :2].min(0) + ball[:, :2].max(0)) / 2
    weights = weights * (points[:, 2] > ball[:, 2].max() - 0.008)
    if weights.sum() < 30:
        plain = default_colours(part, points) * np.clip(seen.skin.max() / 205, 0.6, 1)
        return plain, plain.max(0)

    def radii_of(places: np.ndarray, circle: tuple[float, ...]) -> np.ndarray:
        return np.hypot(places[:, 0] - circle[0], places[:, 1] - circle[1]) / (circle[2] * IRIS_RADIUS_M)

    def edge(circle: tuple[float, ...]) -> float:
        """How much lighter it is just outside this circle than just inside."""
        radii = radii_of(places, circle)
        outer, inner = (
            np.average(light, weights=np.exp(-(((radii - ring) / 0.12) ** 2)) + 1e-9) for ring in (1.15, 0.85)
        )
        return outer - inner - 3000 * np.hypot(*circle[:2])

    places, light = across[weights > 0.3][::2], colours[weights > 0.3][::2].mean(1)
    circles = itertools.product(_SHIFTS_M, _SHIFTS_M, (0.85, 0.93, 1, 1.08))
    radii = radii_of(across, max(circles, key=edge) if len(light) else (0, 0, 1))
    white = usual_colour(colours, weights * smoothstep(1.1, 1.3, radii), 0.7)
    # The darker part of each ring leaves out the catchlight; the lighter part of the white leaves out the lashes.
    near = [np.abs(radii - ring) < 0.15 for ring in _RINGS]
    rings = [
        usual_colour(colours[at], weights[at], 0.4 if ring < 1 else 0.6) for ring, at in zip(_RINGS, near, strict=True)
    ]
    rings[-1] = white
    eye = np.stack([np.interp(radii, _RINGS, channel) for channel in np.transpose(rings)], axis=1)
    return eye * (1 - 0.25 * smoothstep(1.6, 2.6, radii))[:, None], white


def with_lids(texture: np.ndarray, seen: Seen) -> np.ndarray:
    """`texture` with lids that can shut. Shutting draws them out, which would turn each lash into a long streak."""
    template = seen.template
    blinks = template.expression[[ARKIT_NAMES.index(f"eyeBlink{side}") for side in ("Left", "Right")]].sum(0)
    falls_m = -blinks[:, 1] * template.vertices_of(Part.SKIN)
    lids = seen.atlas.from_vertices(smoothstep(0.0005, 0.003, falls_m))[..., None]
    texture = texture + lids * (cv2.GaussianBlur(texture, (25, 1), 4) - texture)
    # The lashes are a line along the shut lid's edge, which is too thin to show on the open one.
    shut = template.vertices + blinks
    edge_m = np.zeros(len(shut))
    for rim in template.at_landmarks(shut)[np.c_[UPPER_LIDS, EYE_CORNERS]]:
        rim, here = rim[rim[:, 0].argsort()], shut[:, 0] * rim[0, 0] > 0
        edge_m[here] = shut[here, 1] - np.interp(shut[here, 0], rim[:, 0], rim[:, 1])
    lashes = lids * smoothstep(0.0008, -0.0008, seen.atlas.from_vertices(edge_m))[..., None]
    return texture - 0.5 * lashes * np.maximum(texture - 0.25 * seen.skin.astype(np.float32), 0)
