"""Watches a source once and keeps a bounded, varied set of its frames, so that memory does not grow with its length."""

from collections.abc import Callable
from dataclasses import dataclass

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
from ..scene.observation import Frame
from ..scene.pose import RigidPose

FEWEST_FRAMES = 10
_CROP_M = 0.56  # across head and shoulders
_FINEST_PX_PER_M = 2300  # the atlas holds no more
_OVERVIEW_SIZE = 128
_VIEW_M = 0.06  # a turn of a tenth of a radian counts as much as one landmark that moves 6 mm
_SILENCE_LIMIT = 100  # a live source says about ten times a second that it has nothing


@dataclass(eq=False)
class Keyframe:
    time_s: float
    image: np.ndarray  # head and shoulders, cut from the frame
    camera: Camera  # of `image`
    landmarks: np.ndarray  # in the whole frame's pixels
    source_camera: Camera
    overview: np.ndarray  # the whole frame, small and squeezed square
    stands_for: float = 1.0  # how many frames of the source were most like this one


def collect_keyframes(
    source: Source, neutral: np.ndarray, most: int, seconds: float | None, progress: Callable[[float], None]
) -> list[Keyframe]:
    """Up to `most` frames with a face, in order. Of the two that are most alike, one always makes room."""
    tracker, eyes = FaceTracker(), EyeReader()
    kept: list[Keyframe] = []
    traits = np.zeros((most + 1, 2 * len(FEATURES) + 2), np.float32)
    apart = np.full((most + 1, most + 1), np.inf, np.float32)
    slot, watched, silence = 0, 0, 0
    for frame in source.frames():
        if frame is None:
            if (silence := silence + 1) > _SILENCE_LIMIT:
                raise VisavisError(f"{source.name}: stopped giving pictures during enrolment")
            continue
        if seconds is not None and frame.time_s >= seconds:
            break
        watched, silence = watched + 1, 0
        progress(max(watched / (source.frame_count or np.inf), frame.time_s / (seconds or np.inf)))
        observation = tracker.track(frame)
        if observation.landmarks is None:
            continue
        camera, landmarks = Camera.of_source(*observation.size), eyes.landmarks(observation)
        aligned, head = align(landmarks, camera, neutral)
        overview = cv2.resize(frame.image, (_OVERVIEW_SIZE, _OVERVIEW_SIZE))
        kept[slot : slot + 1] = [Keyframe(frame.time_s, *_crop(frame, camera, head), landmarks, camera, overview)]
        traits[slot] = np.r_[(aligned[:, :2] * TRUST[:, None])[FEATURES].ravel(), _VIEW_M * view_from_origin(head)[:2]]
        distances = ((traits[: len(kept)] - traits[slot]) ** 2).sum(1)
        distances[slot] = np.inf
        apart[slot, : len(kept)] = apart[: len(kept), slot] = distances
        slot = len(kept)
        if slot > most:
            pair = map(int, np.unravel_index(apart.argmin(), apart.shape))
            slot, twin = sorted(pair, key=lambda index: kept[index].stands_for)
            kept[twin].stands_for += kept[slot].stands_for
    del kept[slot : slot + 1]
    if not kept:
        raise VisavisError(f"{source.name}: no face was found in its {watched} frames")
    if len(kept) < FEWEST_FRAMES:
        raise VisavisError(f"{source.name}: only {len(kept)} frames show a face; enrolment needs {FEWEST_FRAMES}")
    return sorted(kept, key=lambda keyframe: keyframe.time_s)


def _crop(frame: Frame, camera: Camera, head: RigidPose) -> tuple[np.ndarray, Camera]:
    px_per_m = camera.focal_px / -head.position[2]
    centre = camera.project(head.position) + np.array([0, 0.09 * px_per_m])
    corners = centre + np.array([[-0.5], [0.5]]) * _CROP_M * px_per_m
    (left, top), (right, bottom) = corners.clip(0, (camera.width, camera.height)).astype(int).tolist()
    zoom = min(1.0, _FINEST_PX_PER_M / px_per_m)
    image = cv2.resize(frame.image[top:bottom, left:right], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return image, camera.cropped(left, top, image.shape[1], image.shape[0], zoom)
