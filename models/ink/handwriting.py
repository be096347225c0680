"""Writes, reads and edits handwriting."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...scene.errors import VisavisError
from .edits import Edit, marked, rewrite
from .line_measures import letter_gaps, letters_of
from .planar import Drawing
from .reader import Line, Reader, text_of
from .typesetting import LINE_PITCH, MOST_CHARACTERS, set_line, wrapped
from .writer import USUAL_GAP, Style, Writer

_LEGIBLE = 0.6
_BOLDNESS = (0.01, 0.5, 1.0)  # of each further try at a glyph that reads badly
_MOST_EXAMPLES, _MOST_PROOFREAD = 100, 100


class Handwriting:
    """The shipped models, or those that `visavis train` wrote into `folder`. Drawings may have any size and place."""

    def __init__(self, folder: Path | None = None) -> None:
        self._reader, self._writer = Reader(folder), Writer(folder)

    def read(self, drawing: Drawing) -> str:
        """The text, with a blank line wherever lines lie twice as far apart as the closest."""
        lines = self._reader.read(drawing)
        levels = [
            np.median([part[:, 1].mean() for word in line for each in word for part in each.ink]) for line in lines
        ]
        steps = np.diff(levels)
        breaks = ["", *("\n\n" if step > 1.7 * np.quantile(steps, 0.25, method="lower") else "\n" for step in steps)]
        return "".join(before + text_of([line]) for before, line in zip(breaks, lines, strict=False))

    def style_of(self, sample: Drawing) -> Style:
        """The style of any printed writing. A few words are enough."""
        return self._style(self._lettered(sample))

    def write(self, text: str, style: Drawing | Style | None = None, *, columns: int = 40, seed: int = 0) -> Drawing:
        """`text` from x = 0, with its first baseline at y = 0 and capitals about 1 high."""
        return [stroke for glyph in self.glyphs(text, style, columns=columns, seed=seed) for stroke in glyph]

    def glyphs(
        self, text: str, style: Drawing | Style | None = None, *, columns: int = 40, seed: int = 0
    ) -> list[Drawing]:
        """What `write` gives, kept apart for each character but the spaces."""
        lines, random, hand = wrapped(text, columns), np.random.default_rng(seed), self._chosen(style)
        return [
            [np.add(stroke, [0, row * LINE_PITCH]) for stroke in glyph]
            for row, line in enumerate(lines)
            for glyph in set_line(line, self._written(line, hand, random), hand.gap)
        ]

    def beautify(self, drawing: Drawing, seed: int = 0) -> Edit:
        """The same words in the same hand, level, smooth and even."""
        return self.restyle(drawing, drawing, seed)

    def restyle(self, drawing: Drawing, style: Drawing | Style | None, seed: int = 0) -> Edit:
        """The same words in another hand. What cannot be read with confidence keeps its ink."""
        lines, edit, random = self._lettered(drawing), Edit(), np.random.default_rng(seed)
        hand = self._style(lines) if style is drawing else self._chosen(style)
        for line in lines:
            texts = [text_of([[word]]) if np.mean([each.sure for each in word]) > 0.6 else None for word in line]
            if any(texts):
                read = [each for word, text in zip(line, texts, strict=True) if text for each in word]
                made = self._written(" ".join(filter(None, texts)), hand, random)
                glyphs = [glyph if each.sure or not each.ink else None for each, glyph in zip(read, made, strict=True)]
                rewrite(edit, line, texts, glyphs, hand.gap, tidy=True)
        if not edit.removed:
            raise VisavisError(f"no word can be read with confidence; the best guess is {text_of(lines)[:200]!r}")
        return edit

    def replace(self, drawing: Drawing, old: str, new: str, seed: int = 0) -> Edit:
        """`new` in the drawing's own hand, wherever the words `old` stand, in either case. The line makes room."""
        lines, edit, random = self._lettered(drawing), Edit(), np.random.default_rng(seed)
        new, hand = " ".join(" ".join(wrapped(new, MOST_CHARACTERS)).split()), self._style(lines)
        runs = [marked(line, old, new) for line in lines]
        if sum(len(text or "") for _, texts in runs for text in texts) > MOST_CHARACTERS:
            raise VisavisError(f"that would write more than {MOST_CHARACTERS:,} characters")
        for words, texts in runs:
            if new in texts and letters_of(words):
                glyphs = self._written(" ".join(filter(None, texts)), hand, random)
                rewrite(edit, words, texts, glyphs, hand.gap, tidy=False)
        if not edit.removed:
            raise VisavisError(f"{old[:60]!r} is not in the ink, which reads {text_of(lines)[:200]!r}")
        return edit

    def _lettered(self, drawing: Drawing) -> list[Line]:
        lines = [[word for word in line if any(each.strokes for each in word)] for line in self._reader.read(drawing)]
        if not (lines := [line for line in lines if letters_of(line)]):
            raise VisavisError("no letters or digits could be read in the ink")
        return lines

    def _chosen(self, style: Drawing | Style | None) -> Style:
        return self._writer.styles[0] if style is None else style if isinstance(style, Style) else self.style_of(style)

    def _style(self, lines: Sequence[Line]) -> Style:
        letters = sorted((each for line in lines for each in letters_of(line)), key=lambda each: -each.confidence)
        letters = [each for each in letters if each.sure] or letters
        best = {each.text: each for each in reversed(letters)}
        letters = [*best.values(), *(each for each in letters if each is not best[each.text])][:_MOST_EXAMPLES]
        gaps = [gap for line in lines[:_MOST_EXAMPLES] for gap in letter_gaps(line)]
        gap = float(np.clip(np.median(gaps) + 0.05, 0.12, 0.35)) if gaps else USUAL_GAP
        return self._writer.style_of([each.ink for each in letters], [each.text for each in letters], gap)

    def _written(self, line: str, style: Style, random: np.random.Generator) -> list[Drawing]:
        """Glyphs for a line, not yet set."""
        parts = (line[start : start + _MOST_PROOFREAD] for start in range(0, len(line), _MOST_PROOFREAD))
        return [glyph for part in parts for glyph in self._proofread(part, style, random)]

    def _proofread(self, line: str, style: Style, random: np.random.Generator) -> list[Drawing]:
        """The recogniser reads the glyphs in place, and the unclear ones are tried again."""
        if not (text := line.replace(" ", "")):
            return []
        glyphs = self._writer.glyphs(text, style, random)
        scores = self._reader.legibility(set_line(line, glyphs, style.gap), text)
        for boldness in _BOLDNESS:
            if not len(unclear := np.flatnonzero(scores < _LEGIBLE)):
                break
            trial, others = list(glyphs), self._writer.glyphs([text[i] for i in unclear], style, random, boldness)
            for index, glyph in zip(unclear, others, strict=True):
                trial[index] = glyph
            again = self._reader.legibility(set_line(line, trial, style.gap), text)
            for index in unclear[again[unclear] > scores[unclear] + 0.1]:
                glyphs[index], scores[index] = trial[index], again[index]
        return glyphs
