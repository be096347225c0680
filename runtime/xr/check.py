"""What `visavis doctor` says of VR. Asking may start the user's runtime, but no session is begun."""

from collections.abc import Iterator
from contextlib import closing

from ...scene.errors import VisavisError
from ..finding import Finding
from .library import hushed, load_openxr


def examine_runtime() -> Iterator[Finding]:
    try:
        load_openxr()
        from ...capture.xr import controllers, faces, sensors
        from .system import System

        with hushed(), closing(System()) as system:
            system.check_graphics(egl=False)
    except VisavisError as error:
        text, _, advice = str(error).removeprefix("--xr: ").partition("\n")
        yield Finding("note", f"For --xr: {text}.", advice)
        return
    kinds = {"hands": {sensors.HANDS}, "face": set(faces.EXTENSIONS), "gaze": {controllers.GAZE}}
    offered = ", ".join(kind for kind, names in kinds.items() if names & system.extensions) or "none"
    yield Finding("ok", f"{system.name}, on {system.runtime_name}", f"Tracking that the runtime offers: {offered}.")
