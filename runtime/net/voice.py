"""Voice on the network: 20 ms Opus frames, their datagram, and the jitter buffer that plays them."""

import math
import struct
from bisect import insort

import numpy as np
import opuslib_next as opus

from ...capture.audio.blocks import BLOCK, BLOCK_S, RATE
from .timing import unwrapped

MAX_OPUS_BYTES = 400
_VOICE = struct.Struct("<I")  # milliseconds
BIT_RATE, MUSIC_BIT_RATE = 24_000, 64_000
LOOKAHEAD_S = 0.0065  # Opus delays the sound by this much
SLACK_S = 0.012  # how far the voice may stray from the playhead; over half a frame, so that one step always mends it
MOST_CONCEALED = 5
KEPT = 64
SPEECH_LEVEL = 10 ** (-42 / 20)
SPEECH_HOLD_S = 0.5


def write_voice(time_s: float, opus: bytes) -> bytes:
    """A voice datagram. The time is in the payload because an SFU rewrites RTP's time stamp."""
    return _VOICE.pack(round(time_s * 1000) % 2**32) + opus


def read_voice(data: bytes, now_s: float) -> tuple[float, bytes] | None:
    if not _VOICE.size < len(data) <= _VOICE.size + MAX_OPUS_BYTES:
        return None
    return unwrapped(_VOICE.unpack_from(data)[0] / 1000, now_s), data[_VOICE.size :]


def level(samples: np.ndarray) -> float:
    """The RMS of int16 samples, where 1 is full scale."""
    values = samples.astype(np.float32)
    return math.sqrt(float(values @ values) / len(values)) / 32768


class VoiceEncoder:
    def __init__(self) -> None:
        self._opus = opus.Encoder(RATE, 1, opus.APPLICATION_VOIP)
        self._opus.complexity, self._opus.inband_fec = 5, 1
        self._opus.vbr = 0  # sizes that follow the speech give it away through the encryption (RFC 6562)

    def encode(self, samples: np.ndarray, loss: float, music: bool = False) -> bytes:
        """Encode one block. With `loss`, part of the bit rate carries a coarse copy of the block before."""
        self._opus.bitrate = MUSIC_BIT_RATE if music else BIT_RATE
        self._opus.packet_loss_perc = min(round(100 * loss), 25)
        return bytes(self._opus.encode(samples.tobytes(), BLOCK))


class VoiceBuffer:
    def __init__(self) -> None:
        self.played_s: float | None = None  # when the last frame pulled was captured, unless it was made up
        self.played = self.concealed = 0
        self._opus = opus.Decoder(RATE, 1)
        self.restart()

    def restart(self) -> None:
        self._frames: list[tuple[float, bytes]] = []
        self._due_s, self._missed = -math.inf, MOST_CONCEALED

    def add(self, time_s: float, frame: bytes) -> None:
        insort(self._frames, (time_s, frame))
        del self._frames[:-KEPT]

    def pull(self, playhead_s: float) -> np.ndarray | None:
        """The (BLOCK,) int16 samples captured at about `playhead_s`, or None in a silence. Call it once a frame."""
        self.played_s, stray_s = None, self._due_s - playhead_s
        if self._missed >= MOST_CONCEALED or abs(stray_s) > MOST_CONCEALED * BLOCK_S:
            self._due_s = playhead_s
        elif stray_s > SLACK_S:  # the delay has grown: stretch
            return self._decode(b"")
        elif stray_s < -SLACK_S:  # it has shrunk: skip a frame, which the decoder still needs to hear
            self._next()
        return self._next()

    def _next(self) -> np.ndarray | None:
        while self._frames and self._frames[0][0] < self._due_s - BLOCK_S / 2:
            del self._frames[0]
        early_s = self._frames[0][0] - self._due_s if self._frames else math.inf
        if early_s <= BLOCK_S / 2:
            self.played_s, frame = self._frames.pop(0)
            self.played += 1
            self.concealed += self._missed if self._missed < MOST_CONCEALED else 0
            self._due_s, self._missed = self.played_s + BLOCK_S, 0
            return self._decode(frame)
        self._due_s, self._missed = self._due_s + BLOCK_S, self._missed + 1
        if self._missed > MOST_CONCEALED:
            return None
        return self._decode(self._frames[0][1], from_next=True) if early_s <= 1.5 * BLOCK_S else self._decode(b"")

    def _decode(self, frame: bytes, from_next: bool = False) -> np.ndarray:
        """Decode one frame. Given no bytes, Opus conceals the loss by continuing the sound so far."""
        try:
            samples = self._opus.decode(frame, BLOCK, from_next)
        except opus.OpusError:
            samples = b""
        return np.frombuffer(samples if len(samples) == 2 * BLOCK else self._opus.decode(b"", BLOCK), np.int16)
