"""Parts that the motion networks share: small layers and the output heads."""

from contextlib import AbstractContextManager
from itertools import pairwise

import torch
from torch import Tensor, nn

from ....scene.body.skeleton import PARENTS
from .poses import COUNT, ancestors


def full_precision(tensor: Tensor) -> AbstractContextManager:
    """A block that runs outside bfloat16 autocast, in which a joint's position would be millimetres out."""
    return torch.autocast(tensor.device.type, enabled=False)


def fading_sums(rows: Tensor, before: Tensor, frames: float) -> Tensor:
    """Running sums of `rows`, (B, T, N), that start from `before`, (B, N), and decay over about `frames`."""
    rows = torch.cat([before[:, None], rows], 1)
    when = torch.arange(rows.shape[1], device=rows.device)
    return ((1 - 1 / frames) ** (when[1:, None] - when).float()).tril(1) @ rows


class Standardise(nn.Module):
    """Gives the last axes zero mean and about unit spread, as measured on the first batch of training."""

    shift: Tensor
    gain: Tensor
    measured: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(shape))
        self.register_buffer("gain", torch.ones(shape))
        self.register_buffer("measured", torch.tensor(False))

    def forward(self, features: Tensor) -> Tensor:
        if self.training and not self.measured:
            spread, mean = torch.std_mean(features.detach().reshape(-1, *self.gain.shape), 0)
            # What never varies in the data, such as a collar, must not be blown up when a user's does.
            self.gain.copy_(1 / spread.clamp(min=0.3))
            self.shift.copy_(-mean * self.gain)
            self.measured.fill_(True)
        return torch.addcmul(self.shift, features, self.gain)


class FeedForward(nn.Module):
    """A gated residual block (SwiGLU). The gate lets it multiply inputs, as composing rotations needs."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.before, self.gate, self.up = nn.LayerNorm(width), nn.Linear(width, hidden), nn.Linear(width, hidden)
        self.down = nn.Linear(hidden, width)

    def forward(self, values: Tensor) -> Tensor:
        normal = self.before(values)
        return values + self.down(nn.functional.silu(self.gate(normal)) * self.up(normal))


class JointLinear(nn.Module):
    """A linear layer of its own for each joint: (joints, N, inputs) to (joints, N, outputs)."""

    def __init__(self, joints: int, inputs: int, outputs: int) -> None:
        super().__init__()
        # Side by side they are one matrix, which Muon can step.
        self.weight = nn.Parameter(torch.empty(joints * inputs, outputs).uniform_(-1, 1) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(joints, 1, outputs))

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, values, self.weight.unflatten(0, (len(self.bias), -1)))


class DenseHead(nn.Module):
    """An output head that predicts `size` numbers for every joint independently: (N, width) to (N, 19, size)."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.output = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, COUNT * size))

    def forward(self, context: Tensor) -> Tensor:
        return self.output(context).unflatten(1, (COUNT, -1))


class StructuredHead(nn.Module):
    """The structured prediction layer (SPL) of Aksan, Kaufmann and Hilliges, ICCV 2019.

    Each joint has a small network, which takes the context and the predictions for all the joint's ancestors.
    Joints at one depth have as many ancestors each, so they run as one batched product: 7 steps for 19 joints.
    """

    def __init__(self, width: int, size: int, hidden: int = 32) -> None:
        super().__init__()
        depths = [len(ancestors(joint)) for joint in range(COUNT)]
        levels = [[joint for joint in range(COUNT) if depths[joint] == depth] for depth in range(max(depths) + 1)]
        self._counts = [len(level) for level in levels]
        self._parents = [[above.index(PARENTS[j]) for j in level] for above, level in pairwise(levels)]
        by_depth = [joint for level in levels for joint in level]
        self._order = [by_depth.index(joint) for joint in range(COUNT)]
        self.from_context = nn.Linear(width, COUNT * hidden)
        self.from_ancestors = nn.ModuleList(
            JointLinear(count, depth * size, hidden) for depth, count in enumerate(self._counts) if depth
        )
        self.outputs = nn.ModuleList(JointLinear(count, hidden, size) for count in self._counts)

    def forward(self, context: Tensor) -> Tensor:
        hidden = self.from_context(context).unflatten(1, (COUNT, -1)).transpose(0, 1).split(self._counts)
        predictions = [lineage := self.outputs[0](nn.functional.silu(hidden[0]))]
        for depth, parents in enumerate(self._parents, 1):
            lineage = lineage.index_select(0, torch.tensor(parents, device=context.device))
            inner = nn.functional.silu(hidden[depth] + self.from_ancestors[depth - 1](lineage))
            predictions.append(self.outputs[depth](inner))
            lineage = torch.cat([lineage, predictions[-1]], -1)
        return torch.cat(predictions).index_select(0, torch.tensor(self._order, device=context.device)).transpose(0, 1)
