"""Swings spring bones, as VRMC_springBone describes, a generation of bones at a time."""

import math

import numpy as np

from ..figure import BONE_COUNT
from ..rotations import between
from .value import Springs

_USUAL_STEP_S, _LONGEST_STEP_S = 1 / 60, 0.25  # authors tune their springs at the first


class Swinging:
    def __init__(self, springs: Springs) -> None:
        self._springs, self._time_s, self._step_s = springs, math.inf, _USUAL_STEP_S
        self._tails = self._before = np.zeros((len(springs.parents), 3))
        self._generations = [np.flatnonzero(springs.depths == depth) for depth in np.unique(springs.depths)]

    def moves(self, figure_moves: np.ndarray, time_s: float) -> np.ndarray:
        """`Figure.bone_moves` with the springs' after them. The same time gives the same answer."""
        springs, step_s, self._time_s = self._springs, time_s - self._time_s, time_s
        moves = np.concatenate([figure_moves, np.tile(np.eye(3, 4), (len(springs.parents), 1, 1))])
        capsules = _moved(moves[springs.collider_bones], springs.colliders[:, :6].reshape(-1, 2, 3))
        tails, fresh = self._tails.copy(), not 0 <= step_s < _LONGEST_STEP_S
        for chosen in self._generations:
            parents = moves[springs.parents[chosen]]
            heads, resting = _moved(parents, springs.ends[chosen]).swapaxes(0, 1)
            if fresh:
                tails[chosen] = resting
            elif step_s:
                tails[chosen] = self._swung(chosen, heads, resting - heads, capsules, step_s)
            turns = between(resting - heads, tails[chosen] - heads) @ parents[..., :3]
            moves[BONE_COUNT + chosen] = np.dstack([turns, heads[..., None] - turns @ springs.ends[chosen, 0, :, None]])
        if step_s:
            self._before, self._tails = tails if fresh else self._tails, tails
            self._step_s = _USUAL_STEP_S if fresh else step_s
        return moves

    def _swung(
        self, chosen: np.ndarray, heads: np.ndarray, bones: np.ndarray, capsules: np.ndarray, step_s: float
    ) -> np.ndarray:
        stiffness, drag, radius, gravity = np.split(self._springs.settings[chosen], [1, 2, 3], axis=1)
        steps, lengths = step_s / _USUAL_STEP_S, _length(bones)
        kept = (1 - drag.clip(0, 1)) ** steps
        coasting = (self._tails[chosen] - self._before[chosen]) * kept * min(step_s / self._step_s, 4)
        pull = (stiffness * bones / lengths + gravity) * step_s * min(steps, 2) ** 0.5
        reach = self._tails[chosen] + coasting + pull - heads
        tails = heads + reach * lengths / _length(reach)
        if self._springs.hits[chosen].any():
            start, along = capsules[:, 0], capsules[:, 1] - capsules[:, 0]
            off = tails[:, None] - start
            off -= along * ((off * along).sum(-1, keepdims=True) / _length(along) ** 2).clip(0, 1)
            inside = (self._springs.colliders[:, 6:] + radius[:, None] - _length(off)).clip(0)
            reach = tails - heads + (self._springs.hits[chosen, :, None] * inside * off / _length(off)).sum(1)
            tails = heads + reach * lengths / _length(reach)
        return tails


def _moved(moves: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ moves[..., :3].mT + moves[:, None, :, 3]


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt((vectors * vectors).sum(-1, keepdims=True)) + 1e-9
