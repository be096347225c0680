"""A list of updates that only grows, and crosses the reliable connection in order, through any number of outages."""

from collections import deque
from collections.abc import Iterator

from .messages import MAX_PIECE_BYTES, InkAck, InkPiece, Refused
from .replica import MAX_UPDATE_BYTES
from .transfer import SMALLEST_PIECE, Window

FULL_LOG_BYTES, MAX_LOG_BYTES = 64 * 2**20, 96 * 2**20  # where guests stop, and where the host does


def framed(update: bytes) -> bytes:
    return len(update).to_bytes(4, "little") + update


class LogSender:
    """Sends `log` as it grows, and like a look no faster than the path carries it without a queue."""

    def __init__(self, log: bytearray) -> None:
        self._log, self._sent, self._acknowledged = log, 0, 0
        self._window, self._under_way = Window(), deque[tuple[int, float]]()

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
        self._sent, self._window = self._acknowledged, Window()
        self._under_way.clear()


class LogReceiver:
    def __init__(self) -> None:
        self.size, self._unread = 0, bytearray()

    def take(self, piece: InkPiece) -> list[bytes]:
        """The updates that it completes. What has come before, as after an outage, is passed over."""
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
