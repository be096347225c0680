"""Examples of part of a drawing and the stroke that came next, and the loss of CoSE's relational model on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ...models.ink.cose_networks import NextCode, Relations
from ...models.ink.curves import CODE, MOST_CONTEXT, OUTLINE, POINTS, frame_of, split_curves, to_places
from ...models.ink.mixture import mixture_loss
from ...models.ink.planar import Drawing, resampled
from ..loop import training_device
from .stroke_codes import StrokeCoder

_BATCH, _SHUFFLED = 384, 0.12


@dataclass(frozen=True, slots=True)
class Batch:
    """Indices into the strokes of `Examples`."""

    context: np.ndarray  # (batch, strokes), oldest first; padded with the newest
    counts: np.ndarray  # (batch,) strokes before the padding
    target: np.ndarray  # (batch,)
    done: np.ndarray  # (batch,) true where the context is the whole drawing, and `target` means nothing


class Examples:
    """Each drawing is kept as many times as `copies` says: turned, stretched and sometimes mirrored anew."""

    def __init__(self, drawings: Sequence[Drawing], copies: Sequence[int], random: np.random.Generator) -> None:
        self._random = random
        varied = []
        for drawing, count in zip(drawings, copies, strict=True):
            curves = np.stack([resampled(stroke, POINTS) for stroke in drawing[: MOST_CONTEXT + 2]])
            warps = np.eye(2) + random.normal(0, [[0.1, 0.03], [0.03, 0.1]], (count, 2, 2))
            warps[1::3, :, 0] *= -1
            varied += list(((curves - curves[0, 0]) @ warps[:, None]).astype(np.float32))
        self.shapes, self.boxes = split_curves(np.concatenate(varied))
        self._lengths = np.array([len(curves) for curves in varied])
        self._starts = np.cumsum(self._lengths) - self._lengths
        # A drawing of many strokes is mostly hatching, and would outweigh the rest.
        self._lots = np.repeat(np.arange(len(varied)), np.minimum(self._lengths, 8))

    def batches(self, size: int) -> Iterator[Batch]:
        """`size` examples in all, in three groups by length so that little is padding."""
        random = self._random
        chosen = random.choice(self._lots, size)
        counts = random.integers(np.minimum(self._lengths[chosen], MOST_CONTEXT)) + 1
        for rows in np.split(counts.argsort(), [size // 2, size * 5 // 6]):
            lengths, count = self._lengths[chosen[rows], None], counts[rows, None]
            rank = np.arange(MOST_CONTEXT + 2)
            disorder = random.normal(0, 3, (len(rows), len(rank))) * (random.random((len(rows), 1)) < _SHUFFLED)
            order = np.where(rank < lengths, rank + disorder, np.inf).argsort() + self._starts[chosen[rows], None]
            context = np.take_along_axis(order, np.minimum(rank[: count.max()], count - 1), 1)
            target = np.take_along_axis(order, np.minimum(count, lengths - 1), 1)
            yield Batch(context, count[:, 0], target[:, 0], (count == lengths)[:, 0])


class NextStroke(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.relations, self.next_code = Relations(), NextCode()


def prediction(model: NextStroke, coder: StrokeCoder, examples: Examples) -> Callable[[float], Tensor]:
    """The coder is frozen: no gradient runs from the relational model into it."""
    described = []
    for shapes in torch.from_numpy(examples.shapes).split(2048):
        codes = coder.encoder(shapes)
        described.append(torch.cat([codes, coder.decoder(codes, torch.linspace(0, 1, OUTLINE)).flatten(1)], 1))
    features = torch.cat(described).numpy()

    def loss_on(batch: Batch) -> Tensor:
        boxes = examples.boxes[batch.context]
        frame, age = frame_of(boxes), np.arange(boxes.shape[1]) - batch.counts[:, None] + 1
        arrays = (
            np.dstack([features[batch.context], age == 0]),
            to_places(boxes, frame),
            -1e4 * (age > 0),
            to_places(examples.boxes[batch.target], frame[:, 0]).clip(-4, 4),
            features[batch.target, :CODE],
            batch.done,
        )
        strokes, places, absent, place, code, done = (
            torch.as_tensor(each, dtype=torch.float32, device=training_device()) for each in arrays
        )
        strokes[..., :CODE] += 0.15 * torch.randn_like(strokes[..., :CODE])
        tokens, where, stop = model.relations(strokes, places, absent)
        what = model.next_code(strokes, places, absent, tokens, place + 0.01 * torch.randn_like(place))
        drawn = mixture_loss(where, place) + 0.5 * mixture_loss(what, code + 0.05 * torch.randn_like(code))
        return ((1 - done) * drawn).sum() + nn.functional.binary_cross_entropy_with_logits(stop, done, reduction="sum")

    return lambda share: torch.stack([loss_on(batch) for batch in examples.batches(_BATCH)]).sum() / _BATCH
