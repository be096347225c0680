"""Sketch-RNN's networks. Clouds are (batch, PIECES, 5) and rows are (batch, rows, 5), as `sketch` makes them."""

import math

import torch
from torch import Tensor, nn

from .mixture import MixtureHead
from .sketch import DUCTUS, FORM, LATENT, LAYERS, WIDTH

_CELLS, _REACH = 16, 1.12


class _Convolution(nn.Module):
    """3 x 3, normalised and rectified. Its weights are held as a matrix, which Muon can train."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self._stride = stride
        self.weight = nn.Parameter(torch.randn(outputs, 9 * inputs) / math.sqrt(9 * inputs))
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        kernels = self.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        return self.norm(nn.functional.conv2d(maps, kernels, stride=self._stride, padding=1)).relu()


class CloudEncoder(nn.Module):
    """A CNN over a cloud, which it lays out as five maps of the pen's slope or, with `picture`, as plain pixels."""

    def __init__(self, outputs: int = FORM, picture: bool = False) -> None:
        super().__init__()
        self._picture = picture
        widths = [(4 if picture else 5, 32, 1), (32, 64, 2), (64, 64, 1), (64, 96, 2), (96, 96, 1)]
        self.layers = nn.Sequential(*(_Convolution(*each) for each in widths))
        self.out = nn.Linear(96 * (_CELLS // 4) ** 2, outputs)

    def forward(self, clouds: Tensor) -> Tensor:
        start, end, ink = clouds.split([2, 2, 1], -1)
        middle = (start + end) / 2
        if self._picture:
            maps = nn.functional.pixel_unshuffle(_spread(middle, ink, 2 * _CELLS), 2)
        else:
            dx, dy = (end - start).unbind(-1)
            # Cosine and sine of twice the angle, which are the same whichever way the pen went.
            slope = torch.stack([dx * dx - dy * dy, 2 * dx * dy], -1) / (dx * dx + dy * dy + 1e-6)[..., None]
            maps = _spread(middle, torch.cat([ink * slope.relu(), ink * (-slope).relu(), ink], -1), _CELLS)
        maps = self.layers(maps.contiguous(memory_format=torch.channels_last))
        return self.out(maps.permute(0, 2, 3, 1).flatten(1)).float()


def _spread(points: Tensor, amounts: Tensor, cells: int) -> Tensor:
    """Splat `amounts`, (batch, points, maps), at `points`, (batch, points, 2), onto (batch, maps, cells, cells).

    The grid spans `_REACH` each way. A cell holds the tanh of its amount per unit of length, so it saturates at 1.
    """
    step = 2 * _REACH / cells
    centres = torch.arange(cells, device=points.device) + 0.5 - cells / 2
    across, down = (1 - (points.mT[:, :, None] / step - centres[:, None]).abs() / 1.3).relu().unbind(1)
    rows = (amounts.mT[:, :, None] / step * down[:, None]).flatten(1, 2)
    return (rows @ across.mT).tanh().unflatten(1, (-1, cells))


def standardised(form: Tensor) -> Tensor:
    """The form code at a fixed length, so each number has about unit variance. Its loss fixes only its direction."""
    return nn.functional.normalize(form, dim=-1) * math.sqrt(FORM)


class RowEncoder(nn.Module):
    """A bidirectional LSTM over the rows. Given the form, it infers the stroke-order code's mean and log deviation."""

    def __init__(self, width: int = 80) -> None:
        super().__init__()
        self.onward, self.backward = nn.LSTM(7, width, batch_first=True), nn.LSTM(7, width, batch_first=True)
        self.out = nn.Sequential(nn.Linear(4 * width + FORM, 192), nn.SiLU(), nn.Linear(192, 2 * DUCTUS))

    def forward(self, rows: Tensor, form: Tensor) -> tuple[Tensor, Tensor]:
        steps, drawn = 2 * torch.cat([rows, rows[..., :2].cumsum(1)], -1), 1 - rows[..., 4:]
        count, rank = drawn.sum(1, keepdim=True), torch.arange(rows.shape[1], device=rows.device)[:, None]
        reverse = (count - 1 - rank).clamp(min=0).long().expand(-1, -1, 7)
        read = torch.cat([self.onward(steps)[0], self.backward(steps.gather(1, reverse))[0]], -1)
        summary = [(read * (rank == count - 1)).sum(1), (read * drawn / count).sum(1)]
        mean, log_deviation = self.out(torch.cat([3 * torch.cat(summary, -1), form / 2], -1)).float().chunk(2, -1)
        return mean, log_deviation - 1.5


class RowDecoder(nn.Module):
    """From each row and the pen's position after it, a mixture for the next offset and odds for the pen's state.

    `state` is (2, LAYERS, batch, WIDTH). It starts from the latent wherever `fresh`, a scalar, is 1.
    """

    def __init__(self) -> None:
        super().__init__()
        self.start, self.hint = nn.Linear(LATENT, LAYERS * WIDTH), nn.Linear(LATENT, 64)
        self.embed = nn.Sequential(nn.Linear(7, 32), nn.SiLU())
        self.cells = nn.LSTM(96, WIDTH, LAYERS, batch_first=True)
        self.offset = MixtureHead(WIDTH, 10, correlated=True, least_deviation=0.03)
        self.pen = nn.Linear(WIDTH, 3)

    def forward(
        self, latent: Tensor, rows: Tensor, positions: Tensor, state: Tensor, fresh: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        start = self.start(latent).unflatten(-1, (LAYERS, WIDTH)).transpose(0, 1).float()
        hint = self.hint(latent)[:, None].expand(-1, rows.shape[1], -1)
        inputs = torch.cat([self.embed(3 * torch.cat([rows, positions], -1)), hint], -1)
        hidden, cell = (state + fresh * torch.stack([start.tanh() / 2, start])).unbind()
        features, (hidden, cell) = self.cells(inputs, (hidden, cell))
        return self.offset(2 * features), self.pen(4 * features).float(), torch.stack([hidden, cell])
