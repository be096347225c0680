"""Keeps planted feet in place, steps when the body has left one behind, and hides jumps between sources."""

import math
from collections.abc import Hashable

import numpy as np

from ...scene.body.skeleton import THIGHS, BodyPose, Skeleton, in_parents
from ...scene.presence import Presence
from ...scene.rotations import about_up, from_vectors, heading_rad, to_vectors
from .ik import Limb, length

_SHORTEST_S, _LONGEST_S = 0.12, 0.7

_PLANTS_AT, _LIFTS_AT = 0.72, 0.55  # of the likelihood of contact
_STRAY_M, _STRAY_RAD = 0.2, 0.8
_TELEPORT_M, _SETTLE_S = 1.0, 3.0
_STEP_HEIGHT_M, _STEP_M_PER_S, _TURN_RAD_PER_S = 0.05, 0.7, 4.0

LONGEST_STEP_S = 0.5


class Bridge:
    """Passes a value through with no lag. When its origin changes, the jump becomes a gap that closes smoothly."""

    def __init__(self) -> None:
        self.shown: np.ndarray | None = None
        self.left = 0.0  # the share of the gap that is still open
        self._origin: Hashable = None
        self._gap = np.zeros(3)
        self._left_s = self._length_s = 0.0

    def step(self, step_s: float, origin: Hashable, value: np.ndarray, speed: float) -> np.ndarray:
        """`speed` is the mean rate, in the value's units a second, at which a new gap closes."""
        if origin != self._origin and self.shown is not None:
            self._gap = self._difference(self.shown, value)
            length_s = float(np.linalg.norm(self._gap, axis=-1).max()) / speed
            self._left_s = self._length_s = min(max(length_s, _SHORTEST_S), _LONGEST_S)
        self._origin, self._left_s = origin, self._left_s - step_s
        share = self._left_s / self._length_s if self._left_s > 0 else 0.0
        self.left = share * share * (3 - 2 * share)
        self.shown = self._shifted(value, self.left * self._gap) if share else value.copy()
        return self.shown

    def _difference(self, shown: np.ndarray, value: np.ndarray) -> np.ndarray:
        return shown - value

    def _shifted(self, value: np.ndarray, gap: np.ndarray) -> np.ndarray:
        return value + gap


class TurnBridge(Bridge):
    """For rotations, (..., 3, 3)."""

    def _difference(self, shown: np.ndarray, value: np.ndarray) -> np.ndarray:
        return to_vectors(shown @ value.mT)

    def _shifted(self, value: np.ndarray, gap: np.ndarray) -> np.ndarray:
        return from_vectors(gap) @ value


class Foot:
    def __init__(self) -> None:
        self.stepping = False
        self._planted: tuple[np.ndarray, np.ndarray] | None = None  # the ankle's place and rotation
        self._plantings = 0
        self._place, self._turn = Bridge(), TurnBridge()

    def step(
        self,
        step_s: float,
        free: tuple[np.ndarray, np.ndarray],
        origin: int,
        contact: float,
        lowest_y: float | None,
        may_step: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ankle's place and rotation, given those of the `free` foot, whose `origin` says what they come from."""
        place, turn = free
        if self._place.shown is not None and length(place - self._place.shown) > _TELEPORT_M:
            self._planted, self._place, self._turn = None, Bridge(), TurnBridge()
        if self._planted and lowest_y is None:  # the floor is wherever the body settles
            self._planted[0][1] -= (place[1] - self._planted[0][1]) * math.expm1(-step_s / _SETTLE_S)
        if contact < (_PLANTS_AT if self._planted is None else _LIFTS_AT):
            self._planted, self.stepping = None, False
        elif self._planted is None:
            self._plant(place if self._place.shown is None else self._place.shown, turn, lowest_y)
        elif may_step and (
            length(place - self._planted[0]) > _STRAY_M or abs(heading_rad(turn @ self._planted[1].T)) > _STRAY_RAD
        ):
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


class Stance:
    def __init__(self, skeleton: Skeleton) -> None:
        self._skeleton, self._time_s = skeleton, math.inf
        self._legs = [Limb(skeleton, thigh) for thigh in THIGHS]

    def body(self, presence: Presence) -> BodyPose:
        """A tracked body as it is, since its own solver has planted it."""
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
