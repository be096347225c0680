"""Converts between an avatar's latent and the 52 ARKit weights, in the order of `ARKIT_NAMES`."""

import re

import numpy as np

from ...scene.avatar import Avatar
from ...scene.face.arkit import ARKIT_NAMES, folded, marked, unfolded
from ...scene.face.landmarks import IRISES, LOWER_LIDS, UPPER_LIDS
from ...scene.presence import LATENT_LIMIT, LATENT_SIZE

# How far an eye turns for a weight of 1. Live Link Face's own eye angles follow its weights at about these rates.
GAZE_YAW_DEG, GAZE_PITCH_DEG = 35.0, 30.0
# For each eye, the weights that look to the subject's left, up, right and down.
LOOKS = np.array([
    [ARKIT_NAMES.index(f"eyeLook{way}{side}") for way in ways]
    for side, ways in (("Left", ("Out", "Up", "In", "Down")), ("Right", ("In", "Up", "Out", "Down")))
])  # fmt: skip

# Many mixes of shapes give nearly the same face, and most of them hold large shapes that cancel. These costs, in
# millimetres, pick a small, sparse and even one.
_RIDGE_MM, _SPARSITY_MM2, _LOPSIDED_MM = 22.0, 30.0, 22.0
# Most rigs have only these, so they cost less and get the first say.
_SHARES = 1 - 0.8 * marked("eyeBlink* jawOpen mouthSmile* mouthPucker mouthFunnel browDown* browInnerUp tongueOut")
_BLINKS, _WIDES = np.flatnonzero(marked("eyeBlink*")), np.flatnonzero(marked("eyeWide*"))
# The lids' gap, as a share of its usual size.
_SHUT, _OPEN, _WIDE = 0.12, 0.92, (1.08, 1.4)


def gaze_weights(yaw_rad: float, pitch_rad: float) -> np.ndarray:
    """ARKit weights, (52,), for a gaze to the subject's left and up by these angles. All others are NaN."""
    shares = np.degrees([yaw_rad, pitch_rad]) / (GAZE_YAW_DEG, GAZE_PITCH_DEG)
    weights = np.full(len(ARKIT_NAMES), np.nan, np.float32)
    weights[LOOKS] = np.r_[shares, -shares].clip(0, 1)
    return weights


def gazes(avatar: Avatar, latent: np.ndarray) -> np.ndarray:
    """Where each of the avatar's irises points, (..., 2, 2): radians to the subject's left, and up."""
    rest, decoder = avatar.landmarks["rest"][IRISES[:, 0]], avatar.look.decoder
    on_ball = decoder["orbit_radii"][:, 0] == decoder["orbit_radii"][:, 1]
    balls = np.flatnonzero(on_ball == on_ball.max())  # a file may have no eyeballs
    nearest = balls[np.linalg.norm(decoder["mesh_rest"][balls] - rest[:, None], axis=2).argmin(1)]
    moved = rest + np.tensordot(latent, avatar.landmarks["basis"][:LATENT_SIZE, IRISES[:, 0]], 1)
    x, y, z = np.moveaxis(moved - decoder["orbit_centres"][nearest], -1, 0)
    return np.stack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))], -1)


def from_arkit(avatar: Avatar, weights: np.ndarray) -> np.ndarray:
    """The latent for `weights`, (52,), each from 0 to 1."""
    return (np.asarray(weights, np.float32).clip(0, 1) @ avatar.arkit).clip(-LATENT_LIMIT, LATENT_LIMIT)


class ArkitMap:
    def __init__(self, avatar: Avatar, exact: bool = False) -> None:
        """With `exact`, the weights reproduce this avatar's face. Without, they are sparse and suit other rigs."""
        self._avatar, self._exact = avatar, exact
        ridge_mm, sparsity_mm2 = (0.5, 0.5) if exact else (_RIDGE_MM * _SHARES, _SPARSITY_MM2 * _SHARES)
        moves = 1000.0 * avatar.landmarks["basis"][:LATENT_SIZE].astype(np.float64)
        points = np.concatenate([1000.0 * avatar.landmarks["rest"][None], moves])
        self._gaps = (points[:, UPPER_LIDS[:, 2:5], 1] - points[:, LOWER_LIDS[:, 2:5], 1]).mean(-1)
        self._ahead = gazes(avatar, np.zeros(LATENT_SIZE))
        moves[:, IRISES] *= exact
        # The identity stands for what landmarks cannot see, such as the tongue.
        pulls = avatar.arkit @ (np.tensordot(moves, moves, ((1, 2), (1, 2))) + 20 * np.eye(LATENT_SIZE))
        lefts = [name for name in ARKIT_NAMES if re.fullmatch("(?!eye|jaw|mouthLeft).*Left", name)]
        pairs = np.array([[(n == left) - (n == f"{left[:-4]}Right") for n in ARKIT_NAMES] for left in lefts])
        costs = np.eye(len(ARKIT_NAMES)) * ridge_mm**2 + (0 if exact else _LOPSIDED_MM) ** 2 * pairs.T @ pairs
        self._system = np.linalg.cholesky(pulls @ avatar.arkit.T + costs, upper=True)
        self._target = np.linalg.solve(self._system.T, np.c_[pulls, -np.ones(len(ARKIT_NAMES)) * sparsity_mm2])

    def latent(self, weights: np.ndarray) -> np.ndarray:
        """The latent for ARKit `weights`, (52,), each from 0 to 1."""
        return folded(weights) if self._avatar.worn else from_arkit(self._avatar, weights)

    def weights(self, latent: np.ndarray) -> np.ndarray:
        """The weights, (52,), each from 0 to 1, that show the face of `latent`."""
        from scipy.optimize import nnls  # slow to import, and most commands never need it

        if self._avatar.worn:
            return unfolded(latent)
        weights = nnls(self._system, self._target @ np.append(latent, 1))[0]
        if self._exact:
            return weights.clip(0, 1).astype(np.float32)
        # Gaze and lids are measured, since another rig must look the same way and shut its eyes fully.
        looking = np.nan_to_num(gaze_weights(*(gazes(self._avatar, latent) - self._ahead).mean(0)))
        usual = self._gaps[0] + (looking @ self._avatar.arkit) @ self._gaps[1:]
        openness = (self._gaps[0] + latent @ self._gaps[1:]) / np.maximum(usual, 0.5 * self._gaps[0]).clip(1e-3)
        weights[LOOKS], weights[_BLINKS] = looking[LOOKS], np.interp(openness, (_SHUT, _OPEN), (1, 0))
        weights[_WIDES] = np.interp(openness, _WIDE, (0, 1))
        return weights.clip(0, 1).astype(np.float32)
