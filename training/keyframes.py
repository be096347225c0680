"""Watches a source once and keeps a bounded, varied set of its frames, so that memory does not grow with its length."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import cv2
import numpy as np

from ..capture.face_tracker import FaceTracker
from ..capture.sources import Source
from ..models.face.eye_reader import EyeReader
from ..models.face.fit import view_from_origin
from ..models.face.sighting import TRUST, align
from ..scene.camera import Camera
from ..scene.errors import VisavisError
from ..scene.landmarks import FEATURES
from ..scene.observation import Frame, Observation
from ..scene.pose import RigidPose
from .flat_face import FlatFace, Flattener

FEWEST_FRAMES = 10
_CROP_M = 0.56  # across head and shoulders
_FINEST_PX_PER_M = 2300  # the atlas holds no more
_OVERVIEW_SIZE = 128
_VIEW_M = 0.06  # a turn of a tenth of a radian counts as much as one landmark that moves 6 mm
_SILENCE_LIMIT = 100  # a live source says about ten times a second that it has nothing
_MOST_TRACKED, _LONGEST_STEP_S = 2400, 0.09  # a longer file is thinned, but to no fewer than ten frames a second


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

    @staticmethod
    def of(
        frame: Frame, observation: Observation, landmarks: np.ndarray, camera: Camera, head: RigidPose
    ) -> "Keyframe":
        """The head and shoulders in `frame`, which `camera` took."""
        px_per_m = camera.focal_px / -head.position[2]
        centre = camera.project(head.position) + np.array([0, 0.09 * px_per_m])
        corners = centre + np.array([[-0.5], [0.5]]) * _CROP_M * px_per_m
        (left, top), (right, bottom) = corners.clip(0, (camera.width, camera.height)).astype(int).tolist()
        zoom = min(1.0, _FINEST_PX_PER_M / px_per_m)
        image = cv2.resize(frame.image[top:bottom, left:right], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        cropped = camera.cropped(left, top, image.shape[1], image.shape[0], zoom)
        overview = cv2.resize(frame.image, (_OVERVIEW_SIZE, _OVERVIEW_SIZE))
        return Keyframe(frame.time_s, image, cropped, landmarks, camera, overview, observation=observation)

    def pixels(self) -> np.ndarray:
        """The landmarks' places in `image`, (478, 2)."""
        return self.camera.project(self.source_camera.rays(self.landmarks[:, :2]))


@dataclass(frozen=True, slots=True, eq=False)
class Sight:
    """What one frame showed of the face."""

    observation: Observation
    landmarks: np.ndarray  # (478, 3) in pixels, with the eyes corrected
    aligned: np.ndarray  # (478, 3) in the head's frame
    head: RigidPose
    view: np.ndarray  # (3,) from the head to the camera
    flat: FlatFace
    blur_m: float  # how far the face moved since the frame before

    @property
    def face(self) -> np.ndarray:
        return self.flat.colours

    @property
    def sharpness(self) -> float:
        return self.flat.sharpness


@dataclass(frozen=True, slots=True)
class Chosen:
    keyframes: list[Keyframe]  # in order
    frames: int  # how many were looked at
    left_out: dict[str, int] = field(default_factory=dict)  # how many of those, for each reason
    notes: list[str] = field(default_factory=list)  # the same, in words for the user


class Collector:
    """Keeps up to `most` frames with a face. Of the two that are most alike, one always makes room."""

    def __init__(self, neutral: np.ndarray, most: int) -> None:
        self._neutral, self._most, self._flattener = neutral, most, Flattener(neutral)
        self._tracker, self._eyes = FaceTracker(every_frame=True), EyeReader()
        self._kept: list[Keyframe] = []
        self._traits = np.zeros((most + 1, 2 * len(FEATURES) + 2), np.float32)
        self._apart = np.full((most + 1, most + 1), np.inf, np.float32)
        self._free, self._frames = 0, 0
        self._last: Sight | None = None

    def __len__(self) -> int:
        return min(len(self._kept), self._most)

    def add(self, frame: Frame) -> Sight | None:
        """Take the source's next frame, and say what it showed, if it showed a face."""
        self._frames += 1
        observation, last, self._last = self._tracker.track(frame), self._last, None
        if observation.landmarks is None:
            return None
        camera, landmarks = Camera.of_source(*observation.size), self._eyes.landmarks(observation)
        aligned, head = align(landmarks, camera, self._neutral)
        keyframe = Keyframe.of(frame, observation, landmarks, camera, head)
        moved_px = np.hypot(*(landmarks - last.landmarks)[:, :2].T).mean() if last else 0
        flat, blur_m = self._flattener.flatten(keyframe.image, keyframe.pixels()), moved_px * -head.position[2]
        self._last = Sight(
            observation, landmarks, aligned, head, view_from_origin(head), flat, blur_m / camera.focal_px
        )
        self._keep(keyframe, self._last)
        return self._last

    def chosen(self, name: str) -> Chosen:
        """The frames to enrol on, so far. `name` is the source's, for messages."""
        kept = [keyframe for slot, keyframe in enumerate(self._kept) if slot != self._free]
        if not kept:
            raise VisavisError(f"{name}: no face was found in its {self._frames} frames")
        if len(kept) < FEWEST_FRAMES:
            raise VisavisError(f"{name}: only {len(kept)} frames show a face; enrolment needs {FEWEST_FRAMES}")
        return Chosen(sorted(kept, key=lambda keyframe: keyframe.time_s), self._frames)

    def _keep(self, keyframe: Keyframe, sight: Sight) -> None:
        kept, slot = self._kept, self._free
        kept[slot : slot + 1] = [keyframe]
        self._traits[slot] = np.r_[(sight.aligned[:, :2] * TRUST[:, None])[FEATURES].ravel(), _VIEW_M * sight.view[:2]]
        distances = ((self._traits[: len(kept)] - self._traits[slot]) ** 2).sum(1)
        distances[slot] = np.inf
        self._apart[slot, : len(kept)] = self._apart[: len(kept), slot] = distances
        self._free = len(kept)
        if self._free > self._most:
            pair = map(int, np.unravel_index(self._apart.argmin(), self._apart.shape))
            self._free, twin = sorted(pair, key=lambda index: kept[index].stands_for)
            kept[twin].stands_for += kept[self._free].stands_for


def watched(source: Source, seconds: float | None, progress: Callable[[float], None]) -> Iterator[Frame]:
    """The frames of the first `seconds` that are worth tracking."""
    count = min(source.frame_count or np.inf, (seconds or np.inf) * source.fps)
    step_s = 0 if source.live or count <= _MOST_TRACKED else min(count / source.fps / _MOST_TRACKED, _LONGEST_STEP_S)
    read, silence, due_s = 0, 0, 0.0
    for frame in source.frames() if source.live else _read_ahead(source.frames()):
        if frame is None:
            if (silence := silence + 1) > _SILENCE_LIMIT:
                raise VisavisError(f"{source.name}: stopped giving pictures during enrolment")
            continue
        if seconds is not None and frame.time_s >= seconds:
            return
        read, silence = read + 1, 0
        progress(max(read / (source.frame_count or np.inf), frame.time_s / (seconds or np.inf)))
        if frame.time_s >= due_s:
            due_s = max(due_s + step_s, frame.time_s)
            yield frame


def _read_ahead(frames: Iterator[Frame | None]) -> Iterator[Frame]:
    """A file's frames, each decoded while the one before it is in use."""
    with ThreadPoolExecutor(1) as decoder:
        coming = decoder.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = decoder.submit(next, frames, None)
            yield frame


def collect_keyframes(
    source: Source, neutral: np.ndarray, most: int, seconds: float | None, progress: Callable[[float], None]
) -> list[Keyframe]:
    """Up to `most` good frames from the first `seconds` of `source`, in order."""
    collector = Collector(neutral, most)
    for frame in watched(source, seconds, progress):
        collector.add(frame)
    return collector.chosen(source.name).keyframes
