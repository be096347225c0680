"""The encoder for blendshape weights, which most headsets and phones give in place of pictures."""

from pathlib import Path

import cv2
import numpy as np

from ...scene.avatar import Avatar
from ...scene.presence import LATENT_SIZE
from ...scene.storage.containers import load_arrays
from ..engine import model_file
from .arkit import from_arkit
from .prior import FlowPrior

_WEIGHT_NOISE = 0.15  # most of it is what the prior's 32 numbers cannot say of 52


def observed_weights(weights: np.ndarray) -> np.ndarray:
    """The encoder's input, (..., 104), for `weights`, (..., 52), with NaN for those that are not given."""
    given = np.isfinite(weights)
    return np.concatenate([4 * np.where(given, weights, 0).clip(0, 1), ~given], -1, dtype=np.float32)


class WeightsEncoder:
    """Turns ARKit weights into a latent. The prior fills in the weights that the device does not give."""

    def __init__(self, avatar: Avatar, weights_folder: Path | None = None) -> None:
        arrays = load_arrays(model_file("face_weights.npz", weights_folder))
        self._avatar, self._prior, self._to_weights = avatar, FlowPrior(arrays, arrays), arrays["to_weights"]

    def latent(self, weights: np.ndarray) -> np.ndarray:
        """The latent for ARKit `weights`, (52,), from 0 to 1, with NaN for each that the device does not give."""
        return from_arkit(self._avatar, self.completed(weights))

    def completed(self, weights: np.ndarray) -> np.ndarray:
        """The same weights with none missing. With none given, the face is at rest."""
        given = np.isfinite(weights)
        known = np.where(given, weights, 0).clip(0, 1).astype(np.float32)
        if given.all() or not given.any():
            return known
        # People's faces are seldom still, so the prior's guess beside a resting part is not rest. That is taken off.
        return np.where(given, known, self._guess(known, given) - self._guess(0 * known, given)).clip(0, 1)

    def _guess(self, known: np.ndarray, given: np.ndarray) -> np.ndarray:
        prior = self._prior.given(observed_weights(np.where(given, known, np.nan)))
        code, moves = prior.at(np.zeros(LATENT_SIZE, np.float32))
        guess, slopes = code @ self._to_weights, moves @ self._to_weights
        seen = slopes * given / np.float32(_WEIGHT_NOISE)
        pull = seen @ (known - guess) / np.float32(_WEIGHT_NOISE)
        normal = cv2.solve(seen @ seen.T + np.eye(LATENT_SIZE, dtype=np.float32), pull[:, None])[1][:, 0]
        return guess + normal @ slopes
