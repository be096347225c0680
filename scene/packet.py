"""A presence in 48 bytes. docs/formats.md has the layout."""

import numpy as np

from .errors import VisavisError
from .pose import RigidPose, rotation_from_vector, vector_from_rotation
from .presence import LATENT_LIMIT, LATENT_SIZE, Presence

_LAYOUT = np.dtype([("time", "<u4"), ("rotation", "<i2", 3), ("position", "<i2", 3), ("face", "i1", LATENT_SIZE)])
PACKET_BYTES = _LAYOUT.itemsize
POSITION_LIMIT_M = 8.0
_TURN_STEP = np.pi / 32767
_FACE_STEP = np.float32(LATENT_LIMIT / 127)


def pack(presence: Presence) -> bytes:
    """Quantise `presence`. Values past a limit are clamped, and time wraps after 49 days."""
    # Square-root steps: 0.1 mm near the camera's axis, where a pixel is small, yet the whole room fits.
    position = presence.head.position.clip(-POSITION_LIMIT_M, POSITION_LIMIT_M) / POSITION_LIMIT_M
    fields = (
        round(presence.time_s * 1000) % 2**32,
        np.rint(vector_from_rotation(presence.head.rotation) / _TURN_STEP).clip(-32767, 32767),
        np.rint(np.sign(position) * np.sqrt(np.abs(position)) * 32767),
        np.rint(presence.face / _FACE_STEP).clip(-127, 127),
    )
    return np.array(fields, _LAYOUT).tobytes()


def unpack(packet: bytes) -> Presence:
    """The presence in `packet`. Any 48 bytes are a valid, finite one."""
    if len(packet) != PACKET_BYTES:
        raise VisavisError(f"a face packet has {PACKET_BYTES} bytes, not {len(packet)}")
    fields = np.frombuffer(packet, _LAYOUT)[0]
    root = fields["position"] / 32767
    head = RigidPose(rotation_from_vector(fields["rotation"] * _TURN_STEP), root * np.abs(root) * POSITION_LIMIT_M)
    return Presence(int(fields["time"]) / 1000, fields["face"] * _FACE_STEP, head)
