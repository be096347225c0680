"""The loop, its outputs, the command line and the Python API. docs/api.md describes the names below.

Each is imported on first use, so that `--help` loads no numerical library and only `enroll` and `train` load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..scene.errors import VisavisError as VisavisError
    from .call.call import Call as Call
    from .call.host import Host as Host
    from .call.invite import Invite as Invite
    from .call.settings import Hosting as Hosting
    from .call.settings import Manner as Manner
    from .driving import Drive as Drive
    from .enrolment import enroll as enroll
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
    "Call": ".call.call",
    "Drive": ".driving",
    "Host": ".call.host",
    "Hosting": ".call.settings",
    "Invite": ".call.invite",
    "Manner": ".call.settings",
    "Moment": ".moment",
    "Options": ".options",
    "Playback": ".playback",
    "Stage": ".stage",
    "View": ".options",
    "VisavisError": "..scene.errors",
    "enroll": ".enrolment",
    "open_avatar": ".library",
    "run": ".session",
    "shipped_avatars": ".library",
    "train": ".trainers",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
