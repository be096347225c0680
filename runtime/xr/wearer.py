"""The one in the headset: their avatar, where they are, and their body at each frame's own instant."""

from dataclasses import replace

import numpy as np

from ...capture.xr.reading import Reading
from ...models.motion.solver import BodySolver
from ...scene.pose import RigidPose
from ...scene.presence import Presence
from ...scene.recording import Person
from ...scene.rotations import about_up
from ...scene.skeleton import HEAD
from ..driving import Drive
from ..easing import at_rest
from ..library import DEFAULT_AVATAR, open_avatar
from ..links.solver import WeightsSolver
from ..moment import STILL_SOURCE_SIZE, Room
from ..placing import FLOOR_Y_M, standpoint
from .face_input import XrFaceInput, weights_of
from .rig import Rig


class Wearer:
    """A `drive` of one avatar is worn. With any other, or none, the wearer only watches, as the default avatar."""

    def __init__(self, drive: Drive | None) -> None:
        self.given, self.avatars = drive, drive.avatars if drive else []
        self._drive = drive if len(self.avatars) == 1 else None
        avatar = self.avatars[0] if self._drive else open_avatar(DEFAULT_AVATAR)
        self.person, self.presence = Person(avatar.name, avatar.shown, STILL_SOURCE_SIZE), at_rest(0)
        self._face, self._skeleton = WeightsSolver(avatar), avatar.shown.figure.skeleton
        self._rig: Rig | None = None

    def wears(self, drive: Drive | None) -> bool:
        """False once a dropped file has changed the performance or its avatar."""
        return drive is self.given and list(map(id, drive.avatars if drive else [])) == list(map(id, self.avatars))

    def alone(self, room: Room) -> bool:
        """Whether the scene's one person is the wearer."""
        return self._drive is not None and not room.own

    def others(self, room: Room) -> Room:
        return Room(room.time_s, ()) if self.alone(room) else room

    def recentre(self) -> None:
        """At the next frame."""
        self._rig = None

    def follow(self, reading: Reading, room: Room) -> Rig:
        """Pose `presence`, and give the drive what it is to send."""
        skeleton, weights = self._skeleton, weights_of(reading)
        if self._rig is None:
            # Alone, they stand where a screen would show them, so that their ink is in the same place on both.
            home = np.array([0, FLOOR_Y_M, 0]) if self.alone(room) else standpoint(room)
            eyes_m = skeleton.hips_height_m + float(skeleton.rest[HEAD, 1] + skeleton.eyes[1])
            self._rig = Rig(reading, eyes_m, RigidPose(about_up(0.0 if self.alone(room) else np.pi), home))
            self._solver = BodySolver(skeleton)
        if room.own and room.own.person:
            self.person = room.own.person  # whose name the ink on their head goes by
        targets = self._rig.targets(reading)
        body = self._solver.step(targets)
        if drive := self._drive:
            drive.posture = targets.head, body
            if isinstance(drive.input, XrFaceInput):
                drive.input.weights = weights
        face = self._face_in(room) or (at_rest(0) if weights is None else self._face.solve(weights))
        self.presence = replace(face, time_s=reading.time_s, head=targets.head, body=body)
        return self._rig

    def rest(self) -> None:
        """Leave the avatar to its source, as on a desktop."""
        self.recentre()
        if drive := self._drive:
            drive.posture = None
            if isinstance(drive.input, XrFaceInput):
                drive.input.weights = None

    def _face_in(self, room: Room) -> Presence | None:
        return room.first.presence if room.first and (room.own or self._drive) else None
