"""The arguments of `visavis ink`."""

import argparse
from pathlib import Path
from typing import Any

from . import sketch_arguments

_STYLE = "an ink file with a few printed words in the hand to imitate"


def add(commands: Any) -> None:
    summary = "write, read and edit handwriting; complete, trace and map drawings"
    ink = commands.add_parser("ink", help=summary, description=f"{summary.capitalize()}.")
    actions = ink.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        parser: argparse.ArgumentParser = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        parser.set_defaults(run=f"ink.handwriting_commands:{name}")
        return parser

    write = action("write", "turn text into handwriting")
    write.add_argument("text", metavar="TEXT", help="printable ASCII, or - to read it from input")
    write.add_argument("--style", type=Path, metavar="FILE", help=_STYLE)
    write.add_argument("--columns", type=_count, default=40, metavar="N", help="wrap at N characters (default: 40)")
    read = action("read", "print the text of handwriting")
    edit = action("edit", "change a word and keep the style, or change the style and keep the words")
    edit.add_argument(
        "--replace", nargs=2, action="append", default=[], metavar=("OLD", "NEW"), help="whole words; may be repeated"
    )
    edit.add_argument("--style", type=Path, metavar="FILE", help=_STYLE)
    edit.add_argument("--text", help="what FILE says, so that --style can write its words afresh (default: its label)")
    beautify = action("beautify", "make handwriting level, smooth and even")

    for parser in (read, edit, beautify):
        parser.add_argument("file", type=Path, metavar="FILE", help="an ink file")
    for parser in (write, edit, beautify):
        parser.add_argument("-o", "--out", type=Path, required=True, help="its suffix picks the format")
    for parser in (write, edit):
        parser.add_argument("--seed", type=_count, default=0, metavar="N", help="another number gives other glyphs")
    for parser in (write, read, edit, beautify):
        parser.add_argument("--weights", type=Path, metavar="FOLDER", help="what `visavis train handwriting` wrote")
    sketch_arguments.add(actions)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number")
    return int(text)
