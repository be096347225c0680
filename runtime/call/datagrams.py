"""What travels unreliably: a presence on a data channel, and 20 ms of voice in RTP. Times are the room's."""

import struct
from dataclasses import dataclass, replace
from itertools import count

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from ...scene.packet import PACKET_SIZES, unpack
from ...scene.presence import Presence

MAX_DATAGRAM_BYTES = 1000
MAX_OPUS_BYTES = 400
FACE, VOICE = b"f", b"v"
_FACE = struct.Struct("<cBH")  # kind, the loss that the sender sees in per cent, sequence number
_VOICE = struct.Struct("<I")  # milliseconds
_WRAP_S = 2**32 / 1000
_COUNTER_BYTES = 6


@dataclass(frozen=True, slots=True)
class Face:
    sequence: int
    loss: float  # on the way back, as the sender sees it
    presence: Presence
    packet: bytes


def write_face(sequence: int, loss: float, packet: bytes) -> bytes:
    return _FACE.pack(FACE, round(100 * loss), sequence % 2**16) + packet


def read_face(data: bytes, now_s: float) -> Face | None:
    if len(data) - _FACE.size not in PACKET_SIZES or data[:1] != FACE:
        return None
    _, percent, sequence = _FACE.unpack_from(data)
    presence = unpack(packet := data[_FACE.size :])
    return Face(sequence, min(percent / 100, 1), replace(presence, time_s=_unwrapped(presence.time_s, now_s)), packet)


def write_voice(time_s: float, opus: bytes) -> bytes:
    """The time is in the payload because an SFU rewrites RTP's."""
    return _VOICE.pack(round(time_s * 1000) % 2**32) + opus


def read_voice(data: bytes, now_s: float) -> tuple[float, bytes] | None:
    if not _VOICE.size < len(data) <= _VOICE.size + MAX_OPUS_BYTES:
        return None
    return _unwrapped(_VOICE.unpack_from(data)[0] / 1000, now_s), data[_VOICE.size :]


def _unwrapped(time_s: float, now_s: float) -> float:
    return time_s + round((now_s - time_s) / _WRAP_S) * _WRAP_S


class Seal:
    """Hides one sender's datagrams from an SFU, where WebRTC's own encryption ends. Only that sender may `close`."""

    def __init__(self, key: bytes) -> None:
        self._cipher, self._counter = ChaCha20Poly1305(key), count()

    def close(self, kind: bytes, data: bytes) -> bytes:
        counter = next(self._counter).to_bytes(_COUNTER_BYTES, "little")
        return counter + self._cipher.encrypt(counter.ljust(12, b"\0"), data, kind)

    def open(self, kind: bytes, data: bytes) -> bytes:
        """Empty, which no reader accepts, unless `data` is sound."""
        if len(data) > MAX_DATAGRAM_BYTES:
            return b""
        try:
            return self._cipher.decrypt(data[:_COUNTER_BYTES].ljust(12, b"\0"), data[_COUNTER_BYTES:], kind)
        except InvalidTag:
            return b""
