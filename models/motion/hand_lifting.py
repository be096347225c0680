"""From a hand's landmarks to its shape and its line of sight."""

from dataclasses import dataclass, replace

import numpy as np

from ...scene.camera import Camera
from ...scene.figure import Figure
from ...scene.observation import Observation, SeenHand
from ...scene.pose import rotation_from_vector, vector_from_rotation
from ...scene.smoothing import Steadied
from .hand_fit import HandFit
from .ik import cross, length, unit

_NOISE_M, _DEPTH_NOISE_M, _PLACE_NOISE_M, _NOISE_PX = 0.004, 0.015, 0.002, 0.5
_TURN_RAD_PER_S, _FLIP_RAD, _FLIP_RAD_PER_S, _LONGEST_STEP_S = 24.0, 1.7, 12.0, 0.07
# A hand that cannot be made out keeps its shape while the pose's wrist stays near, or else for a moment.
_KEPT_S, _KEPT_WITHIN_M, _KEPT_BLIND_S = 1.5, 0.1, 0.15
_SEEN_SIZE = 0.92  # the landmarks lie a little inside the hand that they mark
_METRIC_SHARE, _PICTURE_SHARE = 0.65, 0.75  # of the network's two opinions on depth; each alone is too flat or wild


@dataclass(frozen=True, slots=True, eq=False)
class LiftedHand:
    rotation: np.ndarray  # (3, 3), in the room
    fingers: np.ndarray  # (5, 4)
    points: np.ndarray  # (21, 3): the avatar's landmarks from its wrist, along the room's axes
    ray: np.ndarray  # (3,): through their middle
    depth_m: float  # of that middle, if the person's hand is of the avatar's size

    def wrist_ray(self, depth_m: float) -> np.ndarray:
        """The ray of a wrist at about `depth_m` that puts the hand's middle on its own ray."""
        middle = self.points.mean(0)
        return (self.ray * (depth_m - middle[2]) - middle) / depth_m


class HandLifter:
    """Blur and overlap hide a hand from its network far more often than its wrist from the pose's."""

    def __init__(self, figure: Figure, side: int) -> None:
        self._fit, self._side = HandFit(figure, side), side
        self._place, self._outline, self._depths = Steadied(), Steadied(), Steadied(lag_s=0.04)
        self._hand: LiftedHand | None = None  # as last seen
        self._wrist: np.ndarray | None = None
        self._seen_s = 0.0

    def step(self, observation: Observation, wrist: np.ndarray | None) -> LiftedHand | None:
        """`wrist` is the pose's ray to it, if that is in view."""
        now_s, away_s = observation.time_s, abs(observation.time_s - self._seen_s)
        if seen := observation.hands[self._side]:
            self._hand = self._lifted(now_s, away_s, Camera.of_source(*observation.size), seen)
            self._wrist, self._seen_s = wrist, now_s
            return self._hand
        self._fit.forget()
        if self._hand and wrist is not None and self._wrist is not None:
            moved = wrist - self._wrist
            if away_s < _KEPT_S and length(moved) * self._hand.depth_m < _KEPT_WITHIN_M:
                return replace(self._hand, ray=self._hand.ray + moved)
        elif away_s < _KEPT_BLIND_S:
            return self._hand
        self._hand = None
        return None

    def _lifted(self, now_s: float, step_s: float, camera: Camera, hand: SeenHand) -> LiftedHand:
        pixels, metres = hand.pixels - hand.pixels.mean(0), hand.points - hand.points.mean(0)
        px_per_m = length(pixels[:, :2].ravel()) / (length(metres[:, :2].ravel()) + 1e-9)
        depths = (_METRIC_SHARE * px_per_m * metres[:, 2:] - _PICTURE_SHARE * pixels[:, 2:]) / camera.focal_px
        rays, unit_m = camera.rays(hand.pixels[:, :2]), px_per_m / camera.focal_px
        ray, least = rays.mean(0), _NOISE_PX / camera.focal_px
        # The shape is not carried on between readings: its changes are too often noise.
        outline = self._outline.step(now_s, now_s, rays - ray, _NOISE_M * unit_m + least)
        depths = self._depths.step(now_s, now_s, depths, _DEPTH_NOISE_M * unit_m + least)
        ray = self._place.step(now_s, hand.time_s, ray, _PLACE_NOISE_M * unit_m + least)
        # The network takes every hand to be straight ahead of the camera.
        back = -unit(ray)
        right = unit(cross(np.array([0.0, 1, 0]), back))
        sight = np.array([right, cross(back, right), back])
        fitted = self._fit.fit(np.c_[outline @ sight[:2].T, depths])
        rotation = sight.T @ fitted.rotation
        if self._hand:  # on a blurred picture the network can turn a hand over for a frame or two
            turn = vector_from_rotation(rotation @ self._hand.rotation.T)
            most_rad = min(step_s, _LONGEST_STEP_S) * (_TURN_RAD_PER_S if length(turn) < _FLIP_RAD else _FLIP_RAD_PER_S)
            rotation = rotation_from_vector(unit(turn) * min(length(turn), most_rad)) @ self._hand.rotation
        return LiftedHand(rotation, fitted.fingers, fitted.points @ rotation.T, ray, fitted.scale * _SEEN_SIZE)
