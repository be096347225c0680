"""Carries a hand's landmarks on by optical flow, for as long as the hand keeps its shape."""

import cmath
import math
from dataclasses import replace

import cv2
import numpy as np

from ..scene.observation import Frame, SeenHand
from .hand_reader import Reading
from .region import Region

_SIZE = 64
_WINDOW, _LEVELS = (15, 15), 1
_FEWEST_FOUND = 7
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
_CHANGE_PX = 4.0  # the doubt that is added when the picture has changed by as much as its contrast


class HandFlow:
    """Starts from the network's `reading` of `image`. Points in the plane are complex numbers here."""

    def __init__(self, image: np.ndarray, reading: Reading) -> None:
        self._reading, self._picture = reading, reading.region.grey(image, _SIZE)
        self._points = reading.region.to_crop(reading.hand.pixels.astype(np.float32), _SIZE)[:, :2].copy()
        self._contrast = cv2.meanStdDev(self._picture)[1].item() + 1

    def carried(self, frame: Frame, expected: Region) -> tuple[Reading, float]:
        """The reading, moved as a whole onto the hand near `expected`, and the doubt about it in pixels of the crop."""
        moved, statuses, changes = cv2.calcOpticalFlowPyrLK(
            self._picture, expected.grey(frame.image, _SIZE), self._points, self._points.copy(),
            winSize=_WINDOW, maxLevel=_LEVELS, criteria=_STOP,
        )  # fmt: skip
        # Nothing is found on a part that is out of view or featureless.
        if (found := statuses.ravel() > 0).sum() < _FEWEST_FOUND:
            return self._reading, math.inf
        hand, region = self._reading.hand, self._reading.region
        across, down, corner = (1, 1j) @ expected.matrix(_SIZE)
        before, after = hand.pixels[:, :2] @ (1, 1j), moved[found] @ (across, down) + corner
        start, end = before[found].mean(), after.mean()
        turn = np.vdot(spread := before[found] - start, after - end) / (np.vdot(spread, spread) + 1e-9)
        points, centre = (before - start) * turn + end, (complex(region.x, region.y) - start) * turn + end
        # By the worst point, or one finger could move unnoticed.
        doubt = (
            np.abs(points[found] - after).max() / abs(2 * across) + _CHANGE_PX * changes[found].mean() / self._contrast
        )
        pixels = np.stack([points.real, points.imag, hand.pixels[:, 2] * abs(turn)], 1)
        region = Region(centre.real, centre.imag, region.side * abs(turn), region.turn_rad + cmath.phase(turn))
        return replace(self._reading, hand=SeenHand(frame.time_s, pixels, hand.points), region=region), float(doubt)
