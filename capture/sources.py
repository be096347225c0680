"""Opening whatever the user names as a source."""

import os
import re
from functools import partial
from pathlib import Path

from ..scene.errors import VisavisError
from .video.cameras import CameraDevice, list_cameras, open_camera
from .video.live import Source
from .video.streams import SCHEMES, RecordedSource, open_file, open_stream

__all__ = ["CameraDevice", "Source", "is_stored", "list_cameras", "open_source"]

_NOT_FOOTAGE = {
    ".rec": "a recording",
    ".bvh": "a motion",
    **dict.fromkeys((".avatar", ".vrm", ".glb", ".gltf"), "an avatar"),
    **dict.fromkeys((".ink", ".inkml", ".svg", ".tilt", ".ndjson"), "ink"),
}
_CAMERA, _ADDRESS = re.compile(r"camera|[0-9]{1,4}"), re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")


def is_stored(spec: str) -> bool:
    """Whether `spec` stands for a file or folder, which may be missing, and not for a camera or an address."""
    return not (_CAMERA.fullmatch(spec) or _ADDRESS.match(spec) or _device(spec) is not None)


def open_source(spec: str) -> Source:
    """Open "camera", a camera's index or device, an http or rtsp address, or a video file.

    A file that is called "camera" or "0" is reached as "./0".
    """
    if _CAMERA.fullmatch(spec):
        return open_camera(None if spec == "camera" else int(spec))
    if (index := _device(spec)) is not None:
        return open_camera(index)
    if address := _ADDRESS.match(spec):
        if address[1].lower() not in SCHEMES:
            raise VisavisError(f"{address[0]}: not a kind of stream that can be read; use {', '.join(SCHEMES)}")
        return open_stream(spec)
    if kind := _NOT_FOOTAGE.get(Path(spec).suffix.lower()):
        raise VisavisError(f"{spec}: this is {kind}, and not a video\nTo see it, use: visavis view FILE")
    reopen = partial(open_file, Path(spec))
    return RecordedSource(reopen(), reopen)


def _device(spec: str) -> int | None:
    # The real path, because /dev/v4l/by-id holds links that survive a reboot.
    device = spec.startswith("/dev/") and re.fullmatch(r"/dev/video([0-9]+)", os.path.realpath(spec))
    return int(device[1]) if device else None
