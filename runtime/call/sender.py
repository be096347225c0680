"""The two ends of a frame in a call: sends this participant's face, and samples the peers into a `Room`."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter

from ...scene.packet import pack, retimed
from ...scene.presence import Presence
from ...scene.storage.recording import Person
from ..easing import at_rest
from ..moment import STILL_SOURCE_SIZE, Moment, Room, Seat, TrackingStatus
from ..net.messages import Status
from ..net.peer import UNRECORDED_KEPT, Peer
from ..net.timing import RateLimiter
from ..session.drive import Drive
from ..stats import Stats
from .audio import Audio
from .bodies import Arrival, Bodies
from .client import Client
from .stats import CallStats

FACES_A_SECOND = 30.0
STILL_S = 0.1
FIRST_FRAME_S, STOP_WAIT_S = 1.0, 2.0


class RoomSampler:
    """One thread at a time may use it."""

    def __init__(self, client: Client, measures: CallStats) -> None:
        self._client, self._measures = client, measures
        self._people: dict[int, Person] = {}
        self._bodies = Bodies()

    def room(self, own: Seat, time_s: float) -> Room:
        local_s, peers = perf_counter(), self._client.peers
        now_s = self._client.clock.room_s(local_s)
        self._people = {number: person for number, person in self._people.items() if number in peers}
        self._measures.keep(peers)
        faces = {peer: peer.face(now_s) for peer in peers.values()}
        arrivals = {
            peer.member.number: Arrival(face, peer.news(), peer.look.figure.skeleton)
            for peer, (face, _) in faces.items()
            if face and peer.look
        }
        shown = self._bodies.at(now_s + self._measures.drawing_s, arrivals)
        seats = (
            self._seat(peer, shown.get(peer.member.number, face), fresh_s, now_s, local_s - now_s)
            for peer, (face, fresh_s) in faces.items()
        )
        return Room(time_s, tuple(seats), own, local_s)

    def _seat(
        self, peer: Peer, presence: Presence | None, fresh_s: list[float], now_s: float, to_local_s: float
    ) -> Seat:
        member = peer.member
        voiced = peer.voice.played_s is not None
        return Seat(
            member.number,
            member.profile.name,
            self._person(peer),
            presence or at_rest(now_s),
            _note(peer, now_s),
            peer.quality(now_s),
            peer.speaking(now_s),
            member.status.muted,
            member.status.recording,
            recordable=peer.recordable,
            captured_s=tuple(each + to_local_s for each in fresh_s),
            voiced_s=presence.time_s + peer.voice_delay_s + to_local_s if presence and voiced else None,
        )

    def _person(self, peer: Peer) -> Person | None:
        member = peer.member
        if peer.look and member.number not in self._people:
            self._people[member.number] = Person(member.profile.name, peer.look, member.status.source_size)
        return self._people.get(member.number)


def _note(peer: Peer, now_s: float) -> str:
    if peer.flooding:
        return "shut out"
    if not peer.quality(now_s):
        return "reconnecting" if peer.faces else "connecting"
    return "" if peer.look else f"avatar {peer.look_share:.0%}" if peer.look_share < 1 else "no avatar"


class Sender:
    def __init__(self, drive: Drive | None, client: Client, audio: Audio, status: Callable[[], Status]) -> None:
        """With no `drive`, the face rests."""
        self.newest, self.presence = Moment(Room(0, ()), TrackingStatus.NO_PICTURE), at_rest(0)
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
        client, allowance = self._client, RateLimiter(1.02 * FACES_A_SECOND, 3)
        for packet, captured_s in self._packets():
            if self._closing.is_set():
                return
            self._seen.set()
            stats.count(self.newest.sight is TrackingStatus.FACE, [packet])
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
