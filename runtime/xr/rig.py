"""Ties a headset's tracking space to the scene, and to the frame in which the wearer's presence is sent.

The scene is life size, and its floor is the real one. The presence's frame is that of a webcam which stands at eye
height in front of the recentred place, and its lengths are the avatar's, so that the avatar's feet reach the floor.
"""

from dataclasses import replace

import numpy as np

from ...capture.xr.reading import Reading
from ...scene.pose import RigidPose
from ...scene.rotations import about_up, heading_rad
from ...scene.targets import BodyTargets
from ..easing import USUAL_PLACE_M
from ..placing import FLOOR_Y_M

STANDING_M = 1.35, 2.2  # the height of eyes, outside which their owner sits, or the floor is set wrong
ROAMING_M = 6.0  # from home
_UP = np.array([0.0, 1.0, 0.0])


class Rig:
    """Recentred on `reading`, for an avatar whose eyes stand `avatar_eyes_m` high.

    Its own origin is on the floor under the head, facing +Z, and `home` puts that in the scene. Whoever sits is lifted
    to the others' eye level.
    """

    def __init__(self, reading: Reading, avatar_eyes_m: float, home: RigidPose) -> None:
        head = reading.head
        standing = reading.floor_known and STANDING_M[0] < head.position[1] < STANDING_M[1]
        eyes_m = float(head.position[1]) if standing else -FLOOR_Y_M
        self.scale = avatar_eyes_m / eyes_m
        self._from_tracking = RigidPose(about_up(heading_rad(head.rotation)), head.position - eyes_m * _UP).inverse()
        self._sent_origin = USUAL_PLACE_M - avatar_eyes_m * _UP
        self.home = self._place = home

    def in_scene(self, tracked: RigidPose) -> RigidPose:
        return self._place @ self._from_tracking @ tracked

    def sent(self, tracked: RigidPose) -> RigidPose:
        own = self._from_tracking @ tracked
        return RigidPose(own.rotation, self._sent_origin + self.scale * own.position)

    def viewing_self(self, camera: RigidPose) -> RigidPose:
        """A camera's pose in the scene as one in the presence's frame, from which depths are still the scene's."""
        own = self._place.inverse() @ camera
        return RigidPose(own.rotation / self.scale, self._sent_origin + self.scale * own.position)

    def targets(self, reading: Reading) -> BodyTargets:
        left, right = (replace(h.target, wrist=self.sent(h.target.wrist)) if h else None for h in reading.hands)
        return BodyTargets(reading.time_s, self.sent(reading.head), (left, right), floor_y=float(self._sent_origin[1]))

    def teleport(self, head: RigidPose, spot: np.ndarray) -> None:
        """Bring the tracked `head` over a `spot` of the scene."""
        step = (spot - self.in_scene(head).position) * (1, 0, 1)
        self._place = replace(self._place, position=self._place.position + step)

    def turn(self, head: RigidPose, radians: float) -> None:
        """On the spot; positive is to the left."""
        spot = self.in_scene(head).position
        self._place = replace(self._place, rotation=about_up(radians) @ self._place.rotation)
        self.teleport(head, spot)

    def arc(self, aim: RigidPose, points: int = 24) -> np.ndarray:
        """A throw along `aim`, in the scene, to the floor: (points, 3). It lands within `ROAMING_M`."""
        velocity, gravity = -6.5 * aim.rotation[:, 2], 9.8
        height_m = max(aim.position[1] - self.home.position[1], 0.0)
        flight_s = (velocity[1] + np.sqrt(velocity[1] ** 2 + 2 * gravity * height_m)) / gravity
        shares = np.linspace(0, 1, points)[:, None]
        path = aim.position + velocity * flight_s * shares - gravity / 2 * (flight_s * shares) ** 2 * _UP
        landing = (path[-1] - self.home.position) * (1, 0, 1)
        return path - shares * landing * (1 - ROAMING_M / max(float(np.linalg.norm(landing)), ROAMING_M))
