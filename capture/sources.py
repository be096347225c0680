"""Opening whatever the user names as a source."""

import os
import re
from functools import partial
from pathlib import Path

from ..scene.errors import VisavisError
from .cameras import CameraDevice, list_cameras, open_camera
from .recorded import RecordedSource, open_file
from .source import Source
from .streams import SCHEMES, open_stream

__all__ = ["CameraDevice", "Source", "list_cameras", "open_source"]


def open_source(spec: str) -> Source:
    """Open "camera", a camera's index or device, an http or rtsp address, or a video file.

    A file that is called "camera" or "0" is reached as "./0".
    """
    if spec == "camera":
        return open_camera(None)
    if re.fullmatch(r"[0-9]{1,4}", spec):
        return open_camera(int(spec))
    # The real path, because /dev/v4l/by-id holds links that survive a reboot.
    if spec.startswith("/dev/") and (device := re.fullmatch(r"/dev/video([0-9]+)", os.path.realpath(spec))):
        return open_camera(int(device[1]))
    if address := re.match(r"([a-zA-Z][a-zA-Z0-9+.-]+)://", spec):
        if address[1].lower() not in SCHEMES:
            raise VisavisError(f"{address[0]}: not a kind of stream that can be read; use {', '.join(SCHEMES)}")
        return open_stream(spec)
    reopen = partial(open_file, Path(spec))
    return RecordedSource(reopen(), reopen)
