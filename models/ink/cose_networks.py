"""CoSE's networks: a stroke's shape to a code, a code to a curve, and a set of strokes to the next one."""

import math

import torch
from torch import Tensor, nn

from .cose import CODE, OUTLINE, POINTS
from .mixture import MixtureHead

_PIECES, _WAVES = 4, 28


class _Residual(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, hidden), nn.SiLU(), nn.Linear(hidden, width))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features)


class _Attention(nn.Module):
    """One transformer block over (batch, tokens, width). `absent` is 0 for a token and very negative for padding."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self._heads = heads
        self.spread = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.gather, self.mix = nn.Linear(width, width), _Residual(width, 2 * width)

    def forward(self, tokens: Tensor, absent: Tensor | None = None) -> Tensor:
        query, key, value = self.spread(tokens).unflatten(-1, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        # For so few tokens, plain float32 products are quicker than the fused or the bfloat16 ones.
        with torch.autocast(tokens.device.type, enabled=False):
            scores = query.float() @ key.float().mT / math.sqrt(query.shape[-1])
            seen = (scores if absent is None else scores + absent[:, None, None]).softmax(-1) @ value.float()
        return self.mix(tokens + self.gather(seen.transpose(1, 2).flatten(2)))


class StrokeEncoder(nn.Module):
    """Shapes, (strokes, POINTS, 2), to codes, (strokes, CODE). Each quarter of a stroke is one token."""

    def __init__(self, width: int = 64, wide: int = 192) -> None:
        super().__init__()
        self.embed = nn.Linear(2 * POINTS // _PIECES, width)
        self.order = nn.Parameter(0.3 * torch.randn(_PIECES, width))
        self.attend = _Attention(width, 1)
        pooled = nn.Linear(_PIECES * width, wide)
        self.code = nn.Sequential(pooled, _Residual(wide, wide), _Residual(wide, wide), nn.Linear(wide, CODE))

    def forward(self, shapes: Tensor) -> Tensor:
        tokens = self.embed(3 * shapes.reshape(-1, _PIECES, 2 * POINTS // _PIECES)) + self.order
        return self.code(self.attend(tokens).flatten(1)).float()


class CurveDecoder(nn.Module):
    """Codes, (strokes, CODE), and times from 0 to 1, (points,), to shapes, (strokes, points, 2).

    Time enters at the last layer, as a cosine series, so the layers before it run once a stroke, not once a point.
    """

    def __init__(self, width: int = 192) -> None:
        super().__init__()
        layers = [_Residual(width, width) for _ in range(4)]
        self.layers = nn.Sequential(nn.Linear(CODE, width), *layers, nn.Linear(width, 2 * _WAVES))

    def forward(self, codes: Tensor, times: Tensor) -> Tensor:
        amplitudes = self.layers(codes).float().unflatten(-1, (2, _WAVES))
        with torch.autocast(codes.device.type, enabled=False):
            orders = torch.arange(_WAVES, device=codes.device)[:, None]
            return (amplitudes @ ((math.pi * orders * times).cos() / (4 + orders))).mT


class Relations(nn.Module):
    """Reads a set of strokes, and gives a mixture for the next one's place and the odds that there is none.

    `strokes` is (batch, strokes, CODE + 2 * OUTLINE + 1): code, outline, and 1 on the newest. `places` is
    (batch, strokes, 3). Every stroke proposes places of its own, measured from itself.
    """

    def __init__(self, width: int = 96, layers: int = 3) -> None:
        super().__init__()
        self.embed = nn.Linear(CODE + 4 * OUTLINE + 4, width)
        self.blocks = nn.ModuleList(_Attention(width, 2) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.place = MixtureHead(width, 5, 3, least_deviation=0.02)
        self.votes = nn.Linear(width, 2)

    def forward(self, strokes: Tensor, places: Tensor, absent: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tokens = self.embed(torch.cat([strokes, 3 * places, 3 * _outlines(strokes, places).flatten(2)], -1))
        for block in self.blocks:
            tokens = block(tokens, absent)
        tokens = self.norm(tokens)
        say, done = self.votes(tokens).float().unbind(-1)
        share = (say + absent).log_softmax(-1)
        weight, mean, spread = self.place(tokens).split([1, 3, 3], -1)
        sizes = torch.cat([_sizes(places).expand(-1, -1, 2) + 0.1, torch.ones_like(places[..., 2:])], -1)
        reach = sizes[:, :, None] / 2
        parts = [weight + share[..., None, None], places[:, :, None] + mean * reach, spread + reach.log()]
        return tokens, torch.cat(parts, -1).flatten(1, 2), (share.exp() * done).sum(-1)


class NextCode(nn.Module):
    """A mixture for the code of a stroke at `target`, (batch, 3), from what `Relations` took and its tokens."""

    def __init__(self, width: int = 96, wide: int = 192) -> None:
        super().__init__()
        self.embed, self.mix = nn.Linear(2 * OUTLINE + 1, width), _Residual(width, 2 * width)
        self.say, self.target = nn.Linear(width, 2), nn.Linear(3, wide)
        self.layers = nn.Sequential(_Residual(wide, wide), nn.LayerNorm(wide))
        self.code = MixtureHead(wide, 16, CODE, least_deviation=0.05)

    def forward(self, strokes: Tensor, places: Tensor, absent: Tensor, tokens: Tensor, target: Tensor) -> Tensor:
        seen = (_outlines(strokes, places) - target[:, None, None, :2]) / (_sizes(target)[:, None, None] + 0.05)
        relative = torch.cat([2 * seen.flatten(2).tanh(), 4 * (places[..., 2:] - target[:, None, 2:])], -1)
        tokens = self.mix(tokens + self.embed(relative))
        shares = (self.say(tokens).float() + absent[..., None]).softmax(1)
        pooled = (shares[..., None] * tokens[:, :, None]).sum(1).flatten(1)
        return self.code(self.layers(pooled + self.target(3 * target)))


def _sizes(places: Tensor) -> Tensor:
    return (4 * places[..., 2:]).exp()


def _outlines(strokes: Tensor, places: Tensor) -> Tensor:
    return strokes[..., CODE:-1].unflatten(-1, (OUTLINE, 2)) * _sizes(places)[..., None] + places[:, :, None, :2]
