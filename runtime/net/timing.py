"""Pacing: the room's clock, rate limits, playout delay and congestion windows. Time is always an argument.

Left alone, TCP fills the slowest link's buffer, and voice and face then wait behind it. So the receiver asks for
pieces, and keeps only as many bytes under way as leave the round trip near its minimum, as LEDBAT (RFC 6817) does.
"""

import math
from collections import deque

KEPT_EXCHANGES = 32
SETTLING_EXCHANGES = 4
SLEW = 0.005  # seconds a second: far above any crystal's drift, and below what a jitter buffer notices
JUMP_S = 0.25  # a machine that slept
WINDOW_S = 4.0
MOST_JITTER_S = 0.35  # a packet later than this is given up, or delay would build after every stall
RISE, FALL = 0.5, 0.05  # seconds a second; a rise under 1 keeps the playhead moving forwards
LOSSY = 0.02
REPEAT_S = 0.012  # on a lossy path each face goes twice, far enough apart to miss the same short burst
RECEIPT_S, FIRST_TRIP_S, RATE_S, DRAIN_S, FEW_DATAGRAMS = 0.05, 0.3, 0.5, 5.0, 6
_WRAP_S = 2**32 / 1000
QUEUE_S = 0.02
JITTER_S = 0.025  # the most that is put down to jitter; two transfers would otherwise excuse each other without end
SMALLEST_PIECE = 1200
SMALLEST_WINDOW, LARGEST_WINDOW = 3 * SMALLEST_PIECE, 2**20
FIRST_LOSSY_WINDOW, LARGEST_LOSSY_WINDOW = 7200, 96_000  # a burst of datagrams must fit a socket's buffer
LOST_BYTES_A_SECOND = 30_000  # the most, since a path with a short buffer shows its limit only by loss
FIRST_GROWTH, FASTEST_GROWTH = 2.0, 1.5


class RoomClock:
    """Turns local time into the room's, by the exchange with the shortest round trip, as NTP does."""

    def __init__(self) -> None:
        self._exchanges: deque[tuple[float, float]] = deque(maxlen=KEPT_EXCHANGES)  # round trip, offset
        self._offset_s = self._heard_s = 0.0
        self.jumps = 0  # times that are kept from before one mean nothing after it

    @property
    def settled(self) -> bool:
        return len(self._exchanges) >= SETTLING_EXCHANGES

    @property
    def trip_s(self) -> float:
        return min(self._exchanges, default=(0.0, 0.0))[0]

    def exchange(self, sent_s: float, room_s: float, received_s: float) -> None:
        """Update the offset from one ping, during which the host's clock read `room_s`."""
        trip_s, offset_s, settled = received_s - sent_s, room_s - (sent_s + received_s) / 2, self.settled
        if trip_s < 0:
            return
        if settled and abs(offset_s - self._offset_s) > trip_s / 2 + JUMP_S:
            self._exchanges.extend([(trip_s, offset_s)] * KEPT_EXCHANGES)
            self.jumps += 1
        self._exchanges.append((trip_s, offset_s))
        error_s = min(self._exchanges)[1] - self._offset_s
        most_s = SLEW * (received_s - self._heard_s)
        self._offset_s += min(max(error_s, -most_s), most_s) if settled and abs(error_s) < JUMP_S else error_s
        self._heard_s = received_s

    def room_s(self, local_s: float) -> float:
        return local_s + self._offset_s


class RateLimiter:
    """A token bucket: `rate` a second, and `burst` at once."""

    def __init__(self, rate: float, burst: float) -> None:
        self._rate, self._burst, self._left, self._time_s = rate, burst, burst, 0.0

    def spend(self, now_s: float, cost: float = 1.0) -> bool:
        self._left = min(self._left + max(now_s - self._time_s, 0) * self._rate, self._burst)
        self._time_s = now_s
        if self._left < cost:
            return False
        self._left -= cost
        return True


class Backlog:
    """Judges by receipts how long a datagram would queue on a TCP connection.

    The socket cannot tell, since the queue may be in a proxy's buffers.
    """

    def __init__(self) -> None:
        self._sent_s: deque[float] = deque()
        self._delivered_s: deque[float] = deque(maxlen=4096)  # when each was confirmed
        self._confirmed, self._trip_s, self._drained = 0, FIRST_TRIP_S, False
        self._refused_s = self._drained_s = -math.inf

    def admits(self, patience_s: float, now_s: float) -> bool:
        """Whether a datagram is worth sending, in which case it is counted. Mending a loss takes one more trip."""
        while self._delivered_s and self._delivered_s[0] < now_s - RATE_S:
            self._delivered_s.popleft()
        allowed_s = 2 * self._trip_s + RECEIPT_S + patience_s
        late = self._sent_s and now_s > self._sent_s[0] + allowed_s
        # Lateness shows only once a queue has built, so a path that has been late gets no more than it delivers.
        full = len(self._sent_s) > max(len(self._delivered_s) / RATE_S * allowed_s, FEW_DATAGRAMS)
        congested = now_s < self._refused_s + WINDOW_S
        # Now and then the queue must drain, which shows whether it is a queue at all.
        if late or (congested and self._sent_s and (full or now_s > self._drained_s + DRAIN_S)):
            self._refused_s = now_s
            return False
        if not self._sent_s:
            self._drained, self._drained_s = True, now_s
        self._sent_s.append(now_s)
        return True

    def confirm(self, count: int, now_s: float) -> None:
        if not 0 < count - self._confirmed <= len(self._sent_s):
            return
        sent_s = [self._sent_s.popleft() for _ in range(count - self._confirmed)]
        self._delivered_s += [now_s] * len(sent_s)
        # If the first met no queue of ours and was still slow, the path itself is longer.
        if self._drained and (trip_s := now_s - sent_s[0] - RECEIPT_S) > self._trip_s:
            self._trip_s, self._refused_s = trip_s, -math.inf
        self._confirmed, self._trip_s, self._drained = count, min(self._trip_s, now_s - sent_s[-1]), False


class Transit:
    """The time from capture to arrival that most of the recent packets have kept to."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._samples: deque[tuple[float, float]] = deque(maxlen=512)
        self.usual_s, self.arrived_s, self._judged_s = 0.0, -1e9, -1e9

    def add(self, captured_s: float, now_s: float) -> None:
        self._samples.append((now_s, now_s - captured_s))
        self.arrived_s = now_s
        while self._samples[0][0] < now_s - WINDOW_S:
            self._samples.popleft()
        if now_s > self._judged_s + 0.1:
            transits = sorted(transit for _, transit in self._samples)
            timely = [transit for transit in transits if transit < transits[0] + MOST_JITTER_S]
            self.usual_s, self._judged_s = timely[int(self._share * len(timely))], now_s


class Delay:
    """Follows a wanted delay without jumps: quickly up, to stop the losses, and slowly down."""

    def __init__(self) -> None:
        self.now_s, self._time_s = 0.0, -1e9

    def follow(self, wanted_s: float, time_s: float) -> float:
        step_s, self._time_s = max(time_s - self._time_s, 0), max(time_s, self._time_s)
        self.now_s += min(max(wanted_s - self.now_s, -FALL * step_s), RISE * step_s)
        return self.now_s


class Loss:
    """The share of the last few seconds' sequence numbers that never came."""

    SPAN = 256

    def __init__(self) -> None:
        self._newest, self._seen, self._span = -1, 0, 0

    def add(self, sequence: int) -> None:
        step = (sequence - self._newest + 2**15) % 2**16 - 2**15
        if not self._span or abs(step) >= self.SPAN // 2:  # an outage or a new link says nothing of the path now
            self._newest, self._seen, self._span = sequence, 1, 1
        elif step > 0:
            self._newest, self._span = sequence, min(self._span + step, self.SPAN)
            self._seen = (self._seen << step | 1) % 2**self.SPAN
        elif -step < self._span:
            self._seen |= 1 << -step

    @property
    def share(self) -> float:
        return (self._span - self._seen.bit_count()) / max(self._span, 64)


def unwrapped(time_s: float, now_s: float) -> float:
    return time_s + round((now_s - time_s) / _WRAP_S) * _WRAP_S


class CongestionWindow:
    """Limits the bytes in flight. It is adjusted once a round trip, by that round's shortest delay."""

    def __init__(self, lossy: bool = False) -> None:
        """A `lossy` one is for datagrams."""
        self.lossy, self.size = lossy, float(FIRST_LOSSY_WINDOW if lossy else SMALLEST_WINDOW)
        self.least = SMALLEST_WINDOW
        self.longest_s, self._loss = FIRST_TRIP_S, 0.0  # of the recent round trips; the recent share of blocks lost
        self._idle_s: float | None = None  # the trip with no queue of ours
        self._shortest_s = self.ping_s = math.inf  # the latter is from before any queue, which the first round may meet
        self._trip_s, self._round_began_s, self._filled = math.inf, 0.0, 0
        self._growth = FIRST_GROWTH if lossy else FASTEST_GROWTH

    def lose(self, size: int) -> None:
        self._loss, self._filled = self._loss + (1 - self._loss) / Loss.SPAN, self._filled + size

    def answered(self, asked_s: float, now_s: float, size: int) -> None:
        self._loss, self._filled = self._loss - self._loss / Loss.SPAN, self._filled + size
        self._trip_s, late_s = min(self._trip_s, now_s - asked_s), min(now_s - asked_s, WINDOW_S)
        self.longest_s = max(late_s, self.longest_s + 0.05 * (late_s - self.longest_s))
        if asked_s < self._round_began_s:
            return
        trip_s, idle_s = self._trip_s, self._idle_s or min(self._trip_s, self.ping_s + 2 * JITTER_S)
        queued = trip_s > idle_s + QUEUE_S
        if queued and self.size <= self.least:  # so little cannot be the cause: it is jitter
            idle_s += (trip_s - idle_s) / 2
        elif queued:
            self.size, self._growth = self.size * max(0.95 * (idle_s + QUEUE_S) / trip_s, 0.6), 1.05
        elif self._filled > self.size / 2:  # a window that is not used has proved nothing
            self.size *= self._growth if self.size >= SMALLEST_WINDOW else 1.1  # there, one more block is a queue
            self._growth = max(self._growth, min(self._growth + 0.04, FASTEST_GROWTH))
        self._shortest_s = min(self._shortest_s, trip_s, self.ping_s + JITTER_S)
        lowest_s = min(trip_s, idle_s, self.ping_s if self.lossy else math.inf)
        self._idle_s = min(idle_s + 0.03 * (lowest_s - idle_s), self._shortest_s + JITTER_S)
        most = min(LOST_BYTES_A_SECOND * (idle_s + QUEUE_S) / max(self._loss, 0.01), LARGEST_LOSSY_WINDOW)
        self.size = max(min(self.size, most if self.lossy else LARGEST_WINDOW), self.least)
        self._round_began_s, self._trip_s, self._filled = now_s, math.inf, 0
