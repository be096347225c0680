"""Turns what has come from the peers into the `Room` that is shown now."""

from dataclasses import replace
from time import perf_counter

from ...scene.presence import Presence
from ...scene.storage.recording import Person
from ..moment import Room, Seat, at_rest
from ..net.messages import Status
from ..net.peer import Peer
from .bodies import Arrival, Bodies
from .client import Client
from .stats import CallStats


class RoomSampler:
    """Makes a `Room` from the peers' buffers at the present time. One thread at a time may use it."""

    def __init__(self, client: Client, measures: CallStats, model: str | None = None) -> None:
        self._client, self._measures, self._model = client, measures, model
        self._people: dict[Peer, Person] = {}
        self._bodies, self._jumps = Bodies(model=self._model), 0

    def room(self, own: Seat, time_s: float) -> Room:
        local_s, peers = perf_counter(), self._client.peers
        now_s = self._client.clock.room_s(local_s)
        self._people = {peer: self._people[peer] for peer in peers.values() if peer in self._people}
        if self._jumps != self._client.clock.jumps:
            self._bodies, self._jumps = Bodies(model=self._model), self._client.clock.jumps
        self._measures.keep(peers)
        faces = {peer: peer.face(now_s) for peer in peers.values()}
        arrivals = {
            peer.member.number: Arrival(face, peer.news(), look.figure.skeleton)
            for peer, (face, _) in faces.items()
            if face and (look := peer.shown)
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
        return replace(
            seat_of(member.number, member.profile.name, self._person(peer), presence or at_rest(now_s), member.status),
            note=_note(peer, now_s),
            quality=peer.quality(now_s),
            speaking=peer.speaking(now_s) and not member.status.muted,  # their screen may have sound
            recordable=peer.recordable,
            captured_s=tuple(each + to_local_s for each in fresh_s),
            voiced_s=presence.time_s + peer.voice_delay_s + to_local_s if presence and voiced else None,
        )

    def _person(self, peer: Peer) -> Person | None:
        member = peer.member
        if not (look := peer.shown):
            return None
        if peer not in self._people or self._people[peer].look is not look:
            self._people[peer] = Person(member.profile.name, look, member.status.source_size)
        return self._people[peer]


def seat_of(number: int, name: str, person: Person | None, presence: Presence, status: Status) -> Seat:
    shown = {fact: getattr(status, fact) for fact in ("muted", "recording", "camera_off", "hand_raised", "reaction")}
    return Seat(number, name, person, presence, presenting=bool(status.share), **shown)


def _note(peer: Peer, now_s: float) -> str:
    if peer.flooding:
        return "shut out"
    if not peer.quality(now_s):
        return "reconnecting" if peer.faces else "connecting"
    return "" if peer.look else "no avatar" if peer.look_refused else f"avatar {peer.look_share:.0%}"
