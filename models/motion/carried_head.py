"""Estimates the head's pose from the body while the face is hidden, turned away or too small to track."""

import math
from dataclasses import replace

import numpy as np

from ...scene.body.joints import EARS, EYES, HIP_POINTS, SHOULDER_POINTS
from ...scene.camera import Camera
from ...scene.observation import Observation, SeenBody
from ...scene.pose import RigidPose, about_up, from_vectors, to_vectors
from ...scene.presence import LATENT_SIZE, Presence
from ...scene.smoothing import AdaptiveSmoother, Inertializer, RotationInertializer

_MEASURED = [*EYES, *EARS, *SHOULDER_POINTS, *HIP_POINTS]
_HOLD_S, _RELAX_S = 0.3, 0.6
_NOISE = np.array([[0.008], [0.008], [0.08], [0.15], [0.008], [0.008]])  # of what `_sighted` gives
_DEPTH_NOISE_M, _TURN_NOISE_RAD = 0.009, 0.013  # at one metre
_M_PER_S, _RAD_PER_S = 0.5, 3.0


class CarriedHead:
    def __init__(self) -> None:
        self._last: Presence | None = None
        self._sighted: np.ndarray | None = None
        self._faced: tuple[Presence | None, np.ndarray | None] = None, None  # the last face, and `_sighted` then
        self._smoother, self._turned = AdaptiveSmoother(), AdaptiveSmoother(patience=2)
        self._depth = AdaptiveSmoother(patience=4, lag_s=0.12)
        self._place, self._turn = Inertializer(), RotationInertializer()

    def step(self, observation: Observation, tracked: Presence | None) -> Presence | None:
        """The `tracked` presence, or else an estimate, with no jump between the two. None if nobody is in view."""
        now_s, body = observation.time_s, observation.body
        step_s = max(now_s - self._last.time_s, 0) if self._last else 0.0
        turned_rad = 0.0
        if body:
            sighted = _sighted(observation.camera, body)
            if self._sighted is not None:  # its heading must not wrap round
                sighted[3] = self._sighted[3] + math.remainder(sighted[3] - self._sighted[3], math.tau)
            sighted = self._smoother.step(now_s, now_s, sighted[:, None], _NOISE)[:, 0]
            self._sighted, turned_rad = sighted, 0.0 if self._sighted is None else sighted[3] - self._sighted[3]
        if tracked:
            self._faced = tracked, self._sighted
        elif not (body or any(observation.hands)):
            return None
        if (presence := tracked or self._carried(now_s, step_s, turned_rad)) is None:
            return None
        head = self._calmed(now_s, presence.head)
        place = self._place.step(step_s, tracked is None, head.position, _M_PER_S)
        turn = self._turn.step(step_s, tracked is None, head.rotation, _RAD_PER_S)
        self._last = replace(presence, time_s=now_s, head=RigidPose(turn, place), body=None)
        return self._last

    def _calmed(self, now_s: float, head: RigidPose) -> RigidPose:
        """Smooth a distant head's noisy depth and rotation, which would make the whole body tremble."""
        depth_m = -head.position[2:]
        turn = self._turned.step(now_s, now_s, to_vectors(head.rotation), _TURN_NOISE_RAD * depth_m)
        calm_m = self._depth.step(now_s, now_s, depth_m, _DEPTH_NOISE_M * depth_m**2)
        return RigidPose(from_vectors(turn), head.position * calm_m / depth_m)

    def _carried(self, now_s: float, step_s: float, turned_rad: float) -> Presence | None:
        if (sighted := self._sighted) is None:
            return self._last
        face, then = self._faced
        where = sighted[:3]
        if face and then is not None:
            x, y, z = face.head.position
            # By the shoulders, since the pose network can take a hand for the face that it cannot see.
            farther = sighted[2] - then[2]
            above = (np.array((x, y)) / -z - then[4:]) * math.exp(-farther)
            where = np.r_[sighted[4:] + above, math.log(-z) + farther]
        place = np.r_[where[:2], -1] * math.exp(where[2])
        resting = Presence(now_s, np.zeros(LATENT_SIZE, np.float32), RigidPose(about_up(sighted[3]), place))
        if self._last is None:
            return resting
        held = face and now_s - face.time_s < _HOLD_S
        eased = self._last.toward(resting, 0 if held else -math.expm1(-step_s / _RELAX_S))
        return replace(eased, time_s=now_s, head=RigidPose(about_up(turned_rad) @ eased.head.rotation, place))


def _sighted(camera: Camera, body: SeenBody) -> np.ndarray:
    """Six measures of a body: the ray to the eyes (x, y), log depth, heading, and the ray to the neck (x, y)."""
    rays, metres = camera.rays(body.pixels[_MEASURED])[:, :2], body.points[_MEASURED, :2]
    x, _, z = body.points[SHOULDER_POINTS[0]] - body.points[SHOULDER_POINTS[1]]
    depth_m = math.sqrt((metres.var(0).sum() + 1e-6) / (rays.var(0).sum() + 1e-6))
    return np.array([*(rays[0] + rays[1]) / 2, math.log(depth_m), math.atan2(-z, x), *(rays[4] + rays[5]) / 2])
