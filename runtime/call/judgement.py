"""What to make of one peer's forecasts, given how their body has lately moved."""

import math
from collections import deque

import numpy as np

from ...models.motion.predictor import Forecast
from ...models.motion.trust import MEMORY_S, evidence, trust
from ...scene.mesh import smoothstep
from ...scene.motion import MODEL_FPS
from ...scene.rotations import to_vectors
from ...scene.skeleton import HEAD, JOINTS, Skeleton
from .course import LEADS, LEVERS_M, Stance, parts

RECENT_S = 0.15
# A part that has lately strayed less than this from its own mean is still: radians for joints, then the head's metres.
STILL = np.array([0.008] * len(JOINTS) + [0.003])
CHECKED_LEAD = 4
COAST_FRAMES = 1.2
# The trunk, head, arms and legs, and the head's place, each earn their trust as a whole.
_GROUPS = np.repeat(range(5), [4, 1, 8, 6, 1])
_POOLING = np.equal.outer(_GROUPS, _GROUPS) / np.bincount(_GROUPS)[_GROUPS]
_COASTING = -COAST_FRAMES * np.expm1(-LEADS / COAST_FRAMES)[:, None, None]


class Judgement:
    def __init__(self) -> None:
        self._mean: Stance | None = None
        self._past: deque[tuple[Stance, np.ndarray | None]] = deque(maxlen=CHECKED_LEAD)
        self._stir, self._evidence = np.zeros(len(STILL)), np.zeros((2, len(STILL)))

    def interrupt(self) -> None:
        """The next frame does not follow the last."""
        self._mean = None
        self._past.clear()

    def step(self, stance: Stance, forecast: Forecast | None, skeleton: Skeleton) -> np.ndarray:
        """For the next frame, and any forecast made at it: the changes to follow at `LEADS`, (leads, 20, 3)."""
        fading, strayed = math.exp(-1 / (RECENT_S * MODEL_FPS)), stance.minus(self._mean or stance)
        self._mean = stance.plus(-fading * strayed)
        self._stir = np.maximum(np.linalg.norm(parts(strayed), axis=1), fading * self._stir)
        if len(self._past) == CHECKED_LEAD and (guessed := self._past[0][1]) is not None:
            moves = (LEVERS_M[:, None] * each for each in (guessed, parts(stance.minus(self._past[0][0]))))
            self._evidence *= math.exp(-1 / (MEMORY_S * MODEL_FPS))
            self._evidence += evidence(*moves) @ _POOLING / MODEL_FPS
        changes = _COASTING * parts(stance.minus(self._past[-2][0] if len(self._past) > 1 else stance)) / 2
        foreseen = _changes(forecast, skeleton) if forecast else None
        self._past.append((stance, None if foreseen is None else foreseen[LEADS.searchsorted(CHECKED_LEAD)]))
        if foreseen is not None:
            changes += trust(self._evidence)[:, None] * (foreseen - changes)
        # Of a still part, either would only magnify the tracker's noise.
        return changes * smoothstep(1, 3, self._stir / STILL)[:, None]


def _changes(forecast: Forecast, skeleton: Skeleton) -> np.ndarray:
    turned, joints = skeleton.posed(forecast.rotations, forecast.hips)
    rotations, eyes = forecast.rotations.copy(), joints[:, HEAD] + turned[:, HEAD] @ skeleton.eyes
    rotations[:, HEAD] = turned[:, HEAD]
    return np.concatenate([to_vectors(rotations @ rotations[0].mT), (eyes - eyes[0])[:, None]], axis=1)
