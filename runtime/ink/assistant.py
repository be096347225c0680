"""The models as tools beside the pen. Each works on the selection or, with none, on the ink last drawn among."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from ...scene.errors import VisavisError
from ...scene.ink.plane import Plane
from ...scene.ink.stroke import BOARD, ROOM, Stroke, bounds
from ...scene.pose import RigidPose
from .page import BOARD_SIZE_M
from .pen import Pen
from .pointer import AIR_M
from .worker import Worker

if TYPE_CHECKING:
    from ...models.ink.cose import Cose
    from ...models.ink.handwriting import Edit, Handwriting
    from ...models.ink.planar import Drawing

CONTEXT_STROKES, MOST_STROKES = 60, 1500
GHOST_OPACITIES = (120, 40, 40)
AIR_SIZE_M = np.array([0.32, 0.28])
LINES, LETTER_WIDTH = 14, 0.85  # capitals down a page, and a character's width in capitals' heights


class Assistant:
    def __init__(self, pen: Pen, wake: Callable[[], object] = lambda: None) -> None:
        self.suggesting = True
        self.text = ""  # the last that was read
        self.style: Drawing | None = None  # a sample, from `copy_style`
        self._pen, self._page, self._worker = pen, pen.page, Worker(lambda text: pen.page.say(text), wake)
        self._offers: list[Stroke] = []
        self._offered_for: Stroke | None = None

    @property
    def busy(self) -> bool:
        return self._worker.busy

    def advance(self) -> None:
        """Apply what the models have finished, and ask for suggestions after each new stroke."""
        pen, last = self._pen, self._page.strokes.get(self._pen.last_key or "")
        last = last if self.suggesting and pen.tool == "pen" and not pen.pressed else None
        if last is not self._offered_for:
            self._offered_for = last
            self._offer(last, [])
            if last and last.colour[3] == 255:
                self._worker.ask("suggest", partial(self._suggest, last))
        self._worker.deliver()

    def accept(self) -> None:
        """Keep the strongest ghost."""
        if edits := self._page.keyed(self._offers[:1]):
            self._pen.do(edits)
            (self._pen.last_key,) = edits

    def next_offer(self) -> None:
        self._offer(self._offered_for, self._offers[1:] + self._offers[:1])

    def complete(self) -> None:
        def job(strokes: list[Stroke]) -> Sequence[Stroke]:
            plane = Plane.of(strokes := _pen_lines(strokes)[-CONTEXT_STROKES:])
            if not (lines := self._cose.complete(plane.flatten(strokes))):
                raise VisavisError("The drawing looks finished.")
            return [*plane.lift(lines, strokes)]

        self._change(self._subject(), lambda strokes: ({}, job(strokes)))

    def tidy(self) -> None:
        """The selection, or the last stroke."""

        def tidied(stroke: Stroke) -> Stroke:
            plane = Plane.of([stroke])
            return plane.lift([self._cose.tidy(plane.flatten([stroke])[0])], [stroke])[0]

        subject = self._pen.selected() or {k: s for k, s in self._subject().items() if k == self._pen.last_key}
        self._change(subject, lambda strokes: ({i: tidied(s) for i, s in enumerate(strokes) if not s.rings}, []))

    def read(self) -> None:
        def job(strokes: list[Stroke]) -> Callable[[], object]:
            text = self._handwriting.read(_writing(strokes))
            return lambda: (setattr(self, "text", text), self._page.say(f"It reads: {text}"))

        self._ask(self._subject(), job)

    def copy_style(self) -> None:
        def job(strokes: list[Stroke]) -> Callable[[], object]:
            self._handwriting.style_of(sample := _writing(strokes))  # which refuses what is not writing
            return lambda: (setattr(self, "style", sample), self._page.say("Write and Restyle now use this style."))

        self._ask(self._subject(), job)

    def beautify(self) -> None:
        self._rewrite(lambda drawing: self._handwriting.beautify(drawing))

    def restyle(self) -> None:
        self._rewrite(lambda drawing: self._handwriting.restyle(drawing, self.style))

    def change_word(self, old: str, new: str) -> None:
        self._rewrite(lambda drawing: self._handwriting.replace(drawing, old, new))

    def write(self, text: str) -> None:
        """Under the selection and in its style; or else in the copied style, under the ink that is there."""
        sample, pen = list(self._pen.selected().values()), self._pen
        anchor = sample[-1].anchor if sample else BOARD if self._page.board.shown else ROOM
        above = sample or [stroke for stroke in self._page.snapshot().values() if stroke.anchor == anchor]
        page_m, colour = BOARD_SIZE_M * 0.92 if anchor == BOARD else AIR_SIZE_M, pen.colour

        def job() -> Callable[[], object]:
            plane = (
                Plane.of(sample) if sample else Plane(RigidPose(np.eye(3), np.array([0, 0, AIR_M * (anchor == ROOM)])))
            )
            (left, top), size_m = -page_m / 2, page_m[1] / LINES
            if sample:
                lines = plane.flatten(sample)
                size_m = float(np.percentile([np.ptp(line[:, 1]) for line in lines], 85)) or size_m
                left, top = min(line[:, 0].min() for line in lines), max(line[:, 1].max() for line in lines)
            elif above and (lowest := -bounds(above)[0, 1]) < page_m[1] / 2 - 1.5 * size_m:
                top = max(top, lowest)
            columns = max(int((page_m[0] / 2 - left) / (LETTER_WIDTH * size_m)), 12)
            written = self._handwriting.write(text, _writing(sample) if sample else self.style, columns=columns)
            strokes = plane.lift([line * size_m + (left, top + 1.4 * size_m) for line in written], sample)
            added = (
                strokes
                if sample
                else [
                    replace(each, colour=colour, anchor=anchor, widths_m=np.full_like(each.widths_m, size_m / 13))
                    for each in strokes
                ]
            )
            return partial(self._apply, {}, {}, added, select=True)

        self._worker.ask("edit", job)

    def close(self) -> None:
        self._worker.close()

    @cached_property
    def _cose(self) -> "Cose":
        from ...models.ink.cose import Cose

        return Cose()

    @cached_property
    def _handwriting(self) -> "Handwriting":
        from ...models.ink.handwriting import Handwriting

        return Handwriting()

    def _subject(self) -> dict[str, Stroke]:
        strokes = self._pen.selected() or self._page.snapshot()
        last = strokes.get(self._pen.last_key or "") or next(reversed(strokes.values()), None)
        return {key: stroke for key, stroke in strokes.items() if last and stroke.anchor == last.anchor}

    def _suggest(self, last: Stroke) -> Callable[[], object]:
        strokes = [s for s in self._page.snapshot().values() if s.anchor == last.anchor and s is not last]
        context = [*(s for s in _pen_lines(strokes[-CONTEXT_STROKES:]) if s.view[:, 2] @ last.view[:, 2] > 0.95), last]
        plane = Plane.of(context)
        return partial(self._offer, last, plane.lift(self._cose.suggest(plane.flatten(context)), [last]))

    def _offer(self, after: Stroke | None, offers: list[Stroke]) -> None:
        if after is self._offered_for:
            self._offers, faint = offers, zip(offers, GHOST_OPACITIES, strict=False)
            self._pen.ghosts = [replace(stroke, colour=(*stroke.colour[:3], alpha)) for stroke, alpha in faint]

    def _ask(self, subject: dict[str, Stroke], job: Callable[[list[Stroke]], Callable[[], object]]) -> None:
        if _pen_lines([*subject.values()]) and len(subject) <= MOST_STROKES:
            self._worker.ask("edit", partial(job, list(subject.values())))
        else:
            self._page.say(f"Select from 1 to {MOST_STROKES:,} pen strokes first.")

    def _change(
        self,
        subject: dict[str, Stroke],
        editor: Callable[[list[Stroke]], tuple[dict[int, Stroke | None], Sequence[Stroke]]],
    ) -> None:
        """`editor` gives what replaces some strokes, by index, and what is added."""
        keys, select = list(subject), bool(self._pen.selection)
        self._ask(
            subject, lambda strokes: partial(self._apply, subject, *_keyed(keys, *editor(strokes)), select=select)
        )

    def _rewrite(self, editor: Callable[["Drawing"], "Edit"]) -> None:
        def rewritten(strokes: list[Stroke]) -> tuple[dict[int, Stroke | None], Sequence[Stroke]]:
            from .writing import changes_to

            changes = changes_to(strokes, editor)
            return {**changes.moved, **dict.fromkeys(changes.removed)}, changes.added

        self._change(self._subject(), rewritten)

    def _apply(
        self, before: dict[str, Stroke], edits: dict[str, Stroke | None], added: Sequence[Stroke], select: bool
    ) -> None:
        if any(self._page.strokes.get(key) is not before[key] for key in edits):
            self._page.say("The ink changed while the model worked, so it is left as it is.")
            return
        self._pen.do(edits | (new := self._page.keyed(added)))
        self._pen.selection = {*before, *new} if select else set()


def _keyed(
    keys: list[str], edits: dict[int, Stroke | None], added: Sequence[Stroke]
) -> tuple[dict[str, Stroke | None], Sequence[Stroke]]:
    return {keys[index]: stroke for index, stroke in edits.items()}, added


def _pen_lines(strokes: list[Stroke]) -> list[Stroke]:
    return [stroke for stroke in strokes if not stroke.rings and stroke.colour[3] == 255]


def _writing(strokes: list[Stroke]) -> "Drawing":
    from .writing import writing_in

    return writing_in(strokes)
