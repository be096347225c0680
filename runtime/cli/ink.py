"""`visavis ink write`, `read`, `edit`, `beautify`, `complete`, `tidy` and `trace`."""

import operator
import re
import sys
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...models.ink.cose import Cose
from ...models.ink.handwriting import Handwriting
from ...models.ink.layout import MOST_CHARACTERS
from ...models.ink.sketch import Sketch
from ...models.ink.style import Style
from ...scene.errors import VisavisError, naming
from ...scene.ink.files import WRITABLE, load_ink
from ...scene.ink.stroke import PIXEL_M, Ink, Label, Plane
from ..ink.handwriting import edited, tidied, writing_in
from ..ink.saving import check_not_in_use, save_ink
from ..paths import check_destinations, check_suffix

_CAPITAL_M, _PEN_M = 40 * PIXEL_M, 2.6 * PIXEL_M


def check_out(out: Path, *inputs: Path | None) -> None:
    check_suffix(out, *WRITABLE)
    check_destinations([out], filter(None, inputs))
    check_not_in_use(out)


def write(given: Namespace) -> None:
    check_out(given.out, given.style)
    text = _typed() if given.text == "-" else given.text
    hand = Handwriting(given.weights)
    style = _style(hand, given.style) or (hand.joined_style if given.joined else None)
    lines = hand.write(text, style, columns=given.columns, seed=given.seed)
    if not lines:
        raise VisavisError("the text is empty")
    strokes = Plane().lift([line * _CAPITAL_M for line in lines], width_m=_PEN_M)
    save_ink(Ink(strokes, [Label(text.strip(), tuple(range(len(strokes))))]), given.out)


def read(given: Namespace) -> None:
    ink, hand = load_ink(given.file), Handwriting(given.weights)
    with naming(given.file):
        drawing = writing_in(ink.strokes)
        if ink.strokes and not drawing:
            raise VisavisError("it holds only filled shapes, and reading needs the paths of a pen")
        if given.confidence:
            print(*(f"{word.confidence:.2f}\t{word.text}\n" for word in hand.words(drawing)), sep="", end="")
        elif text := hand.read(drawing):
            print(text)


def edit(given: Namespace) -> None:
    if not (given.replace or given.style):
        raise VisavisError("nothing to change: give --replace OLD NEW, --style FILE, or both")
    check_out(given.out, given.file, given.style)
    ink, hand = load_ink(given.file), Handwriting(given.weights)
    style = _style(hand, given.style)
    text = given.text or max((label.text for label in ink.labels), key=len, default="")
    with naming(given.file):
        for old, new in given.replace:
            ink = edited(ink, partial(hand.replace, old=old, new=new, seed=given.seed))
            text = re.sub(rf"(?i)\b{re.escape(old)}\b", new.replace("\\", r"\\"), text)
        if style:
            ink = edited(ink, partial(hand.restyle, style=style, seed=given.seed, text=text))
    save_ink(ink, given.out)
    if style and not text:
        print("It has the style's slant and width. For its letters too, say what is written with --text.")


def beautify(given: Namespace) -> None:
    check_out(given.out, given.file)
    ink, hand = load_ink(given.file), Handwriting(given.weights)
    with naming(given.file):
        neat = edited(ink, hand.beautify)
    save_ink(neat, given.out)
    if all(map(operator.is_, ink.strokes, neat.strokes)):
        print("It is left as it was, since neatening would change how it reads.", file=sys.stderr)
    if given.seed:  # it is still accepted, for the commands that give it
        print("--seed has no effect: beautify always gives the same result.", file=sys.stderr)


def _typed() -> str:
    """Read the text from standard input, stopping just past the limit on its length."""
    return sys.stdin.buffer.read(4 * MOST_CHARACTERS + 8).decode("utf-8-sig", "replace")


def _style(hand: Handwriting, path: Path | None) -> Style | None:
    if path is None:
        return None
    sample = load_ink(path)
    with naming(path):
        return hand.style_of(writing_in(sample.strokes))


def complete(given: Namespace) -> None:
    ink, cose = _opened(given.file, given.out), Cose(given.weights)
    strokes, labels = list(ink.strokes), list(ink.labels)
    # Each line of a Quick, Draw! file is a drawing of its own.
    apart = given.file.suffix.lower() == ".ndjson" and bool(labels)
    for number, part in enumerate([label.strokes for label in labels] if apart else [range(len(strokes))]):
        drawn = [strokes[index] for index in part if not strokes[index].rings]
        plane = Plane.of(drawn)
        added = plane.lift(cose.complete(plane.flatten(drawn), given.strokes, given.seed), like=drawn)
        if apart:
            labels[number] = replace(labels[number], strokes=(*part, *range(len(strokes), len(strokes) + len(added))))
        strokes += added
    save_ink(Ink(strokes, labels, ink.pictures), given.out)
    count = len(strokes) - len(ink.strokes)
    print(f"Strokes added: {count}" if count else "It looks finished. To add to it all the same, give --strokes N.")


def tidy(given: Namespace) -> None:
    ink, cose = _opened(given.file, given.out), Cose(given.weights)
    save_ink(replace(ink, strokes=[tidied(cose, stroke) for stroke in ink.strokes]), given.out)


def trace(given: Namespace) -> None:
    # scikit-image and Pillow take a while to load, and the other commands need neither.
    from ...capture.video.photos import load_still
    from ...models.ink import tracing

    check_out(given.out, given.picture)
    picture, sketch = load_still(given.picture), Sketch(given.weights)
    with naming(given.picture):
        traced = tracing.trace(sketch, picture)
    if not traced.strokes:
        raise VisavisError(f"{given.picture}: no ink stands out from its ground")
    lines = [(stroke + 0.5) * PIXEL_M for stroke in traced.strokes]
    save_ink(Ink(Plane().lift(lines, width_m=traced.width_px * PIXEL_M)), given.out)
    print(f"Strokes traced: {len(lines)}")


def _opened(path: Path, out: Path) -> Ink:
    check_out(out, path)
    ink = load_ink(path)
    if all(stroke.rings for stroke in ink.strokes):
        raise VisavisError(f"{path}: holds no pen strokes")
    return ink
