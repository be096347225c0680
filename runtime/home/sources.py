"""What can move the avatar: a camera, a video file, the voice alone, or the demo's input."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...capture.cameras import CameraDevice
from ...capture.still import is_photo
from .settings import Settings


@dataclass(frozen=True, slots=True)
class Choice:
    title: str
    source: str  # as `--source` takes it
    settings: dict[str, str] = field(compare=False)  # what finds it again
    is_camera: bool = False


DEMO = Choice("Demo (no camera)", "demo", {"source": "demo"})
VOICE = Choice("My voice (no camera)", "none", {"source": "voice"})
_STAND_IN = "The demo moves the avatar here, and your voice will in a call."


def of_video(path: Path) -> Choice:
    return Choice(path.name, str(path.absolute()), {"source": "video", "video": str(path.absolute())})


def of_cameras(cameras: Sequence[CameraDevice]) -> list[Choice]:
    models, choices = [camera.name for camera in cameras], []
    for camera in cameras:
        title = f"{camera.name} ({camera.index})" if models.count(camera.name) > 1 else camera.name
        settings = {"source": "camera", "camera": camera.name, "camera_device": camera.path}
        choices.append(Choice(title, str(camera.index), settings, is_camera=True))
    return choices


def recalled(settings: Settings, cameras: Sequence[CameraDevice]) -> tuple[Choice, str]:
    """The remembered source; or if that has gone, another and a message."""
    if settings.source in ("demo", "voice"):
        return DEMO if settings.source == "demo" else VOICE, ""
    if settings.source == "video":
        if is_photo(Path(settings.video)):
            return DEMO, f"A photo cannot move an avatar. {_STAND_IN}"
        if os.path.exists(settings.video):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            return of_video(Path(settings.video)), ""
        # Not a camera: whoever chose a video does not expect to be filmed.
        return DEMO, f"The video {settings.video} has gone. {_STAND_IN}"
    if not cameras:
        gone = f"The camera {settings.camera} has gone" if settings.camera else "No camera was found"
        return DEMO, f"{gone}. {_STAND_IN}"

    def likeness(choice: Choice) -> tuple[bool, bool]:
        return choice.settings["camera"] == settings.camera, choice.settings["camera_device"] == settings.camera_device

    best = max(of_cameras(cameras), key=likeness)
    gone = f"The camera {settings.camera} has gone, so {best.title} is used."
    return best, "" if likeness(best)[0] or not settings.camera else gone
