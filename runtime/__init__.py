"""The loop, its outputs, the command line and the Python API. docs/api.md describes the names below.

Each is imported on first use, so that `--help` loads no numerical library and only `enroll` and `train` load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..models.motion.solver import BodySolver as BodySolver
    from ..scene.errors import VisavisError as VisavisError
    from ..scene.ink.files import load_ink as load_ink
    from ..scene.ink.plane import Plane as Plane
    from ..scene.ink.stroke import Ink as Ink
    from ..scene.ink.stroke import Stroke as Stroke
    from ..scene.plain_rig import save_motion as save_motion
    from ..scene.retarget import load_motion as load_motion
    from ..scene.targets import BodyTargets as BodyTargets
    from ..scene.targets import HandTarget as HandTarget
    from .call.call import Call as Call
    from .call.host import Host as Host
    from .call.invite import Invite as Invite
    from .call.settings import Hosting as Hosting
    from .call.settings import Manner as Manner
    from .driving import Drive as Drive
    from .enrolment import enroll as enroll
    from .exporting import export as export
    from .headset.commands import adapt_to_headset as adapt_to_headset
    from .headset.input import Headset as Headset
    from .ink.page import Page as Page
    from .ink.pen import Pen as Pen
    from .ink.pointer import Pointer as Pointer
    from .ink.saving import save_ink as save_ink
    from .library import open_avatar as open_avatar
    from .library import shipped_avatars as shipped_avatars
    from .moment import Moment as Moment
    from .options import Options as Options
    from .options import View as View
    from .playback import Playback as Playback
    from .session import run as run
    from .stage import Stage as Stage
    from .trainers import train as train

_HOMES = {
    "BodySolver": "..models.motion.solver",
    "BodyTargets": "..scene.targets",
    "Call": ".call.call",
    "Drive": ".driving",
    "HandTarget": "..scene.targets",
    "Headset": ".headset.input",
    "Host": ".call.host",
    "Hosting": ".call.settings",
    "Ink": "..scene.ink.stroke",
    "Invite": ".call.invite",
    "Manner": ".call.settings",
    "Moment": ".moment",
    "Options": ".options",
    "Page": ".ink.page",
    "Pen": ".ink.pen",
    "Plane": "..scene.ink.plane",
    "Playback": ".playback",
    "Pointer": ".ink.pointer",
    "Stage": ".stage",
    "Stroke": "..scene.ink.stroke",
    "View": ".options",
    "VisavisError": "..scene.errors",
    "adapt_to_headset": ".headset.commands",
    "enroll": ".enrolment",
    "export": ".exporting",
    "load_ink": "..scene.ink.files",
    "load_motion": "..scene.retarget",
    "open_avatar": ".library",
    "run": ".session",
    "save_ink": ".ink.saving",
    "save_motion": "..scene.plain_rig",
    "shipped_avatars": ".library",
    "train": ".trainers",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
