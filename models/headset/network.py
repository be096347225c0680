"""The image half of the headset encoder, in torch. Live commands never import this module."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from .reader import FEATURES, PLACEMENT_SIZE, ReaderShape

_WIDTHS, _HIDDEN = (16, 32, 64, 96), 256  # each stage works at half the size of the one before


class ReaderNetwork(nn.Module):
    """Reads one camera's picture, given the features of the wearer's resting face to tell identity and placement."""

    def __init__(self, reader: ReaderShape) -> None:
        super().__init__()
        self.first = nn.Conv2d(4, _WIDTHS[0], 3, 1, 1)
        self.halving = nn.ModuleList(nn.Conv2d(a, b, 3, 2, 1) for a, b in pairwise(_WIDTHS))
        self.keeping = nn.ModuleList(nn.Conv2d(width, width, 3, 1, 1) for width in _WIDTHS[1:3])
        self.gather = nn.Linear(_WIDTHS[-1] * (reader.side_px // 16) ** 2, FEATURES)
        self.compare = nn.ModuleList([nn.Linear(2 * FEATURES, _HIDDEN), nn.Linear(_HIDDEN, _HIDDEN)])
        self.alone = nn.Linear(FEATURES, reader.readings + PLACEMENT_SIZE)
        self.beside = nn.Linear(_HIDDEN + FEATURES, 2 * reader.readings)
        for layer in (self.first, *self.halving):
            nn.init.kaiming_normal_(layer.weight)
        for last in (self.alone, self.beside):
            nn.init.normal_(last.weight, std=0.01)

    def features(self, pictures: Tensor) -> Tensor:
        """From (B, side, side) grey levels to (B, FEATURES)."""
        image = pictures[:, None] - pictures.mean((1, 2))[:, None, None, None]
        image = image * ((image * image).mean((2, 3), keepdim=True) + 9).rsqrt()
        image = nn.functional.pixel_unshuffle(image, 2).contiguous(memory_format=torch.channels_last)
        image = self.first(image).relu_()
        for stage, halving in enumerate(self.halving):
            image = halving(image).relu_()
            if stage < len(self.keeping):
                image = (image + self.keeping[stage](image)).relu_()
        return nn.functional.silu(self.gather(image.permute(0, 2, 3, 1).flatten(1)))

    def read(self, features: Tensor, rest: Tensor) -> tuple[Tensor, ...]:
        """The readings and their log spreads; then, without the resting face, readings and the placement."""
        change = features - rest
        hidden = nn.functional.silu(self.compare[0](torch.cat([change, rest], -1)))
        hidden = hidden + nn.functional.silu(self.compare[1](hidden))
        with torch.autocast(features.device.type, enabled=False):
            readings, log_spread = self.beside(torch.cat([hidden, change], -1).float()).chunk(2, -1)
            alone = self.alone(features.float())
        return readings, log_spread, alone[..., :-PLACEMENT_SIZE], alone[..., -PLACEMENT_SIZE:]

    def forward(self, pictures: Tensor, rest: Tensor) -> tuple[Tensor, ...]:
        features = self.features(pictures)
        return *self.read(features, rest), features
