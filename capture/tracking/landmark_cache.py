"""Saves runs of the landmark network by estimating landmarks from its recent results.

Each patch of the face is fitted as a mix of the same patch in the cached pictures, slightly moved, and the landmarks
near it take that mix and that move. This is locality-constrained linear coding with one Lucas-Kanade step. The
residual is the error estimate that decides when the network must run.
"""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from ...scene.observation import LANDMARK_COUNT
from .region import Region

_SIZE, _REMEMBERED = 64, 24
_STEADY = np.array([33, 133, 362, 263, 168, 6, 195, 4, 98, 327, 2, 50, 280, 118, 347, 205, 425, 151])
_SIDE = 4.8  # of the crop, over the RMS distance of those landmarks from their middle
# The windows' middles in the crop: eyes with their brows, mouth, cheeks, and the two sides of the chin.
_MIDDLES = np.array([(22, 23), (42, 23), (32, 46), (21, 36), (43, 36), (23, 51), (41, 51)])
_HALF = np.array([13, 10])
_MOVES = 6  # affine
_STIFFNESS = np.tile([0.001, 0.05, 0.05], 2)
_LOCALITY = 0.04  # what a remembered picture costs, as a share of its squared distance from this one
_BLUR_PX = 0.8
_LINEAR_PX, _MOST_LOOKS = 0.5, 3  # after a longer move than the first, the crop is taken again
_MOMENTUM = np.array([0.8, 0.8, 0, 0.4])
_USE_KEPT, _USE_GAIN = 0.9, 0.2

# The crop is blurred, so every other pixel says as much as all of them.
_OFFSETS = np.array([(x, y) for y in range(-_HALF[1], _HALF[1]) for x in range(y % 2 - _HALF[0], _HALF[0], 2)])
_PIXELS = (_MIDDLES[:, None] + _OFFSETS) @ (1, _SIZE)
_AROUND = _PIXELS[:, None] + np.c_[[0, 1, _SIZE, -1, -_SIZE]]  # each pixel, and its four neighbours
_TAPER = np.sqrt(np.cos(1.3 * (_OFFSETS + 0.5) / _HALF).prod(1), dtype=np.float32)
_AFFINE = (np.c_[np.ones(len(_OFFSETS)), (_OFFSETS + 0.5) / _HALF[0]].T * _TAPER).astype(np.float32)
_MEAN = np.full((len(_OFFSETS), 1), 1 / len(_OFFSETS), np.float32)
_IS_PICTURE = np.r_[np.zeros(_MOVES), np.ones(_REMEMBERED)]
_HALF_PIXEL = np.array([0.5, 0.5, 0], np.float32)
_LATELY_S = 0.5


class LandmarkCache:
    """Recent pictures of one face with their (478, 3) landmarks, from which a new frame's are estimated."""

    def __init__(self, image: np.ndarray, landmarks: np.ndarray) -> None:
        self._windows = np.zeros((len(_MIDDLES), _REMEMBERED, len(_OFFSETS)), np.float32)
        self._shapes = np.zeros((_REMEMBERED, 3, LANDMARK_COUNT), np.float32)  # each in its own crop
        self._use, self._count = np.full(_REMEMBERED, -1.0), 0
        self._place = self._before = _place(landmarks)
        self.learn(image, landmarks)

    def learn(self, image: np.ndarray, landmarks: np.ndarray) -> None:
        """Cache the network's result for a picture, in place of the least used entry."""
        region, slot = Region(*_place(landmarks).tolist()), self._use.argmin()
        shape = region.to_crop(landmarks - _HALF_PIXEL, _SIZE).T
        self._windows[:, slot], self._shapes[slot] = _look(image, region)[0], shape
        self._use *= _USE_KEPT
        self._use[slot], self._count = max(self._use.max(), 0) + 0.1, min(self._count + 1, _REMEMBERED)
        apart = (shape[:2] - (_MIDDLES[..., None] - 0.5).astype(np.float32)) / float(_HALF[0])
        nearness = (0.1 + apart[:, :1] ** 2 + (1.3 * apart[:, 1:]) ** 2) ** -2
        self._shares = nearness / nearness.sum(0)  # (windows, 1, 478)
        self._levers = np.concatenate([np.ones_like(nearness), apart.clip(-1.5, 1.5)], 1)

    def follow(self, landmarks: np.ndarray) -> None:
        """Note where the face was in the frame that has just ended."""
        self._before, self._place = self._place, _place(landmarks)

    def recall(self, image: np.ndarray) -> tuple[np.ndarray, float]:
        """The estimated landmarks in the next frame, and their likely error in pixels of the crop."""
        place = self._place + _MOMENTUM * (self._place - self._before)
        for _ in range(_MOST_LOOKS):
            region = Region(*place.tolist())
            moves, mixes, error = self._explain(*_look(image, region))
            shapes = (mixes @ self._shapes[: self._count].reshape(self._count, -1)).reshape(len(mixes), 3, -1)
            shapes[:, :2] -= moves @ self._levers
            landmarks = region.to_picture((shapes * self._shares).sum(0).T, _SIZE) + _HALF_PIXEL
            if np.abs(moves[:, :, 0].sum(0)).max() < _LINEAR_PX * len(moves):
                break
            place = _place(landmarks)
        self._use[: self._count] += _USE_GAIN * np.abs(mixes).max(0)
        return landmarks, error

    def _explain(self, windows: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Each patch's affine move, (patches, 2, 3), its mix of cached patches, and the worst residual."""
        rows = np.empty((len(windows), _MOVES + self._count, len(_OFFSETS)), np.float32)
        rows[:, :_MOVES] = slopes
        np.subtract(self._windows[:, : self._count], windows[:, None], out=rows[:, _MOVES:])
        costs = (rows @ rows.mT).astype(float)
        diagonal = costs.reshape(len(costs), -1)[:, :: rows.shape[1] + 1]
        diagonal[:, :_MOVES] += _STIFFNESS
        diagonal[:, _MOVES:] = diagonal[:, _MOVES:] * (1 + _LOCALITY) + 1e-4
        weights = np.linalg.solve(costs, _IS_PICTURE[: rows.shape[1]])
        totals = weights[:, _MOVES:].sum(1, keepdims=True)  # one over the least cost
        weights = (weights / totals).astype(np.float32)
        return weights[:, :_MOVES].reshape(-1, 2, 3), weights[:, _MOVES:], float(totals.min()) ** -0.5


def _place(landmarks: np.ndarray) -> np.ndarray:
    """The x, y, side and angle of the face's crop, from landmarks that speech and head turns hardly change."""
    steady = landmarks.take(_STEADY, 0)
    middle = steady.sum(0) / len(steady)
    apart = (steady - middle).ravel()
    across, down, _ = (steady[3] - steady[0]).tolist()
    side = max(_SIDE * math.sqrt(apart @ apart / len(steady)), 1)
    return np.array((middle[0], middle[1], side, math.atan2(down, across)))


def _look(image: np.ndarray, region: Region) -> tuple[np.ndarray, np.ndarray]:
    """The patches, (patches, pixels), and their derivatives by each move, normalised for brightness and contrast."""
    grey = cv2.GaussianBlur(region.grey(image, _SIZE).astype(np.float32), (5, 5), _BLUR_PX)
    around = grey.take(_AROUND)
    windows, steps = around[:, 0], around[:, 1:3] - around[:, 3:]
    slopes = (steps[:, :, None] * _AFFINE).reshape(len(windows), _MOVES, -1)
    shifts = slopes[:, ::3].ravel()
    gain = (float(shifts @ shifts) / (4 * len(windows)) + 1) ** -0.5
    slopes *= gain / 2
    return (windows - windows @ _MEAN) * (_TAPER * gain), slopes


@dataclass(slots=True)
class InferenceScheduler:
    """Decides when an estimate can replace a network run. It accepts more error the more runs there were."""

    least_error: float  # accepted after a quiet spell; a noisy camera raises it, or nothing would be saved
    most_error: float
    usual_runs_per_s: float  # at which twice the least is accepted
    longest_s: float  # between runs
    _ran_s: float = field(default=-math.inf, init=False)
    _runs_per_s: float = field(default=0.0, init=False)

    def is_due(self, time_s: float) -> bool:
        """Whether the network must run, however good an estimate there may be."""
        return not 0 < time_s - self._ran_s < self.longest_s

    def accepts(self, time_s: float, error: float) -> bool:
        return error < min(self.least_error * (1 + (self._rate(time_s) / self.usual_runs_per_s) ** 2), self.most_error)

    def note_run(self, time_s: float) -> None:
        self._runs_per_s, self._ran_s = self._rate(time_s) + 1 / _LATELY_S, time_s

    def _rate(self, time_s: float) -> float:
        return self._runs_per_s * math.exp(-abs(time_s - self._ran_s) / _LATELY_S)
