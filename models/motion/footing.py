"""Keeps a planted foot where it is, and steps when the body has left it behind."""

import math

import numpy as np

from ...scene.rotations import about_up, heading_rad
from .bridge import Bridge, TurnBridge
from .ik import length

_PLANTS_AT, _LIFTS_AT = 0.72, 0.55  # of the likelihood of contact
_STRAY_M, _STRAY_RAD = 0.2, 0.8
_TELEPORT_M, _SETTLE_S = 1.0, 3.0
_STEP_HEIGHT_M, _STEP_M_PER_S, _TURN_RAD_PER_S = 0.05, 0.7, 4.0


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
