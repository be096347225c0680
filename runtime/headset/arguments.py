"""The headset's part of the command line. It imports only the standard library until a command runs."""

import argparse
import os
from typing import TYPE_CHECKING

from ...scene.errors import VisavisError

if TYPE_CHECKING:
    from .input import Headset

_KINDS = "a camera's index, a board's address or serial port, or a video file"


def add(commands: "argparse._SubParsersAction") -> None:
    summary = "set up driving from a headset's cameras"
    headset = commands.add_parser("headset", help=summary, description=f"{summary.capitalize()}.")
    actions = headset.add_subparsers(required=True, metavar="ACTION")
    summary = "tune the headset encoder to an avatar, in under a minute"
    adapt = actions.add_parser("adapt", help=summary, description=f"{summary.capitalize()}.")
    adapt.add_argument("avatar", metavar="AVATAR", help="a file or a shipped avatar's name")
    adapt.add_argument("--weights", metavar="FOLDER", help="use what `visavis train headset` wrote there")
    adapt.set_defaults(run="headset.commands:adapt")


def add_cameras(parser: argparse.ArgumentParser) -> None:
    about = f"Any of the three, in place of --source: {_KINDS}. An ava-256 folder as --source gives all three."
    group = parser.add_argument_group("headset cameras", about)
    group.add_argument("--left-eye", metavar="SOURCE", help="the wearer's own left")
    group.add_argument("--right-eye", metavar="SOURCE")
    group.add_argument("--mouth", metavar="SOURCE")


def source_of(given: argparse.Namespace) -> "Headset | str | None":
    """What a `Drive` should read: the headset that the options name, or else `--source` as it is."""
    cameras = given.left_eye, given.right_eye, given.mouth
    folder = given.source if given.source and os.path.isdir(given.source) else None  # noqa: PTH112 (long names)
    if given.source in ("camera", "demo", "none"):
        folder = None
    if folder is None and cameras == (None, None, None):
        return given.source
    if folder is None and given.source not in (None, "camera"):
        raise VisavisError(f"--source {given.source}: give either this or the headset's cameras, not both")
    from .input import Headset

    return Headset(*cameras, recording=folder, weights=getattr(given, "weights", None))
