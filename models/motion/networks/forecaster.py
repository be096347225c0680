"""The prediction network, which gives the whole next second from each frame."""

import torch
from torch import Tensor, nn

from ..conventions import HISTORY, KNOTS
from . import layers
from .backbones import Backbone
from .poses import COUNT, FREE, Kinematics, constant, free_part, from_heading, hips_heading, lengths, to_heading

_STILL = 1e-3  # in radians or metres over HISTORY frames: less than a sensor's noise
_HABIT_STEPS = 15
_PER_JOINT = 5 * 3 * 3  # the pose, the way to the habitual pose, and three rates of change; 3 vectors each
_HABIT_SIZE = 3 * 3 * COUNT + 1


class Forecaster(nn.Module):
    """A forecast is the present pose, plus its own rates of change as far as they are trusted, plus a learned part."""

    def __init__(self, model: str, structured: bool = True, width: int = 256) -> None:
        super().__init__()
        self.kinematics, self.standardise = Kinematics(), layers.Standardise(_PER_JOINT, COUNT)
        self.backbone = Backbone(model, _PER_JOINT, COUNT, width, lstm=204, size=32, window=12)
        self.state_size = _HABIT_SIZE + self.backbone.state_size
        self.head = (layers.StructuredHead if structured else layers.DenseHead)(width, 6 * len(KNOTS))
        self.travel, self.trust = nn.Linear(width, 3 * len(KNOTS)), nn.Linear(width, (HISTORY + 1) * (FREE + 1))
        leads = torch.tensor(KNOTS, dtype=torch.float32)[:, None]
        # How far the velocity, the acceleration, the jerk and the habit carry a joint by each knot.
        self.carry = nn.Parameter(torch.cat([torch.tensor([1.0, 0.2, 0.0]) * (1 - 0.7**leads), leads / 300], 1))
        self.reach = constant(0.008 * leads.T**0.8)

    def forward(self, poses: Tensor, weights: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Forecast poses as `free_part` gives them, (3, B, T, L, 39), and the next state.

        `poses`, (3, B, T, HISTORY + 1, 58), has each step's frames. `weights`, (L, knots), is from `knot_weights`.
        """
        with layers.full_precision(poses):
            facing = hips_heading(poses[..., -1, :])
            axes, joints = poses[..., :FREE], self.kinematics.joints(poses)
            # The hips are the first joint, so their position comes right after the axes, as in a forecast.
            changes, rates = torch.cat([axes, joints + poses[..., -1:]], -1), []
            for _ in range(HISTORY):  # velocity, acceleration and jerk
                changes = changes[..., 1:, :] - changes[..., :-1, :]
                rates.append(changes[..., -1, :])
            now = to_heading(torch.cat([axes[..., -1, :], joints[..., -1, :]], -1), facing)
            habit, totals = _running_mean(now, state[:, :_HABIT_SIZE])
            moving = (to_heading(rate * gain, facing) for rate, gain in zip(rates, (30, 90, 60), strict=True))
            features = torch.stack([part.movedim(0, 2) for part in (now, 3 * (habit - now), *moving)], 2)
            features = self.standardise(features.reshape(*features.shape[:2], _PER_JOINT, COUNT))
        context, state = self.backbone(features, state[:, _HABIT_SIZE:])
        shape, context = context.shape[:2], context.flatten(0, 1)
        turns = self.head(context).unflatten(2, (3, len(KNOTS), 2)).permute(2, 0, 3, 4, 1).flatten(3)
        travel = self.travel(context).unflatten(1, (3, len(KNOTS), 1)).transpose(0, 1)
        trust = self.trust(context).unflatten(1, (HISTORY + 1, -1)).unflatten(0, shape)
        with layers.full_precision(poses):
            homeward = from_heading((habit - now)[..., : FREE + 1], facing)
            pulls = torch.stack([*(rate[..., : FREE + 1] for rate in rates), homeward], 3)
            carried = (weights @ self.carry * 3) @ (pulls * (1 + 0.5 * trust.float()))
            learned = (weights * self.reach) @ torch.cat([turns, travel], -1).float()
            change = carried + from_heading(learned.unflatten(1, shape), facing[..., None])
            awake = (lengths(pulls[..., :HISTORY, :]).sum(2, keepdim=True) / _STILL).clamp(max=1)
            return torch.addcmul(free_part(poses[..., -1:, :]), change, awake), torch.cat([totals, state.float()], 1)


def _running_mean(vectors: Tensor, totals: Tensor) -> tuple[Tensor, Tensor]:
    """A decaying running mean of `vectors`, (3, B, T, 57), and the sums and weight to resume it from."""
    rows = vectors.movedim(0, 2).flatten(2)
    sums = layers.fading_sums(torch.cat([rows, torch.ones_like(rows[..., :1])], -1), totals, _HABIT_STEPS)
    return (sums[..., :-1] / sums[..., -1:]).unflatten(2, (3, -1)).movedim(2, 0), sums[:, -1]
