"""What the motion networks' training and their live use agree on."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import CubicSpline

from ...scene.errors import VisavisError
from ...scene.motion import MODEL_FPS, Motion
from ...scene.skeleton import ANKLES, KNEES, USUAL_SKELETON, Skeleton

HISTORY = 3  # a network sees each frame with so many before it; before the first, the first is repeated
KNOTS = (2, 5, 9, 14, 21, 30)  # the leads, in frames, that a forecast is a spline through
LONGEST_LEAD = KNOTS[-1]
STRIDE = 3  # a continuation grows by so many frames at a time
CHANCES = 16  # and draws so many normal numbers each time
_SPLINE = CubicSpline((0, *KNOTS), np.eye(len(KNOTS) + 1)[:, 1:], bc_type="natural")


def knot_weights(leads: np.ndarray) -> np.ndarray:
    """How much each knot counts, (..., knots), at `leads` in frames."""
    return _SPLINE(np.clip(leads, 0, LONGEST_LEAD)).astype(np.float32)


def body_size(skeleton: Skeleton) -> float:
    """The legs' length over the usual one. Lengths are divided by it, so the networks meet one size of body."""
    own, usual = (np.linalg.norm(each.offsets[[*KNEES, *ANKLES]], axis=1).sum() for each in (skeleton, USUAL_SKELETON))
    return float(own / usual)


def stacked(states: Sequence[np.ndarray]) -> np.ndarray:
    """Several bodies' states as one batch. A graph reads a lone zero as the state before a body's first frame."""
    batch = np.array(np.broadcast_arrays(*states))
    batch[~np.isfinite(batch).all(1)] = 0  # or one bad frame would spoil every later one
    return batch


def require_model_rate(motion: Motion) -> None:
    if abs(motion.fps - MODEL_FPS) > 0.05 or not len(motion.hips):
        raise VisavisError(
            f"The motion models need frames at {MODEL_FPS:g} a second, not {len(motion.hips)} at {motion.fps:g}"
        )
