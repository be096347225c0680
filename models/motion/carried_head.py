"""The head of someone whose face is hidden, turned away or too small: it goes where their body takes it."""

import math

import numpy as np

from ...scene.body_landmarks import EARS, EYES, LANDMARK_OF
from ...scene.camera import Camera
from ...scene.observation import Observation, SeenBody
from ...scene.pose import RigidPose, rotation_from_vector, vector_from_rotation
from ...scene.presence import LATENT_SIZE, Presence
from ...scene.rotations import about_up
from ...scene.skeleton import SHOULDERS, THIGHS
from ...scene.smoothing import Steadied
from .bridge import Bridge, TurnBridge

_SHOULDERS = [LANDMARK_OF[joint] for joint in SHOULDERS]
_MEASURED = [*EYES, *EARS, *_SHOULDERS, *(LANDMARK_OF[joint] for joint in THIGHS)]
_HOLD_S, _RELAX_S = 0.3, 0.6
_NOISE = np.array([[0.008], [0.008], [0.08]])  # of the ray's slopes, and of the depth's logarithm
_DEPTH_NOISE_M, _TURN_NOISE_RAD = 0.009, 0.013  # at one metre
_M_PER_S, _RAD_PER_S = 0.5, 3.0


class CarriedHead:
    def __init__(self) -> None:
        self._last: Presence | None = None
        self._faced: tuple[Presence, np.ndarray] | None = None  # the last face, and where the body then put it
        self._sighted, self._depth, self._turned = Steadied(), Steadied(patience=4, lag_s=0.12), Steadied(patience=2)
        self._place, self._turn = Bridge(), TurnBridge()

    def step(self, observation: Observation, tracked: Presence | None) -> Presence | None:
        """`tracked` if there is one, with no jump when it goes or comes back. None if there is no body either."""
        now_s, body = observation.time_s, observation.body
        step_s = max(now_s - self._last.time_s, 0) if self._last else 0.0
        if body:
            sighted = _sighted(Camera.of_source(*observation.size), body)
            sighted = self._sighted.step(now_s, now_s, sighted[:, None], _NOISE)[:, 0]
            self._faced = (tracked, sighted) if tracked else self._faced
        presence = tracked or (body and self._carried(now_s, step_s, body, sighted))
        if presence is None:
            return None
        head = self._calmed(now_s, presence.head)
        place = self._place.step(step_s, tracked is None, head.position, _M_PER_S)
        turn = self._turn.step(step_s, tracked is None, head.rotation, _RAD_PER_S)
        self._last = Presence(now_s, presence.face, RigidPose(turn, place))
        return self._last

    def _calmed(self, now_s: float, head: RigidPose) -> RigidPose:
        """A far face tells its depth and turn so roughly that the whole body, which hangs from it, would tremble."""
        depth_m = -head.position[2:]
        turn = self._turned.step(now_s, now_s, vector_from_rotation(head.rotation), _TURN_NOISE_RAD * depth_m)
        calm_m = self._depth.step(now_s, now_s, depth_m, _DEPTH_NOISE_M * depth_m**2)
        return RigidPose(rotation_from_vector(turn), head.position * calm_m / depth_m)

    def _carried(self, now_s: float, step_s: float, body: SeenBody, sighted: np.ndarray) -> Presence:
        if self._faced:
            x, y, z = self._faced[0].head.position
            sighted = sighted - self._faced[1] + (x / -z, y / -z, math.log(-z))
        x, _, z = body.points[_SHOULDERS[0]] - body.points[_SHOULDERS[1]]
        place = np.r_[sighted[:2], -1] * math.exp(sighted[2])
        resting = Presence(now_s, np.zeros(LATENT_SIZE, np.float32), RigidPose(about_up(math.atan2(-z, x)), place))
        if self._last is None:
            return resting
        held = self._faced and now_s - self._faced[0].time_s < _HOLD_S
        eased = self._last.toward(resting, 0 if held else -math.expm1(-step_s / _RELAX_S))
        return Presence(now_s, eased.face, RigidPose(eased.head.rotation, place))


def _sighted(camera: Camera, body: SeenBody) -> np.ndarray:
    """The slopes of the ray between the eyes, and the logarithm of the depth at which the trunk looks this large."""
    rays, metres = camera.rays(body.pixels[_MEASURED])[:, :2], body.points[_MEASURED, :2]
    return np.r_[rays[:2].mean(0), math.log((metres.var(0).sum() + 1e-6) / (rays.var(0).sum() + 1e-6)) / 2]
