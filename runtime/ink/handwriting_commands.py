"""`visavis ink write`, `read`, `edit` and `beautify`."""

import re
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

from ...models.ink.handwriting import Handwriting
from ...models.ink.typesetting import MOST_CHARACTERS
from ...models.ink.writer import Style
from ...scene.errors import VisavisError
from ...scene.ink.files import load_ink
from ...scene.ink.plane import Plane
from ...scene.ink.stroke import PIXEL_M, Ink, Label
from .checks import about, check_out
from .saving import save_ink
from .writing import edited, writing_in

_CAPITAL_M, _PEN_M = 40 * PIXEL_M, 2.6 * PIXEL_M


def write(given: Namespace) -> int:
    check_out(given.out, given.style)
    text = _typed() if given.text == "-" else given.text
    hand = Handwriting(given.weights)
    lines = hand.write(text, _style(hand, given.style), columns=given.columns, seed=given.seed)
    if not lines:
        raise VisavisError("the text is empty")
    strokes = Plane().lift([line * _CAPITAL_M for line in lines], width_m=_PEN_M)
    save_ink(Ink(strokes, [Label(text.strip(), tuple(range(len(strokes))))]), given.out)
    return 0


def read(given: Namespace) -> int:
    ink, hand = load_ink(given.file), Handwriting(given.weights)
    with about(given.file):
        drawing = writing_in(ink.strokes)
        if ink.strokes and not drawing:
            raise VisavisError("it holds only filled shapes, and reading needs the paths of a pen")
        if text := hand.read(drawing):
            print(text)
    return 0


def edit(given: Namespace) -> int:
    if not (given.replace or given.style):
        raise VisavisError("nothing to change: give --replace OLD NEW, --style FILE, or both")
    check_out(given.out, given.file, given.style)
    ink, hand = load_ink(given.file), Handwriting(given.weights)
    style = _style(hand, given.style)
    text = given.text or max((label.text for label in ink.labels), key=len, default="")
    with about(given.file):
        for old, new in given.replace:
            ink = edited(ink, partial(hand.replace, old=old, new=new, seed=given.seed))
            text = re.sub(rf"(?i)\b{re.escape(old)}\b", new.replace("\\", r"\\"), text)
        if style:
            ink = edited(ink, partial(hand.restyle, style=style, seed=given.seed, text=text))
    save_ink(ink, given.out)
    if style and not text:
        print("It has the style's slant and width. For its letters too, say what is written with --text.")
    return 0


def beautify(given: Namespace) -> int:
    check_out(given.out, given.file)
    ink, hand = load_ink(given.file), Handwriting(given.weights)
    with about(given.file):
        ink = edited(ink, hand.beautify)
    save_ink(ink, given.out)
    return 0


def _typed() -> str:
    """Enough bytes are read to pass the limit on length, and no more."""
    return sys.stdin.buffer.read(4 * MOST_CHARACTERS + 8).decode("utf-8-sig", "replace")


def _style(hand: Handwriting, path: Path | None) -> Style | None:
    if path is None:
        return None
    sample = load_ink(path)
    with about(path):
        return hand.style_of(writing_in(sample.strokes))
