"""The packets of phone face trackers: Live Link Face in ARKit mode, and iFacialMocap's mirrored text frames."""

import math
import re
import struct

import numpy as np

from ...scene.face.arkit import ARKIT_NAMES
from .receiver import MocapSample, turned

VERSION, RATE = 6, 60
ANGLES = tuple(part + axis for part in ("Head", "LeftEye", "RightEye") for axis in ("Yaw", "Pitch", "Roll"))
VALUE_COUNT = len(ARKIT_NAMES) + len(ANGLES)
_TIME = struct.Struct(">ifiiB")  # frame, part of a frame, the rate as a fraction, and how many values follow
_LONGEST_TEXT = 256
# A packet has jawLeft and mouthLeft before their twins, where the app's CSV header has them after. Swapping undoes it.
_SWAPPED = np.arange(VALUE_COUNT)
_SWAPPED[[15, 16, 21, 22]] = 16, 15, 22, 21
GREETING = b"iFacialMocap_sahuasouryya9218sauhuiayeta91555dy3719"
_LONGEST_FRAME = 4096
_NUMBER = rb"-?[0-9]{1,9}(?:\.[0-9]{1,30})?(?:[eE]-[0-9]{1,3})?"
_WEIGHT = re.compile(rb"(?:^|\|)(\w+)[-&](%b)(?=\|)" % _NUMBER)
_HEAD = re.compile(rb"=head#(%b(?:,%b){2,5})\|" % (_NUMBER, _NUMBER))
_NEAREST_M, _FARTHEST_M = 0.1, 3.0
_PLACES = {  # iFacialMocap swaps the sides, and has two spellings for them
    re.sub("(Left|Right)$", mirrored[name.endswith("Right")], name).encode(): place
    for place, name in enumerate(ARKIT_NAMES)
    for mirrored in (("Right", "Left"), ("_R", "_L"))
}


def mocap_of(weights: np.ndarray, head_rad: np.ndarray) -> MocapSample:
    """A sample from Live Link Face's values. Its yaw turns left, its pitch up, its roll to the right shoulder."""
    yaw, pitch, roll = head_rad.tolist()
    return MocapSample(weights.clip(0, 1), turned(-pitch, yaw, roll))


def packet(device: str, subject: str, time_s: float, values: np.ndarray) -> bytes:
    """Encode a Live Link Face packet. `values`, (61,), are in the order of ARKIT_NAMES and ANGLES."""
    frame, part = divmod(time_s * RATE, 1)
    texts = b"".join(len(data).to_bytes(4) + data for data in (device.encode(), subject.encode()))
    time = _TIME.pack(int(frame) % 2**31, part, RATE, 1, VALUE_COUNT)
    return bytes([VERSION]) + texts + time + values[_SWAPPED].astype(">f4").tobytes()


class LiveLinkReader:
    linger_s, problem = 0.0, ""
    _values: np.ndarray | None = None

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

    def newest(self) -> MocapSample | None:
        count = len(ARKIT_NAMES)
        return None if self._values is None else mocap_of(self._values[:count], self._values[count : count + 3])


class IFacialMocapReader:
    linger_s, problem = 0.0, ""
    _mocap: MocapSample | None = None

    def take(self, datagram: bytes) -> bool:
        if len(datagram) > _LONGEST_FRAME or not (head := _HEAD.search(datagram)):
            return False
        found = dict(_WEIGHT.findall(datagram, 0, head.start()))
        if not (given := {_PLACES[name]: float(value) for name, value in found.items() if name in _PLACES}):
            return False
        weights = np.full(len(ARKIT_NAMES), np.nan, np.float32)
        weights[list(given)] = list(given.values())
        numbers = [float(each) for each in head[1].split(b",")]
        x, y, z = map(math.radians, numbers[:3])
        # Some senders give no position, or one in other units.
        placed = len(numbers) == 6 and _NEAREST_M < -numbers[5] <= math.hypot(*numbers[3:]) < _FARTHEST_M
        position = np.multiply(numbers[3:], (-1, 1, 1)) if placed else None
        mocap = MocapSample((weights / 100).clip(0, 1), turned(x, -y, -z), position)
        self._mocap = None if found.get(b"trackingStatus") == b"0" else mocap
        return True

    def newest(self) -> MocapSample | None:
        return self._mocap
