"""Every command and option. It loads no numerical library, so that `--help` is quick."""

import argparse
import re
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from ...models.motion import BACKBONES, BEST
from ...scene.style import PARTS, TOP_COLOURS, TOPS
from ..options import FRAMES, LAYOUTS, QUALITIES, SHOWS, Size
from ..text import plain
from ..trainers import TRAINERS

LONGEST_LEAD_MS, LONGEST_CONTINUATION_S = 1000, 600
_SOURCES = '"camera", a camera\'s index, a video file, or an http or rtsp address'
_KINDS = "a camera's index, a board's address or serial port, or a video file"
_GLYPHS = "an ink file or a folder; with --data, also an alphabet or a character, such as Greek/character03"
_STYLE = "an ink file with a few printed words in the hand to imitate"
Commands = argparse._SubParsersAction


class _Parser(ArgumentParser):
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
        given.run, given.usage = "windows:home", parser.format_help()
    return given


def new_parser() -> ArgumentParser:
    summary = "Photoreal avatars, driven from a webcam. With no COMMAND, it opens the home screen."
    parser = _Parser(prog="visavis", description=summary)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    demo = _command(
        commands, "demo", "run the whole loop on shipped input, with no camera or download", "commands:demo"
    )
    demo.add_argument("--headset", action="store_true", help="drive from simulated headset cameras, shown beside it")

    enroll = _command(
        commands, "enroll", "make an avatar from a camera, a video, photos or a capture rig", "windows:enroll"
    )
    enroll.add_argument("source", nargs="+", metavar="SOURCE", help=f"{_SOURCES}; or photos, or a folder")
    enroll.add_argument("-o", "--out", required=True, metavar="FILE.avatar", help="a report goes to FILE.avatar.html")
    enroll.add_argument(
        "--quality", choices=QUALITIES, default="default", help="best fits hair and clothes to many frames"
    )
    enroll.add_argument("--seconds", type=float, metavar="N", help="use the source's first N seconds")
    enroll.add_argument("--height", type=float, metavar="METRES", help="how tall you are (default: a guess)")
    enroll.add_argument("--force", action="store_true", help="replace an avatar that is already there")
    enroll.add_argument("--part", choices=PARTS, help="film only this again, and keep the rest of --of")
    enroll.add_argument("--of", metavar="AVATAR", help="the avatar whose --part is filmed again")
    shown = enroll.add_mutually_exclusive_group()
    shown.add_argument("--headless", action="store_true", help="give a camera's prompts as text, with no window")
    shown.add_argument("--window", action="store_true", help="guide from a video too, playing it as the camera")

    _add_look(commands)

    drive = _command(commands, "drive", "drive an avatar with a camera, a video or a stream", "commands:drive")
    _add_driving(drive, '; "none"; or "xr", a headset\'s own face tracking')

    view = _command(commands, "view", "show avatars and play recordings, side by side", "commands:view")
    view.add_argument("files", nargs="*", metavar="FILE", help="avatars, .rec, .bvh or ink files; with none, a board")

    host = _command(commands, "host", "start a call, and print its link", "calls:host")
    host.epilog = "With --headless and neither AVATAR nor --source, it only keeps the room, as on a server."
    join = _command(commands, "join", "join a call", "calls:join")
    join.add_argument(
        "invite", metavar="INVITE", help="the link or invite, a file that holds it, or - for standard input"
    )
    for calling in (host, join):
        _add_driving(calling, '; or "demo", or "none"')
        _add_manner(calling)
    _add_hosting(host)

    summary = "convert an avatar, a recording or ink; OUT's suffix picks the format"
    export = _command(commands, "export", summary, "commands:export")
    export.add_argument("file", metavar="FILE", help="an avatar, a .rec, or ink (.ink, .inkml, .svg, .ndjson, .tilt)")
    formats = "avatar: .glb, .vrm; recording: .glb, .bvh, .csv, .mp4, .mkv, .mov; ink: .ink, .inkml, .svg, .png, .glb"
    export.add_argument("-o", "--out", required=True, metavar="OUT", help=formats)

    _add_motion(commands)
    _add_ink(commands)

    headset = _command(commands, "headset", "set up driving from a headset's cameras")
    actions = headset.add_subparsers(required=True, metavar="ACTION")
    adapt = _command(actions, "adapt", "tune the headset encoder to an avatar, in under a minute", "commands:adapt")
    adapt.add_argument("avatar", metavar="AVATAR", help="a file or a shipped avatar's name")
    adapt.add_argument("--weights", metavar="FOLDER", help="use what `visavis train headset` wrote there")

    train = _command(commands, "train", "train a shipped model again, or on your own data", "commands:train")
    train.add_argument("model", metavar="MODEL", choices=TRAINERS, help=", ".join(TRAINERS))
    train.add_argument("--data", required=True, metavar="DIR", help="what to learn from; see docs/models.md")
    train.add_argument("-o", "--out", default="weights", metavar="FOLDER", help="for --weights (default: weights)")
    train.add_argument("--minutes", type=float, metavar="N", help="how long to train (default: as the shipped model)")
    train.add_argument("--model", dest="backbone", choices=BACKBONES, help="for motion (default: the best for MODEL)")
    train.add_argument("--force", action="store_true", help="replace the same model in FOLDER")

    _command(commands, "doctor", "check cameras, OpenGL, models and engines, and say how to mend each", "doctor:doctor")
    for name, showing in {"demo": demo, "drive": drive, "view": view, "host": host, "join": join}.items():
        _add_shared_options(showing)
        _add_other_programs(showing, name)
    return parser


def _command(commands: Commands, name: str, summary: str, run: str | None = None) -> ArgumentParser:
    """Add a subcommand. `run` names its function in this folder as "module:function"."""
    parser: ArgumentParser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.set_defaults(run=run)
    return parser


def _add_look(commands: Commands) -> None:
    summary = "set an avatar's brightness, warmth and top; with no option, list them and its weak parts"
    add, unset = _command(commands, "look", summary, "commands:look").add_argument, argparse.SUPPRESS
    add("avatar", metavar="AVATAR", help="an .avatar, or a shipped one's name")
    add("--brightness", type=float, default=unset, metavar="N", help="from -1 to 1")
    add("--warmth", type=float, default=unset, metavar="N", help="from -1 to 1")
    add("--even", action=argparse.BooleanOptionalAction, default=unset, help="even out the room's colour cast")
    add("--top", choices=TOPS, default=unset, help="the filmed top, or a plain sweater over it")
    add("--colour", default=unset, help=f"the top's: own, {', '.join(TOP_COLOURS)}, or a CSS colour")
    add("--reset", action="store_true", help="first go back to the look that enrolment gave")
    add("-o", "--out", metavar="FILE.avatar", help="write a copy (default: change AVATAR)")


def _add_driving(parser: ArgumentParser, more_sources: str) -> None:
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
    about = f"Any of the three, in place of --source: {_KINDS}. An ava-256 folder as --source gives all three."
    group = parser.add_argument_group("headset cameras", about)
    group.add_argument("--left-eye", metavar="SOURCE", help="the wearer's own left")
    group.add_argument("--right-eye", metavar="SOURCE")
    group.add_argument("--mouth", metavar="SOURCE")


def _add_manner(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("taking part").add_argument
    add("--name", help="what the others call you (default: the avatar's name)")
    add("--present", metavar="FILE|screen", help="share a picture, a PDF, a glTF model, screen, or screen+sound")
    add("--layout", choices=LAYOUTS, default=LAYOUTS[0], help="how the others are shown (default: gallery)")
    add("--no-camera", dest="camera", action="store_false", help="start with the camera off")
    add("--mute", dest="muted", action="store_true", help="start muted")
    add("--no-voice", dest="voice", action="store_false", help="neither send nor play any sound")
    add("--microphone", metavar="DEVICE", help="a number or part of a name, as `visavis doctor` lists them")
    add("--speakers", metavar="DEVICE", help="likewise")
    add("--stay-out", action="store_true", help="stay out of the others' recordings")
    add("--allow-recording", dest="notice_s", action="store_const", const=0.0, help="agree to them beforehand")
    add("--model", choices=BACKBONES, help=f"what predicts the others' bodies (default: {BEST['prediction']})")
    add("--map-port", action="store_true", help="ask the home router, by UPnP, to forward the call's ports")


def _add_hosting(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("hosting").add_argument
    add("--invite-file", metavar="FILE", help="also save the invite, readable only by you")
    add("--link-file", metavar="FILE", help="likewise the link, which browsers open too")
    add("--public-url", metavar="URL", help="the HTTPS address of a reverse proxy in front of this host")
    add("--tunnel", action="store_true", help="get such an address by running your cloudflared")
    add("--room", metavar="FILE", help="keep the invite and the board here, for next time or a restart")
    add("--waiting-room", action="store_true", help="hold guests until you admit them")
    add("--browser-guests", type=int, metavar="N", help="how many may join from a browser (default: one a core)")
    add("--address", help="the name or address that guests dial (default: this machine's on the LAN)")
    add("--port", type=int, help="the TCP and UDP port to listen on (default: 7460, or any if that is taken)")
    add("--direct", action="store_true", help="link guests directly, which shows them each other's addresses")
    add("--stun", metavar="stun:HOST", help="a STUN server for everyone (default: none)")
    add("--turn", metavar="turn:HOST", help="a relay, with its secret in VISAVIS_TURN_SECRET (default: none)")
    add("--sfu", metavar="URL", help="run the room on Janus, whose WebSocket is at URL; needed for over 8 people")


def _add_shared_options(parser: ArgumentParser) -> None:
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


def _add_other_programs(parser: ArgumentParser, command: str) -> None:
    """Add the options that connect `command` to other programs and devices."""
    sources = (
        "--source also takes livelink, ifacialmocap or vmc, a Live Link Face .csv, or a sound file. "
        "Each listens on this machine alone; for a phone, add its address, as in livelink:192.168.1.20."
    )
    add = parser.add_argument_group("other programs", None if command in ("demo", "view") else sources).add_argument
    outputs = "camera, for Zoom, Meet and OBS; or vmc, vrchat or livelink, with :HOST and :PORT if need be; may repeat"
    add("--send", action="append", default=[], metavar="OUTPUT", help=outputs)
    add("--background", metavar="COLOUR|PICTURE", help="such as green, 203040 or room.jpg; or transparent")
    add("--vmc-model", metavar="FILE.vrm", help="the VRM at the other end of VMC (default: the avatar, if it is one)")
    if command == "drive":
        add("--no-voice", dest="voice", action="store_false", help="use neither the microphone nor a file's sound")
        add("--microphone", metavar="DEVICE", help='"default", a number or a name; it moves unseen lips')
        add("--record-voice", action="store_true", help="put the microphone's sound in --record and --out")
    if command == "view":
        add("--no-voice", dest="voice", action="store_false", help="neither play nor write a recording's sound")
        add("--speakers", metavar="DEVICE", help="a number or part of a name, as `visavis doctor` lists them")


def _add_motion(commands: Commands) -> None:
    motion = _command(commands, "motion", "predict, continue or complete the motion in a BVH file")
    tasks = motion.add_subparsers(required=True, metavar="TASK")

    def task(name: str, function: str, job: str, summary: str) -> ArgumentParser:
        own = _command(tasks, name, summary, f"motion:{function}")
        own.add_argument("file", type=Path, metavar="IN.bvh", help="a humanoid on any skeleton, which OUT keeps")
        own.add_argument("-o", "--out", type=Path, required=True, metavar="OUT.bvh")
        own.add_argument("--weights", type=Path, metavar="FOLDER", help="from `visavis train` (default: the shipped)")
        own.add_argument("--model", choices=BACKBONES, help=f"the backbone (default: as trained, or {BEST[job]})")
        return own

    add = task("predict", "predict", "prediction", "predict each frame from the frames up to MS before it").add_argument
    add("--lead", type=float, default=100, metavar="MS", help=f"up to {LONGEST_LEAD_MS} (default: 100)")
    add = task("continue", "carry_on", "continuation", "write the frames, and then how they might go on").add_argument
    add("--seconds", type=float, default=5, metavar="N", help=f"up to {LONGEST_CONTINUATION_S} (default: 5)")
    task("complete", "complete", "completion", "make the whole body from the file's head and hands alone")


def _add_ink(commands: Commands) -> None:
    summary = "write, read and edit handwriting; complete, trace and map drawings"
    actions = _command(commands, "ink", summary).add_subparsers(required=True, metavar="ACTION")

    def action(name: str, summary: str) -> ArgumentParser:
        return _command(actions, name, summary, f"ink:{name}")

    write = action("write", "turn text into handwriting")
    write.add_argument("text", metavar="TEXT", help="Latin-1 text, or - to read it from input")
    write.add_argument("--joined", action="store_true", help="with no --style, write joined up")
    write.add_argument("--style", type=Path, metavar="FILE", help=_STYLE)
    write.add_argument("--columns", type=_count, default=40, metavar="N", help="wrap at N characters (default: 40)")
    read = action("read", "print the text of handwriting")
    read.add_argument("--confidence", action="store_true", help="print a word a line, with the chance that it is right")
    edit = action("edit", "change a word and keep the style, or change the style and keep the words")
    edit.add_argument(
        "--replace", nargs=2, action="append", default=[], metavar=("OLD", "NEW"), help="whole words; may be repeated"
    )
    edit.add_argument("--style", type=Path, metavar="FILE", help=_STYLE)
    edit.add_argument("--text", help="what FILE says, so that --style can write its words afresh (default: its label)")
    beautify = action("beautify", "neaten handwriting, and keep the ink of doubtful words")

    for parser in (read, edit, beautify):
        parser.add_argument("file", type=Path, metavar="FILE", help="an ink file")
    for parser in (write, edit, beautify):
        parser.add_argument("-o", "--out", type=Path, required=True, help="its suffix picks the format")
        about = argparse.SUPPRESS if parser is beautify else "for any glyphs that are written anew"
        parser.add_argument("--seed", type=_count, default=0, metavar="N", help=about)
    for parser in (write, read, edit, beautify):
        parser.add_argument("--weights", type=Path, metavar="FOLDER", help="what `visavis train handwriting` wrote")
    _add_sketching(actions)


def _add_sketching(commands: Commands) -> None:
    def command(name: str, module: str, summary: str, out: str = "the ink file or .png to write") -> Callable:
        parser = _command(commands, name, summary, f"{module}:{name}{'_glyphs' * (name == 'map')}")
        parser.add_argument("-o", "--out", type=Path, required=name != "similar", metavar="OUT", help=out)
        parser.add_argument("--weights", type=Path, metavar="FOLDER", help="use what `visavis train` wrote there")
        if module == "glyphs":
            parser.add_argument("--data", type=Path, metavar="DIR", help="Omniglot, or a folder of ink files")
        if name in ("complete", "sample", "map"):
            parser.add_argument("--seed", type=_from(0, 2**32 - 1), default=0, metavar="N", help="for another result")
        return parser.add_argument

    option = command("complete", "ink", "finish a drawing or a diagram")
    option("file", type=Path, metavar="FILE")
    option("--strokes", type=_from(1, 100), metavar="N", help="add N strokes (default: until it looks finished)")

    command("tidy", "ink", "take the wobble out of every stroke")("file", type=Path, metavar="FILE")

    option = command("trace", "ink", "turn a picture of a glyph or a sketch into strokes")
    option("picture", type=Path, metavar="PICTURE", help="a scan, a photograph or a screenshot")

    option = command("sample", "glyphs", "invent glyphs")
    option("--like", metavar="GLYPH", help=f"vary this glyph: {_GLYPHS}")
    option("--count", type=_from(1, 1000), default=40, metavar="N", help="(default: 40)")
    option("--temperature", type=_from(0.0, 2.0), default=0.3, metavar="T", help="higher is wilder (default: 0.3)")

    option = command("interpolate", "glyphs", "draw the glyphs that lie between others")
    option("glyphs", nargs="+", metavar="GLYPH", help=_GLYPHS)
    option("--steps", type=_from(2, 100), default=10, metavar="N", help="glyphs in each row (default: 10)")

    option = command("similar", "glyphs", "list the glyphs most like one", "also draw them there")
    option("glyph", metavar="GLYPH", help=_GLYPHS)
    option("among", nargs="*", metavar="AMONG", help="where to look (default: all of --data)")
    option("--count", type=_from(1, 1000), default=9, metavar="N", help="(default: 9)")

    option = command("map", "glyphs", "draw t-SNE maps of characters and of strokes", "the .png to write")
    option("glyphs", nargs="*", metavar="GLYPHS", help=f"{_GLYPHS} (default: five alphabets of --data)")

    option = command("redraw", "glyphs", "redraw characters with another alphabet's strokes")
    option("glyphs", nargs="+", metavar="GLYPHS", help=_GLYPHS)
    option("--with", dest="alphabet", required=True, metavar="ALPHABET", help="whose strokes to use, named likewise")


def _from(least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := type(least)(text)) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return value

    return number


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number")
    return int(text)


def _size(text: str) -> Size:
    if not (sides := re.fullmatch(r"([0-9]{1,9})[xX]([0-9]{1,9})", text)):
        raise argparse.ArgumentTypeError(f"{text} is not a size such as 640x480")
    return int(sides[1]), int(sides[2])


def _view(text: str) -> str | float:
    try:
        return text if text == "source" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} is neither 'source' nor an angle in degrees") from None
