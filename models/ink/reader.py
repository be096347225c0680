"""Reads handwriting, and tells which points make each character."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...scene.errors import VisavisError
from ...scene.storage.containers import load_npz
from ..engine import load_graph, model_file
from .line_picture import FRAME_PX, LinePicture, line_picture, text_lines
from .planar import ALPHABET, Drawing, distances, numbered

_EDGE = 26  # stands for anything but a letter
_CLASSES = np.array([ord(each.lower()) - ord("a") if each.isalpha() else _EDGE for each in ALPHABET[1:]])
_WEIGHT, _CANDIDATES, _BEAM = 0.8, 6, 8
_UNSPELLED = 2.0  # the log odds against a word that is not spelled like English at all
_ANYTHING = 0.1  # the share of letters that follow no rule, as in names and codes
MOST_STROKES = 10_000
_PER_PX, _SPACE_PX = 1.3, 3.8  # how much a gap sways the odds of a space, and the excess at which it is neutral
_PITCH = 7.0  # frames from one character to the next
_CASELESS = numbered(ALPHABET[1:].swapcase()) - 1


def letter_odds(text: str) -> np.ndarray:
    """A trigram table, (27, 27, 27): the log odds of each letter, or a word's end, after two others."""
    counts = np.zeros((_EDGE + 1,) * 3)
    for word, count in Counter(re.findall("[a-z]+", text.lower())).items():
        classes = [_EDGE, _EDGE, *(ord(letter) - ord("a") for letter in word), _EDGE]
        # The root keeps the text's own subject from swaying the counts.
        np.add.at(counts, (classes[:-2], classes[1:-1], classes[2:]), count**0.5)
    chances = np.full(_EDGE + 1, 1 / (_EDGE + 1))
    for seen in (counts.sum((0, 1)), counts.sum(0), counts):
        chances = (seen + 20 * chances) / (seen.sum(-1, keepdims=True) + 20)
    return np.log((1 - _ANYTHING) * chances * (_EDGE + 1) + _ANYTHING).astype(np.float16)


def spelled(votes: np.ndarray, odds: np.ndarray) -> list[int]:
    """The likeliest word by beam search, from each position's character probabilities, (positions, 94)."""
    scores, paths = np.zeros(1), np.zeros((1, 0), int)
    before = last = np.full(1, _EDGE)
    for place, chances in enumerate(votes, 1):
        labels = np.argsort(-chances)[:_CANDIDATES]
        classes = _CLASSES[labels]
        fit = odds[before[:, None], last[:, None], classes]
        fit += (place == len(votes)) * odds[last[:, None], classes, _EDGE]
        totals = scores[:, None] + np.log(chances[labels] + 1e-9) + _WEIGHT * fit * (classes != _EDGE)
        kept, chosen = np.unravel_index(np.argsort(-totals, axis=None)[:_BEAM], totals.shape)
        scores, paths = totals[kept, chosen], np.column_stack([paths[kept], labels[chosen]])
        before, last = np.where(classes[chosen] == _EDGE, _EDGE, last[kept]), classes[chosen]
    if scores[0] < np.log(votes.max(1) + 1e-9).sum() - _UNSPELLED:
        return votes.argmax(1).tolist()
    return paths[0].tolist()


@dataclass(frozen=True, slots=True)
class ReadCharacter:
    text: str
    confidence: float  # 0 to 1, whatever the case
    ink: Drawing  # its strokes, or its parts of strokes that run through several characters
    strokes: list[int]  # the page's strokes that are more its own than any other character's

    @property
    def sure(self) -> bool:
        return self.confidence > 0.7


Word = list[ReadCharacter]
Line = list[Word]


def text_of(lines: Sequence[Line]) -> str:
    return "\n".join(" ".join("".join(each.text for each in word) for word in line) for line in lines)


class Reader:
    def __init__(self, folder: Path | None = None) -> None:
        self._graph = load_graph("ink_reader", folder=folder)
        self._odds = load_npz(model_file("ink_reader.npz", folder))["odds"].astype(float)

    def read(self, page: Drawing) -> list[Line]:
        if len(page) > MOST_STROKES:
            raise VisavisError(f"it has {len(page):,} strokes, and at most {MOST_STROKES:,} are read at a time")
        return [line for indices in text_lines(page) if (line := self.read_line(page, indices))]

    def read_line(self, page: Drawing, indices: Sequence[int]) -> Line:
        strokes = [page[index] for index in indices]
        picture, chances, offsets = self._run(strokes)
        # Thin letters side by side share a peak, so narrow writing is read again, stretched.
        pitches = np.diff(_peaks(chances)[0])
        if len(pitches) and (stretch := min(_PITCH / np.quantile(pitches, 0.3), 1.5)) > 1.05:
            picture, chances, offsets = self._run(strokes, stretch)
        centres, votes = _peaks(chances)
        if not len(centres):
            return []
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
            labels[:] = main if shares.max() > 0.7 * shares.sum() else np.sort(labels)
            for owner in np.unique(labels):
                inks[owner].append(page[index][labels == owner])
            joined[labels] |= labels[0] != labels[-1]

        def character(place: int, label: int) -> ReadCharacter:
            confidence = float(votes[place, list({label, _CASELESS[label]})].sum())
            # It has met little joined-up writing, and is too sure of it.
            confidence **= 4 if joined[place] else 1
            return ReadCharacter(ALPHABET[label + 1], confidence, inks[place], owned[place])

        spaces = _parted(np.add.reduceat(chances[:, 0], centres.astype(int))[:-1], picture.places[:, 0], owners)
        words = np.split(np.arange(len(centres)), np.flatnonzero(spaces) + 1)
        return [list(map(character, word, spelled(votes[word], self._odds))) for word in words]

    def legibility(self, glyphs: Sequence[Drawing], text: Sequence[str]) -> np.ndarray:
        """The probability, from 0 to 1, that each of a line's glyphs is read as its character in `text`."""
        picture, chances, _ = self._run([stroke for glyph in glyphs for stroke in glyph])
        cuts = np.cumsum([sum(map(len, glyph)) for glyph in glyphs])[:-1]
        scores = []
        for frames, wanted in zip(np.split(picture.cells()[0], cuts), numbered(text), strict=True):
            near = chances[max(frames.min() - 1, 0) : frames.max() + 2]
            others = np.delete(chances[frames.min() + 1 : frames.max()], [0, wanted, len(ALPHABET)], 1)
            scores.append(near[:, wanted].max() * (1 - others.max(initial=0) / 2))
        return np.array(scores)

    def _run(self, strokes: Drawing, stretch: float = 1.0) -> tuple[LinePicture, np.ndarray, np.ndarray]:
        picture = line_picture(strokes, stretch)
        scores, offsets = self._graph.run(pictures=picture.pixels[None])
        return picture, np.exp(scores[0]), offsets[0]


def _peaks(chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the characters in the network's output: each one's centre frame, and its 94 class probabilities."""
    # A peak is found first and named afterwards, so that doubt between two names neither loses nor doubles it.
    inked = chances[:, 1:-1].sum(1)
    runs: list[list[int]] = []
    for frame in np.flatnonzero(inked > 0.15).tolist():
        last = runs[-1][-1] if runs else -2
        distinct = chances[last].argmax() != chances[frame].argmax() and chances[[last, frame], :-1].max(1).min() > 0.8
        dipped = frame > 1 and inked[frame - 1] + 0.1 < min(inked[frame], inked[frame - 2])
        if frame == last + 1 and not (distinct or dipped):
            runs[-1].append(frame)
        else:
            runs.append([frame])
    runs = [run for run in runs if inked[run].sum() > 0.35]
    centres = np.array([np.average(run, weights=inked[run]) + 0.5 for run in runs])
    return centres, np.array([chances[run, 1:-1].sum(0) / max(inked[run].sum(), 1) for run in runs])


def _parted(spaces: np.ndarray, x_px: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Whether each pair of neighbouring characters has a space between, by the network and by the gap's width."""
    lefts, rights = np.full((2, len(spaces) + 1), np.nan)
    np.fmin.at(lefts, owners, x_px)
    np.fmax.at(rights, owners, x_px)
    gaps_px = np.nan_to_num(lefts[1:] - rights[:-1])
    usual_px = np.clip(np.quantile(gaps_px, 0.3), 0, 8) if len(gaps_px) > 2 else 5
    return np.log(spaces + 1e-4) + _PER_PX * (gaps_px - usual_px - _SPACE_PX) > np.log(0.2)
