"""The continuation network, which is fed its own output for as long as is asked."""

import torch
from torch import Tensor, nn

from ..conventions import CHANCES, STRIDE
from .layers import FeedForward, Standardise, exactly
from .poses import COUNT, FREE, Kinematics, free_part, from_heading, hips_heading, straightened, to_heading

_WIDTH = 192
_MANNER = 3 * (FREE + 2 * COUNT + 1) + 1


class ContinuationNetwork(nn.Module):
    """A network that is trained to err least sinks to the mean pose, as any walk may stop or change step.

    This one is also told the manner of the motion, which is measured once on the seed and then held,
    and it takes random numbers, so that it can draw one future where the mean of many would stand still.
    """

    def __init__(self) -> None:
        super().__init__()
        self.kinematics, self.standardise = Kinematics(), Standardise(_MANNER)
        self.from_manner, self.from_poses = nn.Linear(_MANNER, _WIDTH), nn.Linear(6 * (FREE + 1) + CHANCES, _WIDTH)
        self.blocks = nn.Sequential(*(FeedForward(_WIDTH, 128) for _ in range(3)), nn.LayerNorm(_WIDTH))
        self.output = nn.Linear(_WIDTH, 3 * STRIDE * (FREE + 1))

    def manner(self, poses: Tensor) -> tuple[Tensor, Tensor]:
        """What `poses`, (3, B, T, 58), have in common, whatever their phase: a code, (B, width), and a mean pose."""
        with exactly(poses):
            facing, joints = hips_heading(poses), self.kinematics.joints(poses)
            mean = to_heading(free_part(poses), facing).mean(2)
            swing = to_heading(joints, facing).std(2, correction=0)
            moves = to_heading(torch.cat([joints, poses[..., -1:]], -1).diff(dim=2), facing[:, :, 1:])
            speed, travel = moves[..., :-1].abs().mean(2), moves[..., -1:].mean(2)
            turns = facing[0, :, :-1] * facing[1, :, 1:] - facing[1, :, :-1] * facing[0, :, 1:]
            # The hips swing with each step, which weights that fall to nothing at both ends ignore.
            share = (torch.arange(turns.shape[1], device=poses.device)[:, None] + 0.5) / turns.shape[1]
            turn = (turns * 6 * share * (1 - share)).mean(1)
            parts = [mean[..., :-1], (swing * 10 + 1e-3).sqrt(), (speed * 60 + 1e-3).sqrt(), travel * 100]
            features = torch.cat([torch.cat(parts, -1).transpose(0, 1).flatten(1), turn * 100], 1)
        return self.from_manner(self.standardise(features)), mean

    def forward(self, before: Tensor, now: Tensor, manner: Tensor, mean: Tensor, chance: Tensor) -> Tensor:
        """The next poses, (3, B, STRIDE, 58), from the last, (3, B, 58), and the one STRIDE frames before it."""
        facing, start = hips_heading(now), free_part(now)
        pose, step = to_heading(torch.stack([start, start - free_part(before)], 1), facing).unbind(1)
        # Of the hips' place only the height counts, which keeps the body from drifting off the floor.
        away = pose - mean
        away = torch.cat([away[..., :-1], away[..., -1:] * away.new_tensor([0, 4, 0])[:, None, None]], -1)
        features = torch.cat([away * 3, step * 8], -1).transpose(0, 1).flatten(1)
        change = self.output(self.blocks(self.from_poses(torch.cat([features, chance], 1)) + manner)).float()
        change = change.unflatten(1, (3, STRIDE, -1)).transpose(0, 1) * 0.02 + step[:, :, None] * (0.7 / STRIDE)
        return straightened(start[:, :, None] + from_heading(change.cumsum(2), facing[:, :, None]))
