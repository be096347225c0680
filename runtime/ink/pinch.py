"""A pinch in front of the webcam as a mouse: thumb and index finger touch to draw."""

import numpy as np

from ...scene.observation import Observation
from ...scene.smoothing import left_behind

CLOSES_M, OPENS_M = 0.025, 0.042
OPEN_FRAMES = 2  # one frame's gap is more often the tracker's slip than the user's wish
LOST_S = 0.3
USED = 0.7  # of the camera's picture, so that the hand stays in view at the edges of the screen
NOISE, RAISED = 0.006, 0.15  # of the picture
_THUMB, _INDEX = 4, 8


class Pinch:
    """`place` is from (0, 0) at the top left to (1, 1), and moves as the hand would in a mirror."""

    def __init__(self) -> None:
        self.place: np.ndarray | None = None
        self.pressed = False
        self._side, self._seen_s, self._open_frames = 0, -np.inf, 0
        self._armed = False  # a hand that comes into view closed has not pinched

    def take(self, observation: Observation) -> bool:
        """Whether there is news."""
        hands = {side: hand for side, hand in enumerate(observation.hands) if hand}
        if self.place is not None and not 0 <= observation.time_s - self._seen_s <= LOST_S:
            self.place, self.pressed, self._armed = None, False, False
            return True
        if self.place is None and hands:
            self._side = min(hands, key=lambda side: hands[side].pixels[_INDEX, 1])  # the one that is raised
        elif not self.pressed and len(hands) == 2:
            own, other = (hands[side].pixels[_INDEX, 1] for side in (self._side, 1 - self._side))
            if other < own - RAISED * observation.size[1]:
                self._side, self.place, self._armed = 1 - self._side, None, False
        if not (hand := hands.get(self._side)) or hand.time_s == self._seen_s:
            return False
        tips = hand.pixels[[_THUMB, _INDEX], :2].mean(axis=0) / observation.size
        place = 0.5 + (tips - 0.5) * (-1, 1) / USED
        if self.place is not None:
            gap = self.place - place
            place = place + gap * left_behind(abs(hand.time_s - self._seen_s), gap @ gap / NOISE**2)
        gap_m = np.linalg.norm(hand.points[_THUMB] - hand.points[_INDEX])
        self._open_frames = self._open_frames + 1 if gap_m > OPENS_M else 0
        self._armed |= self._open_frames >= OPEN_FRAMES
        self.pressed = self._open_frames < OPEN_FRAMES if self.pressed else bool(self._armed and gap_m < CLOSES_M)
        if not (self.pressed and self._open_frames):  # opening the fingers would put a hook on the stroke
            self.place = place
        self._seen_s = hand.time_s
        return True
