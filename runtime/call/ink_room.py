"""The host's part in the room's ink: it checks each update, keeps them all, and passes them on."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from ...scene.ink.stroke import MAX_POINTS, MAX_STROKES
from . import messages as m
from .clock import Allowance
from .ink_log import MAX_LOG_BYTES, LogReceiver, LogSender, framed
from .replica import Replica, checked_stroke, read_update

EDITS_A_SECOND, EDIT_BURST = 2000, 2 * MAX_STROKES
UPDATE_COST = 10  # in edits
DRAFT_BYTES_A_SECOND, DRAFT_BURST_BYTES, DRAFT_COST_BYTES = 60_000, 120_000, 1500


@dataclass(slots=True)
class _Guest:
    sender: LogSender
    receiver: LogReceiver = field(default_factory=LogReceiver)
    edits: Allowance = field(default_factory=lambda: Allowance(EDITS_A_SECOND, EDIT_BURST))
    drafts: Allowance = field(default_factory=lambda: Allowance(DRAFT_BYTES_A_SECOND, DRAFT_BURST_BYTES))
    author: int | None = None


class InkRoom:
    def __init__(self, tell: Callable[[int, m.Message], None]) -> None:
        self._tell, self._log, self._replica = tell, bytearray(), Replica()
        self._guests: dict[int, _Guest] = {}
        self._authors = {self._replica.author}
        self._lengths: dict[str, int] = {}
        self._points = 0

    def greet(self, number: int, now_s: float) -> None:
        """A guest has come, or come back."""
        self._guests.setdefault(number, _Guest(LogSender(self._log))).sender.interrupt()
        self._send(number, now_s)

    def forget(self, number: int) -> None:
        self._guests.pop(number, None)

    def take(self, number: int, message: m.InkPiece | m.InkAck | m.Draft, now_s: float) -> None:
        guest = self._guests[number]
        if isinstance(message, m.InkAck):
            guest.sender.take(message, now_s)
            self._send(number, now_s)
        elif isinstance(message, m.InkPiece):
            try:
                for data in guest.receiver.take(message):
                    self._keep(guest, data, now_s)
            finally:
                for each in self._guests:
                    self._send(each, now_s)
            self._tell(number, m.InkAck(guest.receiver.size))
        # Drafts bunch up behind a stalled connection, so too many are dropped and not held against the guest.
        elif guest.drafts.spend(now_s, DRAFT_COST_BYTES + (len(message.stroke.rows) if message.stroke else 0)):
            if message.stroke and checked_stroke(message.stroke).rings:
                raise m.Refused("malformed")
            for each in self._guests.keys() - {number}:
                self._tell(each, replace(message, owner=number))

    def _keep(self, guest: _Guest, data: bytes, now_s: float) -> None:
        update = read_update(data)
        if guest.author is None and update.author not in self._authors:
            guest.author = update.author
            self._authors.add(update.author)
        if update.author != guest.author:
            raise m.Refused("malformed")
        adds = any(packed and key not in self._lengths for key, packed in update.edits.items())
        points = sum(
            len(packed.rows) // 16 - self._lengths.get(key, 0) for key, packed in update.edits.items() if packed
        )
        crowded = (adds and len(self._lengths) + len(update.edits) > MAX_STROKES) or self._points + points > MAX_POINTS
        hasty = not guest.edits.spend(now_s, UPDATE_COST + len(update.edits))
        if crowded or hasty or len(self._log) + len(framed(data)) > MAX_LOG_BYTES:
            raise m.Refused("flood")
        for key, stroke in self._replica.merge(update).items():
            self._points -= self._lengths.pop(key, 0)
            if stroke:
                self._lengths[key], self._points = len(stroke.points), self._points + len(stroke.points)
        self._log += framed(data)

    def _send(self, number: int, now_s: float) -> None:
        for piece in self._guests[number].sender.pieces(now_s):
            self._tell(number, piece)
