"""Puts new glyphs in the place of old words."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .line_measures import baseline, capital_height, letter_gaps
from .planar import Drawing, bounds
from .reader import Line, Word, text_of
from .typesetting import set_line, space_width

_WIDEST_GAP, _COLUMN_GAP = 0.6, 2.5  # in heights of a capital


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to a drawing, in its own units. Strokes that it does not name stay as they are."""

    removed: list[int] = field(default_factory=list)
    added: Drawing = field(default_factory=list)
    like: list[int] = field(default_factory=list)  # for each added stroke, the old one whose pen it is in
    moved: dict[int, tuple[float, float]] = field(default_factory=dict)


def marked(line: Line, old: str, new: str) -> tuple[Line, list[str | None]]:
    """The line cut into runs of characters, with `new` for whole words that read as `old` and None for the rest."""
    characters = [each for word in line for each in (*word, None)]
    pattern = rf"(?<![a-z0-9]){re.escape(' '.join(old.split()))}(?![a-z0-9])"
    cuts = [0, *(cut for match in re.finditer(pattern, text_of([line]), re.IGNORECASE) for cut in match.span())]
    runs = [list(filter(None, characters[start:end])) for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
    inked = [number for number, run in enumerate(runs) if any(each.strokes for each in run)]
    return [runs[number] for number in inked], [new if number % 2 else None for number in inked]


def rewrite(
    edit: Edit, words: Line, texts: Sequence[str | None], glyphs: Sequence[Drawing | None], gap: float, tidy: bool
) -> None:
    """Add a line's changes to `edit`. With `tidy`, the line is also levelled and evenly spaced.

    Each word has its new text, or None to keep its ink. `glyphs` are for all those texts; None keeps a character's.
    """
    size, (slope, level), rest = capital_height(words), baseline(words), iter(glyphs)
    gap = float(np.clip(np.median(letter_gaps(words) or [0]), gap, _WIDEST_GAP))  # a thick pen needs its room
    boxes = [bounds([stroke for each in word for stroke in each.ink]) for word in words]
    middle = (boxes[0][0][0] + boxes[-1][1][0]) / 2
    push = 0.0  # how far the rest of the line has moved along
    for word, text, (low, high), after in zip(words, texts, boxes, [*boxes[1:], None], strict=True):
        own = [index for each in word for index in each.strokes]
        space = after[0][0] - high[0] if after else 0.0
        if text is None:
            rise = slope * (middle - (low[0] + high[0]) / 2 if tidy else push)
            edit.moved.update(dict.fromkeys(own if push or rise else [], (push, float(rise))))
        elif text:
            floor = np.array([0, level + slope * (low[0] + high[0]) / 2])
            count = len(text.replace(" ", ""))
            made = enumerate(itertools.islice(rest, count))
            chosen = [glyph or [(stroke - floor) / size for stroke in word[index].ink] for index, glyph in made]
            strokes = [
                stroke * size + [low[0] + push, level] for glyph in set_line(text, chosen, gap) for stroke in glyph
            ]
            for stroke in strokes:
                stroke[:, 1] += slope * (middle if tidy else stroke[:, 0])
            edit.added.extend(strokes)
            edit.like.extend(pen for pen, glyph in zip(_pens(word, count), chosen, strict=True) for _ in glyph)
            push = float(bounds(strokes)[1][0] - high[0])
        else:
            push -= float(high[0] - low[0] + (space if space > 0.4 * size else 0))
        edit.removed.extend([] if text is None else own)
        if tidy and after:
            even = push + (space_width(gap) + gap) * size - space
            push = float(even if space < _COLUMN_GAP * size else max(even, 0))


def _pens(word: Word, count: int) -> list[int]:
    """An old stroke for each of `count` new characters, so that a word in several colours stays so."""
    firsts = [each.strokes[0] for each in word if each.strokes]
    return [firsts[index * len(firsts) // count] for index in range(count)]
