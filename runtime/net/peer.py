"""Another person in the call: what has come from them, and what of it is due. Times are the room's."""

import math
import struct
import threading
from bisect import bisect_right, insort
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from ...capture.audio.blocks import BLOCK_S
from ...scene.avatar import Look
from ...scene.character import Character
from ...scene.presence import LATENT_LIMIT, PACKET_SIZES, Presence, unpack
from ..moment import EASE_S, at_rest
from .messages import Member
from .timing import LOSSY, Delay, Loss, RateLimiter, Transit, unwrapped
from .voice import SLACK_S, SPEECH_HOLD_S, SPEECH_LEVEL, VoiceBuffer, level, read_voice

KEPT = 128
COAST_S = 0.05  # a face without news coasts to a stop over about this long
REST_AFTER_S = 0.6
GAP_S = 0.1  # after so long without news, the way back is eased
REJOIN_S = 0.1
DATAGRAMS_A_SECOND = 400  # twice what a sender at 60 Hz with voice and repeats needs
DATAGRAM_BURST = 3000  # a stall at this end delivers half a minute of honest traffic at once
OLDEST_S, NEWEST_S = 3.0, 1.0
FRAME_S = 1 / 30
VOICE_OVER_S = 1.0
HEARD_S = 1.5
NEWS_KEPT = 32
UNRECORDED_KEPT = 3600  # two minutes of packets that a recorder has yet to take
FACE, VOICE, SCREEN = b"f", b"v", b"s"
_FACE = struct.Struct("<cBH")  # kind, the loss that the sender sees in per cent, sequence number


class FaceBuffer:
    def __init__(self) -> None:
        self._faces: list[Presence] = []
        self._adrift: Presence | None = None  # as last shown during a gap

    @property
    def newest_s(self) -> float:
        return self._faces[-1].time_s if self._faces else -math.inf

    def add(self, presence: Presence) -> bool:
        """Insert a presence in order of time. Returns False if it is a repeat."""
        index = self._index(presence.time_s)
        if index and self._faces[index - 1].time_s == presence.time_s:
            return False
        self._faces.insert(index, presence)
        del self._faces[:-KEPT]
        return True

    def times_s(self, after_s: float, up_to_s: float) -> list[float]:
        return [face.time_s for face in self._faces[self._index(after_s) : self._index(up_to_s)]]

    def at(self, time_s: float) -> Presence | None:
        if not self._faces:
            return None
        presence = replace(self._unsmoothed(time_s), time_s=time_s)
        if time_s > self.newest_s + GAP_S:
            self._adrift = presence
        elif self._adrift and 0 <= (share := (time_s - self._adrift.time_s) / REJOIN_S) < 1:
            return replace(self._adrift.toward(presence, share), time_s=time_s)
        return presence

    def _index(self, time_s: float) -> int:
        return bisect_right(self._faces, time_s, key=lambda face: face.time_s)

    def _unsmoothed(self, time_s: float) -> Presence:
        index = self._index(time_s)
        if not index or len(self._faces) == 1:
            return self._faces[0]
        before, after = self._faces[index - 1 : index + 1] if index < len(self._faces) else self._faces[-2:]
        span_s, beyond_s = after.time_s - before.time_s, time_s - after.time_s
        if beyond_s <= 0:
            return before.toward(after, 1 + beyond_s / span_s)
        # Speed taken from two packets is too noisy to trust for much more than one further step.
        coasted = before.toward(after, 1 + min(COAST_S / span_s, 1.5) * -math.expm1(-beyond_s / COAST_S))
        coasted = replace(coasted, face=coasted.face.clip(-LATENT_LIMIT, LATENT_LIMIT))
        rest = min(max(beyond_s - REST_AFTER_S, 0) / EASE_S, 1)
        return coasted.toward(at_rest(time_s, coasted.head.position), rest) if rest else coasted


class Peer:
    """Buffers one peer's face and voice. The network thread adds; the display and audio threads take."""

    def __init__(self, member: Member) -> None:
        self.member = member
        self.look: Look | Character | None = None
        self.first_look: Look | Character | None = None  # a small one, which is drawn meanwhile but never recorded
        self.look_share, self.look_refused = 0.0, False
        self.loss, self.far_loss = Loss(), 0.0  # on the way here, and on the way to them
        self.faces = self.bodies = self.refused = self.relayed = 0
        self.voice_bytes = 0
        self.voice = VoiceBuffer()
        self.voice_delay_s = 0.0  # from their microphone to the air here, for the last frame played
        self._allowance, self._lock = RateLimiter(DATAGRAMS_A_SECOND, DATAGRAM_BURST), threading.Lock()
        self.flooding = False
        self.recordable = False  # by this machine
        self.withheld = True  # from this machine's files: they stay out, or have yet to agree to its recording
        self.restart()

    @property
    def shown(self) -> Look | Character | None:
        return self.look or self.first_look

    def restart(self) -> None:
        """Forget all that has a time, as when the room's clock has jumped."""
        with self._lock:
            self.heard_s = self.spoke_s = -math.inf
            self.voice.restart()
            self._faces, self._interval_s = FaceBuffer(), FRAME_S
            self._news: deque[Presence] = deque(maxlen=NEWS_KEPT)
            self._face_transit, self._voice_transit, self._delay = Transit(0.85), Transit(0.97), Delay()
            self._lag_s, self._shown_s = 0.0, -math.inf
            self._unrecorded: list[tuple[float, float, bytes]] = []  # when each was captured, and the delay that it met

    def take_face(self, data: bytes, now_s: float) -> None:
        face = read_face(data, now_s) if self._allowed(now_s) else None
        if not (face and self._timely(face.presence.time_s, now_s)):
            self.refused += 1
            return
        with self._lock:
            self.loss.add(face.sequence)
            self.far_loss, self.heard_s, step_s = face.loss, now_s, face.presence.time_s - self._faces.newest_s
            self._news.append(face.presence)
            self.bodies += face.presence.body is not None
            if self._faces.add(replace(face.presence, body=None)):
                self.faces += 1
                self._face_transit.add(face.presence.time_s, now_s)
                self._interval_s += 0.1 * (step_s - self._interval_s) if 0 < step_s < 0.15 else 0
                if self.recordable and len(self._unrecorded) < UNRECORDED_KEPT:
                    insort(self._unrecorded, (face.presence.time_s, now_s - self._playhead_s(now_s), face.packet))

    def take_voice(self, data: bytes, now_s: float) -> None:
        frame = read_voice(data, now_s) if self._allowed(now_s) else None
        if not (frame and self._timely(frame[0], now_s)):
            self.refused += 1
            return
        with self._lock:
            resuming = not self._has_voice(now_s)
            self.voice.add(*frame)
            self.voice_bytes += len(frame[1])
            self._voice_transit.add(frame[0], now_s)
            if resuming:  # or the first words would be lost while the delay crept to its place
                self._delay.now_s = self._wanted_s(now_s)

    def face(self, now_s: float) -> tuple[Presence | None, list[float]]:
        """The face to draw now, and the capture times of the packets that it is the first to show."""
        with self._lock:
            if self._faces.newest_s == -math.inf:
                return None, []
            playhead_s = self._playhead_s(now_s)
            fresh = self._faces.times_s(max(self._shown_s, playhead_s - OLDEST_S), playhead_s)
            self._shown_s = max([self._shown_s, *fresh])
            return self._faces.at(playhead_s), fresh

    def news(self) -> list[Presence]:
        """The presences that have arrived since the last call. Bodies use them at once; faces wait for the voice."""
        with self._lock:
            news = list(self._news)
            self._news.clear()
        return news

    def recordable_packets(self, now_s: float) -> list[tuple[float, bytes]]:
        """The packets that have become due on screen since the last call, each with that time."""
        with self._lock:
            count = bisect_right(self._unrecorded, now_s, key=lambda each: each[0] + each[1])
            due, self._unrecorded = self._unrecorded[:count], self._unrecorded[count:]
        return [(captured_s + delay_s, packet) for captured_s, delay_s, packet in due]

    def sound(self, now_s: float, lag_s: float) -> np.ndarray | None:
        """The next frame of their voice, if one is due. `lag_s` is how much later sound is output than pictures."""
        with self._lock:
            self._lag_s = lag_s
            if not self._has_voice(now_s):
                self.voice.played_s = None
                return None
            samples = self.voice.pull(self._playhead_s(now_s) + lag_s)
        if samples is not None and level(samples) > SPEECH_LEVEL:
            self.spoke_s = now_s
        return samples

    def speaking(self, now_s: float) -> bool:
        return now_s < self.spoke_s + SPEECH_HOLD_S

    def quality(self, now_s: float) -> int:
        """The link's quality, from 0 for no link to 3 for a good one."""
        if now_s > self.heard_s + HEARD_S:
            return 0
        loss, transit_s = max(self.loss.share, self.far_loss), self._face_transit.usual_s
        return 1 if loss > 0.08 or transit_s > 0.4 else 2 if loss > LOSSY or transit_s > 0.2 else 3

    def _allowed(self, now_s: float) -> bool:
        self.flooding |= not self._allowance.spend(now_s)
        return not self.flooding

    @staticmethod
    def _timely(captured_s: float, now_s: float) -> bool:
        return now_s - OLDEST_S < captured_s < now_s + NEWEST_S

    def _has_voice(self, now_s: float) -> bool:
        return now_s < self._voice_transit.arrived_s + VOICE_OVER_S

    def _playhead_s(self, now_s: float) -> float:
        return now_s - self._delay.follow(self._wanted_s(now_s), now_s)

    def _wanted_s(self, now_s: float) -> float:
        """The playout delay to aim for. Face and voice share it, which keeps the lips in time."""
        lossy, face_s = self.loss.share > LOSSY, self._face_transit.usual_s
        if not self._has_voice(now_s):
            # With no voice to wait for, a sound path's face coasts through the frame that interpolation would cost.
            return face_s + max(self._interval_s - (0 if lossy else FRAME_S), 0)
        # On a lossy path, one frame more lets Opus rebuild a lost frame from the next.
        voice_s = self._voice_transit.usual_s + SLACK_S + BLOCK_S * lossy + self._lag_s
        return max(voice_s, face_s + FRAME_S)


@dataclass(frozen=True, slots=True)
class FaceDatagram:
    sequence: int
    loss: float  # on the way back, as the sender sees it
    presence: Presence
    packet: bytes


def write_face(sequence: int, loss: float, packet: bytes) -> bytes:
    return _FACE.pack(FACE, round(100 * loss), sequence % 2**16) + packet


def read_face(data: bytes, now_s: float) -> FaceDatagram | None:
    if len(data) - _FACE.size not in PACKET_SIZES or data[:1] != FACE:
        return None
    _, percent, sequence = _FACE.unpack_from(data)
    presence = unpack(packet := data[_FACE.size :])
    presence = replace(presence, time_s=unwrapped(presence.time_s, now_s))
    return FaceDatagram(sequence, min(percent / 100, 1), presence, packet)
