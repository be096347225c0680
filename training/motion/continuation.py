"""Trains the continuation network on its own roll-outs."""

import numpy as np
import torch
from torch import Tensor

from ...models.motion.conventions import STRIDE
from ...models.motion.networks.continuation import ContinuationNetwork
from ...models.motion.networks.layers import exactly
from ...models.motion.networks.poses import free_part, lengths, straightened
from .batches import Corpus
from .export import export_continuation
from .recipe import Recipe

_SEQUENCES, _FRAMES, _STARTS = 48, 60, 2


def continuation_loss(model: ContinuationNetwork, corpus: Corpus, random: np.random.Generator, share: float) -> Tensor:
    """A roll-out should stay near the truth and, once it has lost the phase, still move each joint as fast.

    Roll-outs lengthen as `share` of the training is done. The manner is measured on frames that include them.
    """
    batch = corpus.draw(random, _SEQUENCES, _FRAMES)
    device, steps = batch.poses.device, 2 + round(9 * share)
    manner, mean = model.manner(batch.poses[:, :, : random.integers(45, _FRAMES + 1)])
    manner, mean = manner.repeat_interleave(_STARTS, 0), mean.repeat_interleave(_STARTS, 1)
    starts = random.integers(STRIDE, _FRAMES - steps * STRIDE, (_STARTS, 1))
    frames = torch.from_numpy(starts + np.arange(-STRIDE, steps * STRIDE + 1)).to(device)
    truth, real = batch.poses[:, :, frames].flatten(1, 2), batch.real[:, frames[:, -1]].flatten()
    # A nudge off the true pose teaches the way back.
    nudge = torch.randn_like(truth[:, :, 0]) * torch.rand(len(real), 1, device=device) ** 2 * 0.06
    before, now = (straightened(free_part(truth[:, :, frame] + nudge)) for frame in (0, STRIDE))
    made = []
    for _ in range(steps):
        made.append(model(before, now, manner, mean))
        before, now = now, made[-1][:, :, -1]
    with exactly(truth):
        both = torch.cat(made, 2), truth[:, :, STRIDE + 1 :]
        joints = [torch.cat([model.kinematics.joints(each)[..., 1:], each[..., -1:]], -1) for each in both]
        moves = [each.diff(dim=2) for each in joints]
        errors = lengths(joints[0] - joints[1]).mean((1, 2)) + 0.15 * lengths(both[0] - both[1]).mean((1, 2))
        errors = errors + 2 * lengths(moves[0] - moves[1]).mean((1, 2))
        errors = errors + 5 * (lengths(moves[0]) - lengths(moves[1])).mean(1).abs().mean(1)
        return 10 * (errors * real).sum() / real.sum().clamp(min=1)


CONTINUATION = Recipe(ContinuationNetwork, continuation_loss, export_continuation, seconds=200)
train_continuation = CONTINUATION.train
