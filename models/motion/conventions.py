"""What the motion networks' training and their live use agree on."""

from collections.abc import Sequence

import numpy as np

from ...scene.body.joints import ANKLES, KNEES
from ...scene.body.skeleton import MODEL_FPS, USUAL_SKELETON, Motion, Skeleton
from ...scene.errors import VisavisError

HISTORY = 3  # a network sees each frame with so many before it; before the first, the first is repeated
KNOTS = (2, 5, 9, 14, 21, 30)  # the leads, in frames, that a forecast is a spline through
LONGEST_LEAD = KNOTS[-1]
STRIDE = 3  # a continuation grows by so many frames at a time
NOISE_SIZE = 16  # and draws so many normal numbers each time
_NODES = np.array([0, *KNOTS])


def _spline_terms(leads: np.ndarray) -> np.ndarray:
    """The basis of a natural cubic spline at `leads`, (..., nodes + 2). SciPy's is slow to import."""
    return np.stack([*(np.abs(leads - node) ** 3 for node in _NODES), np.ones_like(leads), leads], -1)


_AT_NODES = _spline_terms(_NODES)
_SPLINE = np.linalg.inv(np.r_[_AT_NODES, np.pad(_AT_NODES[:, -2:].T, ((0, 0), (0, 2)))])[:, 1 : len(_NODES)]


def knot_weights(leads: np.ndarray) -> np.ndarray:
    """The spline's weight for each knot, (..., knots), at `leads` in frames."""
    return (_spline_terms(np.clip(leads, 0, LONGEST_LEAD)) @ _SPLINE).astype(np.float32)


def body_size(skeleton: Skeleton) -> float:
    """A skeleton's leg length relative to the usual one. The networks take lengths divided by it."""
    own, usual = (np.linalg.norm(each.offsets[[*KNEES, *ANKLES]], axis=1).sum() for each in (skeleton, USUAL_SKELETON))
    return float(own / usual)


def stacked(states: Sequence[np.ndarray]) -> np.ndarray:
    """Several bodies' recurrent states as one batch. A lone zero is the state before a body's first frame."""
    batch = np.array(np.broadcast_arrays(*states))
    batch[~np.isfinite(batch).all(1)] = 0  # or one bad frame would spoil every later one
    return batch


def require_model_rate(motion: Motion) -> None:
    if not (count := len(motion.hips)) or abs(motion.fps - MODEL_FPS) > 0.05:
        raise VisavisError(f"The motion models need frames at {MODEL_FPS:g} a second, not {count} at {motion.fps:g}")
