"""A virtual camera, which meeting apps and OBS take for a webcam."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np

from ...scene.errors import VisavisError, refusing
from ..options import Size
from ..text import Finding
from .video import one_behind

FPS, USUAL_SIZE = 30, (1280, 720)
_ADVICE = {
    "linux": "Install v4l2loopback-dkms, then: sudo modprobe v4l2loopback exclusive_caps=1 card_label=Visavis",
    "darwin": "Install OBS 30 or later, start and stop its Virtual Camera once, and allow the system extension.",
    "win32": "Install OBS, whose Virtual Camera is the driver, and leave that stopped in OBS itself.",
}


@contextmanager
def virtual_camera(device: str | None, size: Size) -> Iterator[tuple[str, Callable[[np.ndarray], None]]]:
    """Yield the device's name, and a function that takes each RGB picture."""
    try:
        import pyvirtualcam
    except ImportError as error:
        raise VisavisError(f"no virtual camera: {error}\nIt is the extra `camera`: pip install pyvirtualcam") from error
    try:
        camera = pyvirtualcam.Camera(*size, FPS, device=device)
    except RuntimeError as error:
        cause = str(error).partition("\n")[0].partition("backend: ")[2].partition(". ")[0].rstrip(".")
        raise VisavisError(f"no virtual camera: {cause or 'no driver'}\n{_ADVICE.get(sys.platform, '')}") from error

    def send(picture: np.ndarray) -> None:
        with refusing("the virtual camera has failed", RuntimeError, with_cause=True):
            camera.send(picture)

    with closing(camera), one_behind(send) as sending:
        yield camera.device, sending


def examine_camera() -> Iterator[Finding]:
    try:
        with virtual_camera(None, USUAL_SIZE) as (device, _):
            found = Finding("ok", f"virtual camera: {device}")
    except VisavisError as error:
        text, _, advice = str(error).partition("\n")
        found = Finding("note", f"{text[0].upper()}{text[1:]}. Only --send camera needs one.", advice)
    yield found
