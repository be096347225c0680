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
from ..moment import Presences
from ..placing import FLOOR_Y_M, standpoint
from ..playback import STILL_SOURCE_SIZE
from ..room import Room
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

    def alone(self, scene: Presences | Room) -> bool:
        """Whether the scene's one person is the wearer."""
        return self._drive is not None and not isinstance(scene, Room)

    def others(self, scene: Presences | Room) -> Presences | Room:
        return {} if self.alone(scene) else scene

    def recentre(self) -> None:
        """At the next frame."""
        self._rig = None

    def follow(self, reading: Reading, scene: Presences | Room) -> Rig:
        """Pose `presence`, and give the drive what it is to send."""
        skeleton, weights = self._skeleton, weights_of(reading)
        if self._rig is None:
            # Alone, they stand where a screen would show them, so that their ink is in the same place on both.
            home = np.array([0, FLOOR_Y_M, 0]) if self.alone(scene) else standpoint(scene)
            eyes_m = skeleton.hips_height_m + float(skeleton.rest[HEAD, 1] + skeleton.eyes[1])
            self._rig = Rig(reading, eyes_m, RigidPose(about_up(0.0 if self.alone(scene) else np.pi), home))
            self._solver = BodySolver(skeleton)
        if isinstance(scene, Room) and scene.own.person:
            self.person = scene.own.person  # whose name the ink on their head goes by
        targets = self._rig.targets(reading)
        body = self._solver.step(targets)
        if drive := self._drive:
            drive.posture = targets.head, body
            if isinstance(drive.input, XrFaceInput):
                drive.input.weights = weights
        face = self._face_in(scene) or (at_rest(0) if weights is None else self._face.solve(weights))
        self.presence = replace(face, time_s=reading.time_s, head=targets.head, body=body)
        return self._rig

    def rest(self) -> None:
        """Leave the avatar to its source, as on a desktop."""
        self.recentre()
        if drive := self._drive:
            drive.posture = None
            if isinstance(drive.input, XrFaceInput):
                drive.input.weights = None

    def _face_in(self, scene: Presences | Room) -> Presence | None:
        if isinstance(scene, Room):
            return scene.own.presence
        return next(iter(scene.values()), None) if self._drive else None
