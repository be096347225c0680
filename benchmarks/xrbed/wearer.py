"""A scripted head and two controllers, through Monado's remote driver. Poses are OpenXR's, in its stage space."""

import socket
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

LEFT, RIGHT = 0, 1
_POSE = [("rotation", "f4", 4), ("position", "f4", 3)]
_ANALOG = [("curls", "f4", 5), ("trigger", "f4"), ("squeeze", "f4"), ("force", "f4"), ("stick", "f4", 2)]
_FLAGS = [(name, "?") for name in ("fingers", "active", "system", "system_touch", "a", "a_touch", "b")]
_HAND = [*_POSE, ("velocities", "f4", 6), *_ANALOG, ("pad", "f4", 3), *_FLAGS, ("more", "?", 9)]
_EYE = [("angles", "f4", 4), *_POSE, ("spare", "u4")]
_HEAD = [("eyes", _EYE, 2), *_POSE, ("own_eyes", "?"), ("spare", "?", 3)]
RECORD = np.dtype([("header", "S8"), ("head", _HEAD), ("hands", _HAND, 2)])


class Wearer:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        greeting = connection.recv(2 * RECORD.itemsize, socket.MSG_WAITALL)
        self._record = np.frombuffer(bytearray(greeting), RECORD)[1:]

    def head(self, position: Sequence[float], degrees: Sequence[float] = (0, 0, 0)) -> None:
        """`degrees` are a turn to the left, then upwards, then a roll."""
        self._set(self._record["head"], position=position, degrees=degrees)

    def hand(self, side: int, **fields: object) -> None:
        """`fields` are `_HAND`'s, or `degrees`."""
        self._set(self._record["hands"][:, side], **fields)

    def put_down(self) -> None:
        """Neither hand is tracked any more."""
        self._set(self._record["hands"], active=False, fingers=False)

    def eyes(self, apart_m: float, angles_deg: Sequence[Sequence[float]]) -> None:
        """For each eye, the angles to the left, right, upper and lower edges of its view."""
        eyes = self._record["head"]["eyes"]
        eyes["angles"], eyes["rotation"] = np.radians(angles_deg), (0, 0, 0, 1)
        eyes["position"] = (-apart_m / 2, 0, 0), (apart_m / 2, 0, 0)
        self._set(self._record["head"], own_eyes=True)

    def close(self) -> None:
        self._connection.close()

    def _set(self, part: np.ndarray, degrees: object = None, **fields: object) -> None:
        if degrees is not None:
            part["rotation"] = Rotation.from_euler("YXZ", degrees, degrees=True).as_quat()
        for name, value in fields.items():
            part[name] = value
        self._connection.sendall(self._record.tobytes())
