"""The room's ink: a CRDT, the list of its updates that crosses the connection, and the host's checks on them.

Loro's own binary updates would hand a stranger's bytes to native code, which some make panic. So an update travels
as typed MessagePack, and Loro gets only what has been checked. It holds no strokes, just who wrote each key last.
"""

import secrets
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated

import loro
import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from ...scene.ink.journal import Edits, Key, Packed, pack_stroke, unpack_stroke
from ...scene.ink.stroke import MAX_POINTS, MAX_STROKES, Stroke, is_head
from . import messages as m
from .messages import MAX_PIECE_BYTES, InkAck, InkPiece, Refused, decode
from .timing import SMALLEST_PIECE, CongestionWindow, RateLimiter

MAX_UPDATE_BYTES, MAX_EDITS = 2**19, 256
MAX_STROKE_POINTS, REACH_M, WIDEST_M = 8192, 100.0, 1.0

Author = Annotated[int, Meta(ge=1, lt=2**62)]
Counter = Annotated[int, Meta(ge=0, lt=2**30)]
FULL_LOG_BYTES, MAX_LOG_BYTES = 64 * 2**20, 96 * 2**20  # where guests stop, and where the host does
EDITS_A_SECOND, EDIT_BURST = 2000, 2 * MAX_STROKES
UPDATE_COST, LETTERS_AN_EDIT = 10, 5  # in edits; typeset text is slow to draw
DRAFT_BYTES_A_SECOND, DRAFT_BURST_BYTES, DRAFT_COST_BYTES = 60_000, 120_000, 1500


class Update(msgspec.Struct, frozen=True, array_like=True):
    author: Author
    counter: Counter  # how many edits the author had made before
    after: Annotated[tuple[tuple[Author, Counter], ...], Meta(max_length=1024)]  # the newest edits that they had seen
    edits: Annotated[dict[Key, Packed | None], Meta(min_length=1, max_length=MAX_EDITS)]


def fits_a_call(stroke: Stroke) -> bool:
    small = len(stroke.points) <= MAX_STROKE_POINTS and stroke.widths_m.max() <= WIDEST_M
    return bool(small and np.abs(stroke.points).max() <= REACH_M)


def checked_stroke(packed: Packed) -> Stroke:
    with suppress(ValueError):
        if fits_a_call(stroke := unpack_stroke(packed)):
            return stroke
    raise Refused("malformed")


class Replica:
    def __init__(self) -> None:
        self.author, self._document = secrets.randbits(61) + 1, loro.LoroDoc()
        self._map = self._document.get_map("ink")
        self._counts: dict[int, int] = {}
        self._newest: set[tuple[int, int]] = set()

    def write(self, edits: Edits) -> list[bytes]:
        """Make `edits` here, and return the updates for the others."""
        batches, size = list[dict[str, Packed | None]](), 0
        for key, stroke in edits.items():
            packed = pack_stroke(stroke) if stroke else None
            length = 400 + (len(packed.rows) + 5 * len(packed.rings) + 4 * packed.letters if packed else 0)
            if not batches or len(batches[-1]) == MAX_EDITS or size + length > MAX_UPDATE_BYTES // 2:
                batches, size = [*batches, {}], 0
            batches[-1][key], size = packed, size + length
        updates = []
        for batch in batches:
            self._import(update := Update(self.author, self._counts.get(self.author, 0), tuple(self._newest), batch))
            updates.append(msgspec.msgpack.encode(update))
        return updates

    def merge(self, update: Update) -> Edits:
        """Apply a peer's update, and return the edits that it makes. Updates that it depends on must come first."""
        if update.author == self.author:
            return {}
        edits = {key: checked_stroke(packed) if packed else None for key, packed in update.edits.items()}
        known = all(counter < self._counts.get(author, 0) for author, counter in update.after)
        if not known or update.counter != self._counts.get(update.author, 0) or not self._follows_its_author(update):
            raise Refused("malformed")
        mark = self._import(update)
        return {key: stroke for key, stroke in edits.items() if getattr(self._map[key], "value", None) == mark}

    def _follows_its_author(self, update: Update) -> bool:
        """Whether an update follows its author's last, and names only the latest edits, as Loro requires."""
        if len(dict(update.after)) < len(update.after):
            return False
        frontiers = loro.Frontiers.from_ids([loro.ID(*each) for each in update.after])
        seen = self._document.frontiers_to_vv(frontiers)
        if seen is None or self._document.vv_to_frontiers(seen).encode() != frontiers.encode():
            return False
        return seen.get_last(update.author) == (update.counter - 1 if update.counter else None)

    def _import(self, update: Update) -> str:
        mark, first = f"{update.counter}@{update.author}", update.counter
        operations = [
            {"container": "cid:root-ink:Map", "content": {"type": "insert", "key": key, "value": mark}, "counter": n}
            for n, key in enumerate(update.edits, first)
        ]
        deps = [f"{counter}@{author}" for author, counter in update.after]
        change = {"id": mark, "timestamp": 0, "deps": deps, "lamport": 0, "msg": None, "ops": operations}
        given = {"schema_version": 1, "start_version": {}, "peers": None, "changes": [change]}
        self._document.import_json_updates(msgspec.json.encode(given).decode())
        self._counts[update.author] = first + len(operations)
        self._newest = {each for each in self._newest - set(update.after) if each[0] != update.author}
        self._newest.add((update.author, first + len(operations) - 1))
        return mark


def framed(update: bytes) -> bytes:
    return len(update).to_bytes(4, "little") + update


class LogSender:
    """Sends a growing log of ink updates in pieces, paced by a congestion window."""

    def __init__(self, log: bytearray) -> None:
        self._log, self._sent, self._acknowledged = log, 0, 0
        self._window, self._under_way = CongestionWindow(), deque[tuple[int, float]]()

    @property
    def done(self) -> bool:
        return self._acknowledged == len(self._log)

    def pieces(self, now_s: float) -> Iterator[InkPiece]:
        size = min(max(int(self._window.size / 4), SMALLEST_PIECE), MAX_PIECE_BYTES)
        while self._sent < len(self._log) and self._sent - self._acknowledged < self._window.size:
            piece = InkPiece(self._sent, bytes(self._log[self._sent : self._sent + size]))
            self._sent += len(piece.data)
            self._under_way.append((self._sent, now_s))
            yield piece

    def take(self, ack: InkAck, now_s: float) -> None:
        while self._under_way and self._under_way[0][0] <= ack.offset:
            end, sent_s = self._under_way.popleft()
            self._window.answered(sent_s, now_s, end - self._acknowledged)
            self._acknowledged = end

    def interrupt(self) -> None:
        self._sent, self._window = self._acknowledged, CongestionWindow()
        self._under_way.clear()


class LogReceiver:
    def __init__(self) -> None:
        self.size, self._unread = 0, bytearray()

    def take(self, piece: InkPiece) -> list[bytes]:
        """Add a piece of the log, and return the updates that it completes. Repeated bytes are skipped."""
        if piece.offset > self.size or piece.offset + len(piece.data) > MAX_LOG_BYTES:
            raise Refused("malformed")
        self._unread += (fresh := piece.data[self.size - piece.offset :])
        self.size, updates = self.size + len(fresh), []
        while len(self._unread) >= 4:
            if (length := int.from_bytes(self._unread[:4], "little")) > MAX_UPDATE_BYTES:
                raise Refused("malformed")
            if len(self._unread) < 4 + length:
                break
            updates.append(bytes(self._unread[4 : 4 + length]))
            del self._unread[: 4 + length]
        return updates


@dataclass(slots=True)
class _InkGuest:
    sender: LogSender
    receiver: LogReceiver = field(default_factory=LogReceiver)
    edits: RateLimiter = field(default_factory=lambda: RateLimiter(EDITS_A_SECOND, EDIT_BURST))
    drafts: RateLimiter = field(default_factory=lambda: RateLimiter(DRAFT_BYTES_A_SECOND, DRAFT_BURST_BYTES))
    author: int | None = None


class InkRoom:
    def __init__(self, tell: Callable[[int, m.Message], None], kept: Edits | None = None) -> None:
        """It starts with the `kept` ink of an earlier run."""
        self._tell, self._log, self._replica = tell, bytearray(), Replica()
        self.on_author: Callable[[int, int], object] = lambda number, author: None  # before their first update goes out
        self._guests: dict[int, _InkGuest] = {}
        self._authors = {self._replica.author}
        self._lengths: dict[str, int] = {}
        self._points = 0
        self.kept: dict[str, Stroke] = {}  # what a room file may hold: nothing private, and nothing on a named head
        self._log += b"".join(map(framed, self._replica.write(kept or {})))
        self._count(kept or {})

    @property
    def version(self) -> int:
        return len(self._log)

    def greet(self, number: int, now_s: float) -> None:
        """Start or resume the exchange of ink with a guest who has connected."""
        self._guests.setdefault(number, _InkGuest(LogSender(self._log))).sender.interrupt()
        self._tell(number, m.InkAck(0, held=len(self._log)))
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
                    self._keep(number, guest, data, now_s)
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

    def _keep(self, number: int, guest: _InkGuest, data: bytes, now_s: float) -> None:
        update = decode(data, Update)
        if guest.author is None and update.author not in self._authors:
            guest.author = update.author
            self._authors.add(update.author)
            self.on_author(number, update.author)
        if update.author != guest.author:
            raise m.Refused("malformed")
        adds = any(packed and key not in self._lengths for key, packed in update.edits.items())
        points = sum(packed.cost - self._lengths.get(key, 0) for key, packed in update.edits.items() if packed)
        crowded = (adds and len(self._lengths) + len(update.edits) > MAX_STROKES) or self._points + points > MAX_POINTS
        letters = sum(packed.letters for packed in update.edits.values() if packed)
        hasty = not guest.edits.spend(now_s, UPDATE_COST + len(update.edits) + letters // LETTERS_AN_EDIT)
        if crowded or hasty or len(self._log) + len(framed(data)) > MAX_LOG_BYTES:
            raise m.Refused("flood")
        self._count(self._replica.merge(update))
        self._log += framed(data)

    def _count(self, edits: Edits) -> None:
        for key, stroke in edits.items():
            self.kept.pop(key, None)
            if stroke and not (key.endswith("-") or is_head(stroke.anchor)):
                self.kept[key] = stroke
            self._points -= self._lengths.pop(key, 0)
            if stroke:
                self._lengths[key], self._points = stroke.cost, self._points + stroke.cost

    def _send(self, number: int, now_s: float) -> None:
        for piece in self._guests[number].sender.pieces(now_s):
            self._tell(number, piece)
