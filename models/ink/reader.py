"""Reads handwriting, and tells which points make each character."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...scene.errors import VisavisError
from ..engine import load_graph
from .letters import ALPHABET, numbered
from .line_picture import FRAME_PX, LinePicture, line_picture
from .planar import Drawing
from .text_lines import text_lines

MOST_STROKES = 10_000
_CASELESS = numbered(ALPHABET[1:].swapcase()) - 1


@dataclass(frozen=True, slots=True)
class Character:
    text: str
    confidence: float  # 0 to 1, whatever the case
    ink: Drawing  # its strokes, or its parts of strokes that run through several characters
    strokes: list[int]  # the page's strokes that are more its own than any other character's

    @property
    def sure(self) -> bool:
        return self.confidence > 0.7


Word = list[Character]
Line = list[Word]


def text_of(lines: Sequence[Line]) -> str:
    return "\n".join(" ".join("".join(each.text for each in word) for word in line) for line in lines)


class Reader:
    def __init__(self, folder: Path | None = None) -> None:
        self._graph = load_graph("ink_reader", folder=folder)

    def read(self, page: Drawing) -> list[Line]:
        if len(page) > MOST_STROKES:
            raise VisavisError(f"it has {len(page):,} strokes, and at most {MOST_STROKES:,} are read at a time")
        return [line for indices in text_lines(page) if (line := self.read_line(page, indices))]

    def read_line(self, page: Drawing, indices: Sequence[int]) -> Line:
        picture, chances, offsets = self._run([page[index] for index in indices])
        if not (letters := _peaks(chances)):
            return []
        frames, bands = picture.cells()
        pointed = picture.places[:, 0] / FRAME_PX + offsets[frames, bands]
        centres = np.array([centre for _, centre, _ in letters])
        owners = np.searchsorted((centres[1:] + centres[:-1]) / 2, pointed)
        characters = [Character(text, confidence, [], []) for text, _, confidence in letters]
        cuts = np.cumsum([len(page[index]) for index in indices])[:-1]
        for index, votes, places in zip(indices, np.split(owners, cuts), np.split(picture.places, cuts), strict=True):
            first = votes.min()
            shares = np.bincount(votes - first, np.hypot(*np.diff(places, axis=0, prepend=places[:1]).T) + 1e-6)
            characters[first + shares.argmax()].strokes.append(index)
            if shares.max() > 0.7 * shares.sum():
                characters[first + shares.argmax()].ink.append(page[index])
                continue
            # The pen only moves on to later letters, so sorted votes cut the stroke once for each.
            votes = np.sort(votes)
            for owner in np.unique(votes):
                characters[owner].ink.append(page[index][votes == owner])
        spaces = np.add.reduceat(chances[:, 0], centres.astype(int))[:-1] > 0.4
        ends = [0, *np.flatnonzero(spaces) + 1, len(characters)]
        return [characters[start:end] for start, end in itertools.pairwise(ends)]

    def legibility(self, glyphs: Sequence[Drawing], text: Sequence[str]) -> np.ndarray:
        """For glyphs that stand in a line, how surely each reads as its character, from 0 to 1."""
        picture, chances, _ = self._run([stroke for glyph in glyphs for stroke in glyph])
        cuts = np.cumsum([sum(map(len, glyph)) for glyph in glyphs])[:-1]
        scores = []
        for frames, wanted in zip(np.split(picture.cells()[0], cuts), numbered(text), strict=True):
            near = chances[max(frames.min() - 1, 0) : frames.max() + 2]
            others = np.delete(chances[frames.min() + 1 : frames.max()], [0, wanted, len(ALPHABET)], 1)
            scores.append(near[:, wanted].max() * (1 - others.max(initial=0) / 2))
        return np.array(scores)

    def _run(self, strokes: Drawing) -> tuple[LinePicture, np.ndarray, np.ndarray]:
        picture = line_picture(strokes)
        scores, offsets = self._graph.run(pictures=picture.pixels[None])
        return picture, np.exp(scores[0]), offsets[0]


def _peaks(chances: np.ndarray) -> list[tuple[str, float, float]]:
    """Each character but the spaces, the frame at its centre, and its confidence."""
    # A peak is found first and named afterwards, so that doubt between two names neither loses nor doubles it.
    inked = chances[:, 1:-1].sum(1)
    runs: list[list[int]] = []
    for frame in np.flatnonzero(inked > 0.15):
        last = runs[-1][-1] if runs else -2
        distinct = chances[last].argmax() != chances[frame].argmax() and chances[[last, frame], :-1].max(1).min() > 0.8
        if frame == last + 1 and not distinct:
            runs[-1].append(frame)
        else:
            runs.append([frame])
    peaks = []
    for run in (run for run in runs if inked[run].sum() > 0.45):
        votes = chances[run, 1:-1].sum(0)
        either = votes + votes[_CASELESS] * (np.arange(len(votes)) != _CASELESS)
        label = max(either.argmax(), _CASELESS[either.argmax()], key=votes.__getitem__)
        centre = float(np.average(run, weights=inked[run])) + 0.5
        peaks.append((ALPHABET[label + 1], centre, float(either[label] / max(votes.sum(), 1))))
    return peaks
