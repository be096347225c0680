"""Trains CoSE's stroke encoder and curve decoder."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...models.ink.cose_networks import CurveDecoder, StrokeEncoder
from ...models.ink.curves import POINTS, split
from ...models.ink.planar import Drawing
from ..loop import training_device

_BATCH, _NOISE, _SHRINK = 384, 0.06, 1.5e-3


class StrokeCoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = StrokeEncoder(), CurveDecoder()


def reconstruction(model: nn.Module, drawings: Sequence[Drawing], copies: Sequence[int]) -> Callable[[float], Tensor]:
    """The loss of anything with a `StrokeCoder`'s encoder and decoder, on random batches of the drawings' strokes."""
    encoder, decoder = model.get_submodule("encoder"), model.get_submodule("decoder")
    device = training_device()
    shapes = torch.from_numpy(split([stroke for drawing in drawings for stroke in drawing])[0]).to(device)
    lots = torch.arange(len(shapes)).repeat_interleave(torch.tensor(np.repeat(copies, list(map(len, drawings)))))
    times = torch.linspace(0, 1, POINTS, device=device)

    def loss_at(share: float) -> Tensor:
        wanted = _varied(shapes[lots[torch.randint(len(lots), (_BATCH,))]])
        codes = encoder(wanted)
        # Noise, against a pull to zero, keeps the curves of nearby codes alike, which suggestions rely on.
        drawn = decoder(codes + _NOISE * torch.randn_like(codes), times)
        # Matching points in order finds the curve; the Chamfer distance then lets them slide along it.
        in_order = 0.7 - 0.5 * share
        error = in_order * _apart(drawn, wanted) + (1 - in_order) * _chamfer(drawn, wanted)
        return error + _SHRINK * codes.square().mean()

    return loss_at


def _varied(shapes: Tensor) -> Tensor:
    """Turned, stretched and mirrored a little, and one unit across again."""
    count = len(shapes)
    angle = 0.1 * torch.randn(count) + math.pi / 2 * torch.randint(4, (count,)) * (torch.rand(count) < 0.15)
    stretch = (0.15 * torch.randn(count)).exp() * torch.where(torch.rand(count) < 0.15, -1, 1)
    points = torch.view_as_complex(shapes) * torch.polar(torch.ones(count), angle).to(shapes.device)[:, None]
    points = torch.stack([points.real * stretch.to(shapes.device)[:, None], points.imag], 1)
    low, high = points.amin(-1, keepdim=True), points.amax(-1, keepdim=True)
    return ((points - (low + high) / 2) / (high - low).amax(1, keepdim=True).clamp(1e-6)).mT.contiguous()


def _apart(first: Tensor, second: Tensor) -> Tensor:
    return ((first - second).square().sum(-1) + 1e-5).sqrt().mean()


def _chamfer(first: Tensor, second: Tensor) -> Tensor:
    with torch.no_grad(), torch.autocast(first.device.type, enabled=False):
        apart = torch.cdist(first, second)
        there, back = (apart.min(axis).indices[..., None].expand(-1, -1, 2) for axis in (2, 1))
    return (_apart(first, second.gather(1, there)) + _apart(second, first.gather(1, back))) / 2
