"""Point-sequence models for CoSE to be measured against: as many weights, the same data and the same CPU time."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from visavis.models.ink.cose import CANDIDATES, CODE, POINTS, frame_of, joined, representatives, split, typical
from visavis.models.ink.mixture import MixtureHead, mixture_loss
from visavis.models.ink.planar import Drawing, resampled
from visavis.training.ink.cose import StrokeBatchIndices, StrokeExamples

_STEPS = 8  # the coder reads and writes four points a step, which trains it four times as far in its time
_KEPT = np.linspace(0, POINTS - 1, 10).round().astype(int)  # the points of each stroke that the predictor reads


class _Reader(nn.Module):
    def __init__(self, width: int = 144) -> None:
        super().__init__()
        self.cells = nn.LSTM(2 * POINTS // _STEPS, width, batch_first=True, bidirectional=True)
        self.code = nn.Sequential(nn.Linear(4 * width, 192), nn.SiLU(), nn.Linear(192, CODE))

    def forward(self, shapes: Tensor) -> Tensor:
        read = self.cells(3 * shapes.reshape(len(shapes), _STEPS, -1))[0]
        return self.code(3 * read[:, [0, -1]].flatten(1)).float()


class _Writer(nn.Module):
    """It is trained running freely, on CoSE's own loss, so it does not drift as one fed the true points would."""

    def __init__(self, width: int = 192) -> None:
        super().__init__()
        self.hint = nn.Sequential(nn.Linear(CODE, 128), nn.SiLU())
        self.steps = nn.Parameter(torch.randn(_STEPS, 128) / 2)
        self.cells, self.points = nn.LSTM(128, width, batch_first=True), nn.Linear(width, 2 * POINTS // _STEPS)

    def forward(self, codes: Tensor, times: Tensor) -> Tensor:
        features = self.cells(self.hint(codes)[:, None] + self.steps)[0]
        with torch.autocast("cpu", enabled=False):
            return self.points(features.float()).reshape(len(codes), len(times), 2)


class SequenceCoder(nn.Module):
    """LSTMs from a stroke's points to eight numbers and back."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = _Reader(), _Writer()

    def reconstructed(self, strokes: Drawing) -> np.ndarray:
        shapes, boxes = split(strokes)
        return joined(self.decoder(self.encoder(torch.from_numpy(shapes)), torch.zeros(POINTS)).numpy(), boxes)


class SequencePredictor(nn.Module):
    """Sketch-RNN's decoder without a latent: it reads a drawing point by point, and carries on."""

    def __init__(self, width: int = 264) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(5 + len(_KEPT), 96), nn.SiLU())
        self.cells = nn.LSTM(96, width, batch_first=True)
        self.offset = MixtureHead(width, 10, correlated=True, least_deviation=0.01)

    def forward(self, points: Tensor, offsets: Tensor, ranks: Tensor, asked: Tensor, state: tuple | None) -> tuple:
        inputs = [3 * points, 6 * offsets, nn.functional.one_hot(ranks % len(_KEPT), len(_KEPT)), asked[..., None]]
        features, state = self.cells(self.embed(torch.cat(inputs, -1)), state)
        return self.offset(2 * features), state

    def read(self, points: Tensor, counts: Tensor) -> tuple[Tensor, tuple, Tensor]:
        """Mixtures for the offset after each point, the state, and which offsets lead into the stroke asked for."""
        ranks = torch.arange(points.shape[1]).expand(len(points), -1)
        asked = ranks + 1 >= counts[:, None] * len(_KEPT)
        return *self(points, points.diff(dim=1, prepend=points[:, :1]), ranks, asked, None), asked

    def loss(self, examples: StrokeExamples) -> Callable[[float], Tensor]:
        def loss_on(batch: StrokeBatchIndices) -> Tensor:
            before = np.arange(batch.context.shape[1] + 1) < batch.counts[:, None]
            order = np.where(before, np.pad(batch.context, ((0, 0), (0, 1))), batch.target[:, None])
            curves = joined(examples.shapes[order][:, :, _KEPT], examples.boxes[order])
            points = _framed(curves, frame_of(examples.boxes[batch.context])).clamp(-4, 4)
            counts = torch.from_numpy(batch.counts)
            mixtures, _, asked = self.read(points[:, :-1], counts)
            # The strokes before the one asked for teach it too.
            drawn = torch.arange(1, points.shape[1]) < (counts + torch.from_numpy(~batch.done))[:, None] * len(_KEPT)
            return (mixture_loss(mixtures, 2 * points.diff(dim=1)) * drawn * (0.3 + 0.7 * asked)).sum()

        return lambda share: torch.stack([loss_on(batch) for batch in examples.batches(64)]).sum() / 1000

    def suggest(self, drawing: Drawing, count: int) -> Drawing:
        """Sampled and ranked as CoSE's are."""
        random, (shapes, boxes) = np.random.default_rng(0), split(drawing)
        frame = frame_of(boxes)
        points = _framed(joined(shapes[:, _KEPT], boxes)[None], frame[None])
        mixtures, state, _ = self.read(points, torch.tensor([len(drawing)]))
        mixtures, state = (
            mixtures[:, -1:].repeat(CANDIDATES, 1, 1, 1),
            [each.repeat(1, CANDIDATES, 1) for each in state],
        )
        path, asked = [points[:, -1:]], torch.ones(CANDIDATES, 1)
        for rank in range(len(_KEPT)):
            offsets = torch.from_numpy(typical(mixtures.numpy(), random)).float() / 2
            path.append(path[-1] + offsets)
            mixtures, state = self(path[-1], offsets, rank * asked.long(), asked, state)
        curves = np.stack([resampled(curve, POINTS) for curve in torch.cat(path[1:], 1).numpy()])
        drawn = _framed(joined(shapes, boxes)[None], frame[None]).numpy()
        return list(joined(curves[representatives(curves, drawn, count)], frame))


def _framed(curves: np.ndarray, frames: np.ndarray) -> Tensor:
    """(batch, strokes, points, 2) and (batch, 1, 3) -> (batch, strokes * points, 2)."""
    return torch.from_numpy((curves.reshape(len(curves), -1, 2) - frames[..., :2]) / frames[..., 2:]).float()
