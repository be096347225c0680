"""The commands and their options. It imports only the standard library, so that `--help` is quick."""

import argparse
import re
from collections.abc import Sequence
from typing import NoReturn

from . import export_arguments
from .headset import arguments as headset_arguments
from .ink import arguments as ink_arguments
from .links.arguments import add_links
from .motion import arguments as motion_arguments
from .options import FRAMES, QUALITIES, SHOWS, Size
from .text import plain
from .trainers import TRAINERS

_SOURCES = '"camera", a camera\'s index, a video file, or an http or rtsp address'


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {plain(message)}\nSee `{self.prog} --help`.\n")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = new_parser()
    given, rest = parser.parse_known_args(arguments)
    if given.command == "join" and given.avatar is None and rest and not rest[0].startswith("-"):
        given.avatar = rest.pop(0)  # argparse misses it if an option comes between it and the invite
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if given.command is None:
        given.run, given.usage = "home.command:home", parser.format_help()
    return given


def new_parser() -> argparse.ArgumentParser:
    summary = "Photoreal avatars, driven from a webcam. With no COMMAND, it opens the home screen."
    parser = _Parser(prog="visavis", description=summary)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    demo = command("demo", "run the whole loop on shipped input, with no camera or download")
    demo.add_argument("--headset", action="store_true", help="drive from simulated headset cameras, shown beside it")

    enroll = command("enroll", "make an avatar from a camera, a video, photos or a capture rig")
    enroll.set_defaults(run="guide.command:enroll")
    enroll.add_argument("source", nargs="+", metavar="SOURCE", help=f"{_SOURCES}; or photos, or a folder")
    enroll.add_argument("-o", "--out", required=True, metavar="FILE.avatar", help="a report goes to FILE.avatar.html")
    enroll.add_argument("--quality", choices=QUALITIES, default="default", help="best trains for longer")
    enroll.add_argument("--seconds", type=float, metavar="N", help="use the source's first N seconds")
    enroll.add_argument("--height", type=float, metavar="METRES", help="how tall you are (default: a guess)")
    enroll.add_argument("--force", action="store_true", help="replace an avatar that is already there")
    shown = enroll.add_mutually_exclusive_group()
    shown.add_argument("--headless", action="store_true", help="give a camera's prompts as text, with no window")
    shown.add_argument("--window", action="store_true", help="guide from a video too, playing it as the camera")

    drive = command("drive", "drive an avatar with a camera, a video or a stream")
    _add_driving(drive, '; "none"; or "xr", a headset\'s own face tracking')

    view = command("view", "show avatars and play recordings, side by side")
    view.add_argument("files", nargs="*", metavar="FILE", help="avatars, .rec, .bvh or ink files; with none, a board")

    host = command("host", "start a call, and print its invite")
    host.epilog = "With --headless and neither AVATAR nor --source, it only keeps the room, as on a server."
    join = command("join", "join a call")
    join.add_argument("invite", metavar="INVITE", help="the invite, a file that holds it, or - to read it from input")
    for name, calling in {"host": host, "join": join}.items():
        calling.set_defaults(run=f"call.commands:{name}")
        _add_driving(calling, '; or "demo", or "none"')
        _add_manner(calling)
    _add_hosting(host)

    export_arguments.add(commands)
    motion_arguments.add(commands)
    ink_arguments.add(commands)
    headset_arguments.add(commands)

    train = command("train", "train a shipped model again, or on your own data")
    train.add_argument("model", metavar="MODEL", choices=TRAINERS, help=", ".join(TRAINERS))
    train.add_argument("--data", required=True, metavar="DIR", help="what to learn from; see docs/training.md")
    train.add_argument("-o", "--out", default="weights", metavar="FOLDER", help="for --weights (default: weights)")
    train.add_argument("--minutes", type=float, metavar="N", help="how long to train (default: as the shipped model)")
    train.add_argument("--force", action="store_true", help="replace the same model in FOLDER")

    command("doctor", "check cameras, OpenGL, models and engines, and say how to mend each")
    for name, showing in {"demo": demo, "drive": drive, "view": view, "host": host, "join": join}.items():
        _add_shared_options(showing)
        add_links(showing, name)
    return parser


def _add_driving(parser: argparse.ArgumentParser, more_sources: str) -> None:
    add = parser.add_argument
    add("avatar", nargs="?", metavar="AVATAR", help="an .avatar, .vrm, .glb or .gltf, or a shipped one (default: lee)")
    add("--source", help=f"{_SOURCES}{more_sources} (default: camera, or xr with --xr)")
    add(
        "--tracker",
        choices=("litert", "exact", "mediapipe"),
        default="litert",
        help="litert runs MediaPipe's landmark network when the face changes, and exact on every frame; "
        "the mediapipe package reports usage to Google (default: litert)",
    )
    add("--no-body", dest="body", action="store_false", help="track only the face; the body rests")
    headset_arguments.add_cameras(parser)


def _add_manner(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("taking part").add_argument
    add("--name", help="what the others call you (default: the avatar's name)")
    add("--mute", dest="muted", action="store_true", help="start muted")
    add("--no-voice", dest="voice", action="store_false", help="neither send nor play any sound")
    add("--microphone", metavar="DEVICE", help="a number or part of a name, as `visavis doctor` lists them")
    add("--speakers", metavar="DEVICE", help="likewise")
    add("--stay-out", action="store_true", help="stay out of the others' recordings")
    add("--allow-recording", dest="notice_s", action="store_const", const=0.0, help="agree to them beforehand")
    add("--map-port", action="store_true", help="ask the home router, by UPnP, to forward the call's ports")


def _add_hosting(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("hosting").add_argument
    add("--invite-file", metavar="FILE", help="also save the invite, readable only by you")
    add("--address", help="the name or address that guests dial (default: this machine's on the LAN)")
    add("--port", type=int, help="the TCP port to listen on (default: 7460, or any if that is taken)")
    add("--stun", metavar="stun:HOST", help="a STUN server for everyone (default: none)")
    add("--turn", metavar="turn:HOST", help="a relay, with its secret in VISAVIS_TURN_SECRET (default: none)")
    add("--sfu", metavar="URL", help="run the room on Janus, whose WebSocket is at URL; needed for over 8 people")


def _add_shared_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--headless", action="store_true", help="open no window; outside a call, a file runs as fast as it can")
    add("--out", metavar="FILE", help="write what is drawn: .png (the last frame), .mp4, lossless .mkv, or .mov")
    add("--size", type=_size, metavar="WxH", help="the picture's size")
    add("--seconds", type=float, metavar="N", help="stop after N seconds by the source's own clock")
    add("--view", type=_view, default=0.0, metavar="source|DEGREES", help="draw from the source camera, or from a yaw")
    add("--show", choices=SHOWS, default=SHOWS[0], help="what to draw (default: avatar)")
    add("--frame", choices=FRAMES, default=FRAMES[0], help="how much of a person to show (default: what is tracked)")
    add("--mirror", action="store_true", help="flip left and right, as a mirror does")
    add("--record", metavar="FILE.rec", help="write a recording that `view` plays with no other file")
    add("--ink", metavar="FILE.ink", help="keep ink here, starting from what it holds (default: in your data folder)")
    add("--xr", action="store_true", help="show the scene in a headset, through OpenXR")
    add("--weights", metavar="FOLDER", help="use the motion, ink and headset models that `visavis train` wrote there")
    add("--stats", metavar="FILE", help="write frame counts and stage timings as JSON")


def _size(text: str) -> Size:
    if not (sides := re.fullmatch(r"([0-9]{1,9})[xX]([0-9]{1,9})", text)):
        raise argparse.ArgumentTypeError(f"{text} is not a size such as 640x480")
    return int(sides[1]), int(sides[2])


def _view(text: str) -> str | float:
    try:
        return text if text == "source" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} is neither 'source' nor an angle in degrees") from None
