"""Writes, reads and edits handwriting."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from ...scene.errors import VisavisError
from ...scene.storage.containers import load_npz
from ..engine import model_file
from . import layout
from .layout import LINE_PITCH, MOST_CHARACTERS, Edit, letters_of, run_together, set_line, wrapped
from .line_picture import text_lines
from .planar import Drawing, resampled
from .reader import Line, Reader, text_of
from .style import Style, measured
from .writer import Writer

_LEGIBLE = 0.85
_BOLDNESS = (0.0, 0.01, 0.3, 1.0, 1.0)  # of each try at a glyph, until it reads well
_WIDENINGS = (1, 1, 0.98, 1.02, 0.96, 0.99, 1.04, 0.94)  # of each try at a line, until it reads as it did
_SURE, _CLEAR = 0.95, 0.7  # a word's confidence, and its letters' clarity, from which beautify writes it afresh


@dataclass(frozen=True, slots=True)
class ReadWord:
    text: str
    confidence: float  # 0 to 1: about the chance that it is read right
    strokes: list[int]  # indices into the drawing


class Handwriting:
    """Writes, reads and edits handwriting of any size, with the shipped models or those trained into `folder`."""

    def __init__(self, folder: Path | None = None) -> None:
        self._reader, self._writer = Reader(folder), Writer(folder)
        stored = load_npz(model_file("ink_writer.npz", folder))
        self.default_style, self.joined_style = Style.stored(stored, "default"), Style.stored(stored, "joined")

    def read(self, drawing: Drawing) -> str:
        """Recognise the text, but not drawings, with a blank line where lines lie twice as far apart as the closest."""
        lines = self._reader.read(drawing)
        levels = [np.median([part[:, 1].mean() for word in line for part in layout.ink_of(word)]) for line in lines]
        steps = np.diff(levels)
        breaks = ["", *("\n\n" if step > 1.7 * np.quantile(steps, 0.25, method="lower") else "\n" for step in steps)]
        return "".join(before + text_of([line]) for before, line in zip(breaks, lines, strict=False))

    def words(self, drawing: Drawing) -> list[ReadWord]:
        """The words that `read` finds, each with its confidence. Strokes that are in none are not writing."""
        words = (word for line in self._reader.read(drawing) for word in line)
        return [ReadWord(text_of([[word]]), word[0].confidence, sorted(_strokes_of([[word]]))) for word in words]

    def style_of(self, sample: Drawing) -> Style:
        """Estimate the style of a sample of printed or joined-up handwriting. A few words are enough."""
        return self._writer.style_of(self._lettered(sample))

    def write(self, text: str, style: Drawing | Style | None = None, *, columns: int = 40, seed: int = 0) -> Drawing:
        """Write `text` from x = 0, with its first baseline at y = 0 and capitals about 1 high."""
        return run_together(self.glyphs(text, style, columns=columns, seed=seed))

    def glyphs(
        self, text: str, style: Drawing | Style | None = None, *, columns: int = 40, seed: int = 0
    ) -> list[Drawing]:
        """Like `write`, but with a separate drawing for each character except spaces."""
        lines, random, hand = wrapped(text, columns), np.random.default_rng(seed), self._chosen(style)
        pitch = max(LINE_PITCH, 1.15 * (hand.posture.tall + hand.posture.tail))
        written = ((row, glyph) for row, line in enumerate(lines) for glyph in self._written(line, hand, random))
        return [[np.add(stroke, [0, row * pitch]) for stroke in glyph] for row, glyph in written]

    def beautify(self, drawing: Drawing) -> Edit:
        """An edit that neatens handwriting, and leaves its reading as it was. Drawings stay as they are.

        Words that are read beyond doubt are written afresh in the same hand. The others keep their own ink, evened.
        """
        edit, random, lines = Edit(), np.random.default_rng(0), self._writing(drawing)
        hand = self._writer.style_of([line for line, _ in lines])
        rows = {index: row for row in text_lines(drawing) for index in row}

        def reading(edit: Edit, row: list[int]) -> list[str]:
            added = [stroke for stroke, like in zip(edit.added, edit.like, strict=True) if rows[like] is row]
            return self.read([*edit.kept({index: drawing[index] for index in row}).values(), *added]).split()

        for line, held in lines:
            said, before = text_of([line]).split(), reading(edit, row := rows[min(_strokes_of([line]))])
            sure = [all(c.text.isalpha() and c.confidence > _SURE and c.clarity > _CLEAR for c in w) for w in line]
            texts, rigid = [text if fresh else None for text, fresh in zip(said, sure, strict=True)], set[int]()
            for widen in _WIDENINGS:  # a word whose reading changes gets less done to it, and at last nothing does
                trial = Edit([*edit.removed], [*edit.added], [*edit.like], {**edit.moved})
                redone = self._redone(drawing, line, held, texts, hand, random, 0, widen, rigid)
                layout.add_within(trial, drawing, *redone)
                if (read := reading(trial, row)) == before:
                    edit = trial
                    break
                for number in (n for n, word in enumerate(_confirmed(said, read)) if word != said[n]):
                    rigid |= set() if texts[number] else {number}
                    texts[number] = None
        return edit

    def restyle(self, drawing: Drawing, style: Drawing | Style | None, seed: int = 0, *, text: str = "") -> Edit:
        """An edit that gives the writer's own strokes another style's slant and width.

        Recognition is too unsure to rewrite from, so only the words that `text` confirms get that style's letters.
        """
        hand, edit, random = self._chosen(style), Edit(), np.random.default_rng(seed)
        lines = self._writing(drawing)
        confirmed = iter(_confirmed(text_of([line for line, _ in lines]).split(), text.split()))
        for line, held in lines:
            own, texts = measured([line])[0], [next(confirmed) for _ in line]
            lean = float(np.clip(own.slant - hand.posture.slant, -0.6, 0.6))
            widen = float(np.clip(hand.posture.width / own.width, 0.8, 1.25))
            layout.add_within(edit, drawing, *self._redone(drawing, line, held, texts, hand, random, lean, widen))
        return edit

    def replace(self, drawing: Drawing, old: str, new: str, seed: int = 0) -> Edit:
        """An edit that replaces the words `old`, in any case, by `new` in the same hand, and reflows the line."""
        lines, edit, random = self._lettered(drawing), Edit(), np.random.default_rng(seed)
        new, hand = " ".join(" ".join(wrapped(new, MOST_CHARACTERS)).split()), self._writer.style_of(lines)
        runs = [layout.marked(line, old, new) for line in lines]
        if sum(len(text or "") for _, texts in runs for text in texts) > MOST_CHARACTERS:
            raise VisavisError(f"that would write more than {MOST_CHARACTERS:,} characters")
        read = _strokes_of(lines)
        strays = {index: stroke.mean(axis=0) for index, stroke in enumerate(drawing) if index not in read}
        for words, texts in runs:
            if new in texts and letters_of(words):
                if any(texts[n] == new and not layout.stands_alone(word, drawing) for n, word in enumerate(words)):
                    raise VisavisError(f"{old[:60]!r} is joined to the ink beside it, which would be lost with it")
                glyphs = self._written(" ".join(filter(None, texts)), hand, random)
                layout.rewrite(edit, words, texts, glyphs, layout.capital_height(words), layout.baseline(words))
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

    def _redone(
        self, page: Drawing, line: Line, held: bool, texts: Sequence[str | None], style: Style,
        random: np.random.Generator, lean: float, widen: float, rigid: Container[int] = (),
    ) -> tuple[dict[int, np.ndarray], Edit]:  # fmt: skip
        """A line's own strokes evened, and the change to those that writes afresh each word that has a text."""
        if held:
            return layout.smoothed_in_place(line, page), Edit()
        placed, change = layout.evened(line, page, lean, widen, rigid), Edit()
        texts = [text if layout.stands_alone(word, page) else None for word, text in zip(line, texts, strict=True)]
        words = [[replace(c, ink=[placed[index] for index in c.strokes]) for c in word] for word in line]
        if any(texts):
            glyphs = self._written(" ".join(filter(None, texts)), style, random)
            base, space = (0, layout.middle_of(line)[1]), style.posture.space * style.posture.width
            layout.rewrite(change, words, texts, glyphs, layout.capital_height(line), base, 0.9 * space)
        return placed, change

    def _chosen(self, style: Drawing | Style | None) -> Style:
        return self.default_style if style is None else style if isinstance(style, Style) else self.style_of(style)

    def _written(self, line: str, style: Style, random: np.random.Generator) -> list[Drawing]:
        """A glyph for each character of a line except spaces. Each word is read back, and redrawn if it is unclear."""
        if not line.strip():
            return []
        text, joined, posture = np.array([*line.replace(" ", "")]), style.joined(line, random), style.posture

        def placed(glyphs: list[Drawing]) -> list[Drawing]:
            row = set_line(line, glyphs, joined.tolist(), posture.gap, posture.space)
            return [[posture.applied(stroke) for stroke in glyph] for glyph in row]

        words = np.array([number for number, word in enumerate(line.split()) for _ in word])
        latents, scores = self._writer.latents(text.tolist(), style, random), np.zeros(len(text))
        best = [Drawing()] * len(text)
        for boldness in _BOLDNESS:
            if not (unclear := scores < _LEGIBLE).any():
                break
            tried, trial, again = latents.copy(), list(best), np.flatnonzero(np.isin(words, words[unclear]))
            tried[unclear] = self._writer.latents(text[unclear].tolist(), style, random, boldness)
            drawn = self._writer.glyphs(text[again].tolist(), tried[again], joined[again], style)
            for index, glyph in zip(again, drawn, strict=True):
                trial[index] = glyph
            read = self._reader.legibility(row := placed(trial), text.tolist(), run_together(row)) + 0.05
            gain = np.bincount(words, np.log(read / (scores + 1e-6)))
            for index in again[gain[words[again]] > 0]:
                best[index], latents[index], scores[index] = trial[index], tried[index], read[index]
        return placed(best)


def _strokes_of(lines: Sequence[Line]) -> set[int]:
    return {index for line in lines for word in line for each in word for index in each.strokes}


def _confirmed(read: list[str], stated: list[str]) -> list[str | None]:
    """For each word that was read, the stated word that it matches in either case."""
    stated, words = stated[:MOST_CHARACTERS], list[str | None]([None] * len(read))
    matcher = SequenceMatcher(None, [word.lower() for word in read], [word.lower() for word in stated])
    for first, second, count in matcher.get_matching_blocks():
        words[first : first + count] = stated[second : second + count]
    return [word if word and set(word) <= layout.WRITABLE else None for word in words]
