"""Output layers. Each takes any backbone's context, (N, width), to `size` numbers for each joint, (N, 19, size)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ....scene.body.skeleton import PARENTS
from .layers import JointLinear
from .poses import COUNT, ancestors


class DenseHead(nn.Module):
    """All joints at once, none knowing of another."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.output = nn.Linear(width, COUNT * size)

    def forward(self, context: Tensor) -> Tensor:
        return self.output(context).unflatten(1, (COUNT, -1))


class StructuredHead(nn.Module):
    """The structured prediction layer (SPL) of Aksan, Kaufmann and Hilliges, ICCV 2019.

    Each joint has a small network, which takes the context and the predictions for all the joint's ancestors.
    Joints at one depth have as many ancestors each, so they run as one batched product: 7 steps for 19 joints.
    """

    def __init__(self, width: int, size: int, hidden: int = 48) -> None:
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
            rows = lineage.unbind()
            lineage = torch.stack([rows[parent] for parent in parents])
            inner = nn.functional.silu(hidden[depth] + self.from_ancestors[depth - 1](lineage))
            predictions.append(self.outputs[depth](inner))
            lineage = torch.cat([lineage, predictions[-1]], -1)
        rows = torch.cat(predictions).unbind()
        return torch.stack([rows[place] for place in self._order], 1)
