"""Lets anyone drive an avatar, by learning their resting face while they use it."""

import numpy as np

from ...scene import landmarks as where
from ...scene.arkit import ARKIT_NAMES
from ...scene.avatar import HABITS, Avatar
from ...scene.mesh import smoothstep
from ...scene.presence import LATENT_SIZE

_MEMORY_S = 120.0  # so long that a held smile does not fade
_GAZE_PATIENCE_S = 30.0
_QUICK_S, _LEARN_EVERY_S = 0.3, 0.09  # at first every frame counts in full; later, about ten a second
_LARGEST_PULL_M = 0.003
_SHUT_LIPS_M = 0.0015  # the tracker gives some shut mouths a gap of up to this
_AWAY_S, _TRUST_AFTER_AWAY_S = 2.0, 1.0
# How far a resting face lies from any expression of the avatar: its owner's below the first, others' above the second.
_OWNER_M, _STRANGER_M = 0.0002, 0.0003

_UPPER = np.array([*where.UPPER_LIDS[:, 2:5], where.UPPER_LIP[3:6]])
_LOWER = np.array([*where.LOWER_LIDS[:, 2:5], where.LOWER_LIP[3:6]])


def habits(displacements: np.ndarray) -> np.ndarray:
    """The main ways, (HABITS, 478, 2), in which the owner's aligned landmarks, (N, 478, 3), leave the neutral ones."""
    flat = np.pad(displacements[..., :2].reshape(len(displacements), -1), ((0, HABITS), (0, 0)))
    return np.linalg.svd(flat, full_matrices=False)[2][:HABITS].reshape(HABITS, -1, 2)


def openings(points: np.ndarray) -> np.ndarray:
    """The gaps of the left eye, the right eye and the mouth, (..., 3), from landmarks, (..., 478, 3)."""
    heights = points[..., 1]
    return (heights[..., _UPPER] - heights[..., _LOWER]).sum(-1) / 3


class Calibration:
    """Moves a driver's expression onto the avatar's face. The avatar's owner passes through untouched."""

    def __init__(self, avatar: Avatar) -> None:
        self._neutral, basis = avatar.landmarks["neutral"], avatar.landmarks["basis"]
        shapes = avatar.arkit[[ARKIT_NAMES.index(name) for name in ("eyeBlinkLeft", "eyeBlinkRight", "jawOpen")]]
        moves = np.tensordot(shapes, basis[:LATENT_SIZE], 1)
        # Row i widens opening i by one metre and leaves the other two.
        self._widen = np.linalg.pinv(openings(moves)) @ moves.reshape(3, -1)
        self._rest_openings = openings(self._neutral)
        flat = self._neutral[:, :2]
        rigid = [np.broadcast_to(axis, flat.shape) for axis in np.eye(2)] + [flat, flat[:, ::-1] * (1, -1)]
        rigid += [self._neutral[:, 2:] * axis for axis in np.eye(2)]
        span = np.concatenate([basis[..., :2], avatar.landmarks["habits"], rigid]).reshape(-1, flat.size)
        self._expressible = np.linalg.qr(span.T)[0].astype(np.float32)
        self.forget()

    def forget(self) -> None:
        self._offset = np.zeros_like(self._neutral)  # the driver's resting landmarks, less the avatar's
        self._watched_s, self._last_s = 0.0, -np.inf
        self.stranger, self._resting = 0.0, self._rest_openings  # the first runs from 0 to 1

    def strangeness_m(self) -> float:
        """The RMS of what no expression explains in the driver's resting face."""
        flat = self._offset[:, :2].ravel()
        explained = flat @ self._expressible
        return float(np.sqrt(max(flat @ flat - explained @ explained, 0) / len(self._offset)))

    def retarget(self, time_s: float, aligned: np.ndarray) -> np.ndarray:
        """`aligned` landmarks, (478, 3), as the avatar would make them."""
        gaps = openings(aligned)
        if self._watched_s < _QUICK_S or not 0 <= time_s - self._last_s < _LEARN_EVERY_S:
            self._learn(time_s, aligned, gaps)
            self.stranger = float(smoothstep(_OWNER_M, _STRANGER_M, self.strangeness_m()))
            self._resting = self._rest_openings + openings(self._offset)
        if not self.stranger:
            return aligned
        # Shut is shut on every face, so lids scale with the size of the eye, and lips keep their own gap.
        extra = self._resting - self._rest_openings
        wanted = gaps * self._rest_openings / np.maximum(self._resting, 0.004)
        wanted[2] = gaps[2] - min(max(extra[2], -_SHUT_LIPS_M), _SHUT_LIPS_M)
        change = ((wanted - gaps + extra) @ self._widen).reshape(-1, 3) - self._offset
        return aligned + self.stranger * change

    def _learn(self, time_s: float, aligned: np.ndarray, gaps: np.ndarray) -> None:
        pull = (aligned - self._neutral - self._offset).astype(np.float32)
        passed_s, self._last_s = time_s - self._last_s, time_s
        if passed_s > _AWAY_S:  # it may be someone else who came back
            self._watched_s = min(self._watched_s, _TRUST_AFTER_AWAY_S)
        # An open mouth, a shut eye or a smile says little about the resting face.
        calm = min(1.0, max(0.05, 1.3 - gaps[2] / 0.006)) * min(1.0, max(0.05, gaps[:2].min() / 0.003 - 1))
        calm *= min(1.0, max(0.05, 1.5 - float(np.subtract(*pull[where.MOUTH_CORNERS, 0])) / 0.003))
        counted_s = calm * min(max(passed_s, 0.001), 0.1)
        if self._watched_s > _QUICK_S:  # a bounded pull makes the estimate a median rather than a mean
            pull = 2 * pull.clip(-_LARGEST_PULL_M, _LARGEST_PULL_M)
            # A glance can last for seconds, so the resting gaze is learnt more slowly than the eye around it.
            with_eye = pull[where.EYE_CORNERS].mean(1, keepdims=True)
            share = self._watched_s / (self._watched_s + _GAZE_PATIENCE_S)
            pull[where.IRISES] = with_eye + share * (pull[where.IRISES] - with_eye)
        self._watched_s = min(self._watched_s + counted_s, _MEMORY_S)
        self._offset += np.float32(counted_s / self._watched_s) * pull
