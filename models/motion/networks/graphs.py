"""The networks as they are exported: rotation matrices in and out, each in the room's frame."""

import torch
from torch import Tensor, nn

from .completion import CompletionNetwork
from .continuation import ContinuationNetwork
from .forecaster import Forecaster
from .poses import straightened


class PredictionGraph(nn.Module):
    def __init__(self, network: Forecaster) -> None:
        super().__init__()
        self.network = network

    def forward(self, turned: Tensor, hips: Tensor, weights: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From (B, HISTORY + T, 19, 3, 3) and (B, HISTORY + T, 3) to (B, T, L, 19, 3, 3) and (B, T, L, 3)."""
        kinematics, size = self.network.kinematics, self.network.state_size
        poses = kinematics.poses(turned, hips)
        # A body and its mirror image are forecast alike, and the mean of the two errs 2% less than either.
        both = torch.stack([poses, kinematics.mirrored(poses)], 2).flatten(1, 2)
        ahead, state = self.network(both, weights, _whole(state, 2 * size).reshape(-1, size))
        own, image = ahead.unflatten(1, (-1, 2)).unbind(2)
        poses = straightened((own + kinematics.mirrored(image)) / 2)
        return kinematics.turned(poses), poses[..., -1].movedim(0, -1), state.reshape(-1, 2 * size)


class CompletionGraph(nn.Module):
    def __init__(self, network: CompletionNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, sensors: Tensor, known: Tensor, offsets: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """To (B, T, 19, 3, 3) and (B, T, 2)."""
        poses, contacts, state = self.network(sensors, known, offsets, _whole(state, self.network.state_size))
        return self.network.kinematics.turned(poses), contacts.sigmoid(), state


class ContinuationGraph(nn.Module):
    def __init__(self, network: ContinuationNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, seed_turned: Tensor, seed_hips: Tensor, turned: Tensor, hips: Tensor, chance: Tensor
    ) -> tuple[Tensor, Tensor]:
        """From a seed of T frames, and the two frames that the network steps from, to STRIDE frames."""
        kinematics = self.network.kinematics
        manner = self.network.manner(kinematics.poses(seed_turned, seed_hips)[:, None])
        poses = self.network(*kinematics.poses(turned, hips).chunk(2, 1), *manner, chance)[:, 0]
        return kinematics.turned(poses), poses[..., -1].T


def _whole(state: Tensor, size: int) -> Tensor:
    """A caller need not know the state's size: (B, 1) zeros broadcast to a first state."""
    return state[:, torch.arange(size).clamp(max=state.shape[1] - 1)]
