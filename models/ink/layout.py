"""Lays out handwriting: measures a line, sets glyphs side by side, evens lines, and replaces words."""

import itertools
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...scene.errors import VisavisError
from .planar import ALPHABET, LETTERS_AND_DIGITS, Drawing, Stroke, bounds, distances, resampled, size_of
from .reader import Line, ReadCharacter, Word, text_of

SITTING = set(LETTERS_AND_DIGITS) - set("fgjpqyJQ")
MOST_CHARACTERS = 2_000
LINE_PITCH = 2.0
_LEVELS = np.linspace(-1.2, 0.6, 19)
_SPACE, _BESIDE_MARK = 0.5, 0.06
_OVERHANG = 0.1  # how far a tail or a bar may reach past its neighbour's edge
_WIDEST_GAP, _COLUMN_GAP, _SMOOTHING = 0.6, 2.5, 0.03  # in heights of a capital
_LOOK_ALIKES = set("o0li1")  # of circles and lines


def letters_of(line: Line) -> list[ReadCharacter]:
    """A line's letters and digits. The functions that measure a line need at least one."""
    return [each for word in line for each in word if each.ink and each.text in LETTERS_AND_DIGITS]


def capital_height(line: Line) -> float:
    letters = letters_of(line)
    return size_of([each.ink for each in letters], [each.text for each in letters])


def letter_gaps(line: Line) -> list[float]:
    """The gaps between neighbouring letters in a line's words, in heights of a capital."""
    pairs = [pair for word in line for pair in itertools.pairwise(letters_of([word]))]
    size = capital_height(line) if pairs else 1
    return [(bounds(second.ink)[0][0] - bounds(first.ink)[1][0]) / size for first, second in pairs]


def baseline(line: Line) -> tuple[float, float]:
    """The slope of a line's baseline, and its y at x = 0."""
    letters, size = letters_of(line), capital_height(line)
    sitting = [each for each in letters if each.text in SITTING]
    x, y = np.array([bounds(each.ink)[1] for each in sitting or letters], float).T
    slope = (x - x.mean()) @ (y - y.mean()) / (np.square(x - x.mean()).sum() + 4 * size**2)
    return float(slope), float(np.median(y - slope * x)) - (0 if sitting else 0.4 * size)


def wrapped(text: str, columns: int) -> list[str]:
    """Wrap `text` into lines of `columns`. Raises if it is too long or has characters that cannot be written."""
    if (count := len(text)) > MOST_CHARACTERS:
        raise VisavisError(f"the text has {count:,} characters, and at most {MOST_CHARACTERS:,} are written at a time")
    if unknown := [each for each in unicodedata.normalize("NFC", text) if each not in ALPHABET + "\t\r\n"]:
        names = [f"U+{ord(each):04X} {unicodedata.name(each, '')}".strip() for each in dict.fromkeys(unknown)]
        shown = [f"{each!r} ({name})" for each, name in zip(dict.fromkeys(unknown), names, strict=True)]
        more = f" and {len(shown) - 3} more" if len(shown) > 3 else ""
        raise VisavisError(f"cannot write {', '.join(shown[:3])}{more}: only printable ASCII can be written")
    wrapper = textwrap.TextWrapper(max(columns, 1), tabsize=4, break_on_hyphens=False)
    return [line for paragraph in text.splitlines() for line in wrapper.wrap(paragraph) or [""]]


def set_line(text: str, glyphs: Sequence[Drawing], gap: float) -> list[Drawing]:
    """Position `glyphs`, one for each character but the spaces, from x = 0 with `gap` between their ink."""
    placed, rest = [], iter(glyphs)
    edge, end, previous = np.zeros(len(_LEVELS)), -gap, " "
    for character in text:
        if character == " ":
            end += _SPACE + gap
        else:
            glyph = next(rest)
            x, y = np.concatenate(glyph).T
            # Ink at other heights counts too, as if it stood further off; and a thin glyph needs more room.
            back = 1.5 * np.maximum(np.abs(y - _LEVELS[:, None]) - 0.08, 0) - 0.08 * (np.ptp(x) < 0.2)
            if (previous + character).isalnum():
                shift = max((edge - (x + back).min(1)).max() + gap, end - x.min() - _OVERHANG)
            else:
                shift = end - x.min() + gap + _BESIDE_MARK * (previous != " ") * (1 + (previous == character))
            placed.append([np.add(stroke, [shift, 0]) for stroke in glyph])
            edge, end = (x - back).max(1) + shift, max(end, x.max() + shift)
        previous = character
    return placed


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to a drawing, in its own units. Strokes that it does not name stay as they are."""

    removed: list[int] = field(default_factory=list)
    added: Drawing = field(default_factory=list)
    like: list[int] = field(default_factory=list)  # for each added stroke, the old one whose pen it is in
    moved: dict[int, np.ndarray] = field(default_factory=dict)  # a step for the whole stroke, or for each point


def marked(line: Line, old: str, new: str) -> tuple[Line, list[str | None]]:
    """Split a line into runs, and give each its new text: `new` where whole words read as `old`, or else None."""
    characters = [each for word in line for each in (*word, None)]
    pattern = rf"(?<![a-z0-9]){re.escape(' '.join(old.split()))}(?![a-z0-9])"
    cuts = [0, *(cut for match in re.finditer(pattern, text_of([line]), re.IGNORECASE) for cut in match.span())]
    runs = [list(filter(None, characters[start:end])) for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
    inked = [number for number, run in enumerate(runs) if any(each.strokes for each in run)]
    return [runs[number] for number in inked], [new if number % 2 else None for number in inked]


def rewrite(edit: Edit, words: Line, texts: Sequence[str | None], glyphs: Sequence[Drawing], gap: float) -> None:
    """Add a line's changes to `edit`. Each word has its new text, which `glyphs` spell, or None to keep its ink."""
    size, (slope, level), rest = capital_height(words), baseline(words), iter(glyphs)
    gap = float(np.clip(np.median(letter_gaps(words) or [0]), gap, _WIDEST_GAP))  # a thick pen needs its room
    boxes = [bounds(ink_of(word)) for word in words]
    push = 0.0  # how far the rest of the line has moved along
    for word, text, (low, high), after in zip(words, texts, boxes, [*boxes[1:], None], strict=True):
        own = [index for each in word for index in each.strokes]
        space = after[0][0] - high[0] if after else 0.0
        if text is None:
            edit.moved.update(dict.fromkeys(own if push else [], np.array([push, slope * push])))
        elif text:
            chosen = list(itertools.islice(rest, len(text.replace(" ", ""))))
            start = [low[0] + push, level]
            strokes = [stroke * size + start for glyph in set_line(text, chosen, gap) for stroke in glyph]
            for stroke in strokes:
                stroke[:, 1] += slope * stroke[:, 0]
            edit.added.extend(strokes)
            edit.like.extend(pen for pen, glyph in zip(_pens(word, len(chosen)), chosen, strict=True) for _ in glyph)
            push = float(bounds(strokes)[1][0] - high[0])
        else:
            push -= float(high[0] - low[0] + (space if space > 0.4 * size else 0))
        edit.removed.extend([] if text is None else own)


def stands_alone(word: Word, page: Drawing) -> bool:
    """Whether a word shares no stroke with another, so that it can be erased alone."""
    return sum(map(len, ink_of(word))) == sum(len(page[index]) for each in word for index in each.strokes)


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
    boxes = np.array([bounds(each.ink) for word in line for each in word if each.ink])
    width, height = np.ptp(boxes.reshape(-1, 2), axis=0)
    in_a_row = np.ptp(boxes[..., 0], axis=1).sum() < 1.15 * width and len(letters) > 0.6 * len(boxes)
    confidence = np.mean([each.confidence for each in letters])
    clear = confidence > (0.9 if len(letters) == 3 else 0.7 if len(letters) == 4 else 0.55) and width > 1.2 * height
    long, varied = len(letters) > 5 and width > 3 * height, len(kinds) > 2 or confidence > 0.9
    return [run for run in runs if letters_of(run)] if in_a_row and varied and (clear or long) else []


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


def evened(line: Line, page: Drawing, lean: float = 0.0, widen: float = 1.0) -> dict[int, Stroke]:
    """A line's own strokes, levelled, smoothed and evenly spaced, with `lean` more slant and `widen` times the width.

    A word moves as a whole and by little, so a misreading cannot change what it says.
    """
    size, (slope, level) = capital_height(line), baseline(line)
    middle = np.mean(bounds([stroke for word in line for stroke in ink_of(word)]), axis=0)[0]
    pivot, turn = np.array([middle, level + slope * middle]), np.array([[1, -slope], [slope, 1]]) / np.hypot(1, slope)
    words = [[replace(each, ink=[(part - pivot) @ turn for part in each.ink]) for each in word] for word in line]
    edges = np.array([bounds(ink_of(word)) for word in words])[..., 0]
    gaps = edges[1:, 0] - edges[:-1, 1]
    spaces = gaps > 0.4 * size
    usual = np.median(gaps[spaces]) if spaces.any() else 0
    pushes = np.where(spaces, np.clip(usual, 0.8 * gaps, 1.3 * gaps) - gaps, 0)
    smooth, placed, push = smoothed_in_place(line, page), {}, 0.0
    for word, (left, right), more in zip(words, edges, [*pushes, 0], strict=True):
        sure, scale, floor = [each for each in letters_of([word]) if each.sure], 1.0, 0.0
        if len(sure) > 2:
            scale = float(np.clip((size / capital_height([sure])) ** 0.5, 0.9, 1.1))
        if len(sitting := [bounds(each.ink)[1][1] for each in sure if each.text in SITTING]) > 1:
            floor = float(np.clip(np.median(sitting), -0.25 * size, 0.25 * size))
        for index in (index for each in word for index in each.strokes):
            stroke = (smooth[index] - pivot) @ turn - (left, floor)
            placed[index] = scale * stroke @ [[widen, 0], [lean, 1]] + (left + push, 0) + pivot
        push += more + (scale * widen - 1) * (right - left)
    return placed


def add_within(edit: Edit, page: Drawing, placed: dict[int, Stroke], change: Edit) -> None:
    """Add a line's `placed` strokes and a `change` to `edit`, shrunk if they would pass the line's old end."""
    kept = {index: new + change.moved.get(index, 0) for index, new in placed.items() if index not in change.removed}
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


def _pens(word: Word, count: int) -> list[int]:
    """For each of `count` new characters, the old stroke to copy the pen of, so that colours are kept."""
    firsts = [each.strokes[0] for each in word if each.strokes]
    return [firsts[index * len(firsts) // count] for index in range(count)]
