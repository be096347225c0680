"""The prediction network, which gives the whole next second from each frame, and its transformer backbone."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from ..conventions import HISTORY, KNOTS
from . import layers
from .poses import COUNT, FREE, Kinematics, constant, free_part, from_heading, hips_heading, lengths, to_heading

_STILL = 1e-3  # in radians or metres over HISTORY frames: less than a sensor's noise
_HABIT_FRAMES = 60
_PER_JOINT = 4 * 3 * 3  # the pose, the way to the habitual pose, the velocity and the acceleration; 3 vectors each
_HABIT_SIZE = 3 * 3 * COUNT + 1


class SpatioTemporal(nn.Module):
    """Attention looks back over a fixed window, and knows a frame by its age, not by its place in the sequence.

    Keys and values so stay valid as the window slides. The state caches them, and a frame costs the same at any time.
    """

    def __init__(self, inputs: int, size: int = 32, blocks: int = 2, heads: int = 2, window: int = 32) -> None:
        super().__init__()
        self._cache_shape = (blocks, COUNT, window - 1, 2 * size)
        self.width, self.state_size = COUNT * size, 1 + torch.Size(self._cache_shape).numel()
        self.embed = layers.JointLinear(COUNT, inputs // COUNT, size)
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
        self.queries = layers.JointLinear(COUNT, size, 2 * size)
        # Keys and values: over time each joint has its own, while joints are compared by shared ones.
        self.own, self.shared = layers.JointLinear(COUNT, size, 2 * size), nn.Linear(size, 2 * size)
        self.merge = layers.JointLinear(COUNT, 2 * size, size)
        self.feed_forward = layers.FeedForward(size, 2 * size)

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
        with layers.full_precision(queries):
            parts = (queries, *pairs.chunk(2, -1))
            queries, keys, values = (each.float().unflatten(-1, (self._heads, -1)).transpose(1, 2) for each in parts)
            return scaled_dot_product_attention(queries, keys, values, bias).transpose(1, 2).flatten(2)


class Forecaster(nn.Module):
    """A forecast is the present pose, plus its own rates of change as far as they are trusted, plus a learned part."""

    def __init__(self, backbone: str = "rnn", structured: bool = False) -> None:
        super().__init__()
        self.kinematics, self.standardise = Kinematics(), layers.Standardise(_PER_JOINT, COUNT)
        self.backbone = (SpatioTemporal if backbone == "transformer" else layers.Recurrent)(_PER_JOINT * COUNT)
        self.state_size = _HABIT_SIZE + self.backbone.state_size
        width, head = self.backbone.width, layers.StructuredHead if structured else layers.DenseHead
        self.head = head(width, 6 * len(KNOTS))
        self.travel, self.trust = nn.Linear(width, 3 * len(KNOTS)), nn.Linear(width, (HISTORY + 1) * (FREE + 1))
        leads = torch.tensor(KNOTS, dtype=torch.float32)[:, None]
        # How far the velocity, the acceleration, the jerk and the habit carry a joint by each knot.
        self.carry = nn.Parameter(torch.cat([torch.tensor([1.0, 0.2, 0.0]) * (1 - 0.7**leads), leads / 300], 1))
        self.reach = constant(0.008 * leads.T**0.8)

    def forward(
        self, poses: Tensor, weights: Tensor, state: Tensor, wanted: slice = slice(None)
    ) -> tuple[Tensor, Tensor]:
        """Forecast poses as `free_part` gives them, (3, B, wanted, L, 39), and the next state.

        `poses` is (3, B, HISTORY + T, 58). `weights`, (L, knots), picks the leads: see `knot_weights`.
        """
        with layers.full_precision(poses):
            facing = hips_heading(poses[:, :, HISTORY:])
            axes, joints = poses[..., :FREE], self.kinematics.joints(poses)
            # The hips are the first joint, so their position comes right after the axes, as in a forecast.
            rates = _differences(torch.cat([axes, joints + poses[..., -1:]], -1))
            now = to_heading(torch.cat([axes, joints], -1)[:, :, HISTORY:], facing)
            habit, totals = _running_mean(now, state[:, :_HABIT_SIZE])
            parts = now, 3 * (habit - now), to_heading(rates[0] * 30, facing), to_heading(rates[1] * 90, facing)
            features = torch.stack([part.movedim(0, 2) for part in parts], 2)
            features = self.standardise(features.reshape(*features.shape[:2], _PER_JOINT, COUNT))
        context, state = self.backbone(features, state[:, _HABIT_SIZE:], wanted)
        shape, context = context.shape[:2], context.flatten(0, 1)
        turns = self.head(context).unflatten(2, (3, len(KNOTS), 2)).permute(2, 0, 3, 4, 1).flatten(3)
        travel = self.travel(context).unflatten(1, (3, len(KNOTS), 1)).transpose(0, 1)
        trust = self.trust(context).unflatten(1, (HISTORY + 1, -1)).unflatten(0, shape)
        with layers.full_precision(poses):
            facing = facing[:, :, wanted]
            homeward = from_heading((habit - now)[:, :, wanted, : FREE + 1], facing)
            pulls = torch.stack([*(rate[:, :, wanted, : FREE + 1] for rate in rates), homeward], 3)
            carried = (weights @ self.carry * 3) @ (pulls * (1 + 0.5 * trust.float()))
            learned = (weights * self.reach) @ torch.cat([turns, travel], -1).float()
            change = carried + from_heading(learned.unflatten(1, shape), facing[..., None])
            awake = (lengths(pulls[..., :HISTORY, :]).sum(2, keepdim=True) / _STILL).clamp(max=1)
            start = free_part(poses[:, :, HISTORY:][:, :, wanted, None])
            return torch.addcmul(start, change, awake), torch.cat([totals, state.float()], 1)


def _differences(values: Tensor) -> list[Tensor]:
    """Velocity, acceleration and jerk, per frame, at each frame after the history."""
    rates = []
    for order in range(1, HISTORY + 1):
        values = values[:, :, 1:] - values[:, :, :-1]
        rates.append(values[:, :, HISTORY - order :])
    return rates


def _running_mean(vectors: Tensor, totals: Tensor) -> tuple[Tensor, Tensor]:
    """A decaying running mean of `vectors`, (3, B, T, 57), and the sums and weight to resume it from."""
    rows = vectors.movedim(0, 2).flatten(2)
    sums = layers.fading_sums(torch.cat([rows, torch.ones_like(rows[..., :1])], -1), totals, _HABIT_FRAMES)
    return (sums[..., :-1] / sums[..., -1:]).unflatten(2, (3, -1)).movedim(2, 0), sums[:, -1]
