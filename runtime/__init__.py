"""The loop, its outputs, the command line and the Python API. docs/api.md describes the names below.

Each is imported on first use, so that `--help` loads no numerical library and only `enroll` and `train` load torch.
"""

import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..models.motion.solver import BodySolver as BodySolver
    from ..scene.body.retarget import load_motion as load_motion
    from ..scene.body.retarget import save_motion as save_motion
    from ..scene.errors import VisavisError as VisavisError
    from ..scene.ink.files import load_ink as load_ink
    from ..scene.ink.stroke import Ink as Ink
    from ..scene.ink.stroke import Plane as Plane
    from ..scene.ink.stroke import Stroke as Stroke
    from ..scene.targets import BodyTargets as BodyTargets
    from ..scene.targets import HandTarget as HandTarget
    from .call.call import Call as Call
    from .drawing.stage import Stage as Stage
    from .ink.anchors import Pointer as Pointer
    from .ink.page import Page as Page
    from .ink.pen import Pen as Pen
    from .ink.saving import save_ink as save_ink
    from .inputs.headset import Headset as Headset
    from .library import open_avatar as open_avatar
    from .library import shipped_avatars as shipped_avatars
    from .moment import Moment as Moment
    from .net.host import Host as Host
    from .net.invite import Hosting as Hosting
    from .net.invite import Invite as Invite
    from .net.invite import Manner as Manner
    from .options import Options as Options
    from .options import View as View
    from .session.drive import Drive as Drive
    from .session.enrolment import adapt_to_headset as adapt_to_headset
    from .session.enrolment import enroll as enroll
    from .session.export import export as export
    from .session.looks import set_look as set_look
    from .session.playback import Playback as Playback
    from .trainers import train as train
    from .ui.run import run as run
    from .web.reception import Reception as Reception

# Each name's module, read from the imports above, so that the API is listed once.
_HOMES = {name: module for module, name in re.findall(r"from (\S+) import (\w+) as", Path(__file__).read_text("utf-8"))}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
