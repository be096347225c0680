"""Inverse kinematics for the limbs and the trunk, and foot planting. Rotations are in the room's frame."""

import math
from collections.abc import Mapping

import numpy as np

from ...scene.body.joints import CHEST, COLLARS, HEAD, HIPS, NECK, SHOULDERS, SPINE, THIGHS
from ...scene.body.skeleton import PARENTS, BodyPose, Skeleton, in_parents
from ...scene.pose import CROSSED, about_up, from_vectors, heading_rad
from ...scene.presence import Presence
from ...scene.smoothing import Inertializer, RotationInertializer

TRUNK = [HIPS, SPINE, CHEST, NECK, *COLLARS]
SOCKETS = [*SHOULDERS, *THIGHS]  # where the limbs start
_HINGES = dict(zip(SOCKETS, np.array([[0, -1.0, 0], [0, 1, 0], [1, 0, 0], [1, 0, 0]]), strict=True))
_MOST_BEND_RAD = 2.8
_SURE_BULGE_M = 0.04  # a straighter limb's middle joint says little about which way it bends

# How far each joint of the trunk gives, in radians, against a miss of `_SEEN_M`. None is the room.
_GIVE = {
    (HIPS, None): 0.3,
    (HIPS, SPINE): 0.2,
    (SPINE, CHEST): 0.2,
    (CHEST, NECK): 0.25,
    (NECK, None): 0.25,
    (CHEST, COLLARS[0]): 0.25,
    (CHEST, COLLARS[1]): 0.25,
}
_SEEN_M, _REACH_M = 0.008, 0.002
MOST_HELP_M = 0.16  # how far a shoulder goes after a hand that is out of reach
_USED_REACH = 0.995
_PLANTS_AT, _LIFTS_AT = 0.72, 0.55  # of the likelihood of contact
_STRAY_M, _STRAY_RAD = 0.2, 0.8
_TELEPORT_M, _SETTLE_S = 1.0, 3.0
_STEP_HEIGHT_M, _STEP_M_PER_S, _TURN_RAD_PER_S = 0.05, 0.7, 4.0
LONGEST_STEP_S = 0.5
Ankle = tuple[np.ndarray, np.ndarray]  # its position and rotation


def length(vector: np.ndarray) -> float:
    return math.hypot(*vector.tolist())


def unit(vector: np.ndarray) -> np.ndarray:
    return vector / size if (size := length(vector)) > 1e-9 else 0 * vector


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cross product of one pair of vectors, ten times as fast as `np.cross`."""
    (a, b, c), (x, y, z) = first.tolist(), second.tolist()
    return np.array((b * z - c * y, c * x - a * z, a * y - b * x))


def across(vector: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """The part of `vector` at right angles to the unit `axis`."""
    return vector - (vector @ axis) * axis


class Limb:
    """Two-bone inverse kinematics for an arm or a leg: a ball joint (the socket), then a hinge."""

    def __init__(self, skeleton: Skeleton, socket: int) -> None:
        self.socket, self.middle, self.end = socket, socket + 1, socket + 2
        self.upper, self.lower = skeleton.offsets[self.middle], skeleton.offsets[self.end]
        self._hinge = unit(across(_HINGES[socket], unit(self.upper + self.lower)))
        # The square of the span is `_mean + _swing * cos(bend - _straight_rad)`.
        swung = across(self.lower, self._hinge)
        cosine, sine = 2 * self.upper @ swung, 2 * self.upper @ cross(self._hinge, swung)
        self._mean = length(self.upper + self.lower - swung) ** 2 + length(swung) ** 2
        self._swing, self._straight_rad = math.hypot(cosine, sine), math.atan2(sine, cosine)
        self._straightest = math.cos(min(self._straight_rad, 0))  # a knee at rest is a little bent, and goes no further
        self.reach_m = math.sqrt(self._mean + self._swing * self._straightest)

    def bulge(self, turned: np.ndarray, span: np.ndarray, middle: np.ndarray | None) -> np.ndarray:
        """The pole vector: the direction of the elbow or knee, for an end at `span` from the socket.

        That is towards `middle`, also from the socket, or else as in the pose `turned`, swung over to `span`.
        """
        upper, axis = turned[self.socket] @ self.upper, unit(span)
        old_axis = unit(upper + turned[self.middle] @ self.lower)
        old = _firmed(across(upper, old_axis), cross(old_axis, turned[self.socket] @ self._hinge))
        halfway = unit(old_axis + axis)
        swung = old - 2 * (old @ halfway) * halfway  # for a vector across the axis, this is the least turn
        return swung if middle is None else _firmed(across(middle, axis), swung)

    def bent(self, span: np.ndarray, bulge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both bones' rotations, which put the end at `span` from the socket, or as near as it can get."""
        cosine = (span @ span - self._mean) / self._swing
        bend_rad = self._straight_rad + math.acos(min(max(cosine, math.cos(_MOST_BEND_RAD)), self._straightest))
        bend = from_vectors(bend_rad * self._hinge)
        own_axis = unit(self.upper + bend @ self.lower)
        upper = _frame(unit(span), bulge).T @ _frame(own_axis, cross(own_axis, self._hinge))
        return upper, upper @ bend


def _firmed(bulge: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return unit(bulge + max(_SURE_BULGE_M - length(bulge), 0) * otherwise)


def _frame(axis: np.ndarray, towards: np.ndarray) -> np.ndarray:
    """An orthonormal basis as rows: `axis`, the direction across it nearest `towards`, and their cross product."""
    if length(third := cross(axis, towards)) < 1e-6:
        axis = axis if axis.any() else np.array([0.0, 0, 1])
        third = cross(axis, np.eye(3)[np.abs(axis).argmin()])
    third = unit(third)
    return np.array((axis, cross(third, axis), third))


class Trunk:
    """Inverse kinematics for the hips, back, neck and collars. Positions are relative to the head joint."""

    def __init__(self, skeleton: Skeleton) -> None:
        # A socket's place is the sum of one lever for each joint of the trunk, turned by that joint.
        self._levers = np.zeros((len(TRUNK), 3, len(SOCKETS)))
        for column, socket in enumerate(SOCKETS):
            for joint, sign in ((socket, 1), (HEAD, -1)):
                while joint != HIPS:
                    self._levers[TRUNK.index(PARENTS[joint]), :, column] += sign * skeleton.offsets[joint]
                    joint = PARENTS[joint]
        springs = np.array([[(j == a) - (j == b) for j in TRUNK] for a, b in _GIVE]) / np.c_[list(_GIVE.values())]
        self._stiffness = np.kron(springs.T @ springs, np.eye(3))

    def sockets(self, turned: np.ndarray) -> np.ndarray:
        """The places, (4, 3), of SOCKETS for the rotations of TRUNK, (6, 3, 3)."""
        return (turned @ self._levers).sum(0).T

    def fitted(self, turned: np.ndarray, seen: Mapping[int, np.ndarray], ends: Mapping[Limb, np.ndarray]) -> np.ndarray:
        """`turned`, bent as little as will bring the sockets to where they were `seen`, and the `ends` in reach."""
        sockets = self.sockets(turned)
        rows = [(row, seen[socket]) for row, socket in enumerate(SOCKETS) if socket in seen]
        reaches = []
        for limb, end in ends.items():
            row = SOCKETS.index(limb.socket)
            far_m, reach_m = length(end - sockets[row]), _USED_REACH * limb.reach_m
            reaches.append((row, end, max(reach_m, far_m - MOST_HELP_M)))
        total = np.zeros(3 * len(TRUNK))
        for _ in range(3):
            short = [(row, end, m) for row, end, m in reaches if length(end - sockets[row]) > m - 1e-3 * total.any()]
            if not (rows or short):
                break
            slopes = ((turned @ self._levers).transpose(2, 0, 1) @ CROSSED).reshape(4, -1, 3, 3)
            slopes = slopes.transpose(0, 2, 1, 3).reshape(4, 3, -1)
            jacobian = [slopes[row] / _SEEN_M for row, _ in rows]
            misses = [(place - sockets[row]) / _SEEN_M for row, place in rows]
            for row, end, reach_m in short:
                jacobian.append(unit(end - sockets[row])[None] @ slopes[row] / _REACH_M)
                misses.append(np.array([length(end - sockets[row]) - reach_m]) / _REACH_M)
            slope, miss = np.concatenate(jacobian), np.concatenate(misses)
            step = np.linalg.solve(slope.T @ slope + self._stiffness, miss @ slope - self._stiffness @ total)
            total += step
            turned = from_vectors(step.reshape(-1, 3)) @ turned
            sockets = self.sockets(turned)
        return turned


class Foot:
    def __init__(self) -> None:
        self.stepping = False
        self._planted: Ankle | None = None
        self._plantings = 0
        self._place, self._turn = Inertializer(), RotationInertializer()

    def step(
        self, step_s: float, free: Ankle, origin: int, contact: float, lowest_y: float | None, may_step: bool
    ) -> Ankle:
        """The ankle's pose with foot planting, given its `free` pose. `origin` identifies that pose's source."""
        place, turn = free
        if self._place.shown is not None and length(place - self._place.shown) > _TELEPORT_M:
            self._planted, self._place, self._turn = None, Inertializer(), RotationInertializer()
        if self._planted and lowest_y is None:  # the floor is wherever the body settles
            self._planted[0][1] -= (place[1] - self._planted[0][1]) * math.expm1(-step_s / _SETTLE_S)
        if contact < (_PLANTS_AT if self._planted is None else _LIFTS_AT):
            self._planted, self.stepping = None, False
        elif self._planted is None:
            self._plant(place if self._place.shown is None else self._place.shown, turn, lowest_y)
        elif may_step and _strays(free, self._planted):
            self._plant(place, turn, lowest_y)
            self.stepping = True
        place, turn = self._planted or free
        source = (self._plantings, None if self._planted else origin)
        place = self._place.step(step_s, source, place, _STEP_M_PER_S).copy()
        self.stepping &= self._place.left > 0
        if self.stepping:
            place[1] += _STEP_HEIGHT_M * math.sin(math.pi * self._place.left)
        if lowest_y is not None:
            place[1] = max(place[1], lowest_y)
        return place, self._turn.step(step_s, source, turn, _TURN_RAD_PER_S)

    def _plant(self, place: np.ndarray, turn: np.ndarray, lowest_y: float | None) -> None:
        on_floor = np.array((place[0], place[1] if lowest_y is None else lowest_y, place[2]))
        self._planted, self._plantings = (on_floor, about_up(heading_rad(turn))), self._plantings + 1


def _strays(free: Ankle, planted: Ankle) -> bool:
    return length(free[0] - planted[0]) > _STRAY_M or bool(abs(heading_rad(free[1] @ planted[1].T)) > _STRAY_RAD)


class Stance:
    def __init__(self, skeleton: Skeleton) -> None:
        self._skeleton, self._time_s = skeleton, math.inf
        self._legs = [Limb(skeleton, thigh) for thigh in THIGHS]

    def body(self, presence: Presence) -> BodyPose:
        """The presence's own body if it is tracked, or else a resting one whose feet stay planted."""
        if presence.body:
            self._time_s = math.inf
            return presence.body
        step_s, self._time_s = presence.time_s - self._time_s, presence.time_s
        if not 0 <= step_s < LONGEST_STEP_S:
            self._feet, step_s = [Foot(), Foot()], 0.0
        turned, joints = self._skeleton.hung(presence.whole_body(), presence.head)
        for leg, foot, other in zip(self._legs, self._feet, self._feet[::-1], strict=True):
            free = joints[leg.end], turned[leg.end]
            ankle, turned[leg.end] = foot.step(step_s, free, 0, 1, None, not other.stepping)
            span = ankle - joints[leg.socket]
            turned[leg.socket], turned[leg.middle] = leg.bent(span, turned[leg.socket] @ np.array([0, 0, 1.0]))
        return BodyPose(in_parents(turned))
