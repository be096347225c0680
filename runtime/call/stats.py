"""What `--stats` says of a call."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from ..moment import NOT_RECORDED, Room
from ..net.messages import SFU_SEATS
from ..net.peer import Peer
from ..stats import Timings

SLOWEST_DRAWING_S = 0.12  # the voice waits no longer than this for the picture


@dataclass(slots=True)
class _PeerRecord:
    peer: Peer | None
    facts: dict[str, Any]  # as they stood when the peer left
    face_after_s: float | None = None
    avatar_after_s: float | None = None  # the whole look
    moved_s: float | None = None  # when a picture last showed a new packet
    freeze_s: float = 0.0


class CallStats:
    def __init__(self) -> None:
        self._records: dict[int, _PeerRecord] = {}  # replaced and never changed, since several threads read it
        self._began_s = perf_counter()
        self.drawing_s = 0.0  # from taking a room to seeing it
        self.restart()

    def restart(self) -> None:
        """Forget the timings so far."""
        self._latency, self._voice_latency, self._lips = Timings(), Timings(), Timings()
        for record in self._records.values():
            record.freeze_s = 0.0

    def played(self, peers: Iterable[Peer], heard_s: float) -> None:
        """Note the frames of voice that will be heard at the room's time `heard_s`."""
        for peer in peers:
            if (played_s := peer.voice.played_s) is not None:
                peer.voice_delay_s = heard_s - played_s
                self._voice_latency.add(peer.voice_delay_s)

    def shown(self, room: Room, now_s: float) -> None:
        """Measure latency and lip sync, given that `room` was on screen at `now_s` by `perf_counter`."""
        self.drawing_s += 0.03 * (min(now_s - room.taken_s, SLOWEST_DRAWING_S) - self.drawing_s)
        for seat in room.others:
            if seat.voiced_s is not None:
                self._lips.add(abs(now_s - seat.voiced_s))
            if seat.captured_s and (record := self._records.get(seat.number)):
                for captured_s in seat.captured_s:
                    self._latency.add(now_s - captured_s)
                record.freeze_s, record.moved_s = max(record.freeze_s, now_s - (record.moved_s or now_s)), now_s
                if seat.person and record.peer and record.avatar_after_s is None:
                    after_s = round(now_s - self._began_s, 3)
                    record.face_after_s = record.face_after_s or after_s
                    record.avatar_after_s = after_s if seat.person.look is record.peer.look else None

    def keep(self, peers: Mapping[int, Peer]) -> None:
        """Keep figures for these peers, and drop those of peers who have left."""
        for number, record in self._records.items():
            if record.peer and record.peer is not peers.get(number):
                record.facts, record.peer = _facts(record), None
        known = {number for number, record in self._records.items() if record.peer}
        if new := {number: _PeerRecord(peer, {}) for number, peer in peers.items() if number not in known}:
            forgotten = [number for number, record in self._records.items() if not record.peer][:-SFU_SEATS]
            self._records = {number: each for number, each in self._records.items() if number not in forgotten} | new

    def report(self) -> dict[str, Any]:
        return {
            "peers": [_facts(record) for record in self._records.values()],
            "latency_ms": self._latency.percentiles_ms(),
            "voice_latency_ms": self._voice_latency.percentiles_ms(),
            "lips_from_voice_ms": self._lips.percentiles_ms(),
        }


def _facts(record: _PeerRecord) -> dict[str, Any]:
    if not (peer := record.peer):
        return record.facts
    return {
        "name": NOT_RECORDED if peer.withheld else peer.member.profile.name,
        "faces": peer.faces,
        "bodies": peer.bodies,
        "voice_frames": peer.voice.played,
        "concealed_voice_frames": peer.voice.concealed,
        "voice_bytes": peer.voice_bytes,
        "refused_packets": peer.refused,
        "relayed_packets": peer.relayed,
        "loss": round(peer.loss.share, 3),
        "longest_freeze_ms": round(1000 * record.freeze_s, 1),
        "face_after_s": record.face_after_s,
        "avatar_after_s": record.avatar_after_s,
    }
