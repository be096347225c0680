"""What a host and a participant may choose. Both values check themselves, for the command line and the API alike."""

import os
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ...scene.errors import VisavisError
from .invite import ADDRESS

USUAL_PORT = 7460
_SERVER = rf"(?:{ADDRESS})(?::[0-9]{{1,5}})?"


def _secret(variable: str) -> Any:
    """From the environment, since other users can read a command line."""
    return field(default_factory=partial(os.environ.get, variable), repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Hosting:
    address: str | None = None  # for the invite; by default this machine's on its LAN
    port: int | None = None  # by default the usual one, or any if that is taken
    invite_file: str | Path | None = None
    map_port: bool = False
    stun: str | None = None
    turn: str | None = None
    sfu: str | None = None
    turn_secret: str | None = _secret("VISAVIS_TURN_SECRET")
    turn_login: str | None = _secret("VISAVIS_TURN_LOGIN")  # USER:PASSWORD, for a server with no shared secret
    janus_secret: str | None = _secret("VISAVIS_JANUS_SECRET")

    def __post_init__(self) -> None:
        forms = {
            "address": (ADDRESS, "a host name or an IP address, with no port"),
            "stun": (rf"stun:{_SERVER}", "stun:HOST[:PORT]"),
            "turn": (
                rf"turn:{_SERVER}(\?transport=(udp|tcp))?|turns:{_SERVER}",
                "turn:HOST[:PORT] or turns:HOST[:PORT]",
            ),
            "sfu": (r"wss?://[^\s@]+", "the WebSocket address of Janus, such as ws://127.0.0.1:8188"),
        }
        for name, (form, wanted) in forms.items():
            if (value := getattr(self, name)) is not None and not re.fullmatch(form, value):
                raise VisavisError(f"--{name}: must be {wanted}")  # the value could hold a password
        if self.port is not None and not 0 <= self.port < 2**16:
            raise VisavisError(f"--port {self.port}: must be from 0 to 65535")
        if self.turn and not (self.turn_secret or re.fullmatch(r"[^:]{1,200}:.{1,200}", self.turn_login or "")):
            raise VisavisError("--turn: set VISAVIS_TURN_SECRET, or VISAVIS_TURN_LOGIN=USER:PASSWORD")


@dataclass(frozen=True, slots=True, kw_only=True)
class Manner:
    """How one takes part."""

    name: str | None = None  # by default the avatar's
    voice: bool = True  # False neither sends nor plays any
    muted: bool = False
    microphone: str | None = None  # a device's number or part of its name; by default the system's
    speakers: str | None = None
    stay_out: bool = False  # of everyone's recordings
    notice_s: float | None = None  # until someone who starts to record may; by default, 10 s of being told
    map_port: bool = False
