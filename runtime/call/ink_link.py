"""A participant's part in the room's ink: it keeps a page the same as everyone's, and shows strokes as they grow."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from ...scene.errors import VisavisError
from ...scene.ink.journal import Edits, pack_stroke
from ...scene.ink.stroke import Stroke
from ..ink.page import Page, private
from ..net import ink_log
from ..net import messages as m

DRAFT_S, REMIND_S, FORGET_S = 0.04, 1.0, 2.5
DRAFT_POINTS = 1500  # as many as a message holds
LEAVE_S = 2.0


@dataclass(slots=True)
class _PartialStroke:
    key: str
    stroke: Stroke
    time_s: float


class InkLink:
    """Keeps a `Page` in step with the room's ink. It runs on the call's thread, to which `soon` posts functions."""

    def __init__(self, page: Page, send: Callable[[m.Message], None], soon: Callable[..., None]) -> None:
        self._page, self._send, self._soon, self._replica = page, send, soon, ink_log.Replica()
        self._log, self._receiver = bytearray(), ink_log.LogReceiver()
        self._sender, self._greeted = ink_log.LogSender(self._log), False
        self._sent: _PartialStroke | None = None
        self._drafts: dict[int, _PartialStroke] = {}
        page.share = self._share

    def greet(self) -> None:
        """Start or resume sending edits, now that the host has admitted this participant."""
        self._sender.interrupt()
        self._greeted, self._sent = True, None
        self._flush()

    def restart(self) -> None:
        """Begin afresh with a host that has restarted, and offer it this participant's own ink again."""
        with (page := self._page).lock:
            self._replica, self._log, self._receiver = ink_log.Replica(), bytearray(), ink_log.LogReceiver()
            self._sender = ink_log.LogSender(self._log)
            own = {key: each for key, each in page.strokes.items() if key in page.own and ink_log.fits_a_call(each)}
            self._log += b"".join(map(ink_log.framed, self._replica.write(own)))

    def take(self, message: m.InkPiece | m.InkAck | m.Draft) -> None:
        if isinstance(message, m.InkAck):
            self._sender.take(message, perf_counter())
            self._flush()
        elif isinstance(message, m.InkPiece):
            for data in self._receiver.take(message):
                with self._page.lock:
                    self._merge(ink_log.read_update(data))
            self._send(m.InkAck(self._receiver.size))
        else:
            self._show(message)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(DRAFT_S)
            self.tick(perf_counter())

    def tick(self, now_s: float) -> None:
        """Send the new points of the stroke being drawn, and drop peers' unfinished strokes that have gone quiet."""
        for owner in [owner for owner, draft in self._drafts.items() if now_s > draft.time_s + FORGET_S]:
            self._page.draft({self._drafts.pop(owner).key: None})
        own, sent = self._page.own_draft, self._sent
        if own and ink_log.fits_a_call(stroke := own[1].part(slice(-DRAFT_POINTS, None))):
            going_on = sent if sent and sent.key == own[0] and now_s < sent.time_s + REMIND_S else None
            start = _common(going_on.stroke, stroke) if going_on else 0
            if not going_on or start < max(len(stroke.points), len(going_on.stroke.points)):
                start = min(start, len(stroke.points) - 1)
                self._send(m.Draft(own[0], start, pack_stroke(replace(stroke.part(slice(start, None)), times_s=None))))
                self._sent = _PartialStroke(own[0], stroke, going_on.time_s if going_on else now_s)
        elif sent:
            self._sent = None
            if sent.key not in self._page.strokes:  # or else the stroke itself ends it, with no blink between
                self._send(m.Draft(sent.key))

    async def finish(self) -> None:
        """Give the last edits a moment to reach the host."""
        end_s = perf_counter() + LEAVE_S
        while self._greeted and not self._sender.done and perf_counter() < end_s:
            await asyncio.sleep(0.01)

    def _share(self, edits: Edits) -> None:
        """Queue local edits for the room. The editing thread calls it, holding the page's lock."""
        if max(self._receiver.size, len(self._log)) > ink_log.FULL_LOG_BYTES:
            raise VisavisError("This call has carried all the ink that it can; start a new one to draw on.")
        if not all(ink_log.fits_a_call(stroke) for stroke in edits.values() if stroke):
            raise VisavisError(
                f"A call's strokes have at most {ink_log.MAX_STROKE_POINTS:,} points, within {ink_log.REACH_M:.0f} m."
            )
        self._log += b"".join(map(ink_log.framed, self._replica.write(edits)))
        self._soon(self._flush)

    def _merge(self, update: ink_log.Update) -> None:
        """Apply an update from the room, and reconcile it with strokes loaded from a file before joining."""
        page, edits = self._page, self._replica.merge(update)
        erased = {key: kept for key, stroke in edits.items() if not stroke and (kept := page.brought.get(key))}
        erased = {key: kept for key, kept in erased.items() if key in page.own}
        # The room rules over strokes that others drew, even where the file's copy happened to win the merge.
        lost = self._replica.overruled(update) if page.brought else {}
        ruled = {key: s for key, s in lost.items() if key in page.brought}
        ruled = {key: s for key, s in ruled.items() if key not in page.own and not _same(s, page.strokes.get(key))}
        # Whoever stays out brings them under private keys, and the room may have them under public ones.
        twins = {key: private(key) for key, stroke in edits.items() if stroke and private(key) not in edits}
        twins = {key: twin for key, twin in twins.items() if twin in page.strokes and twin in page.own}
        page.own.update(twins)
        page.brought |= {key: page.brought[twin] for key, twin in twins.items() if twin in page.brought}
        again = erased if erased and not self._replica.has_seen_ours(update) else {}  # erased before they were brought
        page.show(dict.fromkeys(again))
        page.merge({key: stroke for key, stroke in edits.items() if key not in again})
        with suppress(VisavisError):  # the call can carry no more
            if ruled:
                self._share(ruled)
                page.merge(ruled)
            if twins:
                page.edit(dict.fromkeys(twins.values()))
            if again:
                page.bring(again)

    def _flush(self) -> None:
        for piece in self._sender.pieces(perf_counter()) if self._greeted else ():
            self._send(piece)

    def _show(self, message: m.Draft) -> None:
        earlier, edits = self._drafts.pop(message.owner, None), dict[str, Stroke | None]()
        if earlier:
            edits[earlier.key] = None
        if message.stroke and message.key not in self._page.strokes:
            stroke = ink_log.checked_stroke(message.stroke)
            if message.start:
                known = min(len(earlier.stroke.points), DRAFT_POINTS) if earlier and earlier.key == message.key else 0
                if not earlier or message.start > known:
                    self._drafts |= {message.owner: earlier} if earlier else {}
                    return  # the whole of it comes within a second
                head = earlier.stroke.part(slice(message.start))
                points, widths_m = np.vstack([head.points, stroke.points]), np.r_[head.widths_m, stroke.widths_m]
                stroke = replace(stroke, points=points, widths_m=widths_m, times_s=None)
            self._drafts[message.owner], edits[message.key] = (
                _PartialStroke(message.key, stroke, perf_counter()),
                stroke,
            )
        self._page.draft(edits)


def _same(first: Stroke | None, second: Stroke | None) -> bool:
    return (first and pack_stroke(first)) == (second and pack_stroke(second))


def _common(earlier: Stroke, later: Stroke) -> int:
    """How many leading points two versions of a stroke share."""
    count = min(len(earlier.points), len(later.points))
    same = (earlier.points[:count] == later.points[:count]).all(axis=1)
    return int(np.cumprod(same & (earlier.widths_m[:count] == later.widths_m[:count])).sum())
