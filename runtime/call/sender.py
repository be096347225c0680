"""Tracks this participant's face on a thread of its own, and sends it with their status."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter

from ...scene.packet import pack, retimed
from ..driving import Drive
from ..easing import at_rest
from ..moment import STILL_SOURCE_SIZE, Moment, Room, Sight
from ..stats import Stats
from .audio import Audio
from .client import Client
from .clock import Allowance
from .messages import Status
from .peer import UNRECORDED_KEPT

FACES_A_SECOND = 30.0
STILL_S = 0.1
FIRST_FRAME_S, STOP_WAIT_S = 1.0, 2.0


class Sender:
    def __init__(self, drive: Drive | None, client: Client, audio: Audio, status: Callable[[], Status]) -> None:
        """With no `drive`, the face rests."""
        self.newest, self.presence = Moment(Room(0, ()), Sight.NO_PICTURE), at_rest(0)
        self.source_size = STILL_SOURCE_SIZE
        self.sent: deque[tuple[float, bytes]] = deque(maxlen=UNRECORDED_KEPT)  # while recording; by `perf_counter`
        self._drive, self._client, self._audio, self._status = drive, client, audio, status
        self._seen, self._closing = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, stats: Stats) -> None:
        """Return with the first frame, which tells the source's size."""
        self._thread = self._client.background.thread("face", lambda: self._send(stats))
        self._seen.wait(FIRST_FRAME_S)

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join(STOP_WAIT_S)

    def _send(self, stats: Stats) -> None:
        client, allowance = self._client, Allowance(1.02 * FACES_A_SECOND, 3)
        for packet, captured_s in self._packets():
            if self._closing.is_set():
                return
            self._seen.set()
            stats.count(tracked=self.newest.sight is Sight.FACE)
            if client.media and (status := self._status()) != client.status:
                client.background.soon(client.set_status, status)
            if client.media and allowance.spend(captured_s):
                packet = retimed(packet, client.clock.room_s(captured_s))
                client.background.soon(client.media.send_face, packet, self._audio.speaking)
                if client.status.recording:
                    self.sent.append((captured_s, packet))

    def _packets(self) -> Iterator[tuple[bytes, float]]:
        """Each with the time of its capture, by `perf_counter`."""
        if self._drive:
            for moment in self._drive.moments(loop=True):
                self.newest, (packet,), (self.presence,) = moment, moment.packets.values(), moment.presences.values()
                self.source_size = moment.observation.size if moment.observation else self.source_size
                yield packet, self._drive.pace.origin_s + moment.time_s
        while not self._closing.wait(STILL_S):
            yield pack(self.presence), perf_counter()
