"""Lays out handwriting: measures a line, sets glyphs side by side, evens lines, and replaces words."""

import itertools
import math
import re
import textwrap
import unicodedata
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...scene.errors import VisavisError
from . import planar
from .planar import LETTERS_AND_DIGITS, Drawing, Stroke, bounds, distances, leaving_stroke, resampled, size_of
from .reader import Line, ReadCharacter, Word, text_of

SITTING, SHORT = "".join(each for each in LETTERS_AND_DIGITS if each not in "fgjpqyzJQ"), "acemnorsuvwx"
WRITABLE, MOST_CHARACTERS = set(planar.ALPHABET + planar.TYPOGRAPHIC), 2_000
LINE_PITCH = 2.0
_LEVELS = np.linspace(-1.2, 0.6, 19)
_BESIDE_MARK = 0.06
_OVERHANG = 0.1  # how far a tail or a bar may reach past its neighbour's edge
_COLUMN_GAP, _SMOOTHING = 2.5, 0.03  # in heights of a capital
_LOOK_ALIKES = set("o0li1")  # of circles and lines


def letters_of(line: Line) -> list[ReadCharacter]:
    """A line's letters and digits. The functions that measure a line need at least one."""
    return [each for word in line for each in word if each.ink and each.text in LETTERS_AND_DIGITS]


def capital_height(line: Line) -> float:
    letters = letters_of(line)
    return size_of([each.ink for each in letters], [each.text for each in letters])


def baseline(line: Line) -> tuple[float, float]:
    """The slope of a line's baseline, and its y at x = 0."""
    letters, size = letters_of(line), capital_height(line)
    sitting = [each for each in letters if each.text in SITTING]
    x, y = np.array([bounds(each.ink)[1] for each in sitting or letters], float).T
    slope = (x - x.mean()) @ (y - y.mean()) / (np.square(x - x.mean()).sum() + 4 * size**2)
    return float(slope), float(np.median(y - slope * x)) - (0 if sitting else 0.4 * size)


def middle_of(line: Line) -> np.ndarray:
    """The point half way along a line's baseline."""
    x = np.mean(bounds([stroke for word in line for stroke in ink_of(word)]), axis=0)[0]
    return np.array([x, np.polyval(baseline(line), x)])


def wrapped(text: str, columns: int) -> list[str]:
    """Wrap `text` into lines of `columns`. Raises if it is too long or has characters that cannot be written."""
    if (count := len(text)) > MOST_CHARACTERS:
        raise VisavisError(f"the text has {count:,} characters, and at most {MOST_CHARACTERS:,} are written at a time")
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\xad", "")
    if unknown := [each for each in text if each not in WRITABLE and each not in "\t\r\n"]:
        names = [f"U+{ord(each):04X} {unicodedata.name(each, '')}".strip() for each in dict.fromkeys(unknown)]
        shown = [f"{each!r} ({name})" for each, name in zip(dict.fromkeys(unknown), names, strict=True)]
        more = f" and {len(shown) - 3} more" if len(shown) > 3 else ""
        raise VisavisError(f"cannot write {', '.join(shown[:3])}{more}: only Latin-1, quotes, dashes and € can be")
    wrapper = textwrap.TextWrapper(max(columns, 1), tabsize=4, break_on_hyphens=False)
    return [line for paragraph in text.splitlines() for line in wrapper.wrap(paragraph) or [""]]


def set_line(text: str, glyphs: Sequence[Drawing], joined: Sequence[bool], gap: float, space: float) -> list[Drawing]:
    """Position `glyphs`, one for each character but the spaces, from x = 0: `gap` apart, or `joined` end to end."""
    placed, rest = list[Drawing](), zip(glyphs, joined, strict=True)
    edge, end, previous = np.zeros(len(_LEVELS)), -gap, " "
    for character in text:
        if character == " ":
            end += space - gap * (previous != " ")
        else:
            glyph, joins = next(rest)
            x, y = np.concatenate(glyph).T
            # Ink at other heights counts too, as if it stood further off; and a thin glyph needs more room.
            back = 1.5 * np.maximum(np.abs(y - _LEVELS[:, None]) - 0.08, 0) - 0.08 * (np.ptp(x) < 0.2)
            if (previous + character).isalnum():
                shift = max((edge - (x + back).min(1)).max() + gap, end - x.min() - _OVERHANG)
            else:
                shift = end - x.min() + gap + _BESIDE_MARK * (previous != " ") * (1 + (previous == character))
            if joins:  # a join that is too short is stretched, so that the letter's body clears the one before
                left_at, body = placed[-1][leaving_stroke(previous, placed[-1])][-1], glyph[0]
                shift = left_at[0] - body[np.abs(body[:, 1] + 0.3) < 0.25, 0].min(initial=x[0])
            placed.append([np.add(stroke, [shift, 0]) for stroke in glyph])
            if joins:
                first = placed[-1][0]
                first += np.outer(np.maximum(1 - distances(first) / 0.35, 0), left_at - first[0])
                first[0] = left_at
            edge, end = (x - back).max(1) + shift, max(end, x.max() + shift)
        previous = character
    return placed


def run_together(glyphs: Sequence[Drawing]) -> Drawing:
    """The strokes of glyphs in a row. One that starts just where another ended is the same stroke."""
    strokes, ends = Drawing(), dict[bytes, int]()
    for stroke in (stroke for glyph in glyphs for stroke in glyph):
        if (index := ends.pop(stroke[0].tobytes(), len(strokes))) < len(strokes):
            stroke = np.concatenate([strokes[index], stroke[1:]])
        strokes[index : index + 1], ends[stroke[-1].tobytes()] = [stroke], index
    return strokes


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to a drawing, in its own units. Strokes that it does not name stay as they are."""

    removed: list[int] = field(default_factory=list)
    added: Drawing = field(default_factory=list)
    like: list[int] = field(default_factory=list)  # for each added stroke, the old one whose pen it is in
    moved: dict[int, np.ndarray] = field(default_factory=dict)  # a step for the whole stroke, or for each point

    def kept(self, strokes: Mapping[int, Stroke]) -> dict[int, Stroke]:
        """Those of `strokes`, by index, that it does not remove, where it leaves them."""
        return {index: old + self.moved.get(index, 0) for index, old in strokes.items() if index not in self.removed}


def marked(line: Line, old: str, new: str) -> tuple[Line, list[str | None]]:
    """Split a line into runs, and give each its new text: `new` where whole words read as `old`, or else None."""
    characters = [each for word in line for each in (*word, None)]
    pattern = rf"(?<![a-z0-9]){re.escape(' '.join(old.split()))}(?![a-z0-9])"
    cuts = [0, *(cut for match in re.finditer(pattern, text_of([line]), re.IGNORECASE) for cut in match.span())]
    runs = [list(filter(None, characters[start:end])) for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
    inked = [number for number, run in enumerate(runs) if any(each.strokes for each in run)]
    return [runs[number] for number in inked], [new if number % 2 else None for number in inked]


def rewrite(
    edit: Edit, words: Line, texts: Sequence[str | None], glyphs: Sequence[Drawing], size: float,
    base: tuple[float, float], least_space: float = 0.0,
) -> None:  # fmt: skip
    """Add a line's changes to `edit`. Each word has its new text, which `glyphs` spell, or None to keep its ink."""
    (slope, level), rest, boxes = base, iter(glyphs), [bounds(ink_of(word)) for word in words]
    push = 0.0  # how far the rest of the line has moved along
    for word, text, (low, high), after in zip(words, texts, boxes, [*boxes[1:], None], strict=True):
        own = [index for each in word for index in each.strokes]
        space = after[0][0] - high[0] if after else 0.0
        if text is None:
            edit.moved.update(dict.fromkeys(own if push else [], np.array([push, slope * push])))
        elif text:
            strokes = run_together(list(itertools.islice(rest, len(text.replace(" ", "")))))
            start = [low[0] + push - size * bounds(strokes)[0][0], level]
            strokes = [stroke * size + start for stroke in strokes]
            for stroke in strokes:
                stroke[:, 1] += slope * stroke[:, 0]
            edit.added.extend(strokes)
            edit.like.extend(own[index * len(own) // len(strokes)] for index in range(len(strokes)))
            push = float(bounds(strokes)[1][0] - high[0] + max(least_space * size - space, 0))
        else:
            push -= float(high[0] - low[0] + (space if space > 0.4 * size else 0))
        edit.removed.extend([] if text is None else own)


def stands_alone(word: Word, page: Drawing) -> bool:
    """Whether a word shares no stroke with another, so that it can be erased alone."""
    own = [page[index] for each in word for index in each.strokes]
    return math.isclose(*(sum(distances(part)[-1] for part in parts) for parts in (ink_of(word), own)), rel_tol=1e-4)


def writing_of(line: Line) -> list[Line]:
    """The runs of written words in a line, without its drawings, and split at wide gaps between columns."""
    size = capital_height(line)

    def drawn(word: Word) -> bool:
        height = np.ptp(np.concatenate(ink_of(word))[:, 1]) / size
        intricate = sum(len(each.strokes) for each in word) > 4 * len(word)
        shape = len(word) == 1 and (word[0].text in "oO" or (height > 1.4 and not word[0].sure))
        return height > 3 or intricate or shape

    runs, end = list[Line](), -np.inf
    for word in line:
        low, high = bounds(ink_of(word))
        if not drawn(word):
            runs += [[]] if low[0] - end > _COLUMN_GAP * size else []
            runs[-1].append(word)
        end = high[0] if runs and runs[-1][-1] is word else -np.inf
    letters = letters_of(line := [word for run in runs for word in run])
    kinds = {each.text.lower() for each in letters} - _LOOK_ALIKES
    if len(kinds) < 2 or max(len(letters_of([word])) for word in line) < 3:  # legs and wheels read as single letters
        return []
    width, height = np.ptp(np.concatenate([part for word in line for part in ink_of(word)]), axis=0)
    clear = np.mean([each.clarity * each.confidence**0.2 for each in letters]) > (0.8 if len(letters) < 5 else 0.5)
    long = len(letters) > 5 and width > 3 * height
    return [run for run in runs if letters_of(run)] if long or (clear and width > 1.5 * height) else []


def crowded(line: Line, others: np.ndarray, middles: np.ndarray) -> bool:
    """Whether a line must not move, because other ink belongs with it: an underline, a box or a stray dot.

    `others` are points of all that is not writing, and `middles` has one for each stroke of the page, both (n, 2).
    """
    (low, high), size = bounds([stroke for word in line for stroke in ink_of(word)]), capital_height(line)
    x, y = np.delete(middles, [index for word in line for each in word for index in each.strokes], axis=0).T
    rise = (np.polyval(baseline(line), x) - y) / size
    among = (low[0] < x) & (x < high[0]) & (rise > -0.4) & (rise < 1)
    return bool(among.any() or ((others > low - 0.3 * size) & (others < high + 0.3 * size)).all(axis=1).any())


def smoothed_in_place(line: Line, page: Drawing) -> dict[int, Stroke]:
    reach = _SMOOTHING * capital_height(line)
    return {index: _smoothed(page[index], reach) for word in line for each in word for index in each.strokes}


def carry_strays(edit: Edit, page: Drawing, words: Line, strays: dict[int, np.ndarray]) -> None:
    """Make unrecognised small marks, such as dots, move with their word. `strays` are their centres, by index."""
    size, middles = capital_height(words), np.reshape([*strays.values()], (-1, 2))
    for word in words:
        if (first := next(index for each in word for index in each.strokes)) in edit.moved:
            low, high = bounds(ink_of(word))
            near = ((middles > low - (0.1 * size, size)) & (middles < high + np.array([0.1, 0.5]) * size)).all(axis=1)
            for index in itertools.compress(strays, near):
                if np.ptp(page[index], axis=0).max() < size:
                    edit.moved[index] = edit.moved[first]


def evened(
    line: Line, page: Drawing, lean: float = 0.0, widen: float = 1.0, rigid: Container[int] = ()
) -> dict[int, Stroke]:
    """A line's own strokes, levelled, smoothed and evenly spaced, with `lean` more slant and `widen` times the width.

    Each word is also eased onto the baseline, and towards the line's size and slant, unless its number is in `rigid`.
    Ink moves by little, so a misreading cannot change what it says.
    """
    size, slope, pivot = capital_height(line), baseline(line)[0], middle_of(line)
    turn = np.array([[1, -slope], [slope, 1]]) / np.hypot(1, slope)
    words = [[replace(each, ink=[(part - pivot) @ turn for part in each.ink]) for each in word] for word in line]
    edges = np.array([bounds(ink_of(word)) for word in words])[..., 0]
    gaps, slants = edges[1:, 0] - edges[:-1, 1], [planar.slant_of(planar.steps_of(ink_of(word))) for word in words]
    spaces = gaps > 0.4 * size
    usual = np.median(gaps[spaces]) if spaces.any() else 0
    pushes = np.where(spaces, np.clip(usual, 0.7 * gaps, 1.4 * gaps) - gaps, 0)
    smooth, placed, push = smoothed_in_place(line, page), {}, 0.0
    short = [np.ptp(bounds(each.ink), axis=0)[1] for each in letters_of(words) if each.text in SHORT and each.sure]
    for number, (word, (left, right), more) in enumerate(zip(words, edges, [*pushes, 0], strict=True)):
        sure = [each for each in letters_of([word]) if each.sure and number not in rigid]
        boxes = {kind: [bounds(each.ink) for each in sure if each.text in kind] for kind in (SITTING, SHORT)}
        floors = [((low[0] + high[0]) / 2, np.clip(high[1] / size, -0.4, 0.4)) for low, high in boxes[SITTING]]
        growths = [((a[0] + b[0]) / 2, np.median(short) / (b[1] - a[1] + 1e-12) - 1) for a, b in boxes[SHORT]]
        leaning = lean + np.clip(slants[number] - np.median(slants), -0.2, 0.2) * (len(sure) > 2)
        for index in (index for each in word for index in each.strokes):
            x, y = (((page if number in rigid else smooth)[index] - pivot) @ turn).T
            y = y - size * _eased(x, floors, 0.7 * size)
            y = y + np.clip(y, -0.6 * size, 0) * np.clip(_eased(x, growths, 0.7 * size), -0.2, 0.25)
            placed[index] = np.column_stack([(x - left) * widen + leaning * y + left + push, y]) + pivot
        push += more + (widen - 1) * (right - left)
    return placed


def _eased(x: np.ndarray, known: Sequence[tuple[float, float]], reach: float) -> np.ndarray:
    """A smooth curve near the `known` (x, value) pairs, at `x`. With none, it is zero."""
    places, values = np.reshape(known, (-1, 2)).T
    weights = 1 / (1 + ((x[:, None] - places) / reach) ** 2) ** 2
    return weights @ values / (weights.sum(1) + 1e-9)


def add_within(edit: Edit, page: Drawing, placed: dict[int, Stroke], change: Edit) -> None:
    """Add a line's `placed` strokes and a `change` to `edit`, shrunk if they would pass the line's old end."""
    kept = change.kept(placed)
    (start, end), (low, high) = bounds([page[index] for index in placed]), bounds([*kept.values(), *change.added])
    scale = min((end - start)[0] / ((high - low)[0] or 1), 1) or 1
    source = np.array([low[0], (low + high)[1] / 2])
    shift = np.array([start[0], source[1]]) - scale * source
    edit.moved.update({index: scale * new + shift - page[index] for index, new in kept.items()})
    edit.added.extend(scale * new + shift for new in change.added)
    edit.removed.extend(change.removed)
    edit.like.extend(change.like)


def _smoothed(stroke: Stroke, reach: float) -> Stroke:
    """Smooth a stroke but keep its ends and its number of points, so that each keeps its width and time."""
    along = distances(stroke)
    if not 4 * reach < along[-1] < 2000 * reach:
        return stroke
    count = int(2 * along[-1] / reach)
    dense = np.pad(resampled(stroke, count), ((6, 6), (0, 0)), "reflect", reflect_type="odd")
    bell, stops = np.exp(-(np.arange(-6, 7) ** 2) / 8), np.linspace(0, along[-1], count)
    return np.column_stack([np.interp(along, stops, np.convolve(axis, bell / bell.sum(), "valid")) for axis in dense.T])


def ink_of(word: Word) -> Drawing:
    return [stroke for each in word for stroke in each.ink]
