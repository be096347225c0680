"""`visavis train cose`: the stroke autoencoder, then the next-stroke model, on doodles and synthetic flowcharts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ...models.ink.cose import CODE, MOST_CONTEXT, OUTLINE, POINTS, chamfer, frame_of, split, split_curves, to_places
from ...models.ink.cose_networks import CurveDecoder, NextCode, Relations, StrokeEncoder
from ...models.ink.mixture import mixture_loss
from ...models.ink.planar import Drawing, bounds, resampled
from ...scene.ink.datasets import InkSet, collect, find_set, load_set
from ...scene.progress import Progress
from ..common.loop import Loss, Recipe, training_device
from ..common.onnx_export import Free, export_graph

_TURN = np.linspace(0, 2 * np.pi, POINTS)
_IDEAL = {
    "box": np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]) / 2,
    "circle": np.stack([np.cos(_TURN), np.sin(_TURN)], 1) / 2,
    "diamond": np.array([[0, -1], [1, 0], [0, 1], [-1, 0], [0, -1]]) / 2,
}
_NODES = {"square": "box", "bigcirc": "circle", "circ": "circle", "diamond": "diamond", "lozenge": "diamond"}
_ARROWS = {"rightarrow": 1, "longrightarrow": 1, "leftarrow": -1, "downarrow": 1j, "uparrow": -1j}  # where each points

_Parts = dict[str, list[list[np.ndarray]]]  # by kind; here a stroke is a row of complex points
_BATCH, _NOISE, _SHRINK, _SHUFFLED = 384, 0.06, 1.5e-3, 0.12
RECIPE = {"stroke codes": 100.0, "next strokes": 260.0}
_COPIES, _OWN_COPIES, _DIAGRAMS, VALIDATION = 6, 50_000, 12_000, 20
# Quick, Draw! has 345 subjects, few of which anyone draws on a board. These count five times.
_COMMON = {"face", "smiley face", "house", "sun", "cat", "flower", "car", "tree", "envelope", "clock", "snowman"}


def compose_diagrams(symbols: InkSet, count: int, random: np.random.Generator) -> list[Drawing]:
    parts = _parts(symbols)
    return [[np.stack([each.real, each.imag], 1) for each in _diagram(parts, random)] for _ in range(count)]


def _parts(symbols: InkSet) -> _Parts:
    """Detexify's shapes, scaled to a unit square, and arrows from 0 to 1, without those that were mislabelled."""
    parts: _Parts = {kind: [] for kind in (*_IDEAL, "arrow")}
    for drawing, label in zip(symbols.drawings, symbols.labels, strict=True):
        name, (low, high) = label.partition(":")[2], bounds(drawing)
        if (high == low).any() or len(drawing) > 3:
            continue
        centred = [resampled(stroke, 2 * POINTS) - (low + high) / 2 for stroke in drawing]
        if kind := _NODES.get(name):
            node = [stroke / (high - low) for stroke in centred]
            if len(node) < 3 and chamfer(np.concatenate(node), resampled(_IDEAL[kind], 2 * POINTS)) < 0.05:
                parts[kind].append([stroke @ [1, 1j] for stroke in node])
        elif name in _ARROWS:
            arrow = [stroke @ [1, 1j] / _ARROWS[name] / (high - low).max() + 0.5 for stroke in centred]
            points = np.concatenate(arrow)
            barbs = points[[points.imag.argmin(), points.imag.argmax()]]
            if barbs.real.min() > 0.55 and 0.1 < np.ptp(points.imag) < 0.7 and abs(arrow[0][0]) < 0.12:
                parts["arrow"].append(arrow)
    return parts


def _diagram(parts: _Parts, random: np.random.Generator) -> list[np.ndarray]:
    # One person draws a diagram, so its arrows, and its nodes of one kind, are drawn alike.
    habits = {kind: each[random.integers(len(each))] for kind, each in parts.items()}
    size = complex(random.uniform(1, 2.2), 1)
    gap, head = random.uniform(0.6, 1.6), random.uniform(0.2, 0.4)
    usual = random.choice(["box", "circle"], p=[0.75, 0.25])
    cells, kinds, links = [0j], [random.choice([usual, "circle"], p=[0.8, 0.2])], []
    heading = random.choice([1, 1j])
    count = random.choice([2, 3, 4, 5, 6], p=[0.05, 0.25, 0.35, 0.25, 0.1])
    while len(cells) < count or kinds[-1] == "diamond":
        source = len(cells) - 1
        if kinds[source] != "diamond" and source and random.random() < 0.12:
            heading = 1j / heading
        for way in (1j / heading, heading) if kinds[source] == "diamond" else (heading,):
            if cells[source] + way not in cells:
                links.append((source, len(cells), way))
                cells.append(cells[source] + way)
                kinds.append("diamond" if way == heading and len(cells) < count and random.random() < 0.2 else usual)
    pitch = size + gap * (1 + 1j)
    centres = [_scaled(np.array(cell), pitch) + complex(*random.normal(0, 0.05, 2)) for cell in cells]
    sizes = [_scaled(np.array(size), complex(*random.normal(1, 0.06, 2))) for _ in cells]
    nodes = [
        [_scaled(stroke, extent) * np.exp(1j * tilt) + centre for stroke in habits[kind]]
        for kind, centre, extent, tilt in zip(kinds, centres, sizes, random.normal(0, 0.02, len(cells)), strict=True)
    ]
    arrows = []
    for source, target, way in links:
        tail = centres[source] + way * ((sizes[source] / way).real / 2 + random.uniform(0, 0.1))
        tip = centres[target] - way * ((sizes[target] / way).real / 2 + random.uniform(0, 0.1))
        arrows.append(_arrow(habits["arrow"], complex(tail), complex(tip), head))
    in_turn = [nodes[0], *(part for pair in zip(arrows, nodes[1:], strict=True) for part in pair)]
    node_first = [nodes[0], *(part for pair in zip(nodes[1:], arrows, strict=True) for part in pair)]
    order = (in_turn, node_first, nodes + arrows)[random.choice(3, p=[0.7, 0.15, 0.15])]
    return [stroke for part in order for stroke in part]


def _scaled(points: np.ndarray, by: complex | np.ndarray) -> np.ndarray:
    return points.real * by.real + 1j * points.imag * by.imag


def _arrow(strokes: list[np.ndarray], tail: complex, tip: complex, head: float) -> list[np.ndarray]:
    """An arrow's `strokes` stretched from `tail` to `tip`, with the arrowhead kept `head` wide."""
    length = abs(tip - tail)
    scale = min(head / np.ptp(np.concatenate(strokes).imag), 1.6 * length)
    along = [np.interp(stroke.real, [0, 0.5, 1], [0, length - scale / 2, length]) for stroke in strokes]
    return [tail + (x + 1j * scale * each.imag) * (tip - tail) / length for x, each in zip(along, strokes, strict=True)]


def reconstruction_loss(encoder: nn.Module, decoder: nn.Module, drawings: list[Drawing], copies: list[int]) -> Loss:
    """The autoencoder's loss on random batches of the drawings' strokes. A drawing counts as often as `copies` says."""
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
    """Stroke `shapes` randomly turned, stretched and mirrored, then scaled to one unit across again."""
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
    """A batch of next-stroke examples, as indices into the strokes of `StrokeExamples`."""

    context: np.ndarray  # (batch, strokes), oldest first; padded with the newest
    counts: np.ndarray  # (batch,) strokes before the padding
    target: np.ndarray  # (batch,)
    done: np.ndarray  # (batch,) true where the context is the whole drawing, and `target` means nothing


class StrokeExamples:
    """Training data for the next-stroke model: `copies` of each drawing, each randomly distorted or mirrored."""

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


def next_stroke_loss(relations: Relations, next_code: NextCode, coder: nn.ModuleList, examples: StrokeExamples) -> Loss:
    """The likelihood of each next stroke's place and code. The `coder`, an encoder and a decoder, stays frozen."""
    encoder, decoder = coder
    described = []
    for shapes in torch.from_numpy(examples.shapes).split(2048):
        codes = encoder(shapes)
        described.append(torch.cat([codes, decoder(codes, torch.linspace(0, 1, OUTLINE)).flatten(1)], 1))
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
        tokens, where, stop = relations(strokes, places, absent)
        what = next_code(strokes, places, absent, tokens, place + 0.01 * torch.randn_like(place))
        drawn = mixture_loss(where, place) + 0.5 * mixture_loss(what, code + 0.05 * torch.randn_like(code))
        return ((1 - done) * drawn).sum() + nn.functional.binary_cross_entropy_with_logits(stop, done, reduction="sum")

    return lambda share: torch.stack([loss_on(batch) for batch in examples.batches(_BATCH)]).sum() / _BATCH


def train_cose(data: Path, out: Path, seconds: float | None, report: Progress) -> None:
    """Train CoSE into `out`. `data` holds the Quick, Draw! and Detexify sets, or else the user's own ink files."""
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    drawings, copies = training_drawings(data, random)
    recipe, coder = Recipe(RECIPE, out, seconds, report), nn.ModuleList([StrokeEncoder(), CurveDecoder()])
    (encoder, decoder), relations, next_code = coder, Relations(), NextCode()
    recipe.train("stroke codes", coder, reconstruction_loss(encoder, decoder, drawings, copies))
    loss_at = next_stroke_loss(relations, next_code, coder, StrokeExamples(drawings, copies, random))
    recipe.train("next strokes", nn.ModuleList([relations, next_code]), loss_at)

    batch, strokes = Free(3), Free(7)
    export_graph(encoder, {"shapes": (batch, POINTS, 2)}, ["codes"], out / "ink_cose_encoder.onnx")
    export_graph(decoder, {"codes": (batch, CODE), "times": (Free(5),)}, ["shapes"], out / "ink_cose_decoder.onnx")
    context: dict = {"strokes": (batch, strokes, CODE + 2 * OUTLINE + 1), "places": (batch, strokes, 3)}
    context["absent"] = (batch, strokes)
    export_graph(relations, context, ["tokens", "place", "done"], out / "ink_cose_place.onnx")
    asked = context | {"tokens": (batch, strokes, relations.embed.out_features), "target": (batch, 3)}
    export_graph(next_code, asked, ["code"], out / "ink_cose_code.onnx")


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
