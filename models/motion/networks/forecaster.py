"""The prediction network: any backbone, any head, and the whole next second from each frame."""

import torch
from torch import Tensor, nn

from ..conventions import HISTORY, KNOTS
from .heads import DenseHead, StructuredHead
from .layers import Standardise, exactly
from .poses import COUNT, FREE, Kinematics, from_heading, hips_heading, lengths, straightened, to_heading
from .recurrent import Recurrent
from .transformer import SpatioTemporal

BACKBONES = ("rnn", "seq2seq", "transformer")
_STILL = 1e-3  # in radians or metres over HISTORY frames: less than a sensor's noise
_DIFFERENCE_GAINS = (30.0, 90.0)  # bring a frame's step, and its change, to a spread near one


class Forecaster(nn.Module):
    def __init__(self, backbone: str = "rnn", structured: bool = False) -> None:
        super().__init__()
        self.kinematics, self.standardise = Kinematics(), Standardise(27, COUNT)
        self.backbone = (SpatioTemporal if backbone == "transformer" else Recurrent)(27 * COUNT)
        width, head = self.backbone.width, StructuredHead if structured else DenseHead
        self.head = _Decoder(width, head(width, 6)) if backbone == "seq2seq" else head(width, 6 * len(KNOTS))
        self.travel, self.trust = nn.Linear(width, 3 * len(KNOTS)), nn.Linear(width, HISTORY * (FREE + 1))
        leads = torch.tensor(KNOTS, dtype=torch.float32)
        # How far the velocity, acceleration and jerk carry a joint by each knot.
        self.carry = nn.Parameter(torch.tensor([1.0, 0.2, 0.0]) * (1 - 0.7 ** leads[:, None]))
        self.reach = nn.Buffer(0.012 * leads[:, None] ** 0.8, persistent=False)

    def forward(
        self, poses: Tensor, weights: Tensor, state: Tensor, wanted: slice = slice(None)
    ) -> tuple[Tensor, Tensor]:
        """Forecasts, (3, B, wanted, L, 58), and the backbone's next state.

        `poses` is (3, B, HISTORY + T, 58). `weights`, (L, knots), picks the leads: see `knot_weights`.
        """
        with exactly(poses):
            facing = hips_heading(poses[:, :, HISTORY:])
            joints, hips = self.kinematics.joints(poses), poses[..., -1:]
            rates = _differences(torch.cat([poses[..., :FREE], joints + hips], -1))
            now = torch.cat([poses[:, :, HISTORY:, :FREE], joints[:, :, HISTORY:]], -1)
            parts = [now, *(rate * gain for rate, gain in zip(rates, _DIFFERENCE_GAINS, strict=False))]
            features = to_heading(torch.stack(parts, 3), facing[..., None]).movedim(0, 2)
            features = self.standardise(features.reshape(*features.shape[:2], 27, COUNT))
        context, state = self.backbone(features, state, wanted)
        shape, context = context.shape[:2], context.flatten(0, 1)
        turns = self.head(context).unflatten(2, (3, len(KNOTS), 2)).permute(2, 0, 3, 4, 1).flatten(3)
        travel = self.travel(context).unflatten(1, (3, len(KNOTS), 1)).transpose(0, 1)
        trust = self.trust(context).unflatten(1, (HISTORY, -1))
        with exactly(poses):
            # The hips are the first joint, so their position follows the axes.
            moving = torch.stack([rate[:, :, wanted, : FREE + 1] for rate in rates], 3)
            carried = (weights @ self.carry * 3) @ (moving * (1 + 0.5 * trust.float()).unflatten(0, shape))
            learned = (weights * self.reach.T) @ torch.cat([turns, travel], -1).float()
            learned = from_heading(learned.unflatten(1, shape), facing[:, :, wanted, None])
            awake = (lengths(moving).sum(2, keepdim=True) / _STILL).clamp(max=1)
            start = torch.cat([poses[..., :FREE], hips], -1)[:, :, HISTORY:][:, :, wanted, None]
            return straightened(torch.addcmul(start + carried, learned, awake)), state


class _Decoder(nn.Module):
    """The second half of a sequence-to-sequence model: it steps from knot to knot, fed its own last prediction."""

    def __init__(self, width: int, head: nn.Module) -> None:
        super().__init__()
        self.head, self.cell = head, nn.GRUCell(6 * COUNT, width)

    def forward(self, context: Tensor) -> Tensor:
        knots = [self.head(context)]
        for _ in KNOTS[1:]:
            context = self.cell(knots[-1].flatten(1), context)
            knots.append(knots[-1] * 0.7 + self.head(context))
        return torch.stack([knot.unflatten(2, (3, 2)) for knot in knots], 3).flatten(2)


def _differences(values: Tensor) -> list[Tensor]:
    """Velocity, acceleration and jerk, per frame, at each frame after the history."""
    rates = []
    for order in range(1, HISTORY + 1):
        values = values[:, :, 1:] - values[:, :, :-1]
        rates.append(values[:, :, HISTORY - order :])
    return rates
