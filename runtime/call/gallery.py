"""Turns the peers, as they stand, into a `Room`."""

from time import perf_counter

from ...scene.presence import Presence
from ...scene.recording import Person
from ..easing import at_rest
from ..moment import Room, Seat
from .bodies import Arrival, Bodies
from .client import Client
from .measures import Measures
from .peer import Peer


class Gallery:
    """One thread at a time may use it."""

    def __init__(self, client: Client, measures: Measures) -> None:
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
