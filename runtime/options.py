"""What to show and what to write. Both values check themselves, for the command line and the API alike."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..scene.errors import VisavisError

SHOWS = ("avatar", "wireframe", "texture")
QUALITIES = ("default", "best")
FRAMES = ("auto", "head", "upper", "whole")
LAYOUTS = ("gallery", "speaker", "table")
TRANSPARENT = "transparent"
MIN_SIDE, MAX_SIDE = 16, 8192
MIN_ZOOM, MAX_ZOOM = 0.25, 8.0
MAX_SECONDS = 4_000_000  # a packet's clock wraps soon after

Size = tuple[int, int]
PORTS = {"livelink": 11111, "ifacialmocap": 49983, "vmc": 39539, "vrchat": 9000}
SOURCES, OUTPUTS = ("livelink", "ifacialmocap", "vmc"), ("camera", "vmc", "vrchat", "livelink")
_PLACE = re.compile(r"(?::?([0-9]+)|(?:\[([0-9A-Fa-f:.]+(?:%\w+)?)\]|([\w.-]+))(?::([0-9]+))?)?/?")


@dataclass(frozen=True, slots=True)
class View:
    """The camera and style of the picture: angles, zoom, framing, mirroring and background."""

    source: bool = False  # through the source camera, which ignores yaw, pitch and zoom
    yaw_deg: float = 0.0  # positive toward the person's own left
    pitch_deg: float = 0.0  # positive from above
    zoom: float = 1.0
    mirror: bool = False
    show: str = "avatar"
    frame: str = "auto"  # head and shoulders, opening out while a body is tracked
    background: str | None = None  # a colour, a picture's file, or TRANSPARENT; a call's room keeps its own
    layout: str = "gallery"  # of a call

    def __post_init__(self) -> None:
        for angle in (self.yaw_deg, self.pitch_deg):
            if not abs(angle) <= 360:
                raise VisavisError(f"view {angle:g}: an angle is from -360 to 360 degrees")
        if not MIN_ZOOM <= self.zoom <= MAX_ZOOM:
            raise VisavisError(f"zoom {self.zoom:g}: must be from {MIN_ZOOM:g} to {MAX_ZOOM:g}")
        for name, choices in (("show", SHOWS), ("frame", FRAMES), ("layout", LAYOUTS)):
            if getattr(self, name) not in choices:
                raise VisavisError(f"{name} {getattr(self, name)}: must be one of {', '.join(choices)}")

    @property
    def tiled(self) -> bool:
        """Whether a call, too, is shown as plain pictures side by side, whatever its `layout`."""
        return self.source or self.show == "texture"


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """The options that `demo`, `drive`, `view`, `host` and `join` share."""

    headless: bool = False
    xr: bool = False
    ink: str | Path | None = None
    out: str | Path | None = None
    record: str | Path | None = None
    stats: str | Path | None = None
    size: Size | None = None
    seconds: float | None = None
    view: View = field(default_factory=View)
    send: Sequence[str] = ()  # such as "camera" and "vmc:192.168.1.20"
    vmc_model: str | Path | None = None
    voice: bool = True  # False neither plays a recording's sound nor writes any
    speakers: str | None = None  # for a recording: a device's number or part of its name

    def __post_init__(self) -> None:
        if self.size is not None and not all(MIN_SIDE <= side <= MAX_SIDE for side in self.size):
            raise VisavisError(f"size {self.size[0]}x{self.size[1]}: each side must be from {MIN_SIDE} to {MAX_SIDE}")
        check_seconds(self.seconds)
        object.__setattr__(self, "send", (self.send,) if isinstance(self.send, str) else tuple(self.send))
        for output in self.send:
            output_named(output)

    @property
    def watched(self) -> bool:
        """Whether the user sees it, in a window or a headset."""
        return self.xr or not self.headless

    @property
    def files(self) -> list[Path]:
        """The files that a run writes from its start to its end."""
        return [Path(name) for name in (self.out, self.record, self.stats) if name is not None]

    @property
    def destinations(self) -> list[Path]:
        """All that a run writes: its `files`, and the ink."""
        return [*self.files, *([] if self.ink is None else [Path(self.ink)])]

    @property
    def records(self) -> bool:
        """Whether any of them holds people, so that the others in a call must be told."""
        return self.out is not None or self.record is not None

    @property
    def draws(self) -> bool:
        """Whether anything wants pictures."""
        filmed = any(output_named(output).kind == "camera" for output in self.send)
        return bool(filmed or self.out or self.watched)

    @property
    def single_pass(self) -> bool:
        """Whether the run ends with its file. A window that is only watched starts the file again."""
        return self.headless or bool(self.files) or self.seconds is not None


def check_seconds(seconds: float | None) -> None:
    if seconds is not None and not (math.isfinite(seconds) and 0.001 <= seconds <= MAX_SECONDS):
        raise VisavisError(f"seconds {seconds:g}: must be from 0.001 to {MAX_SECONDS:,}")


@dataclass(frozen=True, slots=True)
class Address:
    """Another program's place, as `--source` and `--send` spell it: KIND[:HOST][:PORT], or camera[:DEVICE]."""

    kind: str
    host: str | None = None  # or a camera's device
    port: int = 0

    @staticmethod
    def named(text: str, kinds: Collection[str]) -> "Address | None":
        """Parse `text`, or return None if it starts with none of `kinds`."""
        kind, _, place = text.partition(":")
        if (kind := kind.lower()) not in kinds:
            return None
        if kind == "camera":
            return Address(kind, place or None)
        if len(place) > 300 or not (found := _PLACE.fullmatch(place.removeprefix("//"))):
            raise VisavisError(
                f"{text}: not an address such as {kind}:192.168.1.20 or {kind}:192.168.1.20:{PORTS[kind]}"
            )
        if not 0 < (port := int(found[1] or found[4] or PORTS[kind])) < 2**16:
            raise VisavisError(f"{text}: a port is from 1 to 65535")
        return Address(kind, found[2] or found[3], port)


def output_named(text: str) -> Address:
    if not (endpoint := Address.named(text, OUTPUTS)):
        raise VisavisError(f"send {text}: must start with one of {', '.join(OUTPUTS)}")
    return endpoint


def vmc_model_among(named: str | Path | None, files: Iterable[Path]) -> Path | None:
    """The VRM at the other end of VMC: the one `named`, or else the avatar's file if that is a VRM."""
    return Path(named) if named else next((file for file in files if file.suffix.lower() == ".vrm"), None)
