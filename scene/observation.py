"""What capture hands to the models."""

from dataclasses import dataclass

import numpy as np

from .camera import Camera, SourceLens
from .face.crops import NONE_HIDDEN, FaceCrop, Hidden, crop_eyes, hidden_in_picture

LANDMARK_COUNT = 478


@dataclass(frozen=True, slots=True)
class Frame:
    """One upright, unmirrored picture."""

    time_s: float  # by the source's own clock, from 0
    image: np.ndarray  # (height, width, 3) uint8, RGB


@dataclass(frozen=True, slots=True, eq=False)
class SeenHand:
    """One hand's 21 tracked points, in MediaPipe's order and not smoothed."""

    time_s: float  # of the frame that it was seen in, which may be a little older than the face's
    pixels: np.ndarray  # (21, 3), as the face's landmarks are, with the wrist at a depth of about zero
    points: np.ndarray  # (21, 3): its shape in metres, along the room's axes, about its own middle


@dataclass(frozen=True, slots=True, eq=False)
class SeenBody:
    """MediaPipe's 33 pose landmarks. They are not smoothed."""

    time_s: float
    pixels: np.ndarray  # (33, 2)
    points: np.ndarray  # (33, 3) in metres, along the room's axes, from between the hips
    seen: np.ndarray  # (33,): from 0 to 1, how sure it is that each is in view and not a guess


Hands = tuple[SeenHand | None, SeenHand | None]  # the person's own left, then right


@dataclass(frozen=True, slots=True)
class Observation:
    """What was seen of one person at one instant."""

    time_s: float
    size: tuple[int, int]  # the picture's width and height
    # (478, 3) float32 in MediaPipe's order: x and y in pixels, and depth in pixels, growing away from the camera.
    # None while no face is in view.
    landmarks: np.ndarray | None
    eyes: np.ndarray | None = None  # close-ups from `crop_eyes`, if there was a picture
    body: SeenBody | None = None
    hands: Hands = (None, None)
    face: FaceCrop | None = None  # if there was a picture
    hidden: Hidden = NONE_HIDDEN  # the parts whose landmarks are made up
    lens: SourceLens | None = None

    @property
    def camera(self) -> Camera:
        return Camera.of_source(*self.size, self.lens)

    @staticmethod
    def of(frame: Frame, landmarks: np.ndarray | None) -> "Observation":
        height, width = frame.image.shape[:2]
        if landmarks is None:
            return Observation(frame.time_s, (width, height), None)
        eyes, face = crop_eyes(frame.image, landmarks), FaceCrop.of(frame.image, landmarks)
        hidden = hidden_in_picture(frame.image, landmarks)
        return Observation(frame.time_s, (width, height), landmarks, eyes, face=face, hidden=hidden)
