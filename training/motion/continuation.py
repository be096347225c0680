"""Trains the continuation network on its own roll-outs."""

import numpy as np
import torch
from torch import Tensor

from ...models.motion.conventions import CHANCES, STRIDE
from ...models.motion.networks.continuation import ContinuationNetwork
from ...models.motion.networks.layers import exactly
from ...models.motion.networks.poses import free_part, lengths, straightened
from ...scene.skeleton import ANKLES
from .batches import Corpus
from .export import export_continuation
from .recipe import Recipe

_SEQUENCES, _FRAMES = 64, 60
_ANKLES = [ankle - 1 for ankle in ANKLES]  # among the joints after the hips
_SPREAD = 0.45  # a half would match the data's spread; a little less keeps a gait steady


def continuation_loss(model: ContinuationNetwork, corpus: Corpus, random: np.random.Generator, share: float) -> Tensor:
    """An energy score: two roll-outs should each be near the truth, yet as far from each other as from it.

    Each joint should also move as fast as it truly does, and the stiller foot should slide no more.
    Roll-outs lengthen as `share` of the training is done.
    """
    batch = corpus.draw(random, _SEQUENCES, _FRAMES)
    steps = 2 + round(9 * share)
    manner, mean = model.manner(batch.poses[:, :, : random.integers(45, _FRAMES + 1)])
    start = random.integers(STRIDE, _FRAMES - steps * STRIDE)
    end = start + steps * STRIDE
    # A nudge off the true pose teaches the way back.
    nudge = torch.randn_like(batch.poses[:, :, 0]) * torch.rand_like(batch.poses[:1, :, 0, :1]) ** 3 * 0.05
    before, now = (
        straightened(free_part(batch.poses[:, :, at] + nudge)).repeat(1, 2, 1) for at in (start - STRIDE, start)
    )
    manner, mean, made = manner.repeat(2, 1), mean.repeat(1, 2, 1), []
    for chance in torch.randn(steps, 2 * _SEQUENCES, CHANCES, device=now.device):
        made.append(model(before, now, manner, mean, chance))
        before, now = now, made[-1][:, :, -1]
    with exactly(now):
        poses = torch.cat([torch.cat(made, 2), batch.poses[:, :, start + 1 : end + 1]], 1)
        joints = torch.cat([model.kinematics.joints(poses)[..., 1:], poses[..., -1:]], -1)
        moves = joints.diff(dim=2)
        speeds = lengths(moves).mean(1).unflatten(0, (3, -1))
        errors = _energy(joints) + 0.15 * _energy(free_part(poses)) + 2 * _energy(moves)
        errors = errors + 3 * (speeds[:2] - speeds[2]).abs().mean((0, 2))
        slides = lengths(moves[..., _ANKLES] + moves[..., -1:]).amin(-1).mean(1).unflatten(0, (3, -1))
        errors = errors + 2 * (slides[:2] - slides[2]).relu().mean(0)
        real = batch.real[:, end]
        return 10 * (errors * real).sum() / real.sum().clamp(min=1)


def _energy(vectors: Tensor) -> Tensor:
    """(B,), from the first roll-outs, the second and the truth, (3, 3 * B, T, vectors)."""
    first, second, truth = vectors.chunk(3, 1)
    return ((lengths(first - truth) + lengths(second - truth)) / 2 - _SPREAD * lengths(first - second)).mean((1, 2))


CONTINUATION = Recipe(ContinuationNetwork, continuation_loss, export_continuation, seconds=120)
train_continuation = CONTINUATION.train
