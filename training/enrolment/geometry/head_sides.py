"""What is beside the head: measures from the front how far hair hangs, and where the ears are if they show."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ....scene.body.skeleton import pose_bust
from ....scene.camera import view_direction
from ....scene.mesh import smoothstep, unit
from ...common.rasterise import in_picture
from ...common.template import AXIS_Z_M, HEAD_JOINT_M, Part, Template, ear_share
from ..frames.matting import HAIR, SKIN, Cutout

_STEP_M = 0.002
_HEIGHTS_M, _OUTWARD_M = np.arange(0.04, -0.36, -_STEP_M), np.arange(0.001, 0.17, _STEP_M)
_AT_EAR = (_HEIGHTS_M < 0.005) & (_HEIGHTS_M > -0.045)
_JAW_M, _SHORTEST_M = -0.1, -0.045
_THINNEST_M = 0.008  # less hair than this beside the head is a stray lock, a shadow or a beard
_PAST_PICTURE_M = 0.06  # how much longer hair is taken to be, if it runs out of the picture
_Ear = tuple[float, float, float]  # how far out it reaches, and its bottom and top


@dataclass(frozen=True, slots=True)
class HeadSide:
    end_m: float  # the height at which long hair ends; 0 if there is none
    ear_m: _Ear | None  # if it shows
    shorn: bool = False  # too little hair for a surface of its own


def measure_sides(template: Template, rest: np.ndarray, cutout: Cutout) -> list[HeadSide]:
    """Measure the left side and the right, beside a bare head with the vertices `rest`."""
    head = template.vertices_of(Part.SKIN, Part.TORSO) & (template.vertices[:, 1] > -0.14) & (ear_share(template) < 0.3)
    posed, toward = pose_bust(rest, template.head_share, HEAD_JOINT_M, cutout.head), view_direction(cutout.head)
    earless = in_picture(template.faces[head[template.faces].all(1)], posed, posed, cutout.camera)[..., 3]
    picture = np.dstack([earless, cutout.clear, cutout.materials[..., [HAIR, SKIN]] * cutout.alpha[..., None]])
    sides = []
    for outward in (1, -1):
        grid = outward * _OUTWARD_M[:, None] * unit(np.cross((0, 1, 0), toward)) + _HEIGHTS_M[:, None, None] * (0, 1, 0)
        points = grid.reshape(-1, 3) + np.array([0, 0, AXIS_Z_M])
        places = pose_bust(points, smoothstep(-0.21, -0.04, points[:, 1]), HEAD_JOINT_M, cutout.head)
        bare, clear, hair, skin = np.moveaxis(cutout.read(picture, places.reshape(grid.shape)), -1, 0)
        inner_m = np.where(_HEIGHTS_M > _JAW_M, ((bare > 0.5) * _OUTWARD_M).max(1), 0.05)
        beside = inner_m[:, None] < _OUTWARD_M
        hair_m, skin_m = (gaussian_filter1d(_STEP_M * (beside * kind).sum(1), 2) for kind in (hair, skin))
        pictured = (clear * beside)[:, :55].sum(1) > 0.5 * beside[:, :55].sum(1)
        sides.append(HeadSide(*_side(inner_m, hair_m, skin_m, pictured), cutout.bald))
    # A turned face hides its far side, so the near one stands for both.
    return [sides[int(toward[0] < 0)]] * 2 if abs(toward[0]) > 0.33 else sides


def _side(
    inner_m: np.ndarray, hair_m: np.ndarray, skin_m: np.ndarray, pictured: np.ndarray
) -> tuple[float, _Ear | None]:
    shows = np.quantile(skin_m[_AT_EAR], 0.6) > 0.005
    # The hair falls as far as most of the way down is hair, but for where an ear is in front of it.
    votes = (2 * smoothstep(0.6 * _THINNEST_M, 1.4 * _THINNEST_M, hair_m) - 1) * (_HEIGHTS_M < 0) * pictured
    votes[shows & (_HEIGHTS_M > -0.06)] *= 0.3
    tally = np.cumsum(votes)
    row = int(tally.argmax())
    end_m = _HEIGHTS_M[row] - _PAST_PICTURE_M * (not pictured[row : row + 8].all())
    end_m = max(end_m, _HEIGHTS_M[-1]) if tally.max() > 8 and end_m < _SHORTEST_M else 0.0
    return float(end_m), _ear(inner_m, skin_m) if shows else None


def _ear(inner_m: np.ndarray, thick_m: np.ndarray) -> _Ear:
    near = (_HEIGHTS_M < 0.03) & (_HEIGHTS_M > -0.075)
    heights_m = _HEIGHTS_M[near & (thick_m >= 0.45 * thick_m[_AT_EAR].max())]
    return float(np.quantile((inner_m + thick_m)[_AT_EAR], 0.9)), float(heights_m.min()), float(heights_m.max())
