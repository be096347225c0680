"""Fetches looks piece by piece, no faster than the path carries them without a queue.

Left alone, TCP fills the slowest link's buffer, and voice and face then wait behind it. So the receiver asks for
pieces, and keeps only as many bytes under way as leave the round trip near its minimum, as LEDBAT (RFC 6817) does.
"""

import math
from collections import deque

from .messages import MAX_PIECE_BYTES, Piece, Pull

QUEUE_S = 0.02
JITTER_S = 0.025  # the most that is put down to jitter; two transfers would otherwise excuse each other without end
SMALLEST_PIECE = 1200
SMALLEST_WINDOW, LARGEST_WINDOW = 3 * SMALLEST_PIECE, 2**20
FASTEST_GROWTH = 1.5


class CongestionWindow:
    """Limits the bytes in flight. It is adjusted once a round trip, by that round's shortest delay."""

    def __init__(self) -> None:
        self.size = float(SMALLEST_WINDOW)
        self._idle_s: float | None = None  # the trip with no queue of ours
        self._shortest_s = math.inf
        self._trip_s, self._round_began_s, self._growth, self._filled = math.inf, 0.0, FASTEST_GROWTH, 0

    def answered(self, asked_s: float, now_s: float, size: int) -> None:
        self._trip_s, self._filled = min(self._trip_s, now_s - asked_s), self._filled + size
        if asked_s < self._round_began_s:
            return
        trip_s, idle_s = self._trip_s, self._idle_s or self._trip_s
        queued = trip_s > idle_s + QUEUE_S
        if queued and self.size == SMALLEST_WINDOW:  # so little cannot be the cause: it is jitter
            idle_s += (trip_s - idle_s) / 2
        elif queued:
            self.size, self._growth = self.size * max(0.95 * (idle_s + QUEUE_S) / trip_s, 0.6), 1.05
        elif self._filled > self.size / 2:  # a window that is not used has proved nothing
            self.size, self._growth = self.size * self._growth, min(self._growth + 0.04, FASTEST_GROWTH)
        self._shortest_s = min(self._shortest_s, trip_s)
        self._idle_s = min(idle_s + 0.03 * min(trip_s - idle_s, 0), self._shortest_s + JITTER_S)
        self.size = min(max(self.size, SMALLEST_WINDOW), LARGEST_WINDOW)
        self._round_began_s, self._trip_s, self._filled = now_s, math.inf, 0


class Download:
    def __init__(self, size: int) -> None:
        self.size, self.data = size, bytearray()
        self._asked: deque[tuple[Pull, float]] = deque()

    @property
    def complete(self) -> bool:
        return len(self.data) == self.size

    @property
    def under_way(self) -> bool:
        return bool(self._asked)

    def pulls(self, owner: int, available: int, window: CongestionWindow, now_s: float) -> list[Pull]:
        """The byte ranges to request now, out of the `available` bytes that the other end has."""
        offset = self._asked[-1][0].offset + self._asked[-1][0].size if self._asked else len(self.data)
        piece, pulls = min(max(int(window.size / 8), SMALLEST_PIECE), MAX_PIECE_BYTES), []
        while (size := min(piece, min(available, self.size) - offset)) > 0:
            if offset + size - len(self.data) > window.size:
                break
            pulls.append(Pull(owner, offset, size))
            offset += size
        self._asked.extend((pull, now_s) for pull in pulls)
        return pulls

    def take(self, piece: Piece, window: CongestionWindow, now_s: float) -> bool:
        """Keep `piece` if it is the one that is due."""
        if not self._asked or self._asked[0][0] != Pull(piece.owner, piece.offset, len(piece.data)):
            return False
        window.answered(self._asked.popleft()[1], now_s, len(piece.data))
        self.data += piece.data
        return True

    def interrupt(self) -> None:
        """Forget the outstanding requests after an outage, and resume from what has arrived."""
        self._asked.clear()


def answer(pull: Pull, data: bytes | bytearray) -> Piece:
    return Piece(pull.owner, pull.offset, bytes(data[pull.offset : pull.offset + pull.size]))
