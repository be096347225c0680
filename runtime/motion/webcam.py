"""From what a webcam saw to a presence, which has a body only while that says more than the resting one."""

import math
from dataclasses import replace

from ...models.face.solver import FaceSolver
from ...models.motion.carried_head import CarriedHead
from ...models.motion.lifting import Lifter
from ...models.motion.solver import BodySolver
from ...scene.avatar import Avatar
from ...scene.body_landmarks import ELBOW_POINTS, HIP_POINTS, SHOULDER_POINTS
from ...scene.camera import Camera
from ...scene.figure import Figure
from ...scene.mesh import smoothstep
from ...scene.observation import Observation
from ...scene.pose import RigidPose
from ...scene.presence import Presence
from ...scene.skeleton import Skeleton
from ...scene.targets import BodyTargets

_LINGER_S, _FADE_S = 0.8, 0.4  # the arms have sunk by the end of the first
_AT_ONCE_S = 0.02
_BELOW_SHOULDERS = ELBOW_POINTS + HIP_POINTS
_SURE = 0.8
_SHRUG_M, _USUAL_S = 0.04, 2.0


class WebcamSolver:
    def __init__(self, avatar: Avatar) -> None:
        self._face, self._figure = FaceSolver(avatar), avatar.look.figure
        self._shrug = _Shrug(self._figure.skeleton)
        self._body: _Body | None = None
        self._started, self._active_s = False, -math.inf

    def solve(self, observation: Observation) -> Presence | None:
        face = None if observation.landmarks is None else self._face.solve(observation)
        limbs = any(observation.hands) or (observation.body and observation.body.seen[_BELOW_SHOULDERS].max() > _SURE)
        if limbs or (face and self._shrug.shows(observation, face.head)):
            self._active_s = observation.time_s
            self._body = self._body or _Body(self._figure, from_rest=self._started)
        self._started = True
        share = float(smoothstep(_LINGER_S + _FADE_S, _LINGER_S, abs(observation.time_s - self._active_s)))
        presence = self._body.step(observation, face) if self._body and share else None
        if presence is None:
            self._body = None
            return face
        return presence if share == 1 else (face or replace(presence, body=None)).toward(presence, share)

    def recalibrate(self) -> None:
        self._face.recalibrate()


class _Shrug:
    def __init__(self, skeleton: Skeleton) -> None:
        self._eyes, self._usual_m, self._seen_s, self._shows = skeleton.eyes, 0.0, -math.inf, False

    def shows(self, observation: Observation, head: RigidPose) -> bool:
        """Whether the shoulders are well above where they have lately been, measured from the neck."""
        body = observation.body
        if body is None or body.seen[SHOULDER_POINTS].min() < _SURE:
            return False
        if step_s := abs(body.time_s - self._seen_s):
            _, neck_y, neck_z = head.apply(-self._eyes)
            height_m = (
                Camera.of_source(*observation.size).rays(body.pixels[SHOULDER_POINTS])[:, 1].mean() * -neck_z - neck_y
            )
            self._usual_m -= (height_m - self._usual_m) * math.expm1(-step_s / _USUAL_S)
            self._seen_s, self._shows = body.time_s, height_m - self._usual_m > _SHRUG_M
        return self._shows


class _Body:
    """One spell of tracking."""

    def __init__(self, figure: Figure, from_rest: bool) -> None:
        self._head, self._lifter, self._solver = CarriedHead(), Lifter(figure), BodySolver(figure.skeleton)
        self._from_rest = from_rest

    def step(self, observation: Observation, face: Presence | None) -> Presence | None:
        presence = self._head.step(observation, face)
        if presence is None:
            return None
        if self._from_rest:
            self._solver.step(BodyTargets(observation.time_s - _AT_ONCE_S, presence.head))
            self._from_rest = False
        return replace(presence, body=self._solver.step(self._lifter.step(observation, presence.head)))
