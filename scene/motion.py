"""A body over time."""

from dataclasses import dataclass

import numpy as np

from .skeleton import Skeleton

MODEL_FPS = 30.0  # the motion models' rate


@dataclass(frozen=True, slots=True, eq=False)
class Motion:
    """Evenly spaced frames, on a floor at y = 0."""

    skeleton: Skeleton
    fps: float
    rotations: np.ndarray  # (T, 19, 3, 3), as in `BodyPose`
    hips: np.ndarray  # (T, 3)
    fingers: np.ndarray | None = None  # (T, 2, 5, 4)
