"""The mixture-density head that the ink models share.

A mixture is one tensor, (..., components, 1 + 2 * size): each component's log weight, mean and log deviation.
A correlated one, in the plane, has the correlation as a sixth number. `planar` draws from either without torch.
"""

import math

import torch
from torch import Tensor, nn

_MOST_CORRELATION = 0.98


class MixtureHead(nn.Module):
    """Maps (..., features) to a mixture of Gaussians over `size` numbers, none narrower than `least_deviation`."""

    def __init__(
        self, features: int, components: int, size: int = 2, correlated: bool = False, least_deviation: float = 1e-3
    ) -> None:
        super().__init__()
        assert size == 2 or not correlated
        self._components, self._size, self._floor = components, size, math.log(least_deviation)
        self.linear = nn.Linear(features, components * (1 + 2 * size + correlated))

    def forward(self, features: Tensor) -> Tensor:
        # Means rounded to bfloat16 would be coarser than the deviations.
        with torch.autocast(features.device.type, enabled=False):
            raw = self.linear(features.float()).unflatten(-1, (self._components, -1))
        weight, mean, spread, correlation = _parts(raw)
        log_deviation = self._floor + nn.functional.softplus(spread - self._floor)
        parts = [weight.log_softmax(-2), mean, log_deviation]
        return torch.cat([*parts, _MOST_CORRELATION * correlation.tanh()] if correlation.shape[-1] else parts, -1)


def mixture_loss(mixture: Tensor, target: Tensor) -> Tensor:
    """The negative log-likelihood of each `target`, (..., size) -> (...)."""
    log_weight, mean, log_deviation, correlation = _parts(mixture)
    error = (target.unsqueeze(-2) - mean) * (-log_deviation).exp()
    squares, log_area = error.square().sum(-1), log_deviation.sum(-1)
    if correlation.shape[-1]:
        rest = 1 - correlation[..., 0].square()
        squares = (squares - 2 * correlation[..., 0] * error[..., 0] * error[..., 1]) / rest
        log_area = log_area + rest.log() / 2
    return mean.shape[-1] * math.log(2 * math.pi) / 2 - (log_weight[..., 0] - squares / 2 - log_area).logsumexp(-1)


def _parts(mixture: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    size = (mixture.shape[-1] - 1) // 2
    ends = (1, 1 + size, 1 + 2 * size)
    return mixture[..., :1], mixture[..., 1 : ends[1]], mixture[..., ends[1] : ends[2]], mixture[..., ends[2] :]
