"""The face trackers, by name."""

from typing import Protocol

from ..scene.errors import VisavisError
from ..scene.observation import Frame, Observation

TRACKER_NAMES = ("litert", "exact", "mediapipe")


class Tracker(Protocol):
    def track(self, frame: Frame) -> Observation: ...

    def close(self) -> None: ...


def open_tracker(name: str = "litert", smooth: bool = True) -> Tracker:
    """A new tracker, for one source. Only the chosen one's library is loaded."""
    if name in ("litert", "exact"):
        from .face_tracker import FaceTracker

        return FaceTracker(smooth, every_frame=name == "exact")
    if name == "mediapipe":
        from .mediapipe_tracker import MediaPipeTracker

        return MediaPipeTracker(smooth)
    raise VisavisError(f"{name}: no such tracker; choose one of {', '.join(TRACKER_NAMES)}")
