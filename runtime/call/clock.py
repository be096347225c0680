"""The room's clock, which is the host's, and the pace at which others may send."""

from collections import deque

KEPT_EXCHANGES = 32
SETTLING_EXCHANGES = 4
SLEW = 0.005  # seconds a second: far above any crystal's drift, and below what a jitter buffer notices
JUMP_S = 0.25  # a machine that slept


class RoomClock:
    """Turns local time into the room's, by the exchange with the shortest round trip, as NTP does."""

    def __init__(self) -> None:
        self._exchanges: deque[tuple[float, float]] = deque(maxlen=KEPT_EXCHANGES)  # round trip, offset
        self._offset_s = self._heard_s = 0.0

    @property
    def settled(self) -> bool:
        return len(self._exchanges) >= SETTLING_EXCHANGES

    def exchange(self, sent_s: float, room_s: float, received_s: float) -> None:
        """Take in that the host read `room_s` between two local times."""
        trip_s, offset_s, settled = received_s - sent_s, room_s - (sent_s + received_s) / 2, self.settled
        if trip_s < 0:
            return
        if settled and abs(offset_s - self._offset_s) > trip_s / 2 + JUMP_S:
            self._exchanges.extend([(trip_s, offset_s)] * KEPT_EXCHANGES)
        self._exchanges.append((trip_s, offset_s))
        error_s = min(self._exchanges)[1] - self._offset_s
        most_s = SLEW * (received_s - self._heard_s)
        self._offset_s += min(max(error_s, -most_s), most_s) if settled and abs(error_s) < JUMP_S else error_s
        self._heard_s = received_s

    def room_s(self, local_s: float) -> float:
        return local_s + self._offset_s


class Allowance:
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
