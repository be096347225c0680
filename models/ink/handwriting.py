"""Writes, reads and edits handwriting."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from ...scene.errors import VisavisError
from . import layout
from .layout import LINE_PITCH, MOST_CHARACTERS, Edit, letters_of, set_line, wrapped
from .planar import Drawing, resampled
from .reader import Line, Reader, text_of
from .writer import USUAL_GAP, Style, Writer, posture

_LEGIBLE = 0.6
_BOLDNESS = (0.01, 0.5, 1.0)  # of each further try at a glyph that reads badly
_MOST_EXAMPLES, _MOST_PROOFREAD = 100, 100


class Handwriting:
    """Writes, reads and edits handwriting of any size, with the shipped models or those trained into `folder`."""

    def __init__(self, folder: Path | None = None) -> None:
        self._reader, self._writer = Reader(folder), Writer(folder)

    def read(self, drawing: Drawing) -> str:
        """Recognise the text, with a blank line wherever lines lie twice as far apart as the closest."""
        lines = self._reader.read(drawing)
        levels = [np.median([part[:, 1].mean() for word in line for part in layout.ink_of(word)]) for line in lines]
        steps = np.diff(levels)
        breaks = ["", *("\n\n" if step > 1.7 * np.quantile(steps, 0.25, method="lower") else "\n" for step in steps)]
        return "".join(before + text_of([line]) for before, line in zip(breaks, lines, strict=False))

    def style_of(self, sample: Drawing) -> Style:
        """Estimate the style of a sample of printed handwriting. A few words are enough."""
        return self._style(self._lettered(sample))

    def write(self, text: str, style: Drawing | Style | None = None, *, columns: int = 40, seed: int = 0) -> Drawing:
        """Write `text` from x = 0, with its first baseline at y = 0 and capitals about 1 high."""
        return [stroke for glyph in self.glyphs(text, style, columns=columns, seed=seed) for stroke in glyph]

    def glyphs(
        self, text: str, style: Drawing | Style | None = None, *, columns: int = 40, seed: int = 0
    ) -> list[Drawing]:
        """Like `write`, but with a separate drawing for each character except spaces."""
        lines, random, hand = wrapped(text, columns), np.random.default_rng(seed), self._chosen(style)
        return [
            [np.add(stroke, [0, row * LINE_PITCH]) for stroke in glyph]
            for row, line in enumerate(lines)
            for glyph in set_line(line, self._written(line, hand, random), hand.gap)
        ]

    def beautify(self, drawing: Drawing) -> Edit:
        """An edit that levels, smooths and evenly spaces the writer's own strokes. Drawings stay as they are."""
        edit = Edit()
        for line, held in self._writing(drawing):
            placed = layout.smoothed_in_place(line, drawing) if held else layout.evened(line, drawing)
            layout.add_within(edit, drawing, placed, Edit())
        return edit

    def restyle(self, drawing: Drawing, style: Drawing | Style | None, seed: int = 0, *, text: str = "") -> Edit:
        """An edit that gives the writer's own strokes another style's slant and width.

        Recognition is too unsure to rewrite from, so only the words that `text` confirms get that style's letters.
        """
        hand, edit, random = self._chosen(style), Edit(), np.random.default_rng(seed)
        lines = self._writing(drawing)
        confirmed = iter(_confirmed(text_of([line for line, _ in lines]).split(), text.split()))
        for line, held in lines:
            said = [(word, next(confirmed)) for word in line]
            if held:
                layout.add_within(edit, drawing, layout.smoothed_in_place(line, drawing), Edit())
                continue
            placed, change = layout.evened(line, drawing, *self._posture_change(line, hand, random)), Edit()
            texts = [each if layout.stands_alone(word, drawing) else None for word, each in said]
            words = [[replace(c, ink=[placed[index] for index in c.strokes]) for c in word] for word in line]
            if any(texts) and letters_of(words):
                layout.rewrite(
                    change, words, texts, self._written(" ".join(filter(None, texts)), hand, random), hand.gap
                )
            layout.add_within(edit, drawing, placed, change)
        return edit

    def replace(self, drawing: Drawing, old: str, new: str, seed: int = 0) -> Edit:
        """An edit that replaces the words `old`, in any case, by `new` in the same hand, and reflows the line."""
        lines, edit, random = self._lettered(drawing), Edit(), np.random.default_rng(seed)
        new, hand = " ".join(" ".join(wrapped(new, MOST_CHARACTERS)).split()), self._style(lines)
        runs = [layout.marked(line, old, new) for line in lines]
        if sum(len(text or "") for _, texts in runs for text in texts) > MOST_CHARACTERS:
            raise VisavisError(f"that would write more than {MOST_CHARACTERS:,} characters")
        read = _strokes_of(lines)
        strays = {index: stroke.mean(axis=0) for index, stroke in enumerate(drawing) if index not in read}
        for words, texts in runs:
            if new in texts and letters_of(words):
                if not all(
                    layout.stands_alone(word, drawing) for word, text in zip(words, texts, strict=True) if text == new
                ):
                    raise VisavisError(f"{old[:60]!r} is joined to the ink beside it, which would be lost with it")
                layout.rewrite(edit, words, texts, self._written(" ".join(filter(None, texts)), hand, random), hand.gap)
                layout.carry_strays(edit, drawing, words, strays)
        if not edit.removed:
            raise VisavisError(f"{old[:60]!r} is not in the ink, which reads {text_of(lines)[:200]!r}")
        return edit

    def _lettered(self, drawing: Drawing) -> list[Line]:
        lines = [[word for word in line if any(each.strokes for each in word)] for line in self._reader.read(drawing)]
        if not (lines := [line for line in lines if letters_of(line)]):
            raise VisavisError("no letters or digits could be read in the ink")
        return lines

    def _writing(self, drawing: Drawing) -> list[tuple[Line, bool]]:
        """The lines of writing, each with whether it must stay where it is."""
        if not (lines := [run for line in self._lettered(drawing) for run in layout.writing_of(line)]):
            raise VisavisError("no line of writing was found in the ink")
        written = _strokes_of(lines)
        others = [resampled(stroke, 32) for index, stroke in enumerate(drawing) if index not in written]
        points, middles = np.reshape(others, (-1, 2)), np.array([stroke.mean(axis=0) for stroke in drawing])
        return [(line, layout.crowded(line, points, middles)) for line in lines]

    def _posture_change(self, line: Line, style: Style, random: np.random.Generator) -> tuple[float, float]:
        """The extra slant, and the factor in width, with which `style` writes this line's letters."""
        letters, size = letters_of(line)[:_MOST_EXAMPLES], layout.capital_height(line)
        made = self._writer.glyphs([each.text for each in letters], style, random)
        own = ([part / size for part in each.ink] for each in letters)
        lean, width = np.median([posture(new) - posture(old) for new, old in zip(made, own, strict=True)], axis=0)
        return float(np.clip(lean + layout.baseline(line)[0], -0.4, 0.4)), float(np.exp(np.clip(width, -0.2, 0.2)))

    def _chosen(self, style: Drawing | Style | None) -> Style:
        return self._writer.styles[0] if style is None else style if isinstance(style, Style) else self.style_of(style)

    def _style(self, lines: Sequence[Line]) -> Style:
        letters = sorted((each for line in lines for each in letters_of(line)), key=lambda each: -each.confidence)
        letters = [each for each in letters if each.sure] or letters
        best = {each.text: each for each in reversed(letters)}
        letters = [*best.values(), *(each for each in letters if each is not best[each.text])][:_MOST_EXAMPLES]
        gaps = [gap for line in lines[:_MOST_EXAMPLES] for gap in layout.letter_gaps(line)]
        gap = float(np.clip(np.median(gaps) + 0.05, 0.12, 0.35)) if gaps else USUAL_GAP
        return self._writer.style_of([each.ink for each in letters], [each.text for each in letters], gap)

    def _written(self, line: str, style: Style, random: np.random.Generator) -> list[Drawing]:
        """A glyph for each character of a line except spaces, not yet positioned."""
        parts = (line[start : start + _MOST_PROOFREAD] for start in range(0, len(line), _MOST_PROOFREAD))
        return [glyph for part in parts for glyph in self._proofread(part, style, random)]

    def _proofread(self, line: str, style: Style, random: np.random.Generator) -> list[Drawing]:
        """Generate glyphs, read them back with the recogniser, and regenerate the unclear ones."""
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


def _strokes_of(lines: Sequence[Line]) -> set[int]:
    return {index for line in lines for word in line for each in word for index in each.strokes}


def _confirmed(read: list[str], stated: list[str]) -> list[str | None]:
    """For each word that was read, the stated word that it matches in either case."""
    stated, words = stated[:MOST_CHARACTERS], list[str | None]([None] * len(read))
    matcher = SequenceMatcher(None, [word.lower() for word in read], [word.lower() for word in stated])
    for first, second, count in matcher.get_matching_blocks():
        words[first : first + count] = [word if word.isascii() else None for word in stated[second : second + count]]
    return words
