"""From a hand's landmarks to its shape and its line of sight."""

from dataclasses import dataclass, replace

import numpy as np

from ...scene.camera import Camera
from ...scene.figure import Figure
from ...scene.observation import SeenHand
from ...scene.smoothing import Steadied
from .hand_fit import HandFit
from .ik import cross, length, unit

_NOISE_M, _DEPTH_NOISE_M, _PLACE_NOISE_M, _NOISE_PX = 0.004, 0.015, 0.002, 0.5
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

    def shifted(self, by: np.ndarray) -> "LiftedHand":
        return replace(self, ray=self.ray + by)


class HandLifter:
    def __init__(self, figure: Figure, side: int) -> None:
        self._fit = HandFit(figure, side)
        self._place, self._outline, self._depths = Steadied(), Steadied(), Steadied()

    def step(self, now_s: float, camera: Camera, hand: SeenHand) -> LiftedHand:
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
        return LiftedHand(
            sight.T @ fitted.rotation, fitted.fingers, fitted.points @ sight, ray, fitted.scale * _SEEN_SIZE
        )

    def forget(self) -> None:
        self._fit.forget()
