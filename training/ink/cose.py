"""`visavis train cose`: the stroke encoder and curve decoder, then the model that predicts the next stroke."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ...models.ink.cose import CODE, MOST_CONTEXT, OUTLINE, POINTS, frame_of, split, split_curves, to_places
from ...models.ink.cose_networks import CurveDecoder, NextCode, Relations, StrokeEncoder
from ...models.ink.mixture import mixture_loss
from ...models.ink.planar import Drawing, resampled
from ...scene.ink.datasets import collect, find_set, load_set
from ...scene.progress import Progress
from ..common.loop import Loss, Recipe, training_device
from ..common.onnx_export import Free, export_graph
from .diagrams import compose_diagrams

_BATCH, _NOISE, _SHRINK, _SHUFFLED = 384, 0.06, 1.5e-3, 0.12

RECIPE = {"stroke codes": 100.0, "next strokes": 260.0}
_COPIES, _OWN_COPIES, _DIAGRAMS, VALIDATION = 6, 50_000, 12_000, 20
# Quick, Draw! has 345 subjects, few of which anyone draws on a board. These count five times.
_COMMON = {"face", "smiley face", "house", "sun", "cat", "flower", "car", "tree", "envelope", "clock", "snowman"}


class StrokeCoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = StrokeEncoder(), CurveDecoder()


def reconstruction(model: nn.Module, drawings: Sequence[Drawing], copies: Sequence[int]) -> Loss:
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


@dataclass(frozen=True, slots=True)
class StrokeBatchIndices:
    """Indices into the strokes of `StrokeExamples`."""

    context: np.ndarray  # (batch, strokes), oldest first; padded with the newest
    counts: np.ndarray  # (batch,) strokes before the padding
    target: np.ndarray  # (batch,)
    done: np.ndarray  # (batch,) true where the context is the whole drawing, and `target` means nothing


class StrokeExamples:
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

    def batches(self, size: int) -> Iterator[StrokeBatchIndices]:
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
            yield StrokeBatchIndices(context, count[:, 0], target[:, 0], (count == lengths)[:, 0])


class NextStroke(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.relations, self.next_code = Relations(), NextCode()


def prediction(model: NextStroke, coder: StrokeCoder, examples: StrokeExamples) -> Loss:
    """The coder is frozen: no gradient runs from the relational model into it."""
    described = []
    for shapes in torch.from_numpy(examples.shapes).split(2048):
        codes = coder.encoder(shapes)
        described.append(torch.cat([codes, coder.decoder(codes, torch.linspace(0, 1, OUTLINE)).flatten(1)], 1))
    features = torch.cat(described).numpy()

    def loss_on(batch: StrokeBatchIndices) -> Tensor:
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


def train_cose(data: Path, out: Path, seconds: float | None, report: Progress) -> None:
    """`data` holds the Quick, Draw! and Detexify sets, or else ink files of the user's own."""
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    drawings, copies = training_drawings(data, random)
    recipe, coder, model = Recipe(RECIPE, out, seconds, report), StrokeCoder(), NextStroke()
    recipe.train("stroke codes", coder, reconstruction(coder, drawings, copies))
    recipe.train("next strokes", model, prediction(model, coder, StrokeExamples(drawings, copies, random)))

    batch, strokes = Free(3), Free(7)
    export_graph(coder.encoder, {"shapes": (batch, POINTS, 2)}, ["codes"], out / "ink_cose_encoder.onnx")
    export_graph(
        coder.decoder, {"codes": (batch, CODE), "times": (Free(5),)}, ["shapes"], out / "ink_cose_decoder.onnx"
    )
    context = {"strokes": (batch, strokes, CODE + 2 * OUTLINE + 1), "places": (batch, strokes, 3)}
    context |= {"absent": (batch, strokes)}
    export_graph(model.relations, context, ["tokens", "place", "done"], out / "ink_cose_place.onnx")
    asked = context | {"tokens": (batch, strokes, model.relations.embed.out_features), "target": (batch, 3)}
    export_graph(model.next_code, asked, ["code"], out / "ink_cose_code.onnx")


def training_drawings(data: Path, random: np.random.Generator) -> tuple[list[Drawing], list[int]]:
    """The drawings, and how many times each counts. Every twentieth of Quick, Draw! is kept back for validation."""
    if not any(data.rglob("quickdraw_raw_train.npz")):
        own = [glyph.strokes for glyph in collect([data])]
        pages = [each[start : start + MOST_CONTEXT] for each in own for start in range(0, len(each), MOST_CONTEXT)]
        return pages, [min(60, 1 + _OWN_COPIES // len(pages))] * len(pages)
    doodles, symbols = (load_set(find_set(data, name)) for name in ("quickdraw_raw_train", "detexify_train"))
    kept = [index for index in np.flatnonzero(doodles.extras["recognized"]) if index % VALIDATION]
    drawings = [doodles.drawings[index] for index in kept] + symbols.drawings
    copies = [_COPIES * (5 if doodles.labels[index] in _COMMON else 1) for index in kept] + [3] * len(symbols.drawings)
    return drawings + compose_diagrams(symbols, _DIAGRAMS, random), copies + [1] * _DIAGRAMS
