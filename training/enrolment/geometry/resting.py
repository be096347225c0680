"""Chooses the resting face: the person's own where they showed it, and else eased out of a frown or a grin."""

import numpy as np

from ....models.face.calibration import openings
from ....scene.face.arkit import ARKIT_NAMES, marked
from ....scene.face.landmarks import LOWER_LIP, MOUTH_CORNERS, UPPER_LIP
from ....scene.mesh import smoothstep

SHUT_M = 0.0015
_UPPER_FACE = np.array([name.startswith(("eye", "brow")) for name in ARKIT_NAMES])
_SMILE, _BLINK = marked("mouthSmile*"), marked("eyeBlink*")
_NARROWING, _SCOWL = marked("eyeBlink* eyeSquint* eyeLookDown*"), marked("browDown* noseSneer* mouthFrown*")
_LOOK_IN, _LOOK_OUT = (
    [ARKIT_NAMES.index(f"eyeLook{way}{side}") for side in ("Left", "Right")] for way in ("In", "Out")
)
# Relaxed faces have eyes 6.5 to 8.5 mm open, and their mouth's corners 1 to 2 mm below its middle.
_OPEN_EYES_M, _GLUM_M = 0.0065, (-0.0018, -0.0026)
_CORNERS_M, _GRIN_CORNERS_M = -0.0003, 0.003  # at least, for a pleasant face; and under the cheeks of a grin
_MOST_SMILE, _MOST_WIDENING = 0.45, 0.3


def resting_weights(rest: np.ndarray, shapes: np.ndarray, weights: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The ARKit weights at rest, for a face with the landmarks `rest` and `shapes`, and keyframes with `weights`."""

    def points(each: np.ndarray) -> np.ndarray:
        return rest + np.tensordot(each, shapes, 1)

    def corners_m(each: np.ndarray) -> float:
        heights_m = points(each)[:, 1]
        return float(heights_m[MOUTH_CORNERS].mean() - heights_m[[UPPER_LIP[4], LOWER_LIP[4]]].mean())

    def eyes_m(each: np.ndarray) -> float:
        return float(openings(points(each))[:2].mean())

    resting = _usual(weights, share, share * (openings(points(weights))[:, 2] < SHUT_M))
    glum, grin = smoothstep(*_GLUM_M, corners_m(resting)), smoothstep(0.15, 0.35, (weights @ _SMILE).min() / 2)
    resting *= 1 - 0.7 * glum * _SCOWL
    # Narrow eyes are mostly the face's own shape, which stays. Only under a lasting grin are they opened past it.
    steps = [(eyes_m, _OPEN_EYES_M, -resting * _NARROWING), (eyes_m, _OPEN_EYES_M, -_MOST_WIDENING * grin * _BLINK)]
    for measure, least_m, step in (*steps, (corners_m, _CORNERS_M + grin * _GRIN_CORNERS_M, _MOST_SMILE * _SMILE)):
        now_m = measure(resting)
        resting += step * np.clip((least_m - now_m) / max(measure(resting + step) - now_m, 1e-9), 0, 1)
    return resting


def _usual(weights: np.ndarray, share: np.ndarray, shut: np.ndarray) -> np.ndarray:
    """The usual eyes and brows, and the usual mouth in those frames, if any, in which it is `shut`."""
    usual = np.quantile(weights, 0.5, axis=0, weights=share, method="inverted_cdf")
    # Most people's eyes fit the template a little turned out. Any turned in were crossed, and must not rest so.
    inward = usual[_LOOK_IN] - usual[_LOOK_OUT]
    inward -= max(inward.mean(), 0)
    usual[_LOOK_IN], usual[_LOOK_OUT] = inward.clip(0), (-inward).clip(0)
    if not shut.any():
        return _UPPER_FACE * usual
    effort = (weights * ~_UPPER_FACE).sum(1)
    calm = shut * (effort <= np.quantile(effort, 0.5, weights=shut, method="inverted_cdf"))
    return np.where(_UPPER_FACE, usual, calm @ weights / calm.sum())
