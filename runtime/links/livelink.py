"""A pose as Live Link Face would give it."""

import uuid

import numpy as np

from ...capture.links.livelink import packet
from ...capture.links.mocap import angles_of
from .pose import Pose

SUBJECT = "Visavis"  # Unreal binds to it by name, so it stays the same whichever avatar is worn
_EYE_RAD = 0.61  # for a weight of 1, in the app's own takes


def values_of(pose: Pose) -> np.ndarray:
    """(61,). The app's eye angles are those of the face in a mirror."""
    (x, y, z), (left, right) = angles_of(pose.presence.head.rotation).tolist(), (-_EYE_RAD * pose.looks).tolist()
    return np.concatenate([pose.weights, (y, -x, z, *right, 0, *left, 0)])


class LiveLinkWriter:
    def __init__(self) -> None:
        self._device = str(uuid.uuid5(uuid.NAMESPACE_OID, SUBJECT)).upper()

    def datagrams(self, pose: Pose) -> list[bytes]:
        return [packet(self._device, SUBJECT, pose.presence.time_s, values_of(pose))]
