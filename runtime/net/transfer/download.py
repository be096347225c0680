"""A file that is pulled in blocks, which may come in any order, twice or never. Time is always an argument."""

import math
from itertools import takewhile

from ..messages import BLOCK_BYTES, MAX_PIECE_BYTES, Piece, Pull
from ..timing import CongestionWindow

OVERTAKEN_S, UNANSWERED_S = 0.02, 0.15  # beyond a long round trip, and beyond two
IGNORED_S = 10.0  # TCP loses nothing, but a host that has restarted may not have had the block


class Download:
    def __init__(self, size: int, model: int = 0) -> None:
        self.size, self.model, self.data = size, model, bytearray()  # `data` ends at the first gap
        # Blocks go by their offsets.
        self._early: dict[int, bytes] = {}
        self._asked: dict[int, float] = {}  # when; oldest first
        self._lost: set[int] = set()
        self._end, self._answered_s = 0, -math.inf  # of what has been asked for; when the newest answer was asked for
        self._window, self._since_s = CongestionWindow(), 0.0

    @property
    def complete(self) -> bool:
        return len(self.data) == self.size

    @property
    def under_way(self) -> int:
        """In bytes."""
        return len(self._asked) * BLOCK_BYTES

    def overdue(self, asked_before_s: float) -> list[int]:
        return list(takewhile(lambda offset: self._asked[offset] < asked_before_s, self._asked))

    def pulls(self, owner: int, available: int, window: CongestionWindow, now_s: float, others: int = 0) -> list[Pull]:
        """What to request now of the `available` bytes, while `others` are under way in the same window.

        A new window means a new route, so that whatever was asked for on the old one is asked for again.
        """
        if window is not self._window:
            self._lost |= self._asked.keys()
            self._asked, self._window, self._since_s = {}, window, now_s
        self._find_losses(now_s)
        end = self.size if available >= self.size else available - available % BLOCK_BYTES
        piece = min(max(int(window.size / 8), BLOCK_BYTES), MAX_PIECE_BYTES) // BLOCK_BYTES
        room = int(window.size - others - self.under_way) // BLOCK_BYTES
        again = sorted(offset for offset in self._lost if offset < end)[: max(room, 0)]
        fresh = range(self._end, end, BLOCK_BYTES)[: max(room - len(again), 0) // piece * piece]
        self._lost.difference_update(again)
        self._asked |= dict.fromkeys([*again, *fresh], now_s)
        self._end += len(fresh) * BLOCK_BYTES
        spans = [(offset, 1) for offset in again] + [(offset, piece) for offset in fresh[::piece]]
        return [Pull(owner, at, min(n * BLOCK_BYTES, end - at), self.model, window.lossy, now_s) for at, n in spans]

    def take(self, piece: Piece, now_s: float) -> bool:
        """Keep what is new in `piece`. False if it is not a run of blocks that have been asked for."""
        end = piece.offset + len(piece.data)
        whole = not piece.offset % BLOCK_BYTES and (end == self.size or not end % BLOCK_BYTES)
        if not (whole and piece.model == self.model and end <= min(self._end, self.size) and piece.asked_s <= now_s):
            return False
        if piece.asked_s >= self._since_s:  # or it came by the old route
            self._window.answered(piece.asked_s, now_s, len(piece.data))
            self._answered_s = max(self._answered_s, piece.asked_s)
        for offset in range(piece.offset, end, BLOCK_BYTES):
            self._asked.pop(offset, None)
            if offset >= len(self.data):
                self._early.setdefault(offset, piece.data[offset - piece.offset : offset - piece.offset + BLOCK_BYTES])
                self._lost.discard(offset)
        while block := self._early.pop(len(self.data), None):
            self.data += block
        return True

    def _find_losses(self, now_s: float) -> None:
        window, before_s = self._window, now_s - IGNORED_S
        if window.lossy:
            overtaken_s = min(self._answered_s, now_s - window.longest_s - OVERTAKEN_S)
            before_s = max(overtaken_s, now_s - 2 * window.longest_s - UNANSWERED_S)
        for offset in self.overdue(before_s):
            del self._asked[offset]
            self._lost.add(offset)
            window.lose(BLOCK_BYTES)


def answer(pull: Pull, data: bytes | bytearray) -> list[Piece]:
    """One piece, or one for each datagram."""
    end, step = min(pull.offset + pull.size, len(data)), BLOCK_BYTES if pull.by_udp else pull.size
    offsets = range(pull.offset, end, step)
    return [Piece(pull.owner, at, bytes(data[at : min(at + step, end)]), pull.model, pull.asked_s) for at in offsets]
