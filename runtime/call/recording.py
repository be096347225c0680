"""Who may record this participant, and what a call's recording holds. Time is an argument."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from time import perf_counter

from ...scene.presence import face_and_body, retimed
from ...scene.storage.recording import MAX_PEOPLE, Attendee, Person
from ..net.peer import Peer
from .client import Client

NOTICE_S = 10.0
GONE_S = 1.0  # silent for this long, a seat may belong to someone who has joined again
BODY_KEPT_S = 0.25  # the repeat of a lost packet has no body, and takes the last one


class Consent:
    """A recorder is allowed only once the user has had `notice_s` to stay out.

    With None, that time runs only while a window or a terminal says that the user is there. Someone who has neither
    could not object to anything, and so stays out of every file.
    """

    def __init__(self, stay_out: bool, notice_s: float | None = None) -> None:
        self.stay_out, self.notice_s = stay_out, NOTICE_S if notice_s is None else notice_s
        self.attended = notice_s is not None  # False while the notice cannot be seen, which starts its time afresh
        self.reachable = self.attended  # there is a window or a terminal, though it may be hidden for now
        self._told_s: dict[int, float] = {}
        self._agreed: tuple[int, ...] = ()

    @property
    def off_record(self) -> bool:
        return self.stay_out or not self.reachable

    def attend(self, attended: bool) -> None:
        self.attended, self.reachable = attended, self.reachable or attended

    def agree(self) -> None:
        self.stay_out, self.notice_s, self.reachable = False, 0.0, True

    def advice(self) -> str:
        if self.stay_out:
            return "You stay out of it."
        if not self.reachable:
            return "You are in it only if you type stay-in."
        wait = f" after {self.notice_s:g} s of notice" * bool(self.notice_s)
        return f"You are in it{wait}, unless you press Stay out or type stay-out."

    def allowed(self, recorders: Iterable[int], now_s: float) -> tuple[int, ...]:
        self._told_s = {number: self._told_s.get(number, now_s) for number in recorders}
        if not self.attended:
            self._told_s |= dict.fromkeys(self._told_s.keys() - set(self._agreed), now_s)
        self._agreed = tuple(number for number, told_s in self._told_s.items() if now_s >= told_s + self.notice_s)
        return () if self.stay_out else self._agreed

    def left_s(self, now_s: float) -> float:
        """Seconds of notice that remain before the newest recorder may record this participant."""
        ends_s = [] if self.stay_out else [each + self.notice_s for each in list(self._told_s.values())]
        return max([now_s, *ends_s]) - now_s


@dataclass(slots=True)
class _RecordedPeer:
    attendee: Attendee
    identity: tuple[str, bytes]  # the name, less the number that tells namesakes apart, and the look's digest
    peer: Peer
    time_s: float = 0.0
    body: bytes = b""
    body_s: float = -math.inf


class CallRecording:
    """Chooses the packets that a call's recording gets, timed from `began_s` by when each was due on screen."""

    def __init__(self, client: Client, began_s: float, say: Callable[[str], None]) -> None:
        self._client, self._began_s, self._say = client, began_s, say
        self._tracks: list[_RecordedPeer] = []
        self._peers: list[Peer] = []  # as last seen, so that the last packets of one who has left are taken
        self._own_s, self._full = 0.0, False

    def take(self, own: Person, sent: list[tuple[float, bytes]]) -> Iterator[tuple[Person | Attendee, bytes]]:
        """The packets since the last call. `sent` holds this participant's, each with the time of its capture."""
        for captured_s, packet in sent:
            self._own_s = max(captured_s - self._began_s, self._own_s)
            yield own, retimed(packet, self._own_s)
        now_s, before, self._peers = self._client.now_s(), self._peers, list(self._client.peers.values())
        origin_s = now_s - (perf_counter() - self._began_s)
        for peer in dict.fromkeys(before + self._peers):
            for due_s, packet in peer.recordable_packets(now_s):
                if track := self._track(peer, now_s):
                    yield track.attendee, _next_packet(track, packet, due_s - origin_s)

    def _track(self, peer: Peer, now_s: float) -> _RecordedPeer | None:
        profile, track = peer.member.profile, next((each for each in self._tracks if each.peer is peer), None)
        if not track:
            identity = re.sub(r" \([0-9]+\)\Z", "", profile.name), profile.look_digest
            gone = (each for each in self._tracks if each.peer not in self._peers or each.peer.heard_s < now_s - GONE_S)
            track = next((each for each in gone if each.identity == identity), None)
            if not track and len(self._tracks) < MAX_PEOPLE - 1:
                track = _RecordedPeer(Attendee(profile.name, peer.member.status.source_size), identity, peer)
                self._tracks.append(track)
        if track:
            track.peer, track.attendee.look = peer, track.attendee.look or peer.look
        elif not self._full:
            self._full = True
            self._say(f"A .rec file holds {MAX_PEOPLE} people; it leaves out {profile.name} and those who follow.")
        return track


def _next_packet(track: _RecordedPeer, packet: bytes, time_s: float) -> bytes:
    track.time_s = max(time_s, track.time_s)
    if body := face_and_body(packet)[1]:
        track.body, track.body_s = body, time_s
    elif time_s < track.body_s + BODY_KEPT_S:
        packet += track.body
    return retimed(packet, track.time_s)
