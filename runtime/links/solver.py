"""From another tracker's weights and pose to a presence."""

from dataclasses import replace

import numpy as np

from ...capture.links.mocap import Mocap
from ...models.face.arkit import GAZE_PITCH_DEG, GAZE_YAW_DEG, LOOKS, gaze_weights
from ...models.face.arkit_map import ArkitMap
from ...models.face.weights import WeightsEncoder
from ...scene.arkit import ARKIT_NAMES
from ...scene.avatar import Avatar
from ...scene.pose import RigidPose
from ...scene.presence import Presence
from ..easing import USUAL_PLACE_M, at_rest

STANDING_PLACE_M = np.array([0.0, 0.0, -2.5])  # far enough that a step aside hardly turns the view
_MOST_NEUTRAL = 0.6


def has_mouth(weights: np.ndarray | None) -> bool:
    return weights is not None and not np.isnan(weights[ARKIT_NAMES.index("jawOpen")])


class WeightsSolver:
    def __init__(self, avatar: Avatar) -> None:
        self._encoder, self._map = WeightsEncoder(avatar), ArkitMap(avatar)

    def solve(self, weights: np.ndarray, /) -> Presence:
        return replace(at_rest(0), face=self._map.latent(self._encoder.completed(weights)))

    def recalibrate(self) -> None:
        """The headset does its own."""


class MocapSolver:
    def __init__(self, avatar: Avatar) -> None:
        self._face, self._skeleton = WeightsSolver(avatar), avatar.shown.figure.skeleton
        self._neutral, self._ahead = np.zeros(len(ARKIT_NAMES), np.float32), np.eye(3)
        self._head_shift, self._learning = np.zeros(3), False
        self._body_shift: np.ndarray | None = None

    def solve(self, mocap: Mocap, /) -> Presence:
        if self._learning:
            self._learn(mocap)
        weights = (mocap.weights - self._neutral) / (1 - self._neutral)
        if mocap.gaze is not None:
            looking = gaze_weights(*np.radians(mocap.gaze * (GAZE_YAW_DEG, GAZE_PITCH_DEG)))
            weights[LOOKS] = looking[LOOKS]
        return Presence(0, self._face.solve(weights).face, self._head(mocap), mocap.body)

    def recalibrate(self) -> None:
        """The next face is the neutral one, and looks ahead."""
        self._learning = True

    def _learn(self, mocap: Mocap) -> None:
        self._neutral, self._learning = np.nan_to_num(mocap.weights).clip(0, _MOST_NEUTRAL), False
        self._body_shift = None
        if mocap.body is None:
            self._ahead = mocap.turn.T
            self._head_shift = np.zeros(3) if mocap.position is None else USUAL_PLACE_M - mocap.position

    def _head(self, mocap: Mocap) -> RigidPose:
        turn, eyes = self._ahead @ mocap.turn, self._skeleton.eyes
        if mocap.position is None:
            return RigidPose(turn, USUAL_PLACE_M + turn @ eyes - eyes)  # it turns about the neck
        if mocap.body is None:
            return RigidPose(turn, mocap.position + self._head_shift)
        head = self._skeleton.head(mocap.body.rotations, mocap.position)
        if self._body_shift is None:
            self._body_shift = STANDING_PLACE_M - head.position
        return RigidPose(head.rotation, head.position + self._body_shift)
