"""A beard that hangs below the jaw: the skin under the chin is drawn down to its outline, so it moves with the jaw."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.spatial import KDTree

from ....scene.face.landmarks import OVAL
from ....scene.mesh import smoothstep
from ...common.template import OUTSIDE, Template
from ..frames.masks import tones
from ..frames.matting import CLOTH, Cutout, likelihood

_STEP_M = 0.002
_ACROSS_M, _HEIGHTS_M = np.arange(-0.14, 0.141, _STEP_M), np.arange(0, -0.28, -_STEP_M)
_CHIN, _LOWER_LIP = 152, 17
_LEAST_GAP = 0.4  # between the looks of a bearded chin and of the cheeks
_FRINGE = 1.03  # or its loose ends would be painted on the neck
_SHORTEST_M = 0.012  # less than this is within the doubt about the chin's own outline


def beard_moves(template: Template, rest: np.ndarray, cutout: Cutout) -> np.ndarray:
    """The moves, (V, 3), that give the head `rest` the beard that a frontal `cutout` shows, if any."""
    marks, (x, y, z) = template.at_landmarks(rest), rest.T
    jaw = marks[OVAL][marks[OVAL, 1] < marks[_LOWER_LIP, 1] + 0.015]
    jaw = jaw[jaw[:, 0].argsort()]
    ends_m = np.interp(x, _ACROSS_M, _ends_m(marks, cutout))
    off_m, edge_z = KDTree(jaw).query(rest)[0], np.interp(x, jaw[:, 0], jaw[:, 2])
    under = smoothstep(0.0, 0.02, edge_z - z) * smoothstep(0.06, 0.025, off_m) * smoothstep(0.06, 0.045, np.abs(x))
    under *= template.vertices_of(*OUTSIDE) * smoothstep(0.012, 0.0, y - np.interp(x, jaw[:, 0], jaw[:, 1]))
    return np.outer(under * (y - ends_m).clip(0), (0, -1, 0.25))


def _ends_m(marks: np.ndarray, cutout: Cutout) -> np.ndarray:
    """The height at which the beard ends, for each of `_ACROSS_M`; 0 where none hangs."""
    (x, y), chin = np.meshgrid(_ACROSS_M, _HEIGHTS_M), marks[_CHIN]
    places = cutout.head.apply(np.dstack([x, y, np.full_like(x, chin[2])]))
    colours = tones(cutout.read(cutout.colours, places, None))
    broad = cv2.blur(colours, (3, 3))
    looks = np.dstack([broad, 3 * cv2.blur(np.abs(colours - broad)[..., 0], (5, 5))])
    face, shown = (cutout.read(each, places) > 0.5 for each in (cutout.face, cutout.alpha * cutout.clear))
    on_chin = face & (np.abs(x) < 0.035) & (y < 0.7 * chin[1] + 0.3 * marks[_LOWER_LIP, 1])
    cheeks = face & (np.abs(np.abs(x) - 0.038) < 0.012) & (y < -0.02) & (y > -0.04)
    if not (on_chin.any() and cheeks.any()):
        return 0 * _ACROSS_M
    gap = np.median(looks[on_chin], axis=0) - np.median(looks[cheeks], axis=0)
    if np.linalg.norm(gap) < _LEAST_GAP or gap[3] < 0.03:  # a chin in shadow is no rougher than the cheeks
        return 0 * _ACROSS_M
    below = shown & ~face & (y < marks[_LOWER_LIP, 1]) & (np.abs(x) < 0.06)
    worn = shown & (cutout.read(cutout.materials[..., CLOTH], places) > 0.5) & (np.abs(x) > 0.075)
    shaded = np.r_[looks[cheeks], looks[cheeks] - (0.3, 0, 0, 0), looks[cheeks] - (0.6, 0, 0, 0)]
    beard, *others = (likelihood(looks[below], own, np.ones(len(own))) for own in (looks[on_chin], shaded, looks[worn]))
    votes = np.where(face | (y > marks[_LOWER_LIP, 1]), 0, -1.0)
    votes[below] += 2 * beard / (beard + 2 * sum(others) + 1e-3)
    tally = votes.cumsum(0)
    ends_m = median_filter(np.where(tally.max(0) > 1, _HEIGHTS_M[tally.argmax(0)], 0), 7)
    hangs = np.median(tally.max(0)[np.abs(_ACROSS_M) < 0.02]) * _STEP_M > 0.5 * _SHORTEST_M
    return hangs * _FRINGE * gaussian_filter1d(np.minimum(ends_m, marks[_LOWER_LIP, 1]), 2)
