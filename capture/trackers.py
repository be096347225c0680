"""The face trackers, by name: ours on LiteRT, or the `mediapipe` package's."""

import sys
from typing import Protocol

import numpy as np

from ..scene.errors import VisavisError, native_logs_hidden
from ..scene.observation import Frame, Observation
from .tracking.face_tracker import FaceTracker
from .tracking.model_files import FACE_LANDMARKER, model_path

TRACKER_NAMES = ("litert", "exact", "mediapipe")


class MediaPipeTracker:
    """Tracks with the `mediapipe` package: its video mode with `smooth`, or else each frame on its own."""

    def __init__(self, smooth: bool = True) -> None:
        try:
            import mediapipe
        except ImportError as error:
            advice = "Run `pip install 'visavis[mediapipe]'`, or use the default tracker, which runs the same networks."
            raise VisavisError(f"the mediapipe tracker cannot load: {error}\n{advice}") from error
        print("The mediapipe package reports usage to Google. The default tracker does not.", file=sys.stderr)
        self._package, self._smooth, self._time_ms = mediapipe, smooth, -1
        vision = mediapipe.tasks.vision
        base = mediapipe.tasks.BaseOptions(model_asset_buffer=model_path(FACE_LANDMARKER).read_bytes())
        mode = vision.RunningMode.VIDEO if smooth else vision.RunningMode.IMAGE
        options = vision.FaceLandmarkerOptions(base, running_mode=mode)
        with native_logs_hidden():
            self._landmarker = vision.FaceLandmarker.create_from_options(options)

    def track(self, frame: Frame) -> Observation:
        height, width = frame.image.shape[:2]
        image = self._package.Image(self._package.ImageFormat.SRGB, np.ascontiguousarray(frame.image))
        if self._smooth:
            self._time_ms = max(round(frame.time_s * 1000), self._time_ms + 1)  # it refuses a repeated time
            faces = self._landmarker.detect_for_video(image, self._time_ms).face_landmarks
        else:
            faces = self._landmarker.detect(image).face_landmarks
        if not faces:
            return Observation.of(frame, None)
        points = [(point.x * width, point.y * height, point.z * width) for point in faces[0]]
        return Observation.of(frame, np.array(points, np.float32))

    def close(self) -> None:
        self._landmarker.close()


class Tracker(Protocol):
    def track(self, frame: Frame) -> Observation: ...

    def close(self) -> None: ...


def open_tracker(name: str = "litert", smooth: bool = True) -> Tracker:
    """A new tracker, for one source. Only the chosen one's library is loaded."""
    if name in ("litert", "exact"):
        return FaceTracker(smooth, every_frame=name == "exact")
    if name == "mediapipe":
        return MediaPipeTracker(smooth)
    raise VisavisError(f"{name}: no such tracker; choose one of {', '.join(TRACKER_NAMES)}")
