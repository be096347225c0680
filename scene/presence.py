"""A presence (one person at one instant) and its packet: 48 bytes, or 160 with a body. See docs/formats.md."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .body.hand import LEAST, MOST
from .body.joints import CHEST, COLLARS, HEAD, HIPS, NECK, SPINE, THIGHS
from .body.skeleton import JOINTS, BodyPose, resting_body
from .errors import VisavisError
from .pose import RigidPose, from_vectors, to_vectors

LATENT_SIZE = 32
SHAPE_SIZE = 29  # of those move the mesh; the rest are the mouth's appearance code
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
_FIRST_BITS = _WIDTHS.cumsum() - _WIDTHS
_SHIFTS = np.arange(_WIDTHS.sum()) - _FIRST_BITS.repeat(_WIDTHS)

FACE_PACKET_BYTES = _LAYOUT.itemsize
BODY_PACKET_BYTES = FACE_PACKET_BYTES + (len(_SHIFTS) + 7) // 8
PACKET_SIZES = (FACE_PACKET_BYTES, BODY_PACKET_BYTES)


@dataclass(frozen=True, slots=True)
class Presence:
    """One person at one instant: all that is sent, recorded and drawn."""

    time_s: float
    face: np.ndarray  # (LATENT_SIZE,) float32
    head: RigidPose  # in the room's frame
    body: BodyPose | None = None  # None while only the face is tracked

    def toward(self, other: "Presence", share: float) -> "Presence":
        """Interpolate `share` of the way to `other`."""
        tracked = self.body or other.body
        return Presence(
            self.time_s + share * (other.time_s - self.time_s),
            self.face + np.float32(share) * (other.face - self.face),
            self.head.toward(other.head, share),
            self.whole_body().toward(other.whole_body(), share) if tracked and share != 1 else other.body,
        )

    def moved(self, frame: RigidPose) -> "Presence":
        """The same presence, transformed by the pose `frame`."""
        return Presence(self.time_s, self.face, frame @ self.head, self.body and self.body.turned(frame.rotation))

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
    return np.array(fields, _LAYOUT).tobytes() + (_pack_body(presence.body) if presence.body else b"")


def unpack(packet: bytes) -> Presence:
    """Decode a packet. Any bytes of either valid length give a valid presence with finite values."""
    if len(packet) not in PACKET_SIZES:
        raise VisavisError(f"a packet has {FACE_PACKET_BYTES} or {BODY_PACKET_BYTES} bytes, not {len(packet)}")
    fields = np.frombuffer(packet, _LAYOUT, 1)[0]
    root = fields["position"] / 32767
    head = RigidPose(from_vectors(fields["rotation"] * _TURN_STEP), root * np.abs(root) * POSITION_LIMIT_M)
    body = _unpack_body(packet[FACE_PACKET_BYTES:], head) if len(packet) == BODY_PACKET_BYTES else None
    return Presence(int(fields["time"]) / 1000, fields["face"] * _FACE_STEP, head, body)


def retimed(packet: bytes, time_s: float) -> bytes:
    return (round(time_s * 1000) % 2**32).to_bytes(4, "little") + packet[4:]


def _pack_body(body: BodyPose) -> bytes:
    values = np.concatenate([to_vectors(body.rotations[_SENT]).ravel(), body.fingers.ravel()])
    levels = np.rint((values - _LOW) / _STEPS).clip(0, _LEVELS).astype(np.int64)
    return np.packbits(levels.repeat(_WIDTHS) >> _SHIFTS & 1, bitorder="little").tobytes()


def _unpack_body(data: bytes, head: RigidPose) -> BodyPose:
    bits = np.unpackbits(np.frombuffer(data, np.uint8), count=len(_SHIFTS), bitorder="little")
    values = _LOW + _STEPS * np.minimum(np.add.reduceat(bits << _SHIFTS, _FIRST_BITS), _LEVELS)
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
        starts = np.array(self._bounds[:-1]) // 4  # both sizes are whole words
        return np.frombuffer(self._data, "<u4")[starts] / 1000

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: int) -> bytes:
        index = range(len(self))[index]
        return bytes(self._data[self._bounds[index] : self._bounds[index + 1]])
