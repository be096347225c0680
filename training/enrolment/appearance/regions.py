"""The hidden layer of the decoder's texture branch: for each region of the face, radial units over its own motion."""

import numpy as np

from ....models.face.fit import TRUST
from ....scene.mesh import smoothstep
from ....scene.presence import LATENT_SIZE, SHAPE_SIZE
from ...common.meshes import farthest_first

REGIONS = 6
RIM, MOUTH, INSIDE = 3, 4, 5
LOCAL = 16  # directions of motion that a region tells apart
_UNITS = 64  # in a region; more are narrower
_NUANCES = np.arange(SHAPE_SIZE, LATENT_SIZE)
_RIM_VIEW_RAD = 0.2
_VIEW_MM = 10.0  # the motion that a radian of view is worth


def region_shares(points: np.ndarray) -> np.ndarray:
    """How much resting template `points`, (..., 3), belong to each region: (REGIONS, ...).

    They are each eye, the rest of the face, its rim, the mouth, and the mouth's inside. The rim moves as the rest does,
    and the inside as the mouth does; `samples.Samples` tells their texels apart.
    """
    x, y, z = np.moveaxis(points, -1, 0)
    eyes = smoothstep(0.036, 0.022, np.hypot(np.abs(x) - 0.032, (y - 0.006) / 0.9)) * smoothstep(-0.05, -0.03, z)
    mouth = (1 - eyes) * smoothstep(0.062, 0.04, np.hypot(x / 1.1, y + 0.075))
    left = smoothstep(-0.006, 0.006, x)
    rest = 1 - eyes - mouth
    return np.array([eyes * left, eyes * (1 - left), rest, rest, mouth, mouth], np.float32)


def design_regions(
    rest: np.ndarray, moves: np.ndarray, codes: np.ndarray, nuance_mm: np.ndarray | float = 0.0, units: int = _UNITS
) -> dict[str, np.ndarray]:
    """The hidden layer's weights, for landmarks at `rest` that the codes, (frames, 34), move by `moves`.

    To the mouth, a unit of each nuance is worth `nuance_mm` of motion.
    """
    maps, centres = [], []
    for region, share in enumerate(region_shares(rest)):
        weights = share * TRUST**2
        moved = (1000 * moves[:-2, :, :2] * np.sqrt(weights / weights.sum())[:, None]).reshape(len(moves) - 2, -1)
        metric = np.diag(np.r_[np.full(len(moved), 1e-8), _VIEW_MM**2, _VIEW_MM**2])
        metric[:-2, :-2] += moved.astype(float) @ moved.T  # float32 would round by more than the diagonal adds
        if region in (MOUTH, INSIDE):
            metric[_NUANCES, _NUANCES] += np.square(nuance_mm)
        root = np.linalg.cholesky(metric)
        variances, axes = np.linalg.eigh(np.cov((codes @ root).T, bias=True))
        maps.append(root @ axes[:, -LOCAL:] / np.sqrt(variances.sum() + 0.05) * max(min(units, len(codes)) / _UNITS, 1))
        points = codes @ maps[-1]
        centres.append(points[farthest_first(points, int(np.square(points - points.mean(0)).sum(1).argmin()), units)])
    local = codes @ np.array(maps)
    low, high = local.min(1, keepdims=True), local.max(1, keepdims=True)
    # Teeth seen through a slit are no guide to a wide mouth, so there the change fades out instead of being held.
    low[INSIDE], high[INSIDE] = low[INSIDE] - 4, high[INSIDE] + 4
    # The rim was seen edge-on, so its texture is right only from where it was filmed.
    shyness = (np.arange(REGIONS) == RIM)[:, None] / _RIM_VIEW_RAD**2
    arrays = {"shyness": shyness, "maps": maps, "centres": centres, "low": low, "high": high}
    return {f"region_{name}": np.array(array, np.float32) for name, array in arrays.items()}
