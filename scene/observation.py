"""What capture hands to the models."""

from dataclasses import dataclass

import numpy as np

from .eyes import crop_eyes

LANDMARK_COUNT = 478


@dataclass(frozen=True, slots=True)
class Frame:
    """One upright, unmirrored picture."""

    time_s: float  # by the source's own clock, from 0
    image: np.ndarray  # (height, width, 3) uint8, RGB


@dataclass(frozen=True, slots=True)
class Observation:
    """What was seen of the face at one instant."""

    time_s: float
    size: tuple[int, int]  # the picture's width and height
    # (478, 3) float32 in MediaPipe's order: x and y in pixels, and depth in pixels, growing away from the camera.
    # None while no face is in view.
    landmarks: np.ndarray | None
    eyes: np.ndarray | None = None  # close-ups from `scene.eyes.crop_eyes`, if there was a picture

    @staticmethod
    def of(frame: Frame, landmarks: np.ndarray | None) -> "Observation":
        height, width = frame.image.shape[:2]
        eyes = None if landmarks is None else crop_eyes(frame.image, landmarks)
        return Observation(frame.time_s, (width, height), landmarks, eyes)
