"""Reads handwriting, and tells which points make each character."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...scene.errors import VisavisError
from ...scene.storage.containers import load_npz
from ..engine import load_graph, model_file
from .line_picture import FRAME_PX, LinePicture, line_picture, text_lines
from .planar import ALPHABET, BLANK, Drawing, bounds, distances, numbered, parts_of
from .spelling import Readings, Spelling

MOST_STROKES = 10_000
_VIEWS = ((1, 0), (1.3, 0.15), (0.85, -0.15), (1.2, -0.2), (0.95, 0.25))  # the stretch and lean of each look at a word
_CERTAIN, _UNRANKED = -0.01, -7.0  # log chances: of a reading that needs no second look; of one that a look missed
_READ, _CLEAR_INK = set(ALPHABET), 0.6  # the last is the network's own chance for a reading, over all looks
_PER_PX, _SPACE_PX = 0.7, 4.5  # how much a gap sways the odds of a space, and the excess at which it is neutral


@dataclass(frozen=True, slots=True)
class ReadCharacter:
    text: str
    ink: Drawing  # its strokes, or its parts of strokes that run through several characters
    strokes: list[int]  # the page's strokes that are more its own than any other character's
    joined: bool = False  # the pen ran into it from the character before
    clarity: float = 1.0  # 0 to 1: the network's chance for this character, in either case
    confidence: float = 1.0  # 0 to 1: the chance that its whole word is read right

    @property
    def sure(self) -> bool:
        return self.clarity * self.confidence**0.3 > 0.5


Word = list[ReadCharacter]
Line = list[Word]


def text_of(lines: Sequence[Line]) -> str:
    return "\n".join(" ".join("".join(each.text for each in word) for word in line) for line in lines)


class Reader:
    def __init__(self, folder: Path | None = None) -> None:
        if "words" not in (tables := load_npz(model_file("ink_reader.npz", folder))):
            raise VisavisError(f"{folder}: its handwriting weights are of an earlier design: train them again")
        self._graph, self.spelling = load_graph("ink_reader", folder=folder), Spelling(tables)

    def read(self, page: Drawing) -> list[Line]:
        """The lines of writing, from the top down. Drawings are left out."""
        if len(page) > MOST_STROKES:
            raise VisavisError(f"it has {len(page):,} strokes, and at most {MOST_STROKES:,} are read at a time")
        rows = text_lines(page)
        lines = [self.read_line(page, indices) for indices in rows]
        boxes = np.reshape([bounds([page[index] for index in indices]) for indices in rows], (-1, 2, 2))
        # The simple parts of a drawing read as a letter or two, but they lie against its other parts.
        reach = 0.15 * np.ptp(boxes, axis=1)[:, 1:]
        lows, highs = boxes[:, 0] - reach, boxes[:, 1] + reach
        weak = np.array([sum(c.clarity * c.confidence**0.3 for word in line for c in word) < 2.5 for line in lines])
        near = [((lows[weak] < high) & (low < highs[weak])).all(1).sum() for low, high in zip(lows, highs, strict=True)]
        return [
            line for line, doubted, count in zip(lines, weak, near, strict=True) if line and not (doubted and count > 1)
        ]

    def read_line(self, page: Drawing, indices: Sequence[int]) -> Line:
        strokes = [page[index] for index in indices]
        picture, chances, offsets = self._run(strokes)
        if chances[:, BLANK - 1].sum() > 0.2 or not (words := self._words(strokes, picture, chances)):
            return []
        if len(words) == 1 and len(words[0][0]) < 3 and words[0][2] < 0.25:  # a shape that is a little like a letter
            return []
        centres = np.sort([frame + 0.5 for _, frames, _ in words for frame in frames])
        frames, bands = picture.cells()
        pointed = picture.places[:, 0] / FRAME_PX + offsets[frames, bands]
        owners = np.searchsorted((centres[1:] + centres[:-1]) / 2, pointed)
        inks: list[Drawing] = [[] for _ in centres]
        owned: list[list[int]] = [[] for _ in centres]
        cuts, joined = np.cumsum([len(stroke) for stroke in strokes])[:-1], np.zeros(len(centres), bool)
        for index, labels, places in zip(indices, np.split(owners, cuts), np.split(picture.places, cuts), strict=True):
            first = labels.min()
            shares = np.bincount(labels - first, np.diff(distances(places), prepend=0) + 1e-6)
            main = first + shares.argmax()
            owned[main].append(index)
            # The pen only moves on to later letters, so sorted labels cut a joined-up stroke once for each.
            large = first + np.flatnonzero(shares > 8)
            labels[:] = np.sort(labels).clip(*large[[0, -1]]) if len(large) > 1 and np.ptp(places[:, 1]) > 6 else main
            for owner in np.unique(labels):
                start, end = np.searchsorted(labels, [owner, owner + 1])
                inks[owner].append(page[index][max(start - 1, 0) : end])
                joined[owner] |= start > 0
        parts = iter(zip(inks, owned, joined.tolist(), strict=True))

        def character(text: str, frame: int, confidence: float) -> ReadCharacter:
            return ReadCharacter(text, *next(parts), _clarity(chances, text, frame), confidence)

        return [[character(*pair, sure) for pair in zip(text, frames, strict=True)] for text, frames, sure in words]

    def _words(self, strokes: Drawing, picture: LinePicture, chances: np.ndarray) -> list[tuple[str, list[int], float]]:
        """Each word's text, the frame of each of its characters, and its chance of being right."""
        views, words = [(picture, chances)], []
        for start, end in itertools.pairwise([0, *_spaces(strokes, picture, chances), len(chances)]):
            looks, unaided = list[Readings](), defaultdict[str, float](float)
            for number, view in enumerate(_VIEWS):
                views += [self._run(strokes, *view)[:2]] if number == len(views) else []
                here, there = (np.sort(each.places[:, 0]) / FRAME_PX for each in (picture, views[number][0]))
                first, last = np.interp([start, end], here, there, 0, 1e9).astype(int)
                seen = views[number][1][first:last]
                back = np.interp(first + np.arange(len(seen)), there, here).round().astype(int).clip(start, end - 1)
                text, frames, chance = _plainly(seen)
                read = {text: (_UNRANKED, frames)} | self.spelling.readings(seen)
                looks.append({each: (score, tuple(back[[*at]])) for each, (score, at) in read.items()})
                unaided[next((each for each in unaided if each.lower() == text.lower()), text)] += chance
                if all(look.get(text, [-99])[0] > _CERTAIN * 5**number for look in looks) and number < 3:
                    break
            found = {text: frames for look in reversed(looks) for text, (_, frames) in look.items()}
            scores = {text: np.mean([max(look.get(text, [-99])[0], _UNRANKED) for look in looks]) for text in found}
            best, plain = max(scores, key=lambda text: scores[text]), max(unaided, key=lambda text: unaided[text])
            if (
                best.lower() != plain.lower() and (share := unaided[plain] / len(looks)) > _CLEAR_INK
            ):  # it overrules the word list
                best, scores = plain, {plain: np.log(0.6 * share)}
            at = [frame for each, frame in zip(best, found[best], strict=True) if each != " "]
            for text in best.split():
                # Looks that disagree share little between them, so this is low unless all are sure.
                chance = sum(np.exp(score) for other, score in scores.items() if text in other.split())
                words.append((text, [at.pop(0) for _ in text], min(float(chance), 1.0)))
        return words

    def legibility(self, glyphs: Sequence[Drawing], text: Sequence[str], strokes: Drawing) -> np.ndarray:
        """The probability, from 0 to 1, that each of a line's glyphs is read as its character in `text`.

        `strokes` are the glyphs' own, run together where they join.
        """
        picture, chances, _ = self._run(strokes)
        points = np.concatenate(strokes)
        frames = dict(zip(map(bytes, points), picture.cells()[0].tolist(), strict=True))
        scores = np.ones(len(text))
        for index, (glyph, character) in enumerate(zip(glyphs, text, strict=True)):
            if character in ALPHABET:
                own = [frames[bytes(point)] for stroke in glyph for point in stroke[::4]]
                wanted = numbered([*{character, parts_of(character)[0]}])  # a rare accent may go unread
                first, last = np.quantile(own, [0.15, 0.85]).astype(int)
                others = np.delete(chances[first : last + 1], [0, *wanted, BLANK], 1).max()
                scores[index] = min(chances[max(first - 2, 0) : last + 3, wanted].sum(), 1) * (1 - others / 2)
        return scores

    def _run(self, strokes: Drawing, *view: float) -> tuple[LinePicture, np.ndarray, np.ndarray]:
        picture = line_picture(strokes, *view)
        scores, offsets = self._graph.run(pictures=picture.pixels[None])
        return picture, np.exp(scores[0]), offsets[0]


def _plainly(chances: np.ndarray) -> tuple[str, tuple[int, ...], float]:
    """What the network reads with no word list, the frame of each character, and the chance of the least clear."""
    labels = chances.argmax(1)
    runs = [[*run] for label, run in itertools.groupby(range(len(labels)), labels.__getitem__) if label < len(ALPHABET)]
    frames = tuple(max(run, key=lambda frame: chances[frame].max()) for run in runs)
    frames = tuple(f for f in frames if labels[f] or frames[0] < f < frames[-1])
    text = "".join(ALPHABET[labels[frame]] for frame in frames)
    return text, frames, min((_clarity(chances, *pair) for pair in zip(text, frames, strict=True)), default=0.0)


def _clarity(chances: np.ndarray, character: str, frame: int) -> float:
    cases = numbered([each for each in {character, character.swapcase()} if each in _READ])
    return float(chances[max(frame - 1, 0) : frame + 2, cases].sum(1).max())


def _spaces(strokes: Drawing, picture: LinePicture, chances: np.ndarray) -> list[int]:
    """The middle frames of the gaps in the ink that part words, by the network and by the gaps' widths."""
    firsts = np.cumsum([0, *map(len, strokes[:-1])])
    lefts, rights = (extreme.reduceat(picture.places[:, 0], firsts) for extreme in (np.minimum, np.maximum))
    starts, ends = np.maximum.accumulate(rights[np.argsort(lefts)])[:-1], np.sort(lefts)[1:]
    starts, ends, count = starts[ends > starts], ends[ends > starts], len(_plainly(chances)[0].replace(" ", ""))
    usual_px = np.quantile([*(ends - starts), *[0] * (count - 1 - len(ends))], 0.4) if count > 3 else 6
    cuts = []
    for start, end in zip(starts, ends, strict=True):
        chance = chances[int(start / FRAME_PX) - 1 : int(end / FRAME_PX) + 2, 0].max()
        if np.log(chance + 1e-3) + _PER_PX * (end - start - 1.5 * usual_px - _SPACE_PX) > -1:
            cuts.append(int((start + end) / 2 / FRAME_PX))
    return sorted(set(cuts))
