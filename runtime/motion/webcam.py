"""From what a webcam saw to a presence, which has a body only while that says more than the resting one."""

import math
from dataclasses import replace

from ...models.face.solver import FaceSolver
from ...models.motion.carried_head import CarriedHead
from ...models.motion.lifting import Lifter
from ...models.motion.solver import BodySolver
from ...scene.avatar import Avatar
from ...scene.body_landmarks import LANDMARK_OF
from ...scene.camera import Camera
from ...scene.figure import Figure
from ...scene.mesh import smoothstep
from ...scene.observation import Observation
from ...scene.presence import Presence
from ...scene.skeleton import ELBOWS, SHOULDERS, THIGHS
from ...scene.targets import BodyTargets

_LINGER_S, _FADE_S = 0.8, 0.4  # the arms have sunk by the end of the first
_AT_ONCE_S = 0.02
_BELOW_SHOULDERS = [LANDMARK_OF[joint] for joint in (*ELBOWS, *THIGHS)]
_SHOULDERS = [LANDMARK_OF[joint] for joint in SHOULDERS]
_SURE = 0.8
_SHRUG_M, _USUAL_S = 0.04, 2.0


class WebcamSolver:
    def __init__(self, avatar: Avatar) -> None:
        self._face, self._figure = FaceSolver(avatar), avatar.look.figure
        self._body: _Body | None = None
        self._shown = False
        self._active_s = self._shoulders_s = -math.inf
        self._shoulders_m, self._shrugging = 0.0, False

    def solve(self, observation: Observation) -> Presence | None:
        face = None if observation.landmarks is None else self._face.solve(observation)
        now_s, body = observation.time_s, observation.body
        if any(observation.hands) or (
            body and (body.seen[_BELOW_SHOULDERS].max() > _SURE or self._shrugs(observation, face))
        ):
            self._active_s = now_s
            self._body = self._body or _Body(self._figure, from_rest=self._shown)
        self._shown = True
        share = float(smoothstep(_LINGER_S + _FADE_S, _LINGER_S, abs(now_s - self._active_s)))
        presence = self._body.step(observation, face) if self._body and share else None
        if presence is None:
            self._body = None
            return face
        return presence if share == 1 else replace(presence, body=None).toward(presence, share)

    def recalibrate(self) -> None:
        self._face.recalibrate()

    def _shrugs(self, observation: Observation, face: Presence | None) -> bool:
        """Whether the shoulders are well above where they have lately been, measured from the neck."""
        body = observation.body
        if not (body and face and body.seen[_SHOULDERS].min() > _SURE):
            return False
        if body.time_s != self._shoulders_s:
            neck = face.head.apply(-self._figure.skeleton.eyes)
            height_m = (
                Camera.of_source(*observation.size).rays(body.pixels[_SHOULDERS])[:, 1].mean() * -neck[2] - neck[1]
            )
            self._shoulders_m += (height_m - self._shoulders_m) * -math.expm1(
                -abs(body.time_s - self._shoulders_s) / _USUAL_S
            )
            self._shoulders_s, self._shrugging = body.time_s, height_m - self._shoulders_m > _SHRUG_M
        return self._shrugging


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
