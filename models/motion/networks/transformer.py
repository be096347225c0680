"""The spatio-temporal transformer of Aksan, Kaufmann, Cao and Hilliges, 3DV 2021, made to stream."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from .layers import FeedForward, JointLinear, full_precision
from .poses import COUNT, constant


class SpatioTemporal(nn.Module):
    """Attention looks back over a fixed window, and knows a frame by its age, not by its place in the sequence.

    Keys and values so stay valid as the window slides. The state caches them, and a frame costs the same at any time.
    """

    def __init__(self, inputs: int, size: int = 32, blocks: int = 2, heads: int = 2, window: int = 32) -> None:
        super().__init__()
        self._cache_shape = (blocks, COUNT, window - 1, 2 * size)
        self.width, self.state_size = COUNT * size, 1 + torch.Size(self._cache_shape).numel()
        self.embed = JointLinear(COUNT, inputs // COUNT, size)
        self.blocks = nn.ModuleList(_Block(size, heads) for _ in range(blocks))
        self.fading = constant(torch.logspace(-0.5, -1.5, heads)[:, None, None])
        self.after = nn.LayerNorm(self.width)

    def forward(self, features: Tensor, state: Tensor, wanted: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """As `Recurrent.forward`, for `features` of (B, T, inputs // 19, 19)."""
        bodies, frames = features.shape[:2]
        kept = self._cache_shape[2]
        seen, caches = state[:, :1], state[:, 1:].unflatten(1, self._cache_shape).permute(1, 2, 0, 3, 4)
        when = torch.arange(-kept, frames, device=state.device)
        ages = when[kept:, None] - when  # (T, kept + T)
        hidden = (ages < 0) | (ages > kept) | (when < -seen[:, :, None])
        bias = torch.where(hidden[:, None], -1e4, -self.fading * ages).repeat(COUNT, 1, 1, 1)
        tokens = self.embed(features.flatten(0, 1).permute(2, 0, 1)).unflatten(1, (bodies, frames))
        fresh = []
        for block, cache in zip(self.blocks, caches.unbind(), strict=True):
            tokens, cache = block(tokens, cache, bias, wanted if block is self.blocks[-1] else slice(None))
            fresh.append(cache.transpose(0, 1).flatten(1))
        context = self.after(tokens.permute(1, 2, 0, 3).flatten(2))
        return context, torch.cat([(seen + frames).clamp(max=kept), *fresh], 1)


class _Block(nn.Module):
    """Attention over time within each joint, beside attention across the joints within each frame."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self._heads = heads
        self.before = nn.LayerNorm(size)
        self.queries = JointLinear(COUNT, size, 2 * size)
        # Keys and values: over time each joint has its own, while joints are compared by shared ones.
        self.own, self.shared = JointLinear(COUNT, size, 2 * size), nn.Linear(size, 2 * size)
        self.merge = JointLinear(COUNT, 2 * size, size)
        self.feed_forward = FeedForward(size, 2 * size)

    def forward(self, tokens: Tensor, cache: Tensor, bias: Tensor, wanted: slice) -> tuple[Tensor, Tensor]:
        """`tokens` is (19, B, T, size), `cache` (19, B, kept, 2 * size) and `bias` (19 * B, heads, T, kept + T)."""
        normal = self.before(tokens)
        pairs = self.own(normal.flatten(1, 2)).unflatten(1, tokens.shape[1:3])
        pairs = torch.cat([cache.to(pairs.dtype), pairs], 2)
        tokens, normal = tokens[:, :, wanted], normal[:, :, wanted].flatten(1, 2)
        in_time, in_space = self.queries(normal).chunk(2, -1)
        temporal = self._attend(in_time.reshape(tokens.flatten(0, 1).shape), pairs.flatten(0, 1), bias[:, :, wanted])
        spatial = self._attend(in_space.transpose(0, 1), self.shared(normal).transpose(0, 1))
        merged = self.merge(torch.cat([temporal.reshape(normal.shape), spatial.transpose(0, 1)], -1))
        return self.feed_forward(tokens + merged.view(tokens.shape)), pairs[:, :, -cache.shape[2] :]

    def _attend(self, queries: Tensor, pairs: Tensor, bias: Tensor | None = None) -> Tensor:
        # On a CPU, attention this small is faster in float32.
        with full_precision(queries):
            parts = (queries, *pairs.chunk(2, -1))
            queries, keys, values = (each.float().unflatten(-1, (self._heads, -1)).transpose(1, 2) for each in parts)
            return scaled_dot_product_attention(queries, keys, values, bias).transpose(1, 2).flatten(2)
