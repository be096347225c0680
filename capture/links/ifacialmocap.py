"""iFacialMocap's text frames, which Facemotion3d and MeowFace send too. They describe the face in a mirror."""

import math
import re

import numpy as np

from ...scene.arkit import ARKIT_NAMES
from .mocap import Mocap, turned

GREETING = b"iFacialMocap_sahuasouryya9218sauhuiayeta91555dy3719"
_LONGEST_FRAME = 4096
_NUMBER = rb"-?[0-9]{1,9}(?:\.[0-9]{1,30})?(?:[eE]-[0-9]{1,3})?"
_WEIGHT = re.compile(rb"(?:^|\|)(\w+)[-&](%b)(?=\|)" % _NUMBER)
_HEAD = re.compile(rb"=head#(%b(?:,%b){2,5})\|" % (_NUMBER, _NUMBER))
_NEAREST_M, _FARTHEST_M = 0.1, 3.0


def _places() -> dict[bytes, int]:
    places = {}
    for place, name in enumerate(ARKIT_NAMES):
        mirrored = re.sub("(Left|Right)$", lambda side: "Left" if side[0] == "Right" else "Right", name)
        places[mirrored.encode()] = places[re.sub("(L)eft$|(R)ight$", r"_\1\2", mirrored).encode()] = place
    return places


_PLACES = _places()


class IFacialMocapReader:
    linger_s, problem = 0.0, ""

    def __init__(self) -> None:
        self._mocap: Mocap | None = None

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
        mocap = Mocap(
            (weights / 100).clip(0, 1), turned(x, -y, -z), np.multiply(numbers[3:], (-1, 1, 1)) if placed else None
        )
        self._mocap = None if found.get(b"trackingStatus") == b"0" else mocap
        return True

    def newest(self) -> Mocap | None:
        return self._mocap
