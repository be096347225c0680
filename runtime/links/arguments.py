"""How links are named, and their part of the command line. It imports only the standard library."""

import argparse
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from ...scene.errors import VisavisError

PORTS = {"livelink": 11111, "ifacialmocap": 49983, "vmc": 39539, "vrchat": 9000}
SOURCES, OUTPUTS = ("livelink", "ifacialmocap", "vmc"), ("camera", "vmc", "vrchat", "livelink")
_PLACE = re.compile(r"(?::?([0-9]+)|(?:\[([0-9A-Fa-f:.]+(?:%\w+)?)\]|([\w.-]+))(?::([0-9]+))?)?/?")


@dataclass(frozen=True, slots=True)
class Endpoint:
    """KIND[:HOST][:PORT], or camera[:DEVICE]."""

    kind: str
    host: str | None = None  # or a camera's device
    port: int = 0

    @staticmethod
    def named(text: str, kinds: Collection[str]) -> "Endpoint | None":
        """None if `text` starts with none of `kinds`."""
        kind, _, place = text.partition(":")
        if (kind := kind.lower()) not in kinds:
            return None
        if kind == "camera":
            return Endpoint(kind, place or None)
        if len(place) > 300 or not (found := _PLACE.fullmatch(place.removeprefix("//"))):
            raise VisavisError(
                f"{text}: not an address such as {kind}:192.168.1.20 or {kind}:192.168.1.20:{PORTS[kind]}"
            )
        if not 0 < (port := int(found[1] or found[4] or PORTS[kind])) < 2**16:
            raise VisavisError(f"{text}: a port is from 1 to 65535")
        return Endpoint(kind, found[2] or found[3], port)


def output_named(text: str) -> Endpoint:
    if not (endpoint := Endpoint.named(text, OUTPUTS)):
        raise VisavisError(f"send {text}: must start with one of {', '.join(OUTPUTS)}")
    return endpoint


def vmc_model_among(named: str | Path | None, files: Iterable[Path]) -> Path | None:
    """Both ends of VMC usually load the same VRM, so the avatar serves unless another is `named`."""
    return Path(named) if named else next((file for file in files if file.suffix.lower() == ".vrm"), None)


def add_links(parser: argparse.ArgumentParser, command: str) -> None:
    """For `demo`, `drive`, `view`, `host` and `join`."""
    sources = (
        "--source also takes livelink, ifacialmocap or vmc, a Live Link Face .csv, or a sound file. "
        "Each listens on this machine alone; for a phone, add its address, as in livelink:192.168.1.20."
    )
    add = parser.add_argument_group(
        "other programs", sources * (command in ("drive", "host", "join")) or None
    ).add_argument
    add(
        "--send",
        action="append",
        default=[],
        metavar="OUTPUT",
        help="camera, for Zoom, Meet and OBS; or vmc, vrchat or livelink, with :HOST and :PORT if need be; may repeat",
    )
    add("--background", metavar="COLOUR|PICTURE", help="such as green, 203040 or room.jpg; or transparent")
    add("--vmc-model", metavar="FILE.vrm", help="the VRM at the other end of VMC (default: the avatar, if it is one)")
    if command == "drive":
        add("--no-voice", dest="voice", action="store_false", help="use neither the microphone nor a file's sound")
        add("--microphone", metavar="DEVICE", help='"default", a number or a name; it moves unseen lips')
        add("--record-voice", action="store_true", help="put the microphone's sound in --record and --out")
    if command == "view":
        add("--no-voice", dest="voice", action="store_false", help="neither play nor write a recording's sound")
        add("--speakers", metavar="DEVICE", help="a number or part of a name, as `visavis doctor` lists them")
