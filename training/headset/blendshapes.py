"""Trains the encoder for blendshape weights."""

import re

import numpy as np

from ...models.face.weights import observed_weights
from ...scene.arkit import ARKIT_NAMES
from ...scene.presence import LATENT_SIZE
from ..expressions import OTHER_SIDE, sample_expressions
from ..flow_prior import fresh_prior, train_prior
from ..template.value import load_template

_EXAMPLES, _BATCH, _NOISE = 60_000, 256, 0.03
# Devices leave out whole groups, such as all but the gaze, or all above the nose.
_PREFIXES = ("eyeLook", "eyeBlink", "eye", "brow", "jaw", "mouth", "")
_GROUPS = np.array([next(i for i, start in enumerate(_PREFIXES) if name.startswith(start)) for name in ARKIT_NAMES])
_SIDES = np.array([[name.endswith(side) for name in ARKIT_NAMES] for side in ("Left", "Right")])
_SIDEWAYS = np.array([bool(re.match("eyeLook|(jaw|mouth)(Left|Right)", name)) for name in ARKIT_NAMES])


def train_weights_prior(steps: int) -> dict[str, np.ndarray]:
    weights = sample_expressions(load_template(), _EXAMPLES, np.random.default_rng(0))
    # The made-up faces wink and smirk far more often than people do.
    weights[::2] = np.maximum(weights, weights[:, np.where(_SIDEWAYS, np.arange(len(OTHER_SIDE)), OTHER_SIDE)])[::2]
    axes = np.linalg.eigh(weights.T @ weights)[1][:, ::-1][:, :LATENT_SIZE]

    def batches(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        chosen = weights[rng.integers(_EXAMPLES, size=_BATCH)]
        missing = (rng.random((_BATCH, len(_PREFIXES))) < rng.random((_BATCH, 1)))[:, _GROUPS]
        missing |= rng.random(chosen.shape) < rng.uniform(-0.7, 0.7, (_BATCH, 1))
        missing |= (rng.random((_BATCH, len(_SIDES))) < 0.08) @ _SIDES
        return observed_weights(np.where(missing, np.nan, chosen)), chosen @ axes

    return train_prior(fresh_prior(batches, _NOISE, (128, 32)), batches, _NOISE, steps) | {"to_weights": axes.T}
