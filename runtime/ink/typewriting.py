"""Typing a text or a sticky note, or retyping one. The others see it once it is finished."""

from dataclasses import replace

import numpy as np

from ...scene.ink.journal import Edits
from ...scene.ink.lettering import LINE, box_width_m, sticky_note, text_box
from ...scene.ink.stroke import MAX_TEXT_LENGTH, NOT_TEXT, Colour, Stroke, is_sheet
from .anchors import UNIT_M
from .gestures import Trace
from .page import Page

NOTE_UNITS, LINE_EMS, LEAST_EMS = 150, 24, 6  # a note's side; the longest line in the air; the shortest on a sheet
SHEET_UNIT_M = 0.0012  # not a pixel, as the pen's is, or each window would make notes of another size


class Typing:
    def __init__(self, page: Page, stroke: Stroke, key: str | None = None) -> None:
        """`stroke` holds a text. With a `key`, it is on the page already."""
        self.stroke, self.key, self._page, self._first = stroke, key, page, stroke

    @staticmethod
    def at(page: Page, trace: Trace, colour: Colour, width_m: float, note: bool) -> "Typing":
        """A new text or note where `trace` starts. A wider pen gives larger text."""
        place, flat = np.array(trace.samples[0][:3]), is_sheet(trace.anchor)
        like = Stroke(place[None], np.zeros(1), colour, view=np.eye(3) if flat else trace.view, anchor=trace.anchor)
        unit_m = SHEET_UNIT_M / page.board.zoom if flat else trace.unit_m
        side_m, em_m = NOTE_UNITS * unit_m, (12 + 3 * width_m / UNIT_M) * unit_m
        size_m = np.array([side_m, side_m] if note else [LEAST_EMS * em_m, LINE * em_m])
        corner = place + like.view[:, :2] @ (size_m * (-0.5 * note, 0.5))
        if flat:
            half_m = page.board.size_m / 2
            corner[:2] = corner[:2].clip(size_m * (0, 1) - half_m, half_m - size_m * (1, 0))
        return Typing(page, sticky_note("", corner, side_m, like) if note else text_box("", corner, em_m, em_m, like))

    @property
    def words(self) -> str:
        return self.stroke.text.words if self.stroke.text else ""

    def type(self, words: str) -> None:
        """Replace the words."""
        first, words = self._first, NOT_TEXT.sub("", words)[:MAX_TEXT_LENGTH]
        if words == self.words or not first.text:
            return
        if first.text.note:
            self.stroke = replace(first, text=replace(first.text, words=words))
            return
        em_m = max(first.text.em * box_width_m(first), 1e-6)
        most_m = self._page.board.size_m[0] / 2 - first.points[0, 0] if is_sheet(first.anchor) else LINE_EMS * em_m
        self.stroke = text_box(words, first.points[0], em_m, max(0.97 * most_m, LEAST_EMS * em_m), first)

    def edits(self) -> Edits:
        """What finishing does. Text with no words is dropped, but an empty note stays, to be written on."""
        kept = [self.stroke] * bool(self.words.strip() or (self.stroke.text and self.stroke.text.note))
        if not self.key:
            return self._page.keyed(kept)
        if self.stroke is self._first:
            return {}
        if kept and (self.key.endswith("-") or not self._page.off_record()):
            return {self.key: self.stroke}
        return {self.key: None, **self._page.keyed(kept, [self.key])}  # the words of one who stays out are private
