"""Carries a shared picture's updates in datagrams: in order, resent when lost, and paced to keep queues empty.

One stream serves every receiver, at the rate of the slowest. Each reports what it lacks, and how long packets have
queued on the way, which is how long voice and face wait behind them. Times are each machine's own steady clock.
"""

import math
import secrets
import struct
import threading
from collections import deque
from dataclasses import dataclass
from itertools import count
from statistics import median
from typing import Annotated

import msgspec
from msgspec import Meta

from ...scene.errors import VisavisError
from .screen_codec import ScreenDecoder, ScreenEncoder, SharedPicture
from .timing import Loss, RateLimiter

MAX_DATAGRAM_BYTES, MAX_REPORT_BYTES, MAX_UPDATE_BYTES = 960, 200, 2**20
DATAGRAMS_A_SECOND, UPDATES_A_SECOND = 400, 60  # twice what a sender makes
OVERHEAD_BYTES = 90  # Ethernet, IP, UDP, SRTP and the seal
SLOWEST, FIRST_RATE, FASTEST = 12_000, 70_000, 175_000  # bytes a second, with that overhead
FRAME_S, UPDATE_S = 1 / 15, 0.09
HEARTBEAT_S, TAIL_S = 0.25, 0.03
REPORT_S, RESEND_S, KEY_S, STALLED_S = 0.1, 0.15, 0.7, 4.0
WINDOW, NEAR_KEY, MOST_MISSING = 2048, 64, 32  # in packets
QUEUE_S, BASE_S, SAMPLES = 0.005, 10, 5
HEAVY_LOSS, FORGET_S = 0.15, 2.0
MOST_WAITING, MOST_WAITING_BYTES = 150, 4 * 2**20  # updates that are yet to be decoded
# The stream; a count of its datagrams; milliseconds; the packet's number, or in a heartbeat the next one's; the number
# of the newest key's first packet; whether an update ends here.
_HEAD = struct.Struct("<HHIII?")
_PAYLOAD_BYTES = MAX_DATAGRAM_BYTES - _HEAD.size


class ScreenReport(msgspec.Struct, frozen=True, array_like=True):
    wants_key: bool
    missing: Annotated[list[int], Meta(max_length=MOST_MISSING)]
    queue_ms: Annotated[int, Meta(ge=0, le=10_000)]
    rate: Annotated[int, Meta(ge=0, le=10**9)]  # bytes a second that have arrived
    loss_percent: Annotated[int, Meta(ge=0, le=100)]


@dataclass(slots=True)
class _Packet:
    payload: bytes
    last: bool
    key: int
    sent_s: float = -math.inf


class SendRate:
    """Backs off when a receiver sees a queue, and grows otherwise: slowly near the rate at which it last saw one."""

    def __init__(self) -> None:
        self.rate, self._ceiling = float(FIRST_RATE), math.inf
        self._cut_s = self._grown_s = -math.inf

    def start_afresh(self) -> None:
        """Forget a low limit, which may have been another receiver's, or a passing one."""
        if self.rate < FIRST_RATE:
            self.rate, self._ceiling = FIRST_RATE, math.inf

    def take(self, report: ScreenReport, now_s: float, busy: bool) -> None:
        queue_s = report.queue_ms / 1000
        if queue_s > QUEUE_S or report.loss_percent > 100 * HEAVY_LOSS:
            if now_s > self._cut_s + 3 * REPORT_S + queue_s:  # until then, reports tell of the old rate
                # Behind a queue, packets arrive as fast as the path can carry them. But a pause lowers that figure too,
                # and a path that was much too slow would have made a longer queue.
                arriving = report.rate / (1 - min(report.loss_percent / 100, HEAVY_LOSS))
                self._ceiling = max(arriving, self.rate * max(1 - queue_s / REPORT_S, 0.5))
                draining = self._ceiling * max(0.85 - queue_s, 0.5)
                self.rate, self._cut_s = max(min(draining, 0.95 * self.rate), SLOWEST), now_s
            self._grown_s = now_s + 2 * REPORT_S
        elif busy and now_s > self._grown_s:
            near = 0.7 * self._ceiling < self.rate < 1.1 * self._ceiling
            growth = (0.02 if near else 0.25) * min(now_s - self._grown_s, 2 * REPORT_S)
            self.rate, self._grown_s = min(self.rate * (1 + growth), FASTEST), now_s


class ScreenSender:
    """One thread calls `ready` and `offer`, which is slow. Another may call the rest."""

    def __init__(self) -> None:
        self._stream, self._encoder, self._pace = secrets.randbits(16), ScreenEncoder(), SendRate()
        self._packets: dict[int, _Packet] = {}
        self._made = self._sent = self._key = 0
        self._resends: dict[int, None] = {}  # in the order asked for
        self._serials, self._key_wanted = count(), False
        self._offered_s = self._keyed_s = self._free_s = self._beat_s = self._busy_s = -math.inf
        self._reports: dict[int, RateLimiter] = {}
        self._lock = threading.Lock()

    def ready(self, now_s: float) -> bool:
        """Whether to offer a picture now. A slow link gets fewer pictures, and never old ones."""
        waiting_s = (self._made - self._sent) * MAX_DATAGRAM_BYTES / self._pace.rate
        return now_s >= self._offered_s + FRAME_S and waiting_s < FRAME_S / 2

    def offer(self, picture: SharedPicture, now_s: float) -> None:
        """Send what has changed. Keep offering a still picture: that sharpens it, and serves newcomers."""
        wanted, self._key_wanted, self._offered_s = self._key_wanted, False, now_s
        for data, key in self._encoder.encode(picture, int((self._pace.rate + FASTEST) / 2 * UPDATE_S), wanted):
            with self._lock:
                if key:
                    self._key, self._keyed_s, self._key_wanted = self._made, now_s, False
                for start in range(0, len(data), _PAYLOAD_BYTES):
                    end = start + _PAYLOAD_BYTES
                    self._packets[self._made] = _Packet(data[start:end], end >= len(data), self._key)
                    self._made += 1

    def datagrams(self, now_s: float) -> list[bytes]:
        """What to send to every receiver now. Call it every few milliseconds."""
        datagrams = []
        with self._lock:
            self._free_s = max(self._free_s, now_s - 0.008)  # a late call may catch up, but not in a burst
            while self._free_s <= now_s and (number := self._next()) is not None:
                packet = self._packets[number]
                datagrams.append(self._head(now_s, number, packet.key, packet.last) + packet.payload)
                self._free_s += (len(datagrams[-1]) + OVERHEAD_BYTES) / self._pace.rate
                packet.sent_s, self._beat_s = now_s, self._free_s + TAIL_S
            if self._made - self._sent > SAMPLES:
                self._busy_s = now_s
            if now_s >= self._beat_s and self._made == self._sent > 0:  # or a lost last packet would go unnoticed
                datagrams.append(self._head(now_s, self._sent, self._key, False))
                self._beat_s = now_s + HEARTBEAT_S
        return datagrams

    def take_report(self, receiver: int, data: bytes, now_s: float) -> None:
        """Act on a receiver's report. One that is malformed, or one of too many, is dropped."""
        limit = self._reports.setdefault(receiver, RateLimiter(2 / REPORT_S, 2 / REPORT_S))
        if len(data) > MAX_REPORT_BYTES or not limit.spend(now_s):
            return
        try:
            report = msgspec.msgpack.decode(data, type=ScreenReport)
        except msgspec.MsgspecError:
            return
        with self._lock:
            self._key_wanted |= report.wants_key and now_s > self._keyed_s + KEY_S
            if report.wants_key and now_s > self._busy_s + FORGET_S:
                self._pace.start_afresh()
            self._pace.take(report, now_s, now_s < self._busy_s + 2 * REPORT_S)
            for number in report.missing:
                packet = self._packets.get(number)
                if packet and number < self._sent and now_s > packet.sent_s + TAIL_S:  # or it is on its way
                    self._resends[number] = None

    def _head(self, now_s: float, number: int, key: int, last: bool) -> bytes:
        return _HEAD.pack(self._stream, next(self._serials) % 2**16, round(1000 * now_s) % 2**32, number, key, last)

    def _next(self) -> int | None:
        while self._resends:
            del self._resends[number := next(iter(self._resends))]
            if number in self._packets:
                return number
        if self._sent == self._made:
            return None
        self._packets.pop(self._sent - WINDOW, None)
        self._sent += 1
        return self._sent - 1


class PathMeter:
    """Measures a path from the packets that cross it: its queue, its rate and its loss."""

    def __init__(self, relayed: bool = False) -> None:
        self.relayed = relayed  # perhaps by TCP, which holds packets back behind each that it lost
        self._bases: dict[int, float] = {}  # the shortest transit in each recent second
        self._recent: deque[tuple[float, float, int]] = deque(maxlen=8 * SAMPLES)  # arrival, transit, bytes
        self._loss = Loss()

    def add(self, serial: int, sent_ms: int, size: int, now_s: float) -> None:
        transit_s = ((1000 * now_s - sent_ms + 2**31) % 2**32 - 2**31) / 1000  # plus the clocks' offset
        self._loss.add(serial)
        if size > MAX_DATAGRAM_BYTES / 2:  # a short packet crosses a slow link sooner, with no queue to blame
            self._bases = {second: base for second, base in self._bases.items() if second > now_s - BASE_S}
            self._bases[int(now_s)] = min(self._bases.get(int(now_s), math.inf), transit_s)
            self._recent.append((now_s, transit_s, size + OVERHEAD_BYTES))

    def measures(self, now_s: float) -> tuple[int, int, int]:
        """The last three fields of a report."""
        recent = [each for each in self._recent if each[0] > now_s - FORGET_S]
        if len(recent) < 2 * SAMPLES:
            return 0, 0, 0
        times_s, transits_s, sizes = zip(*recent, strict=True)
        # A queue that grows steadily changes the transit smoothly, and jitter does not.
        bends_s = (abs(a - 2 * b + c) for a, b, c in zip(transits_s, transits_s[1:], transits_s[2:], strict=False))
        queue_s = min(transits_s[0 if self.relayed else -SAMPLES :]) - min(self._bases.values()) - 0.7 * median(bends_s)
        rate = sum(sizes[1 - 2 * SAMPLES :]) / max(times_s[-1] - times_s[-2 * SAMPLES], 1e-3)
        return round(1000 * min(max(queue_s, 0), 10)), round(rate), round(100 * self._loss.share)


class ScreenReceiver:
    """One thread calls `picture`, which is slow. Another may call the rest."""

    def __init__(self) -> None:
        self._limit = RateLimiter(DATAGRAMS_A_SECOND, WINDOW)
        self._update_limit = RateLimiter(UPDATES_A_SECOND, MOST_WAITING)
        self._decoder, self._lock = ScreenDecoder(), threading.Lock()
        self._updates: list[bytes] = []
        self._due: int | None  # the next packet in order; None until a key comes
        self._stream, self._meter, self._reported_s, self._news = -1, PathMeter(), -math.inf, False
        self._filled_s = -math.inf  # when a full datagram last came
        self._restart()

    def take(self, data: bytes, now_s: float, relayed: bool = False) -> None:
        """Take a datagram. One that is malformed, or one of too many, is dropped."""
        if not (_HEAD.size <= len(data) <= MAX_DATAGRAM_BYTES and self._limit.spend(now_s)):
            return
        (stream, serial, sent_ms, number, key, last), payload = _HEAD.unpack_from(data), data[_HEAD.size :]
        with self._lock:
            if stream != self._stream or (self._due is not None and number > self._due + WINDOW):
                self._stream, self._meter = stream, PathMeter()
                self._restart()
            self._meter = self._meter if relayed == self._meter.relayed else PathMeter(relayed)
            self._meter.add(serial, sent_ms, len(data), now_s)
            self._filled_s = now_s if len(data) == MAX_DATAGRAM_BYTES else self._filled_s
            if self._due is None:
                if not 0 <= number - key <= NEAR_KEY:
                    return
                self._due, self._end, self._moved_s = key, key, now_s
            self._moved_s = now_s if self._due == self._end else self._moved_s
            self._end, self._news = max(self._end, number + bool(payload)), self._news or bool(payload)
            if payload and number >= self._due:
                self._early[number] = payload, last
                self._assemble(now_s)

    def report(self, now_s: float) -> bytes | None:
        """What to tell the sender now, if anything. Call it every few tens of milliseconds."""
        with self._lock:
            if self._due is not None and self._due < self._end and now_s > self._moved_s + STALLED_S:
                self._restart()
            if now_s < self._reported_s + REPORT_S:
                return None
            lacking = (number for number in range(self._due or 0, self._end) if number not in self._early)
            missing = [n for n in lacking if now_s > self._asked_s.get(n, -math.inf) + RESEND_S][:MOST_MISSING]
            if not (missing or self._news or self._due is None):
                return None
            self._asked_s |= dict.fromkeys(missing, now_s)
            self._reported_s, self._news = now_s, False
            return msgspec.msgpack.encode(ScreenReport(self._due is None, missing, *self._meter.measures(now_s)))

    def busy(self, now_s: float) -> bool:
        """Whether the first picture is awaited, or a large change is arriving."""
        return self._due is None or self._due < self._end or now_s < self._filled_s + HEARTBEAT_S

    def picture(self) -> SharedPicture | None:
        """Decode what has arrived, and return the picture if it has changed. A damaged one is asked for afresh."""
        with self._lock:
            updates, decoder, self._updates = self._updates, self._decoder, []
        try:
            for update in updates:
                decoder.apply(update)
        except VisavisError:
            with self._lock:
                self._restart()
            return None
        return decoder.picture() if updates else None

    def _restart(self) -> None:
        self._due, self._end, self._moved_s = None, 0, 0.0
        self._early: dict[int, tuple[bytes, bool]] = {}
        self._asked_s: dict[int, float] = {}
        self._partial, self._updates, self._decoder = bytearray(), [], ScreenDecoder()

    def _assemble(self, now_s: float) -> None:
        while self._due is not None and self._due in self._early:
            payload, last = self._early.pop(self._due)
            self._asked_s.pop(self._due, None)
            self._partial += payload
            self._due, self._moved_s = self._due + 1, now_s
            behind = last and (len(self._updates) >= MOST_WAITING or sum(map(len, self._updates)) > MOST_WAITING_BYTES)
            if len(self._partial) > MAX_UPDATE_BYTES or behind or (last and not self._update_limit.spend(now_s)):
                self._restart()
            elif last:
                self._updates.append(bytes(self._partial))
                self._partial.clear()
