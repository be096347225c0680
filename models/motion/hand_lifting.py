"""From a hand's landmarks to its shape and its line of sight, by fitting the avatar's own hand to them.

The hand network places points well in the picture and poorly in depth: by its depths, a finger's bones change
length by a fifth from frame to frame. Bones of fixed length and joints with limits make up for that.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...scene.body.figure import FINGER_BONES, Figure
from ...scene.body.hand import LEAST, MOST, POINTS, RELAXED, chained, finger_angles, finger_rotations, hand_rotation
from ...scene.body.joints import WRISTS
from ...scene.body.skeleton import in_room
from ...scene.camera import Camera
from ...scene.observation import Observation, SeenHand
from ...scene.pose import CROSSED, fit_similarity, from_vectors, to_vectors
from ...scene.smoothing import AdaptiveSmoother
from .ik import cross, length, unit

_TIP_SHARE = (0.75, 0.9, 0.85, 0.85, 1.15)  # a finger's last bone, over the one before
_HEEL_M = 0.012  # the wrist's landmark is this far into the palm
_NUDGE_RAD = 1e-3
_MISS_M = np.array([0.004, 0.004, 0.02])  # across the line of sight, and along it
_LOST_RAD = 0.9  # a fit that is this far from the palm's own landmarks starts again
_SETTLED_RAD = 0.15  # after a step that turns no joint further, the next is not worth taking
_ANGLES = RELAXED.size
_NOISE_M, _DEPTH_NOISE_M, _PLACE_NOISE_M, _NOISE_PX = 0.004, 0.015, 0.002, 0.5
_TURN_RAD_PER_S, _FLIP_RAD, _FLIP_RAD_PER_S, _LONGEST_STEP_S = 24.0, 1.7, 12.0, 0.07
# A hand that cannot be made out keeps its shape while the pose's wrist stays near, or else for a moment.
_KEPT_S, _KEPT_WITHIN_M, _KEPT_BLIND_S = 1.5, 0.1, 0.15
_SEEN_SIZE = 0.92  # the landmarks lie a little inside the hand that they mark
_METRIC_SHARE, _PICTURE_SHARE = 0.65, 0.75  # of the network's two opinions on depth; each alone is too flat or wild


def _prior_precision() -> np.ndarray:
    """The inverse covariance of the finger angles about RELAXED. A fingertip bends with the joint before it."""
    rows = np.diag(1 / np.array([[0.5, 0.5, 0.5, 0.6]] + 4 * [[0.16, 0.8, 1.2, 1.0]]).ravel())
    coupled = np.kron(np.eye(5)[1:], np.array([0, 0, -0.6, 1]) / 0.2)
    return rows.T @ rows + coupled.T @ coupled


_PRIOR_PRECISION = _prior_precision()
_DAMPING = np.diag(1 / np.r_[[0.3] * 3, [0.1] * 3, 0.3, [0.3] * _ANGLES] ** 2)
_NUDGES = _NUDGE_RAD * np.eye(5, 4, -1)[:, None]  # none, then each joint of all five fingers at once
_OWN_FINGER = np.eye(5)[:, None, :, None] / _NUDGE_RAD  # an angle moves only its own finger's 12 coordinates
_MIDDLE = np.full(POINTS, 1 / POINTS)


@dataclass(frozen=True, slots=True, eq=False)
class FittedHand:
    rotation: np.ndarray  # (3, 3)
    fingers: np.ndarray  # (5, 4)
    points: np.ndarray  # (21, 3): the avatar's landmarks, in its hand's frame
    scale: float  # of the avatar's hand over the given points


class HandFit:
    def __init__(self, figure: Figure, side: int) -> None:
        wrist, self._side = WRISTS[side], side
        joints = (figure.joints[FINGER_BONES[side]] - figure.joints[wrist]) @ in_room(figure.bind.rotations)[wrist]
        bones = self._turns(figure.bind.fingers[side][None])[0, :, :2].mT @ np.diff(joints, axis=1)[..., None]
        self._bones = np.concatenate([bones, bones[:, 1:] * np.reshape(_TIP_SHARE, (5, 1, 1, 1))], axis=1)
        self._roots = np.r_[[((1 - 2 * side) * _HEEL_M, 0, 0)], joints[:, 0].repeat(4, 0)]
        self._last: FittedHand | None = None

    def points(self, fingers: np.ndarray) -> np.ndarray:
        """The landmarks, (n, 21, 3), in the hand's frame, for the angles `fingers`, (n, 5, 4)."""
        points = self._roots[None].repeat(len(fingers), 0)
        points[:, 1:].reshape(-1, 5, 4, 3)[:, :, 1:] += (self._turns(fingers) @ self._bones)[..., 0].cumsum(2)
        return points

    def fit(self, seen: np.ndarray) -> FittedHand:
        """Fit the hand to landmarks, (21, 3), of any size and position, seen along -Z. It starts from the last fit."""
        seen, palm = seen - _MIDDLE @ seen, hand_rotation(seen, self._side)
        if self._last and length(to_vectors(palm @ self._last.rotation.T)) < _LOST_RAD:
            rotation, fingers, scale, steps = self._last.rotation, self._last.fingers, self._last.scale, 2
        else:
            fingers, steps = finger_angles(seen @ palm, self._side), 5
            pose, shrunk = fit_similarity(self.points(fingers[None])[0], seen, np.ones(POINTS))
            rotation, scale = pose.rotation, 1 / shrunk
        for _ in range(steps):
            nudged = self.points(fingers + _NUDGES) @ rotation.T
            points = nudged[0] - _MIDDLE @ nudged[0]
            slopes = np.zeros((POINTS, 3, 7 + _ANGLES))
            slopes[..., :3], slopes[..., 3:6], slopes[..., 6] = (points @ CROSSED).reshape(-1, 3, 3), np.eye(3), points
            bends = (nudged[1:, 1:] - nudged[0, 1:]).reshape(4, -1).T.reshape(5, 12, 1, 4)
            slopes[1:, :, 7:] = (bends * _OWN_FINGER).reshape(-1, 3, _ANGLES)
            slope = (slopes / _MISS_M[:, None]).reshape(3 * POINTS, -1)
            curvature, pull = slope.T @ slope + _DAMPING, ((seen * scale - points) / _MISS_M).ravel() @ slope
            curvature[7:, 7:] += _PRIOR_PRECISION
            pull[7:] += _PRIOR_PRECISION @ (RELAXED - fingers).ravel()
            # An angle that is pressed against its limit stays there, and the others make up for it.
            pressed = 7 + np.flatnonzero(np.where(pull[7:] > 0, (fingers >= MOST).ravel(), (fingers <= LEAST).ravel()))
            curvature[pressed, pressed] += 1e6
            step = np.linalg.solve(curvature, pull)
            rotation, scale = from_vectors(step[:3]) @ rotation, scale * math.exp(-min(max(step[6], -0.3), 0.3))
            fingers = (fingers + step[7:].reshape(5, 4)).clip(LEAST, MOST)
            if np.abs(step).max() < _SETTLED_RAD:
                break
        self._last = FittedHand(rotation, fingers, self.points(fingers[None])[0], float(scale))
        return self._last

    def forget(self) -> None:
        self._last = None

    def _turns(self, fingers: np.ndarray) -> np.ndarray:
        return chained(finger_rotations(fingers[:, None])[:, self._side])


@dataclass(frozen=True, slots=True, eq=False)
class LiftedHand:
    rotation: np.ndarray  # (3, 3), in the room
    fingers: np.ndarray  # (5, 4)
    points: np.ndarray  # (21, 3): the avatar's landmarks from its wrist, along the room's axes
    ray: np.ndarray  # (3,): through their middle
    depth_m: float  # of that middle, if the person's hand is of the avatar's size

    def wrist_ray(self, depth_m: float) -> np.ndarray:
        """The camera ray to the wrist, if it is at about `depth_m` and the hand's centre lies on `ray`."""
        middle = self.points.mean(0)
        return (self.ray * (depth_m - middle[2]) - middle) / depth_m


class HandLifter:
    """Lifts one hand to 3D in each frame. While the hand network loses it, it follows the pose's wrist."""

    def __init__(self, figure: Figure, side: int) -> None:
        self._fit, self._side = HandFit(figure, side), side
        self._place, self._outline, self._depths = AdaptiveSmoother(), AdaptiveSmoother(), AdaptiveSmoother(lag_s=0.04)
        self._hand: LiftedHand | None = None  # as last seen
        self._wrist: np.ndarray | None = None
        self._seen_s = 0.0

    def step(self, observation: Observation, wrist: np.ndarray | None) -> LiftedHand | None:
        """The hand in this frame, if it is known. `wrist` is the pose's ray to it, if that is in view."""
        now_s, away_s = observation.time_s, abs(observation.time_s - self._seen_s)
        if seen := observation.hands[self._side]:
            self._hand = self._lifted(now_s, away_s, observation.camera, seen)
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
            turn = to_vectors(rotation @ self._hand.rotation.T)
            most_rad = min(step_s, _LONGEST_STEP_S) * (_TURN_RAD_PER_S if length(turn) < _FLIP_RAD else _FLIP_RAD_PER_S)
            rotation = from_vectors(unit(turn) * min(length(turn), most_rad)) @ self._hand.rotation
        return LiftedHand(rotation, fitted.fingers, fitted.points @ rotation.T, ray, fitted.scale * _SEEN_SIZE)
