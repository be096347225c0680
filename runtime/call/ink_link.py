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
from ..ink.page import Page
from ..net import ink_log
from ..net import messages as m
from ..text import reporting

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
        self._held = -1  # the size of the room's log when this participant was admitted
        self._erased: set[str] = set()  # by this participant
        self._unshared: dict[str, Stroke | None] = {}  # with a restarted host, until its log has been read
        self.authors: dict[int, int] = {}  # members' numbers, by the author of their updates
        self._withdrawn_version = 0
        page.share, page.catching_up = self._share, True

    def greet(self) -> None:
        """Start or resume sending edits, now that the host has admitted this participant."""
        self._sender.interrupt()
        self._greeted, self._sent = True, None
        self._flush()

    def restart(self) -> None:
        """Begin afresh with a host that has restarted, which may lack this participant's latest edits."""
        with (page := self._page).lock:
            self._replica, self._log, self._receiver = ink_log.Replica(), bytearray(), ink_log.LogReceiver()
            self._sender = ink_log.LogSender(self._log)
            own = {key: each for key, each in page.strokes.items() if key in page.own and ink_log.fits_a_call(each)}
            self._unshared |= {**dict.fromkeys(self._erased - page.strokes.keys()), **own}
            self._held, page.catching_up = -1, True

    def take(self, message: m.InkPiece | m.InkAck | m.Draft) -> None:
        if isinstance(message, m.InkAck):
            self._sender.take(message, perf_counter())
            self._held = self._held if message.held < 0 else message.held
            self._flush()
        elif isinstance(message, m.InkPiece):
            for data in self._receiver.take(message):
                with self._page.lock:
                    edits = self._replica.merge(update := m.decode(data, ink_log.Update))
                    self._page.credit(edits, self.authors.get(update.author, 0))
                    self._page.merge(edits)
            self._send(m.InkAck(self._receiver.size))
        else:
            self._show(message)
        self._catch_up()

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
        self._withdraw()

    async def finish(self) -> None:
        """Give the last edits a moment to reach the host."""
        self._withdraw()
        end_s = perf_counter() + LEAVE_S
        while self._greeted and (self._page.catching_up or not self._sender.done) and perf_counter() < end_s:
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
        self._erased.update(key for key, stroke in edits.items() if not stroke)
        self._unshared = {key: stroke for key, stroke in self._unshared.items() if key not in edits}
        self._soon(self._flush)

    def _withdraw(self) -> None:
        """While this participant stays out, keep all their strokes private, also one that another's undo restores."""
        if (page := self._page).off_record() and not page.catching_up and page.version != self._withdrawn_version:
            with page.lock, suppress(VisavisError):  # a log that is full takes no edit
                self._withdrawn_version = page.version
                page.withdraw()

    def _catch_up(self) -> None:
        if self._page.catching_up and 0 <= self._held <= self._receiver.size:
            lead = "The ink that you brought stays in its file, and is not shown. "
            with reporting(self._page.say, lead), self._page.lock:
                self._page.catch_up()
                self._share(edits := self._unshared)
                self._page.merge(edits)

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
            self._drafts[message.owner] = _PartialStroke(message.key, stroke, perf_counter())
            edits[message.key] = stroke
        self._page.credit(edits, message.owner)
        self._page.draft(edits)


def _common(earlier: Stroke, later: Stroke) -> int:
    """How many leading points two versions of a stroke share."""
    count = min(len(earlier.points), len(later.points))
    same = (earlier.points[:count] == later.points[:count]).all(axis=1)
    return int(np.cumprod(same & (earlier.widths_m[:count] == later.widths_m[:count])).sum())
