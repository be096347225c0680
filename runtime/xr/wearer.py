"""The one in the headset: their avatar, where they are, and their body at each frame's own instant.

The scene is life size, and its floor is the real one. The presence's frame is that of a webcam which stands at eye
height in front of the recentred place, and its lengths are the avatar's, so that the avatar's feet reach the floor.
"""

from dataclasses import replace

import numpy as np

from ...capture.xr.reading import XrReading
from ...models.motion.solver import BodySolver
from ...scene.body.joints import HEAD
from ...scene.pose import RigidPose, about_up, heading_rad
from ...scene.presence import Presence
from ...scene.storage.recording import Person
from ...scene.targets import BodyTargets
from ..drawing.seating import FLOOR_Y_M, standpoint
from ..inputs.mocap import WeightsSolver
from ..inputs.voice import XrFaceInput, weights_of
from ..library import DEFAULT_AVATAR, open_avatar
from ..moment import STILL_SOURCE_SIZE, USUAL_PLACE_M, Room, at_rest
from ..session.drive import Drive

STANDING_M = 1.35, 2.2  # the height of eyes, outside which their owner sits, or the floor is set wrong
ROAMING_M = 6.0  # from home
_UP = np.array([0.0, 1.0, 0.0])


class PlaySpace:
    """Maps tracked poses into the scene and the presence, centred on `reading` and scaled to `avatar_eyes_m`.

    Its own origin is on the floor under the head, facing +Z, and `home` puts that in the scene. Whoever sits is lifted
    to the others' eye level.
    """

    def __init__(self, reading: XrReading, avatar_eyes_m: float, home: RigidPose) -> None:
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
        """Express a scene camera's pose in the frame of the wearer's own presence, keeping the scene's depths."""
        own = self._place.inverse() @ camera
        return RigidPose(own.rotation / self.scale, self._sent_origin + self.scale * own.position)

    def targets(self, reading: XrReading) -> BodyTargets:
        left, right = (replace(h.target, wrist=self.sent(h.target.wrist)) if h else None for h in reading.hands)
        return BodyTargets(reading.time_s, self.sent(reading.head), (left, right), floor_y=float(self._sent_origin[1]))

    def teleport(self, head: RigidPose, spot: np.ndarray) -> None:
        """Move the wearer, so that the tracked `head` is over a `spot` of the scene."""
        step = (spot - self.in_scene(head).position) * (1, 0, 1)
        self._place = replace(self._place, position=self._place.position + step)

    def turn(self, head: RigidPose, radians: float) -> None:
        """Turn the wearer on the spot; positive is to the left."""
        spot = self.in_scene(head).position
        self._place = replace(self._place, rotation=about_up(radians) @ self._place.rotation)
        self.teleport(head, spot)

    def arc(self, aim: RigidPose, points: int = 24) -> np.ndarray:
        """The teleport arc, (points, 3): a throw along `aim` that lands on the floor within `ROAMING_M`."""
        velocity, gravity = -6.5 * aim.rotation[:, 2], 9.8
        height_m = max(aim.position[1] - self.home.position[1], 0.0)
        flight_s = (velocity[1] + np.sqrt(velocity[1] ** 2 + 2 * gravity * height_m)) / gravity
        shares = np.linspace(0, 1, points)[:, None]
        path = aim.position + velocity * flight_s * shares - gravity / 2 * (flight_s * shares) ** 2 * _UP
        landing = (path[-1] - self.home.position) * (1, 0, 1)
        return path - shares * landing * (1 - ROAMING_M / max(float(np.linalg.norm(landing)), ROAMING_M))


class Wearer:
    """The headset's user in the scene. They wear the avatar of a one-avatar `drive`, and else only watch."""

    def __init__(self, drive: Drive | None) -> None:
        self.given, self.avatars = drive, drive.avatars if drive else []
        self._drive = drive if len(self.avatars) == 1 else None
        avatar = self.avatars[0] if self._drive else open_avatar(DEFAULT_AVATAR)
        self.person, self.presence = Person(avatar.name, avatar.shown, STILL_SOURCE_SIZE), at_rest(0)
        self._face, self._skeleton = WeightsSolver(avatar), avatar.shown.figure.skeleton
        self._space: PlaySpace | None = None

    def wears(self, drive: Drive | None) -> bool:
        """Whether the wearer's avatar is the driven one. A dropped file can change that."""
        return drive is self.given and list(map(id, drive.avatars if drive else [])) == list(map(id, self.avatars))

    def alone(self, room: Room) -> bool:
        """Whether the scene's one person is the wearer."""
        return self._drive is not None and not room.own

    def others(self, room: Room) -> Room:
        return Room(room.time_s, ()) if self.alone(room) else room

    def recentre(self) -> None:
        """Put the wearer back at the starting place on the next frame."""
        self._space = None

    def follow(self, reading: XrReading, room: Room) -> PlaySpace:
        """Pose `presence`, and give the drive what it is to send."""
        skeleton, weights = self._skeleton, weights_of(reading)
        if self._space is None:
            # Alone, they stand where a screen would show them, so that their ink is in the same place on both.
            home = np.array([0, FLOOR_Y_M, 0]) if self.alone(room) else standpoint(room)
            eyes_m = skeleton.hips_height_m + float(skeleton.rest[HEAD, 1] + skeleton.eyes[1])
            self._space = PlaySpace(reading, eyes_m, RigidPose(about_up(0.0 if self.alone(room) else np.pi), home))
            self._solver = BodySolver(skeleton)
        if room.own and room.own.person:
            self.person = room.own.person  # whose name the ink on their head goes by
        targets = self._space.targets(reading)
        body = self._solver.step(targets)
        if drive := self._drive:
            drive.posture = targets.head, body
            if isinstance(drive.input, XrFaceInput):
                drive.input.weights = weights
        face = self._face_in(room) or (at_rest(0) if weights is None else self._face.solve(weights))
        self.presence = replace(face, time_s=reading.time_s, head=targets.head, body=body)
        return self._space

    def rest(self) -> None:
        """Leave the avatar to its source, as on a desktop."""
        self.recentre()
        if drive := self._drive:
            drive.posture = None
            if isinstance(drive.input, XrFaceInput):
                drive.input.weights = None

    def _face_in(self, room: Room) -> Presence | None:
        return room.first.presence if room.first and (room.own or self._drive) else None
