"""Typed text and sticky notes. Each is one stroke, a box that holds its words, and becomes letters only when drawn."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..text import reads_leftward, shaped, wrapped_lines
from .shapes import typed
from .stroke import Colour, Ink, Label, Stroke, Text

LINE, ASCENT = 1.25, 0.97  # in ems
NOTE_MARGIN, NOTE_EM, NOTE_TINT = 0.08, 0.17, 0.38
NOTE_INK: Colour = (28, 30, 36, 255)
_UNITS = 1000  # to an em, where `wrapped_lines` counts pixels
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


@dataclass(frozen=True, slots=True)
class TextLine:
    """In units of its box's width, from the top left corner, with y down."""

    words: str
    start: tuple[float, float]  # the left end of its baseline
    em: float


def text_box(words: str, corner: np.ndarray, em_m: float, most_m: float, like: Stroke) -> Stroke:
    """Text with its top left at `corner`, wrapped at a width of `most_m`, with the colour and frame of `like`."""
    lines = wrapped_lines(words, _UNITS, _UNITS * most_m / em_m)
    width = max(1.02 * max(shaped(line)[1] for line in lines), 0.5)
    return _box(Text(words, 1 / width), corner, em_m * np.array([width, LINE * len(lines)]), like)


def sticky_note(words: str, corner: np.ndarray, side_m: float, like: Stroke) -> Stroke:
    return _box(Text(words, NOTE_EM, note=True), corner, np.full(2, side_m), like)


def _box(text: Text, corner: np.ndarray, size_m: np.ndarray, like: Stroke) -> Stroke:
    points = corner + (_CORNERS * size_m * (1, -1)) @ like.view[:, :2].T
    return Stroke(points, np.zeros(4), (*like.colour[:3], 255), None, like.view, like.anchor, (4,), text)


def box_width_m(stroke: Stroke) -> float:
    return float(np.linalg.norm(stroke.points[1] - stroke.points[0]))


def box_axes(stroke: Stroke) -> np.ndarray:
    """(2, 3): a step of the box's width to the right, and one down."""
    return box_width_m(stroke) * stroke.view[:, :2].T * [[1], [-1]]


def box_holds(stroke: Stroke, points: np.ndarray) -> bool:
    """Whether all of `points`, (n, 3), are within a text's box, as seen from its front."""
    corners, flat = stroke.points @ stroke.view[:, :2], points @ stroke.view[:, :2]
    return bool(((corners.min(axis=0) <= flat) & (flat <= corners.max(axis=0))).all())


def paint_level(stroke: Stroke, earlier_notes: Iterable[Stroke]) -> int:
    """Opaque ink has level 0. Translucent ink lies under it, at -1; but at 1 on a note, which would hide it."""
    if stroke.colour[3] == 255:
        return 0
    samples = stroke.points[:: len(stroke.points) // 16 + 1, None]
    notes = (note for note in earlier_notes if note.anchor == stroke.anchor)
    return 1 if any(box_holds(note, point) for note in notes for point in samples) else -1


def text_lines(stroke: Stroke) -> tuple[TextLine, ...]:
    if not stroke.text:
        return ()
    height_m = float(np.linalg.norm(stroke.points[3] - stroke.points[0]))
    return _typeset(stroke.text, round(height_m / max(box_width_m(stroke), 1e-9), 4))


@lru_cache(1024)
def _typeset(text: Text, height: float) -> tuple[TextLine, ...]:
    """Wrap the words, and shrink them until they fit. Another machine's fonts may be wider than the author's."""
    margin = NOTE_MARGIN * text.note
    room = np.maximum(np.array([1, height]) - 2 * margin, 1e-4)
    em = min(text.em, math.sqrt(1.01 * room.prod() / LINE / max(shaped(text.words)[1], 1)))
    longest = max((shaped(word)[1] for word in text.words.split()), default=0)
    em = min(em, max(0.99 * room[0] / longest, 0.6 * em)) if longest and text.note else em  # rather than split a word
    for shrink in 0.9 ** np.arange(6):
        lines = wrapped_lines(text.words, _UNITS, _UNITS * room[0] / (em * shrink))
        if (fitting := room[1] / (LINE * len(lines))) >= 0.99 * em * shrink:
            break
    em = float(min(em * shrink, fitting))
    top, placed = (height - LINE * em * len(lines)) / 2, []
    for index, line in enumerate(lines):
        left = (1 - em * shaped(line)[1]) * (0.5 if text.note else reads_leftward(text.words))
        placed.append(TextLine(line, (left, top + em * (LINE * index + ASCENT)), em))
    return tuple(placed)


def note_paper(stroke: Stroke) -> list[Stroke]:
    """What lies under the letters: a note's square, in a pale tint of its author's colour."""
    if not (stroke.text and stroke.text.note):
        return []
    red, green, blue = (round(246 - NOTE_TINT * (246 - part)) for part in stroke.colour[:3])
    return [replace(stroke, colour=(red, green, blue, 255), text=None)]


def letter_colour(stroke: Stroke) -> Colour:
    return NOTE_INK if stroke.text and stroke.text.note else stroke.colour


def spelled_out(ink: Ink) -> Ink:
    """`ink` with the shapes of its letters in place of each text, and a label for each line that says what it reads."""
    strokes, labels, places = list[Stroke](), list[Label](), list[range]()
    for stroke in ink.strokes:
        first = len(strokes)
        strokes += note_paper(stroke) if stroke.text else [stroke]
        for line in text_lines(stroke):
            start, like = len(strokes), replace(stroke, colour=letter_colour(stroke), text=None)
            for shape in typed(line.words)[0]:
                points = stroke.points[0] + (np.concatenate(shape) * line.em + line.start) @ box_axes(stroke)
                rings = tuple(np.cumsum([len(ring) for ring in shape]).tolist())
                strokes.append(replace(like, points=points, widths_m=np.zeros(len(points)), rings=rings))
            labels += [Label(line.words, tuple(range(start, len(strokes))), typed=True)] * (len(strokes) > start)
        places.append(range(first, len(strokes)))
    kept = [replace(each, strokes=tuple(n for index in each.strokes for n in places[index])) for each in ink.labels]
    return replace(ink, strokes=strokes, labels=kept + labels)
