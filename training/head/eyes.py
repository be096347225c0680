"""Completes the eyes under the lids, and the lids for when they shut."""

import itertools

import cv2
import numpy as np

from ...scene.arkit import ARKIT_NAMES
from ...scene.landmarks import EYE_CORNERS, UPPER_LIDS
from ...scene.mesh import smoothstep
from ..colours import tone_gap, usual_colour
from ..template.paint import default_colours
from ..template.parts import IRIS_RADIUS_M
from ..template.value import Part
from .seen import Seen

_SHIFTS_M = np.arange(-0.0015, 0.0016, 0.0005)
_CIRCLES = np.array(list(itertools.product(_SHIFTS_M, _SHIFTS_M, IRIS_RADIUS_M * np.array([0.85, 0.93, 1, 1.08]))))
_RINGS = np.arange(0.05, 1.5, 0.1)  # in radii of the iris


def paint_eye(texture: np.ndarray, seen: Seen, part: Part, known: np.ndarray) -> float:
    """Paint one eyeball into `texture`, as rings of what is `known` of it. Returns the brightness of its white."""
    (box, texels), ball = seen.atlas.box_of(part), seen.template.vertices[seen.template.vertices_of(part)]
    points, colours, own = seen.atlas.rest[box][texels], seen.texels[box][texels], known[box][texels]
    weights = own**2 * (points[:, 2] > ball[:, 2].max() - 0.008)
    if (weights > 0.3).sum() > 60:
        whole = _rings(points[:, :2] - (ball.min(0) + ball.max(0))[:2] / 2, colours, weights)
    else:
        whole = default_colours(part, points) * np.clip(seen.skin.max() / 205, 0.6, 1)
    # Beside the lids, what differs from the rings is lid or lashes, and would turn with the eye.
    rim = smoothstep(0.95, 0.6, cv2.GaussianBlur(known[box] * texels, (0, 0), 3))[texels]
    own = own * (1 - rim * smoothstep(0.1, 0.3, tone_gap(colours, whole)))
    texture[box][texels] = whole + own[:, None] * (colours - whole)
    return float(whole.max())


def _rings(across: np.ndarray, colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For texels at `across`, (n, 2), from the eye's axis: the usual colour at their distance from the pupil."""

    def radii_in(circles: np.ndarray, places: np.ndarray) -> np.ndarray:
        return np.linalg.norm(places - circles[..., None, :2], axis=-1) / circles[..., 2:]

    # The iris is the circle that is most darker inside than outside.
    tried, light = radii_in(_CIRCLES, across[weights > 0.3]), colours[weights > 0.3].mean(1)
    outer, inner = (np.exp(-(((tried - ring) / 0.12) ** 2)) + 1e-9 for ring in (1.15, 0.85))
    edges = outer @ light / outer.sum(1) - inner @ light / inner.sum(1) - 3000 * np.hypot(*_CIRCLES.T[:2])
    radii = radii_in(_CIRCLES[edges.argmax()], across)
    # The darker part of each ring leaves out the catchlight; the lighter part of the white leaves out the lashes.
    rings, known = [], weights > 0.01
    for ring in _RINGS:
        near = np.exp(-np.abs(radii[known] - ring) / 0.03) if ring < _RINGS[-1] else radii[known] > 1.2
        rings.append(usual_colour(colours[known], 1e6 * weights[known] * near, 0.4 if ring < 1 else 0.65))
    eye = np.stack([np.interp(radii, _RINGS, channel) for channel in np.transpose(rings)], axis=1)
    return eye * (1 - 0.25 * smoothstep(1.6, 2.6, radii))[:, None]


def with_lids(texture: np.ndarray, seen: Seen) -> np.ndarray:
    """`texture` with lids that can shut. Shutting draws them out, which would turn each lash into a long streak."""
    template, texture = seen.template, texture.copy()
    blinks = template.expression[[ARKIT_NAMES.index(f"eyeBlink{side}") for side in ("Left", "Right")]].sum(0)
    lids = seen.atlas.from_vertices(smoothstep(-0.0005, -0.003, blinks[:, 1]) * template.vertices_of(Part.SKIN))
    on = lids > 0
    colours = texture[on] + lids[on, None] * (cv2.GaussianBlur(texture, (25, 1), 4)[on] - texture[on])
    # The lashes are a line along the shut lid's edge, which is too thin to show on the open one.
    shut = template.vertices + blinks
    above_m = np.zeros(len(shut))
    for rim in template.at_landmarks(shut)[np.c_[UPPER_LIDS, EYE_CORNERS]]:
        (x, y, _), here = rim[rim[:, 0].argsort()].T, shut[:, 0] * rim[0, 0] > 0
        above_m[here] = shut[here, 1] - np.interp(shut[here, 0], x, y)
    lashes = lids[on] * smoothstep(0.0008, -0.0008, seen.atlas.from_vertices(above_m)[on])
    texture[on] = colours - 0.5 * lashes[:, None] * np.maximum(colours - 0.25 * seen.skin, 0)
    return texture
