"""The invite (where the host is, the secret, and the host's fingerprint), and what hosts and guests may choose."""

import base64
import codecs
import os
import re
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import segno

from ...scene.errors import VisavisError, refusing
from ...scene.storage.files import PRIVATE, write_file

SECRET_BYTES = 18
ADDRESS = r"[A-Za-z0-9](?:[A-Za-z0-9.-]{0,251}[A-Za-z0-9])?|[0-9A-Fa-f]{0,4}:[0-9A-Fa-f:.]{1,44}"
_PORT, _KEYS = "([0-9]{1,5})", "([a-z2-7]{80})"
_ORIGIN = rf"https://(?:\[([0-9A-Fa-f:.]{{2,45}})\]|(?!.*:.*:)({ADDRESS}))(?::{_PORT})?/?"
_FORM = re.compile(rf"visavis://\[?({ADDRESS})\]?:{_PORT}/{_KEYS}")
_BREAK = r"[\s>=\u00ad\u200b]"  # what mail and chat programs put into a long word
_PASTED = re.compile(
    rf"(?:[Hh](ttps://[^/\s#?\\]+)/?(?:\?[^/\s#]*)?\\?#|(visavis://[^/\s]+/))((?:{_BREAK}*[a-z2-7]){{80}})(?![^\W_])"
)
_LIKE_A_LINK = re.compile("visavis:|https:|[a-z2-7]{40}|[A-Z2-7]{40}")
_HTTPS_PORT = 443
_DAMAGED_LINK = "the link is cut short or damaged\nIt has the form https://ADDRESS/#80-letters. In a shell, quote it."
_LONGEST = 4096
USUAL_PORT = 7460
_SERVER = rf"(?:{ADDRESS})(?::[0-9]{{1,5}})?"


@dataclass(frozen=True, slots=True)
class Invite:
    """Where a room is and how to enter it. `str` gives the text to send; `repr` hides the secret from logs."""

    address: str
    port: int
    secret: bytes = field(repr=False)
    fingerprint: bytes = field(repr=False)  # SHA-256 of the host's certificate

    @property
    def place(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"

    @property
    def keys(self) -> str:
        """The secret and the fingerprint in letters and digits only, which no shell or chat program alters."""
        return base64.b32encode(self.secret + self.fingerprint).decode().lower()

    def __str__(self) -> str:
        return f"visavis://{self.place}/{self.keys}"

    @staticmethod
    def parse(text: str) -> "Invite":
        """An invite, or a link, from its text."""
        if "visavis:" not in (text := text.strip()).partition("//")[0]:
            origin, _, fragment = text.partition("#")
            with refusing(_DAMAGED_LINK, ValueError):
                return RoomLink(*public_place(origin), *read_keys(fragment))
        parts = _FORM.fullmatch(text)
        if not parts or not 0 < int(parts[2]) < 2**16:
            raise VisavisError("the invite is cut short or damaged\nIt has the form visavis://ADDRESS:PORT/80-letters.")
        return Invite(parts[1], int(parts[2]), *read_keys(parts[3]))

    @staticmethod
    def find(text: str) -> "Invite":
        """The first invite or link in a message, which may have quoted, wrapped or percent-encoded it."""
        if not (found := _PASTED.search(unquote(text))):
            return Invite.parse(text)
        return Invite.parse((found[2] or f"h{found[1]}#") + re.sub(_BREAK, "", found[3]))

    @staticmethod
    def read(given: "Invite | str | Path") -> "Invite":
        """An invite or a link from its text, from a file, or with "-" from standard input."""
        if isinstance(given, Invite):
            return given
        if given == "-":
            return Invite.find(sys.stdin.buffer.readline(_LONGEST).decode(errors="replace"))
        if isinstance(given, str) and not os.path.exists(given) and _LIKE_A_LINK.search(given):  # noqa: PTH110
            return Invite.find(given)  # never echoed as a file's name, since it may hold the secret
        failure = f"{given}: not an invite, nor a file that can be read"
        with refusing(failure, OSError, with_cause=True), Path(given).open("rb") as file:
            data = file.read(_LONGEST)
        wide = data.startswith(codecs.BOM_UTF16_LE)  # as Notepad and PowerShell may save it
        return Invite.find(data.decode("utf-16" if wide else "utf-8", "replace"))

    def save(self, path: Path) -> None:
        """Write a file that only its owner can read."""
        write_file(path, f"{self}\n".encode(), PRIVATE)


@dataclass(frozen=True, slots=True)
class RoomLink(Invite):
    """An invite that browsers open too. Its keys are in the fragment, which is in no request and so reaches no log."""

    @property
    def origin(self) -> str:
        return f"https://{self.place}".removesuffix(f":{_HTTPS_PORT}")

    def __str__(self) -> str:
        return f"{self.origin}/#{self.keys}"

    def qr_code(self) -> list[bytes]:
        """Its rows, with the margin that readers need. 1 is dark."""
        return [bytes(row) for row in segno.make_qr(str(self)).matrix_iter()]


def read_keys(text: str) -> tuple[bytes, bytes]:
    """The secret and the fingerprint in `Invite.keys`. Raises ValueError."""
    if not re.fullmatch(_KEYS, text):
        raise ValueError
    keys = base64.b32decode(text.upper())
    return keys[:SECRET_BYTES], keys[SECRET_BYTES:]


def public_place(url: str) -> tuple[str, int]:
    """The address and the port in https://HOST[:PORT]. Raises ValueError."""
    if not (parts := re.fullmatch(_ORIGIN, url)) or not 0 < (port := int(parts[3] or _HTTPS_PORT)) < 2**16:
        raise ValueError
    return parts[1] or parts[2], port


def _secret(variable: str) -> Any:
    """A dataclass field that reads its default from the environment, since other users can read a command line."""
    return field(default_factory=partial(os.environ.get, variable), repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Hosting:
    address: str | None = None  # for the invite; by default this machine's on its LAN
    port: int | None = None  # by default the usual one, or any if that is taken
    invite_file: str | Path | None = None
    link_file: str | Path | None = None
    public_url: str | None = None  # of a reverse proxy in front of the host
    tunnel: bool = False  # run cloudflared, which gives such an address
    room: str | Path | None = None  # a file that keeps the invite and the ink
    waiting_room: bool = False
    browser_guests: int | None = None  # at most; by default one for each core
    direct: bool = False  # guests link to each other directly, and so see each other's addresses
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
        if self.public_url is not None:
            if self.tunnel:
                raise VisavisError("--tunnel makes an address of its own, so leave --public-url out")
            with refusing("--public-url: must be https://HOST[:PORT], with no path", ValueError):
                public_place(self.public_url)
        if (self.browser_guests or 0) < 0:
            raise VisavisError(f"--browser-guests {self.browser_guests}: must be 0 or more")
        if self.port is not None and not 0 <= self.port < 2**16:
            raise VisavisError(f"--port {self.port}: must be from 0 to 65535")
        if self.turn and not (self.turn_secret or re.fullmatch(r"[^:]{1,200}:.{1,200}", self.turn_login or "")):
            raise VisavisError("--turn: set VISAVIS_TURN_SECRET, or VISAVIS_TURN_LOGIN=USER:PASSWORD")

    @property
    def proxied(self) -> bool:
        return bool(self.public_url or self.tunnel)


@dataclass(frozen=True, slots=True, kw_only=True)
class Manner:
    """A participant's choices: name, devices and consent to recording."""

    name: str | None = None  # by default the avatar's
    voice: bool = True  # False neither sends nor plays any
    muted: bool = False
    camera: bool = True  # False leaves the source unopened until `Call.camera_on` is set
    microphone: str | None = None  # a device's number or part of its name; by default the system's
    speakers: str | None = None
    present: str | Path | None = None  # a picture, a PDF, a glTF model or "screen", shared on entering
    stay_out: bool = False  # of everyone's recordings
    notice_s: float | None = None  # until someone who starts to record may; by default, 10 s of being told
    map_port: bool = False
    model: str | None = None  # the backbone that predicts the others' bodies: "rnn" or "transformer"
