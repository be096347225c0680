"""Trains the prediction network."""

import numpy as np
import torch
from torch import Tensor

from ...models.motion.conventions import HISTORY, LONGEST_LEAD, knot_weights
from ...models.motion.networks.forecaster import Forecaster
from ...models.motion.networks.layers import exactly
from ...models.motion.networks.poses import COUNT, Kinematics, free_part, lengths, straightened
from ...scene.body.skeleton import ANKLES, HEAD, HIPS, KNEES, THIGHS
from .data import Corpus
from .export import export_prediction
from .recipe import Recipe

_FRAMES, _EVERY = 72, 4
_LEAD_BANDS = np.array([1, 4, 8, 16, LONGEST_LEAD + 1])  # each step scores one lead from each
_POOR = 7  # one sequence in so many is as from a webcam


def prediction_loss(
    model: Forecaster, corpus: Corpus, random: np.random.Generator, _: float, sequences: int = 42
) -> Tensor:
    """Each joint's distance from its true place, unsquared, so that the rare wild guess does not blur the rest."""
    batch = corpus.draw(random, sequences, _FRAMES + LONGEST_LEAD, spare=LONGEST_LEAD - 6)
    device, leads = batch.poses.device, random.integers(_LEAD_BANDS[:-1], _LEAD_BANDS[1:])
    with exactly(batch.poses):
        batch.poses[:, ::_POOR] = _as_tracked(model.kinematics, batch.poses[:, ::_POOR], random)
    seen = batch.poses[:, :, [0] * HISTORY + list(range(_FRAMES))]
    wanted = slice(random.integers(_EVERY), None, _EVERY)
    state = seen.new_zeros(sequences, model.state_size)
    guess, _ = model(seen, torch.from_numpy(knot_weights(leads)).to(device), state, wanted)
    with exactly(guess):
        later = torch.from_numpy(np.arange(_FRAMES)[wanted, None] + leads).to(device)
        miss = straightened(guess) - batch.poses[:, :, later]
        turns, travel = lengths(miss).split([miss.shape[-1] - 1, 1], -1)
        errors = lengths(model.kinematics.joints(miss, batch.offsets)).mean(-1)
        errors = errors + 0.08 * turns.mean(-1) + 0.1 * travel[..., 0]
        ahead = later[0] - later[0, 0] + int(leads[0])
        counts = batch.real[:, later] * torch.where(batch.smooth[:, None, None] & (ahead < 6), 0.1, 1.0)
        # Errors grow with the lead, and every lead should matter about as much.
        return (errors * counts * (60 / (ahead + 2))).sum() / counts.sum()


def _as_tracked(kinematics: Kinematics, poses: Tensor, random: np.random.Generator) -> Tensor:
    """`poses` as a poorer sensor gives them: noisy, twitching, slower and filtered, or with no legs in view."""
    count, frames = poses.shape[1:3]

    def by_joint(values: np.ndarray) -> Tensor:
        return poses.new_tensor(values[..., [*range(COUNT)] * 3 + [HIPS]])

    def strength() -> np.ndarray:
        return random.random((count, 1, 1)) ** 2

    unseen = (random.random((count, 1, 1)) < 0.4) & np.isin(range(COUNT), (HIPS, *THIGHS, *KNEES, *ANKLES))
    poses = poses.lerp(poses[:, :, :1], by_joint(unseen * (1 - 0.1 * strength())))
    twitches = 0.08 * strength() * (random.random((count, frames, COUNT)) < 0.03)
    spread = by_joint(0.05 * strength() * random.uniform(0.2, 1, (count, 1, COUNT)) + twitches)
    spread[..., -1] *= 0.3
    noisy = poses + torch.randn_like(poses) * spread
    when, gap = np.arange(frames), random.uniform(0.5, 3.3, (count, 1)).clip(1)
    held = (when // gap * gap).astype(int)[..., None] == when
    fading = np.tril(random.uniform(-0.2, 0.75, (count, 1, 1)).clip(0) ** (when[:, None] - when).clip(0))
    slowed = poses.new_tensor(fading / fading.sum(2, keepdims=True) @ held) @ noisy
    noisy = straightened(free_part(noisy.lerp(slowed, by_joint(random.random((count, 1, COUNT)) < 1.2 - strength()))))
    # A face is tracked better than a body, which then hangs from it.
    slip = kinematics.joints(noisy - poses)[..., HEAD] + (noisy - poses)[..., -1]
    noisy[..., -1] -= slip * poses.new_tensor(random.uniform(-0.5, 3, (count, 1)).clip(0, 0.9))
    return noisy


PREDICTION = Recipe(Forecaster, prediction_loss, export_prediction, seconds=540)
train_prediction = PREDICTION.train
