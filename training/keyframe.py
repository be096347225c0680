"""What enrolment keeps of a frame or a photo."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from ..models.face.sighting import TRUST, align
from ..scene.bust import view_direction
from ..scene.camera import Camera
from ..scene.face_crop import FaceCrop
from ..scene.landmarks import FEATURES
from ..scene.observation import Frame, Observation
from ..scene.pose import RigidPose
from .flat_face import FlatFace, Flattener

TRAITS = 2 * len(FEATURES) + 2
_CROP_M = 0.56  # across head and shoulders
_FINEST_PX_PER_M = 2300  # the atlas holds no more
_OVERVIEW_SIZE = 128
_VIEW_M = 0.06  # a turn of a tenth of a radian counts as much as one landmark that moves 6 mm


@dataclass(eq=False)
class Keyframe:
    time_s: float
    image: np.ndarray  # head and shoulders, cut from the frame
    camera: Camera  # of `image`
    landmarks: np.ndarray  # in the whole frame's pixels
    source_camera: Camera
    overview: np.ndarray  # the whole frame, small and squeezed square
    stands_for: float = 1.0  # how many frames of the source were most like this one
    observation: Observation | None = None  # as driving would have seen it; None for a capture rig's frames
    # Small, square and stretched over `image`: True on hands, on other people and where a photo is transparent.
    foreign: np.ndarray | None = None
    # Expression and view, in metres. Frames are as alike as these are near.
    traits: np.ndarray = field(default_factory=lambda: np.zeros(TRAITS, np.float32))

    def in_image(self, pixels: np.ndarray) -> np.ndarray:
        """The places in `image` of the whole frame's `pixels`, (..., 2)."""
        return self.camera.project(self.source_camera.rays(pixels))

    def face(self) -> FaceCrop:
        """The crop that driving would have fitted to."""
        if not (self.observation and self.observation.face):
            raise ValueError("the keyframe was not tracked")
        return self.observation.face

    def pixels(self) -> np.ndarray:
        """The landmarks' places in `image`, (478, 2)."""
        return self.in_image(self.landmarks[:, :2])


@dataclass(frozen=True, slots=True, eq=False)
class Sight:
    """What one picture showed of the face."""

    keyframe: Keyframe
    observation: Observation
    aligned: np.ndarray  # (478, 3) in the head's frame
    head: RigidPose
    view: np.ndarray  # (3,) from the head to the camera
    flat: FlatFace
    blur_m: float = 0.0  # how far the face moved since the frame before

    @staticmethod
    def of(frame: Frame, seen: Observation, landmarks: np.ndarray, camera: Camera, flattener: Flattener) -> "Sight":
        """From a `frame` that `camera` took, what was `seen` in it, and those `landmarks` with the eyes corrected."""
        aligned, head = align(landmarks, camera, flattener.neutral)
        view, overview = view_direction(head), cv2.resize(frame.image, (_OVERVIEW_SIZE, _OVERVIEW_SIZE))
        traits = np.r_[(aligned[:, :2] * TRUST[:, None])[FEATURES].ravel(), _VIEW_M * view[:2]].astype(np.float32)
        image, cropped = _crop(frame, camera, head)
        keyframe = Keyframe(frame.time_s, image, cropped, landmarks, camera, overview, observation=seen, traits=traits)
        return Sight(keyframe, seen, aligned, head, view, flattener.flatten(image, keyframe.pixels()))

    @property
    def time_s(self) -> float:
        return self.keyframe.time_s

    @property
    def landmarks(self) -> np.ndarray:
        return self.keyframe.landmarks

    @property
    def px_per_m(self) -> float:
        """At the face, in the whole frame."""
        return float(self.keyframe.source_camera.focal_px / -self.head.position[2])


@dataclass(frozen=True, slots=True)
class Chosen:
    """The keyframes to enrol on, and what was left out."""

    keyframes: list[Keyframe]  # in order
    frames: int  # how many frames or photos were looked at
    left_out: dict[str, int] = field(default_factory=dict)  # how many of those, for each reason
    notes: list[str] = field(default_factory=list)  # the same, in words for the user
    spoilt_s: list[tuple[float, float]] = field(default_factory=list)  # from when to when they were

    def spoilt(self, time_s: float) -> bool:
        return any(start_s < time_s < end_s for start_s, end_s in self.spoilt_s)


def _crop(frame: Frame, camera: Camera, head: RigidPose) -> tuple[np.ndarray, Camera]:
    px_per_m = camera.focal_px / -head.position[2]
    centre = camera.project(head.position) + np.array([0, 0.09 * px_per_m])
    corners = centre + np.array([[-0.5], [0.5]]) * _CROP_M * px_per_m
    (left, top), (right, bottom) = corners.clip(0, (camera.width, camera.height)).astype(int).tolist()
    zoom = min(1.0, _FINEST_PX_PER_M / px_per_m)
    image = cv2.resize(frame.image[top:bottom, left:right], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return image, camera.cropped(left, top, image.shape[1], image.shape[0], zoom)
