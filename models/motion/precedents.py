"""Corrects a forecast by how the network erred when the same body last moved like this.

People repeat themselves over far longer than a backbone remembers. With no like moment, nothing changes.
"""

import numpy as np

from ...scene.body.joints import ANKLES, ELBOWS, HEAD, HIPS, KNEES, NECK, WRISTS
from ...scene.body.skeleton import JOINTS, PARENTS, USUAL_SKELETON
from ...scene.pose import from_vectors, heading_rad
from .conventions import KNOTS, LONGEST_LEAD

_KEPT, _YOUNGEST, _RECENT = 900, 10, LONGEST_LEAD + 1  # frames
# A moment is some joints' places, and their moves over two spans. The numbers were fitted on training subjects.
_COMPARED, _SPANS = [NECK, HEAD, *ELBOWS, *WRISTS, *KNEES, *ANKLES], np.array([2, 8])
_GAINS, _LOG_ODDS, _LOOSER_PER_M, SHARE = np.array([37.0, 82.0, 16.0])[:, None, None], 3.2, 3.0, 0.83
_MOVING_M = 0.15  # all still moments are alike, and tell nothing of what follows
_KNOTS, _ROWS, _COUNT = np.array(KNOTS), np.arange(len(KNOTS)), len(JOINTS)
_AXIAL = np.cross(np.eye(3)[:, None], np.eye(3)).reshape(9, 3) / -2  # from a rotation to its axis times its sine
_PARENT = np.eye(_COUNT + 1)[list(PARENTS), :-1]
_CHAINS = np.linalg.inv(np.eye(_COUNT) - _PARENT)[_COMPARED]
_REACH = np.einsum("kj,jp,jc->kpc", _CHAINS, _PARENT, USUAL_SKELETON.offsets).reshape(len(_COMPARED), -1)


class Precedents:
    """One body's last 30 s, in rings. Lengths are those of the usual body."""

    def __init__(self) -> None:
        self._frame, self._places = -1, np.full((_RECENT, len(_COMPARED), 3), np.nan)
        self._facings, self._travels = np.full((_RECENT, 3, 3), np.nan), np.zeros((_RECENT, len(KNOTS), 3))
        self._aheads = np.zeros((_RECENT, len(KNOTS), _COUNT, 3, 3), np.float32)
        self._keys = np.full((_KEPT, 9 * len(_COMPARED)), np.nan, np.float32)  # until both spans are seen
        self._squares = np.full(_KEPT, np.nan, np.float32)
        # At each knot: each joint's turn and the hips' shift, in the heading of the time; then ones, once known.
        self._misses = np.zeros((_KEPT, len(KNOTS), _COUNT + 2, 3), np.float32)

    def step(self, turned: np.ndarray, hips: np.ndarray, ahead: np.ndarray, travel: np.ndarray) -> np.ndarray:
        """Take a frame and its forecast at `KNOTS`, in the room. Gives the turns and shift to add, (knots, 20, 3)."""
        self._frame = frame = self._frame + 1
        facing, joints = from_vectors(np.array([0, heading_rad(turned[HIPS]), 0])), _REACH @ turned.mT.reshape(-1, 3)
        now, then, slot = frame % _RECENT, (frame - _KNOTS) % _RECENT, frame % _KEPT
        self._facings[now], self._places[now] = facing, joints + hips
        self._aheads[now], self._travels[now] = ahead, travel
        misses = np.ones(self._misses.shape[1:])
        misses[:, :-2] = (turned @ self._aheads[then, _ROWS].mT).reshape(-1, _COUNT, 9) @ _AXIAL
        misses[:, -2] = hips - self._travels[then, _ROWS]
        misses[:, :-1] = misses[:, :-1] @ self._facings[then]
        misses[~np.isfinite(misses.sum((1, 2)))] = 0  # of forecasts from before the first frame, or from a bad one
        self._misses[slot], self._misses[(frame - _KNOTS) % _KEPT, _ROWS] = 0, misses

        moves = self._places[now] - self._places[(frame - _SPANS) % _RECENT]
        self._keys[slot] = (np.concatenate([joints[None], moves]) @ facing * _GAINS).ravel()
        products, moved_m = self._keys @ self._keys[slot], np.fmax(np.linalg.norm(moves[-1]), 0)
        self._squares[slot] = products[slot]
        odds = _LOG_ODDS - np.abs(self._squares - 2 * products + products[slot]) ** 0.5 / (1 + _LOOSER_PER_M * moved_m)
        odds[np.arange(slot - _YOUNGEST, slot) + 1] = -np.inf
        like = np.flatnonzero(odds > max(-4, np.fmax.reduce(odds) - 4))
        sums = np.exp(odds[like], dtype=np.float32) @ self._misses.reshape(_KEPT, -1)[like]
        sums = sums.reshape(misses.shape)
        return (SHARE * min(moved_m / _MOVING_M, 1) * sums[:, :-1] / (1 + sums[:, -1:])) @ facing.T
