"""The models as tools beside the pen. Each works on the selection or, with none, on the ink last drawn among.

With no selection, a tool changes only the user's own strokes.
"""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

from ...models.ink.cose import Cose
from ...models.ink.handwriting import Edit, Handwriting
from ...models.ink.planar import Drawing
from ...models.ink.style import Style
from ...scene.errors import VisavisError
from ...scene.ink.snapping import snapped
from ...scene.ink.stroke import Plane, Stroke
from .handwriting import Changes, changes_to, free_spot, spot_under, tidied, writing_in
from .pen import Pen

Job = Callable[[], Callable[[], object]]  # it does the slow part, and returns what to do with the result
CONTEXT_STROKES, MOST_STROKES = 60, 1500
GHOST_OPACITIES = (120, 40, 40)


class Worker:
    """Runs the ink models on a thread. Of waiting jobs of one kind, only the newest is done."""

    def __init__(self, say: Callable[[str], object], wake: Callable[[], object]) -> None:
        self._say, self._wake = say, wake
        self._waiting: dict[str, Job] = {}
        self._results: deque[Callable[[], object]] = deque()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    @property
    def busy(self) -> bool:
        return self._thread is not None or bool(self._results)

    def ask(self, kind: str, job: Job) -> None:
        with self._lock:
            self._waiting[kind] = job
            if not self._thread:
                self._thread = threading.Thread(target=self._work, name="ink models", daemon=True)
                self._thread.start()

    def deliver(self) -> None:
        """Act on the results so far, on the caller's thread."""
        while self._results:
            self._results.popleft()()

    def close(self) -> None:
        with self._lock:
            thread, self._waiting = self._thread, {}
        if thread:
            thread.join()

    def _work(self) -> None:
        while job := self._next():
            try:
                self._results.append(job())
            except Exception as error:  # a model that fails must not end a call
                cause = str(error) if isinstance(error, VisavisError) else f"The model failed: {error!r}"
                self._results.append(partial(self._say, cause))
            self._wake()

    def _next(self) -> Job | None:
        with self._lock:
            if self._waiting:
                return self._waiting.pop(next(iter(self._waiting)))
            self._thread = None
            return None


class Assistant:
    def __init__(self, pen: Pen, wake: Callable[[], object] = lambda: None) -> None:
        self.suggesting = False  # for the pen; the shape tool, which is for diagrams, always has them
        self.text = ""  # the last that was read
        self.style: Style | None = None  # from `copy_style`
        self._pen, self._page, self._worker = pen, pen.page, Worker(lambda text: pen.page.say(text), wake)
        self._offers: list[Stroke] = []
        self._offered_for: Stroke | None = None

    @property
    def busy(self) -> bool:
        return self._worker.busy

    def advance(self) -> None:
        """Apply what the models have finished, and ask for suggestions after each new stroke."""
        pen, last = self._pen, self._page.strokes.get(self._pen.last_key or "")
        wanted = pen.tool == "shape" or (self.suggesting and pen.tool == "pen")
        last = last if last and wanted and not pen.pressed and self._page.board.shows(last.anchor) else None
        if last is not self._offered_for:
            self._offered_for = last
            self._offer(last, [])
            if last and last.colour[3] == 255:
                self._worker.ask("suggest", partial(self._suggest, last))
        self._worker.deliver()

    def accept(self) -> None:
        """Turn the most likely suggestion into real ink."""
        if edits := self._page.keyed(self._offers[:1]):
            self._pen.do(edits)
            (self._pen.last_key,) = edits

    def next_offer(self) -> None:
        self._offer(self._offered_for, self._offers[1:] + self._offers[:1])

    def complete(self) -> None:
        def completed(strokes: list[Stroke]) -> Changes:
            plane = Plane.of(drawn := _pen_lines(strokes)[-CONTEXT_STROKES:])
            if not (lines := self._cose.complete(plane.flatten(drawn))):
                raise VisavisError("The drawing looks finished.")
            return Changes([], {}, plane.lift(lines, drawn))

        self._change(self._subject(), completed)

    def tidy(self) -> None:
        """Take the wobble out of the selection, or else of the last stroke."""
        subject = self._pen.selected() or dict(list(self._subject(own=True).items())[-1:])
        self._change(subject, lambda strokes: Changes([], dict(enumerate(tidied(self._cose, s) for s in strokes)), []))

    def read(self) -> None:
        def job(strokes: list[Stroke]) -> Callable[[], object]:
            self.text = self._handwriting.read(writing_in(strokes))
            return partial(self._page.say, f"It reads: {self.text}" if self.text else "No writing was found there.")

        self._ask(self._subject(), job)

    def copy_style(self) -> None:
        def job(strokes: list[Stroke]) -> Callable[[], object]:
            self.style = self._handwriting.style_of(writing_in(strokes))
            return partial(self._page.say, "Write and Restyle now use this style.")

        self._ask(self._subject(), job)

    def beautify(self) -> None:
        self._rewrite(lambda drawing: self._handwriting.beautify(drawing))

    def restyle(self, text: str = "") -> None:
        if not text.strip():
            self._page.say("Restyle changes the slant and width. For new letters too, first type what the ink says.")
        self._rewrite(lambda drawing: self._handwriting.restyle(drawing, self.style, text=text))

    def change_word(self, old: str, new: str) -> None:
        self._rewrite(lambda drawing: self._handwriting.replace(drawing, old, new))

    def write(self, text: str) -> None:
        """Handwrite text under the selection and in its style, or else under all the ink, in the copied style."""
        sample, colour = list(self._pen.selected().values()), self._pen.colour

        def job() -> Callable[[], object]:
            spot = spot_under(sample) if sample else free_spot(self._page, colour)
            lines = self._handwriting.write(text, writing_in(sample) if sample else self.style, columns=spot.columns)
            return partial(self._apply, {}, Changes([], {}, spot.fill(lines)), select=True)

        self._worker.ask("edit", job)

    def close(self) -> None:
        self._worker.close()

    @cached_property
    def _cose(self) -> Cose:
        return Cose()

    @cached_property
    def _handwriting(self) -> Handwriting:
        return Handwriting()

    def _subject(self, own: bool = False) -> dict[str, Stroke]:
        page = self._page
        strokes = self._pen.selected() or {key: s for key, s in page.snapshot().items() if not own or key in page.own}
        strokes = {key: stroke for key, stroke in strokes.items() if page.board.shows(stroke.anchor)}
        last = strokes.get(self._pen.last_key or "") or next(reversed(strokes.values()), None)
        return {key: stroke for key, stroke in strokes.items() if last and stroke.anchor == last.anchor}

    def _suggest(self, last: Stroke) -> Callable[[], object]:
        strokes = [s for s in self._page.snapshot().values() if s.anchor == last.anchor and s is not last]
        context = [*(s for s in _pen_lines(strokes[-CONTEXT_STROKES:]) if s.view[:, 2] @ last.view[:, 2] > 0.95), last]
        plane = Plane.of(context)
        offers = plane.lift(self._cose.suggest(plane.flatten(context)), [last])
        return partial(self._offer, last, [snapped(each) for each in offers] if self._pen.tool == "shape" else offers)

    def _offer(self, after: Stroke | None, offers: list[Stroke]) -> None:
        if after is self._offered_for:
            self._offers, faint = offers, zip(offers, GHOST_OPACITIES, strict=False)
            self._pen.ghosts = [replace(stroke, colour=(*stroke.colour[:3], alpha)) for stroke, alpha in faint]

    def _ask(self, subject: dict[str, Stroke], job: Callable[[list[Stroke]], Callable[[], object]]) -> None:
        if _pen_lines([*subject.values()]) and len(subject) <= MOST_STROKES:
            self._worker.ask("edit", partial(job, list(subject.values())))
        else:
            self._page.say(f"Select from 1 to {MOST_STROKES:,} pen strokes first.")

    def _change(self, subject: dict[str, Stroke], editor: Callable[[list[Stroke]], Changes]) -> None:
        select = bool(self._pen.selection)
        self._ask(subject, lambda strokes: partial(self._apply, subject, editor(strokes), select))

    def _rewrite(self, editor: Callable[[Drawing], Edit]) -> None:
        self._change(self._subject(own=True), partial(changes_to, editor=editor))

    def _apply(self, subject: dict[str, Stroke], changes: Changes, select: bool) -> None:
        keys = list(subject)
        edits = {keys[index]: each for index, each in {**changes.moved, **dict.fromkeys(changes.removed)}.items()}
        if any(self._page.strokes.get(key) is not subject[key] for key in edits):
            self._page.say("The ink changed while the model worked, so it is left as it is.")
            return
        added = self._page.keyed(changes.added, [keys[index] for index in changes.removed])
        self._pen.do({**edits, **added})
        self._pen.selection = {*subject, *added} if select else set()


def _pen_lines(strokes: list[Stroke]) -> list[Stroke]:
    return [stroke for stroke in strokes if not stroke.rings and stroke.colour[3] == 255]
