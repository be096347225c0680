"""The two backbones, which differ in how they remember: an LSTM, or the spatio-temporal transformer."""

import torch
from torch import Tensor, nn

from .layers import FeedForward, JointLinear


class Backbone(nn.Module):
    """Residual blocks that see a step's features beside what is remembered of the steps before it."""

    def __init__(self, model: str, inputs: int, tokens: int, width: int, lstm: int, size: int, window: int) -> None:
        """Each of `tokens`, a joint or a sensor, has `inputs` features.

        `lstm` is the RNN's width. The transformer's tokens have `size` numbers, and it sees `window` steps.
        """
        super().__init__()
        self.embed, self.before = nn.Linear(inputs * tokens, width), nn.Sequential(nn.LayerNorm(width), nn.SiLU())
        self.memory = Recurrent(width, lstm) if model == "rnn" else SpatioTemporal(inputs, tokens, width, size, window)
        self.width, self.state_size, self.recall = width, self.memory.state_size, nn.Linear(self.memory.width, width)
        self.blocks = nn.Sequential(*(FeedForward(width, 3 * width // 2) for _ in range(2)), nn.LayerNorm(width))

    def forward(self, features: Tensor, state: Tensor, given: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
        """The context, (B, T, width), at each step of `features`, (B, T, inputs, tokens), and the state after them.

        A state is (B, state_size), and zero at the start. `given` is added to each step's embedding.
        """
        embedded = self.embed(features.flatten(2)) + given
        recalled, state = self.memory(self.before(embedded), features, state)
        return self.blocks(embedded + self.recall(recalled)), state


class Recurrent(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width, self.state_size, self.lstm = width, 2 * width, nn.LSTM(inputs, width)

    def forward(self, whole: Tensor, _: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        start = [each.contiguous() for each in state.to(whole.dtype).chunk(2, -1)]
        if whole.shape[1] == 1:  # the exporter fails on a whole LSTM for a batch of one
            end = torch.lstm_cell(whole[:, 0], start, *self.lstm.parameters())
            return end[0][:, None], torch.cat(end, -1)
        recalled, end = self.lstm(whole.transpose(0, 1), (start[0][None], start[1][None]))
        return recalled.transpose(0, 1), torch.cat(end, -1)[0]


class SpatioTemporal(nn.Module):
    """The transformer of Aksan, Kaufmann, Cao and Hilliges, 3DV 2021, made to stream.

    Attention looks back over a fixed window, and knows a step by its age, not by its place in the sequence.
    Its keys so stay valid as the window slides. The state caches them, and a step costs the same at any time.
    """

    def __init__(self, inputs: int, tokens: int, whole: int, size: int, window: int, blocks: int = 2) -> None:
        super().__init__()
        self._cache_shape = (tokens, window - 1, size)
        self._parts = [1, *blocks * [torch.Size(self._cache_shape).numel()]]
        self.width, self.state_size = tokens * size, sum(self._parts)
        self.embed, self.from_whole = JointLinear(tokens, inputs, size), nn.Linear(whole, size)
        self.blocks = nn.ModuleList(_Block(tokens, size) for _ in range(blocks))
        self.by_age = nn.Parameter(-0.04 * torch.arange(window).repeat(tokens, 1))

    def forward(self, whole: Tensor, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        (bodies, steps), kept = features.shape[:2], self._cache_shape[1]
        seen, *caches = state.split(self._parts, 1)
        when = torch.arange(-kept, steps, device=state.device)
        ages = when[kept:, None] - when  # (T, kept + T)
        hidden = (ages < 0) | (ages > kept) | (when < -seen[:, :, None])
        bias = torch.where(hidden, -1e4, 4 * self.by_age[:, None, ages.clamp(0, kept)])
        tokens = self.embed(features.flatten(0, 1).permute(2, 0, 1)) + self.from_whole(whole.flatten(0, 1))
        fresh = [(seen + steps).clamp(max=kept)]
        for block, cache in zip(self.blocks, caches, strict=True):
            tokens, cache = block(tokens, cache.unflatten(1, self._cache_shape).transpose(0, 1), bias)
            fresh.append(cache.transpose(0, 1).flatten(1))
        return tokens.transpose(0, 1).reshape(bodies, steps, -1), torch.cat(fresh, 1)


class _Block(nn.Module):
    """Attention over time within each token, beside attention across the tokens within each step.

    Each has one head, so the projections for keys and values fold into each token's own for queries and for output.
    """

    def __init__(self, tokens: int, size: int) -> None:
        super().__init__()
        self.before, self.queries = nn.LayerNorm(size), JointLinear(tokens, size, 2 * size)
        self.merge, self.feed_forward = JointLinear(tokens, 2 * size, size), FeedForward(size, size)
        self.identity = nn.Parameter(torch.randn(tokens, 1, size) * 0.5)

    def forward(self, tokens: Tensor, cache: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """`tokens` is (N, B * T, size), `cache` (N, B, kept, size) and `bias` (N, B, T, kept + T)."""
        normal, by_body = self.before(tokens).to(tokens.dtype), (cache.shape[1], bias.shape[2])
        in_time, in_space = (self.queries(normal) * tokens.shape[-1] ** -0.5).chunk(2, -1)
        past = torch.cat([cache.to(normal.dtype), normal.unflatten(1, by_body)], 2)
        temporal = _attend(in_time.unflatten(1, by_body), past, bias).flatten(1, 2)
        spatial = _attend(in_space.transpose(0, 1), (normal + self.identity.to(normal.dtype)).transpose(0, 1))
        merged = self.merge(torch.cat([temporal, spatial.transpose(0, 1)], -1))
        return self.feed_forward(tokens + merged), past[:, :, -cache.shape[2] :]


def _attend(queries: Tensor, keys: Tensor, bias: Tensor | float = 0.0) -> Tensor:
    """On a CPU, attention this small takes a fraction of the time of torch's fused kind."""
    keys = keys.contiguous()
    return ((keys @ queries.mT).mT.float() + bias).softmax(-1) @ keys
