"""A presence (one person at one instant) and its packet of 48 to 216 bytes. See docs/formats.md."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .body.hand import LEAST, MOST
from .body.joints import CHEST, COLLARS, HEAD, HIPS, NECK, SPINE, THIGHS
from .body.skeleton import JOINTS, BodyPose, resting_body
from .errors import VisavisError
from .pose import RigidPose, from_vectors, to_vectors

LATENT_SIZE = 32
SHAPE_SIZE = 29  # of those move the mesh; the rest change only the mouth's texture
APPEARANCE_SIZE = 128
NO_APPEARANCE = np.zeros(APPEARANCE_SIZE, np.float32)
# A latent is scaled so that zero is the face at rest and every expression lies within this.
LATENT_LIMIT = 4.0
_LAYOUT = np.dtype([("time", "<u4"), ("rotation", "<i2", 3), ("position", "<i2", 3), ("face", "i1", LATENT_SIZE)])
POSITION_LIMIT_M = 8.0
_TURN_STEP = np.pi / 32767
_FACE_STEP = np.float32(LATENT_LIMIT / 127)

# The head joint is left out, since the head's own pose is sent. Arm joints move less, so they get a bit less.
_SENT = [joint for joint in range(len(JOINTS)) if joint != HEAD]
_WIDTHS = np.r_[np.repeat([11 if COLLARS[0] <= j < THIGHS[0] else 12 for j in _SENT], 3), np.tile([6, 7, 7, 7], 10)]
_LOW = np.r_[np.full(3 * len(_SENT), -np.pi), LEAST.ravel(), LEAST.ravel()]
_LEVELS = 2**_WIDTHS - 2  # an even count of steps, so that no rotation is exactly none
_STEPS = (np.r_[np.full(3 * len(_SENT), np.pi), MOST.ravel(), MOST.ravel()] - _LOW) / _LEVELS

# The appearance code goes in blocks, the strongest first. Each has its own step, which a byte gives.
APPEARANCE_BITS = np.array([[5], [3], [3], [2]])
_MIDDLES, _BLOCK_STEPS = (2**APPEARANCE_BITS - 1) / 2, np.r_[0, 2 ** (np.arange(1, 256) / 20 - 10)]
_STEPS_PER_RMS = np.array([0, 1.596, 0.996, 0.586, 0.335, 0.188])[
    APPEARANCE_BITS
]  # the best for normal values, by Max's table


class _BitFields:
    """Unsigned numbers of given widths in bits, packed with the lowest bit first."""

    def __init__(self, widths: np.ndarray) -> None:
        self._widths, self._firsts = widths, widths.cumsum() - widths
        self._shifts = np.arange(widths.sum()) - self._firsts.repeat(widths)
        self.size = (len(self._shifts) + 7) // 8

    def pack(self, numbers: np.ndarray) -> bytes:
        bits = numbers.astype(np.int64).repeat(self._widths) >> self._shifts & 1
        return np.packbits(bits, bitorder="little").tobytes()

    def unpack(self, data: bytes) -> np.ndarray:
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=len(self._shifts), bitorder="little")
        return np.add.reduceat(bits << self._shifts, self._firsts)


_BODY = _BitFields(_WIDTHS)
_APPEARANCE = _BitFields(np.r_[[8] * len(_MIDDLES), APPEARANCE_BITS.repeat(APPEARANCE_SIZE // len(_MIDDLES))])
FACE_PACKET_BYTES = _LAYOUT.itemsize
BODY_PACKET_BYTES = FACE_PACKET_BYTES + _BODY.size
PACKET_SIZES = tuple(size + more for size in (FACE_PACKET_BYTES, BODY_PACKET_BYTES) for more in (0, _APPEARANCE.size))


@dataclass(frozen=True, slots=True)
class Presence:
    """One person at one instant: all that is sent, recorded and drawn."""

    time_s: float
    face: np.ndarray  # (LATENT_SIZE,) float32
    head: RigidPose  # in the room's frame
    body: BodyPose | None = None  # None while only the face is tracked
    # What the picture shows of the face's texture that `face` does not tell. Only an avatar's owner sends any.
    appearance: np.ndarray = field(default_factory=lambda: NO_APPEARANCE)

    def toward(self, other: "Presence", share: float) -> "Presence":
        """Interpolate `share` of the way to `other`."""
        tracked = self.body or other.body
        return Presence(
            self.time_s + share * (other.time_s - self.time_s),
            self.face + np.float32(share) * (other.face - self.face),
            self.head.toward(other.head, share),
            self.whole_body().toward(other.whole_body(), share) if tracked and share != 1 else other.body,
            self.appearance + np.float32(min(share, 1)) * (other.appearance - self.appearance),
        )

    def moved(self, frame: RigidPose) -> "Presence":
        """The same presence, transformed by the pose `frame`."""
        return replace(self, head=frame @ self.head, body=self.body and self.body.turned(frame.rotation))

    def whole_body(self) -> BodyPose:
        """The tracked body, or else one at rest under the head."""
        return self.body or resting_body(self.head, self.time_s)


def stacked_poses(presences: Sequence[Presence]) -> tuple[RigidPose, BodyPose]:
    """The head poses and whole-body poses of several presences, each stacked into one array-valued pose."""
    heads = RigidPose.stacked([each.head for each in presences])
    if all(each.body for each in presences):
        return heads, BodyPose.stacked([each.whole_body() for each in presences])
    bodies = resting_body(heads, np.array([each.time_s for each in presences]))
    for row, each in enumerate(presences):
        if each.body:
            bodies.rotations[row], bodies.fingers[row] = each.body.rotations, each.body.fingers
    return heads, bodies


def pack(presence: Presence) -> bytes:
    """Quantise `presence`. Values past a limit are clamped, and time wraps after 49 days."""
    # Square-root steps: 0.1 mm near the camera's axis, where a pixel is small, yet the whole room fits.
    position = presence.head.position.clip(-POSITION_LIMIT_M, POSITION_LIMIT_M) / POSITION_LIMIT_M
    fields = (
        round(presence.time_s * 1000) % 2**32,
        np.rint(to_vectors(presence.head.rotation) / _TURN_STEP).clip(-32767, 32767),
        np.rint(np.sign(position) * np.sqrt(np.abs(position)) * 32767),
        np.rint(presence.face / _FACE_STEP).clip(-127, 127),
    )
    appearance = _pack_appearance(presence.appearance) if presence.appearance.any() else b""
    return np.array(fields, _LAYOUT).tobytes() + appearance + (_pack_body(presence.body) if presence.body else b"")


def unpack(packet: bytes) -> Presence:
    """Decode a packet. Any bytes of a valid length give a valid presence with finite values."""
    if len(packet) not in PACKET_SIZES:
        raise VisavisError(f"a packet has {' or '.join(map(str, PACKET_SIZES))} bytes, not {len(packet)}")
    fields = np.frombuffer(packet, _LAYOUT, 1)[0]
    root = fields["position"] / 32767
    head = RigidPose(from_vectors(fields["rotation"] * _TURN_STEP), root * np.abs(root) * POSITION_LIMIT_M)
    face, rest = face_and_body(packet)
    appearance = _unpack_appearance(more) if (more := face[FACE_PACKET_BYTES:]) else NO_APPEARANCE
    body = _unpack_body(rest, head) if rest else None
    return Presence(int(fields["time"]) / 1000, fields["face"] * _FACE_STEP, head, body, appearance)


def face_and_body(packet: bytes) -> tuple[bytes, bytes]:
    """A packet without its body, and the body's bytes, if any."""
    return (packet[: -_BODY.size], packet[-_BODY.size :]) if len(packet) >= BODY_PACKET_BYTES else (packet, b"")


def retimed(packet: bytes, time_s: float) -> bytes:
    return (round(time_s * 1000) % 2**32).to_bytes(4, "little") + packet[4:]


def _pack_appearance(appearance: np.ndarray) -> bytes:
    blocks = appearance.reshape(len(_MIDDLES), -1)
    steps = _BLOCK_STEPS[:-1].searchsorted(_STEPS_PER_RMS * np.sqrt(np.square(blocks).mean(1, keepdims=True)))
    levels = np.rint(blocks / _BLOCK_STEPS[steps.clip(1)] + _MIDDLES).clip(0, 2 * _MIDDLES)
    return _APPEARANCE.pack(np.append(steps, levels))


def _unpack_appearance(data: bytes) -> np.ndarray:
    steps, levels = np.split(_APPEARANCE.unpack(data), [len(_MIDDLES)])
    return ((levels.reshape(len(steps), -1) - _MIDDLES) * _BLOCK_STEPS[steps, None]).astype(np.float32).ravel()


def _pack_body(body: BodyPose) -> bytes:
    values = np.concatenate([to_vectors(body.rotations[_SENT]).ravel(), body.fingers.ravel()])
    return _BODY.pack(np.rint((values - _LOW) / _STEPS).clip(0, _LEVELS))


def _unpack_body(data: bytes, head: RigidPose) -> BodyPose:
    values = _LOW + _STEPS * np.minimum(_BODY.unpack(data), _LEVELS)
    rotations = np.empty((len(JOINTS), 3, 3))
    rotations[_SENT] = from_vectors(values[: 3 * len(_SENT)].reshape(-1, 3))
    rotations[HEAD] = (rotations[HIPS] @ rotations[SPINE] @ rotations[CHEST] @ rotations[NECK]).T @ head.rotation
    return BodyPose(rotations, values[3 * len(_SENT) :].reshape(2, *LEAST.shape))


class Packets:
    """A compact list of packets, which takes little more memory than their bytes."""

    def __init__(self, *packets: bytes) -> None:
        self._data, self._bounds = bytearray(), array("q", [0])
        for packet in packets:
            self.append(packet)

    def append(self, packet: bytes) -> None:
        self._data += packet
        self._bounds.append(len(self._data))

    def times_s(self) -> np.ndarray:
        starts = np.array(self._bounds[:-1]) // 4  # all sizes are whole words
        return np.frombuffer(self._data, "<u4")[starts] / 1000

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: int) -> bytes:
        index = range(len(self))[index]
        return bytes(self._data[self._bounds[index] : self._bounds[index + 1]])
