"""The recurrent backbone."""

import torch
from torch import Tensor, nn

from .layers import FeedForward


class Recurrent(nn.Module):
    """An LSTM, then residual blocks that see its output beside the frame itself."""

    def __init__(self, inputs: int, width: int = 256, memory: int = 128, blocks: int = 2) -> None:
        super().__init__()
        self.width, self.state_size = width, 2 * memory
        self.embed = nn.Linear(inputs, width)
        self.before = nn.Sequential(nn.LayerNorm(width), nn.SiLU())
        self.lstm = nn.LSTM(width, memory)
        self.recall = nn.Linear(memory, width)
        self.blocks = nn.Sequential(*(FeedForward(width, 3 * width // 2) for _ in range(blocks)), nn.LayerNorm(width))

    def forward(self, features: Tensor, state: Tensor, wanted: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """The context at the `wanted` frames of `features`, (B, T, ...), and the state after them all.

        A state is (B, state_size), and zero before the first frame.
        """
        embedded = self.embed(features.flatten(2))
        start = state[None].to(embedded.dtype).chunk(2, -1)
        recalled, end = self.lstm(self.before(embedded).transpose(0, 1), tuple(each.contiguous() for each in start))
        context = self.blocks(embedded[:, wanted] + self.recall(recalled[wanted].transpose(0, 1)))
        return context, torch.cat(end, -1).reshape(-1, self.state_size)
