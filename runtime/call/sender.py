"""The thread that tracks this participant, stamps each packet with the room's time, and sends it."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter

from ...scene.presence import pack, retimed
from ..moment import STILL_SOURCE_SIZE, Moment, Room, TrackingStatus, at_rest
from ..net.messages import Status
from ..net.peer import UNRECORDED_KEPT
from ..net.timing import RateLimiter
from ..session.drive import Drive
from ..stats import Stats
from .audio import Audio
from .client import Client

FACES_A_SECOND = 30.0
STILL_S, FIRST_FRAME_S, STOP_WAIT_S = 0.1, 1.0, 2.0
_NO_MOMENT = Moment(Room(0, ()), TrackingStatus.NO_PICTURE)


class Sender:
    def __init__(
        self, drive: Callable[[], Drive | None], client: Client, audio: Audio, status: Callable[[], Status]
    ) -> None:
        """Sends the packets of whichever `drive` is in use, or with None, a resting face."""
        self.newest, self.presence = _NO_MOMENT, at_rest(0)
        self.source_size = STILL_SOURCE_SIZE
        self.sent: deque[tuple[float, bytes]] = deque(maxlen=UNRECORDED_KEPT)  # while recording; by `perf_counter`
        self._drive, self._client, self._audio, self._status = drive, client, audio, status
        self._seen, self._closing = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, stats: Stats) -> None:
        """Start the sending thread, and wait briefly for the first frame, which tells the source's size."""
        self._thread = self._client.background.thread("face", lambda: self._send(stats))
        self._seen.wait(FIRST_FRAME_S)

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join(STOP_WAIT_S)

    def _send(self, stats: Stats) -> None:
        client, allowance = self._client, RateLimiter(1.02 * FACES_A_SECOND, 3)
        for packet, captured_s in self._packets():
            if self._closing.is_set():
                return
            self._seen.set()
            stats.count(self.newest.sight is TrackingStatus.FACE, [packet])
            if (status := self._status()) != client.status:
                client.background.soon(client.set_status, status)
            if client.media and allowance.spend(captured_s):
                packet = retimed(packet, client.clock.room_s(captured_s))
                client.background.soon(client.media.send_face, packet, self._audio.speaking)
                if client.status.recording:
                    self.sent.append((captured_s, packet))

    def _packets(self) -> Iterator[tuple[bytes, float]]:
        """Yield each packet to send, with its time of capture by `perf_counter`."""
        while not self._closing.is_set():
            for each in self._packets_of(drive := self._drive()):
                yield each
                if self._drive() is not drive:
                    break

    def _packets_of(self, drive: Drive | None) -> Iterator[tuple[bytes, float]]:
        if drive:
            for moment in drive.moments(loop=True):
                self.newest, (packet,), (self.presence,) = moment, moment.packets.values(), moment.presences.values()
                self.source_size = moment.observation.size if moment.observation else self.source_size
                yield packet, drive.pace.origin_s + moment.time_s
        else:
            self.newest, self.presence = _NO_MOMENT, at_rest(0)
        while not self._closing.wait(STILL_S):
            yield pack(self.presence), perf_counter()
