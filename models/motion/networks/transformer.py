"""The spatio-temporal transformer of Aksan, Kaufmann, Cao and Hilliges, 3DV 2021, made to stream."""

import torch
from torch import Tensor, nn

from .layers import FeedForward, JointLinear
from .poses import COUNT


class SpatioTemporal(nn.Module):
    """Attention looks back over a fixed window, and knows a frame by its age, not by its place in the sequence.

    Keys and values so stay valid as the window slides. The state caches them, and a frame costs the same at any time.
    """

    def __init__(self, inputs: int, size: int = 32, blocks: int = 2, heads: int = 2, window: int = 32) -> None:
        super().__init__()
        self._cache_shape = (blocks, COUNT, window - 1, 2 * size)
        self.width, self.state_size = COUNT * size, 1 + torch.Size(self._cache_shape).numel()
        self.embed = JointLinear(COUNT, inputs // COUNT, size)
        self.blocks = nn.ModuleList(_Block(size, heads, window) for _ in range(blocks))
        self.after = nn.LayerNorm(self.width)

    def forward(self, features: Tensor, state: Tensor, wanted: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """As `Recurrent.forward`, for `features` of (B, T, inputs // 19, 19)."""
        bodies, frames = features.shape[:2]
        kept = self._cache_shape[2]
        seen, caches = state[:, :1], state[:, 1:].unflatten(1, self._cache_shape).permute(1, 2, 0, 3, 4)
        when = torch.arange(-kept, frames, device=state.device)
        ages = when[kept:, None] - when  # (T, kept + T)
        hidden = (ages < 0) | (ages > kept) | (when < -seen[:, :, None])
        tokens = self.embed(features.flatten(0, 1).permute(2, 0, 1)).unflatten(1, (bodies, frames))
        fresh = []
        for block, cache in zip(self.blocks, caches.unbind(), strict=True):
            tokens, cache = block(tokens, cache, ages.clamp(0, kept), hidden)
            fresh.append(cache.transpose(0, 1).flatten(1))
        context = self.after(tokens[:, :, wanted].permute(1, 2, 0, 3).flatten(2))
        return context, torch.cat([(seen + frames).clamp(max=kept), *fresh], 1)


class _Block(nn.Module):
    """Attention over time within each joint, beside attention across the joints within each frame."""

    def __init__(self, size: int, heads: int, window: int) -> None:
        super().__init__()
        self._heads, self._size = heads, size
        self.before = nn.LayerNorm(size)
        self.own = JointLinear(COUNT, size, 4 * size)  # both queries, and time's keys and values
        self.shared = nn.Linear(size, 2 * size)  # the keys and values by which joints are compared
        self.by_age = nn.Parameter(-torch.logspace(-0.7, -1.7, heads)[:, None] * torch.arange(window))
        self.merge = JointLinear(COUNT, 2 * size, size)
        self.feed_forward = FeedForward(size, 2 * size)

    def forward(self, tokens: Tensor, cache: Tensor, ages: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """`tokens` is (19, B, T, size), and `cache` (19, B, window - 1, 2 * size)."""
        normal, size, shape = self.before(tokens), self._size, tokens.shape[1:3]
        in_time, in_space, pairs = self.own(normal.flatten(1, 2)).split([size, size, 2 * size], -1)
        pairs = torch.cat([cache.to(pairs.dtype), pairs.unflatten(1, shape)], 2)
        bias = torch.where(hidden[:, None], -1e4, self.by_age[:, ages])
        temporal = self._attend(in_time.unflatten(1, shape), pairs, bias).flatten(1, 2)
        spatial = self._attend(in_space.transpose(0, 1), self.shared(normal).flatten(1, 2).transpose(0, 1))
        tokens = tokens + self.merge(torch.cat([temporal, spatial.transpose(0, 1)], -1)).unflatten(1, shape)
        return self.feed_forward(tokens), pairs[:, :, -cache.shape[2] :]

    def _attend(self, queries: Tensor, pairs: Tensor, bias: Tensor | None = None) -> Tensor:
        parts = (each.unflatten(-1, (self._heads, -1)).transpose(-2, -3) for each in (queries, *pairs.chunk(2, -1)))
        queries, keys, values = parts
        scores = (queries * queries.shape[-1] ** -0.5) @ keys.mT
        scores = scores if bias is None else scores + bias.to(scores.dtype)
        return (scores.softmax(-1) @ values).transpose(-2, -3).flatten(-2)
