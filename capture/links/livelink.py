"""Live Link Face's packets, in its ARKit mode."""

import struct

import numpy as np

from ...scene.arkit import ARKIT_NAMES
from .mocap import Mocap, turned

VERSION, RATE = 6, 60
ANGLES = tuple(part + axis for part in ("Head", "LeftEye", "RightEye") for axis in ("Yaw", "Pitch", "Roll"))
VALUE_COUNT = len(ARKIT_NAMES) + len(ANGLES)
_TIME = struct.Struct(">ifiiB")  # frame, part of a frame, the rate as a fraction, and how many values follow
_LONGEST_TEXT = 256
# A packet has jawLeft and mouthLeft before their twins, where the app's CSV header has them after. Swapping undoes it.
_SWAPPED = np.arange(VALUE_COUNT)
_SWAPPED[[15, 16, 21, 22]] = 16, 15, 22, 21


def mocap_of(weights: np.ndarray, head_rad: np.ndarray) -> Mocap:
    """The app's yaw turns the head to its left, its pitch up, and its roll toward the right shoulder."""
    yaw, pitch, roll = head_rad.tolist()
    return Mocap(weights.clip(0, 1), turned(-pitch, yaw, roll))


def packet(device: str, subject: str, time_s: float, values: np.ndarray) -> bytes:
    """`values`, (61,), are in the order of ARKIT_NAMES and ANGLES."""
    frame, part = divmod(time_s * RATE, 1)
    texts = b"".join(len(data).to_bytes(4) + data for data in (device.encode(), subject.encode()))
    time = _TIME.pack(int(frame) % 2**31, part, RATE, 1, VALUE_COUNT)
    return bytes([VERSION]) + texts + time + values[_SWAPPED].astype(">f4").tobytes()


class LiveLinkReader:
    linger_s, problem = 0.0, ""

    def __init__(self) -> None:
        self._values: np.ndarray | None = None

    def take(self, datagram: bytes) -> bool:
        if datagram[:1] != bytes([VERSION]):
            return False
        start = 1
        for _ in ("device", "subject"):
            length = int.from_bytes(datagram[start : start + 4])
            if not 0 < length <= _LONGEST_TEXT or (start := start + 4 + length) > len(datagram):
                return False
        rest = datagram[start:]
        if len(rest) < _TIME.size or rest[_TIME.size - 1 :] == b"\0":  # it stops short while no face is in view
            self._values = None
            return True
        if rest[_TIME.size - 1] != VALUE_COUNT or len(rest) < _TIME.size + 4 * VALUE_COUNT:
            return False
        values = np.frombuffer(rest, ">f4", VALUE_COUNT, _TIME.size)
        if not np.isfinite(values).all():
            return False
        self._values = values[_SWAPPED].astype(np.float32)
        return True

    def newest(self) -> Mocap | None:
        count = len(ARKIT_NAMES)
        return None if self._values is None else mocap_of(self._values[:count], self._values[count : count + 3])
