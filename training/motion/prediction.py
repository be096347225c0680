"""Trains the prediction network."""

import numpy as np
import torch
from torch import Tensor

from ...models.motion.conventions import HISTORY, LONGEST_LEAD, knot_weights
from ...models.motion.networks.forecaster import Forecaster
from ...models.motion.networks.layers import exactly
from ...models.motion.networks.poses import lengths
from .batches import Corpus
from .export import export_prediction
from .recipe import Recipe

_SEQUENCES, _FRAMES, _EVERY = 48, 60, 4
_LEAD_BANDS = np.array([1, 4, 8, 16, LONGEST_LEAD + 1])  # each step scores one lead from each
_NOISY = 6  # sequences in a batch that carry a tracker's and a packet's noise


def prediction_loss(model: Forecaster, corpus: Corpus, random: np.random.Generator, _: float) -> Tensor:
    """Each joint's distance from its true place, unsquared, so that the rare wild guess does not blur the rest."""
    batch = corpus.draw(random, _SEQUENCES, _FRAMES + LONGEST_LEAD, spare=LONGEST_LEAD - 6)
    device, leads = batch.poses.device, random.integers(_LEAD_BANDS[:-1], _LEAD_BANDS[1:])
    seen = batch.poses[:, :, [0] * HISTORY + list(range(_FRAMES))]
    noise = torch.randn_like(seen[:, :_NOISY]) * torch.rand(_NOISY, 1, 1, device=device) ** 2 * 0.012
    noise[..., -1] *= 0.3
    noise[:, :, :HISTORY] = noise[:, :, HISTORY, None]
    seen[:, :_NOISY] += noise
    wanted = slice(random.integers(_EVERY), None, _EVERY)
    state = seen.new_zeros(_SEQUENCES, model.backbone.state_size)
    guess, _ = model(seen, torch.from_numpy(knot_weights(leads)).to(device), state, wanted)
    with exactly(guess):
        later = torch.from_numpy(np.arange(_FRAMES)[wanted, None] + leads).to(device)
        miss = guess - batch.poses[:, :, later]
        turns, travel = lengths(miss).split([miss.shape[-1] - 1, 1], -1)
        errors = lengths(model.kinematics.joints(miss, batch.offsets)).mean(-1)
        errors = errors + 0.12 * turns.mean(-1) + 0.15 * travel[..., 0]
        ahead = later[0] - later[0, 0] + int(leads[0])
        counts = batch.real[:, later] * torch.where(batch.smooth[:, None, None] & (ahead < 6), 0.1, 1.0)
        # Errors grow with the lead, and every lead should matter about as much.
        return (errors * counts * (60 / (ahead + 2))).sum() / counts.sum()


PREDICTION = Recipe(Forecaster, prediction_loss, export_prediction, seconds=600)
train_prediction = PREDICTION.train
