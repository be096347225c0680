"""Prints the drawing models' figures in docs/benchmarks.md."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree
from skimage.morphology import skeletonize
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from torch import Tensor, nn
from visavis.models.ink.cose import (
    CANDIDATES,
    CODE,
    MOST_CONTEXT,
    POINTS,
    Cose,
    chamfer,
    frame_of,
    joined,
    representatives,
    split,
    typical,
)
from visavis.models.ink.mixture import MixtureHead, mixture_loss
from visavis.models.ink.planar import Drawing, bounds, resampled, spaced
from visavis.models.ink.sketch import Sketch, centred, cloud_of_pixels, forms
from visavis.models.ink.sketch_networks import CloudEncoder
from visavis.models.ink.tracing import imagined, trace
from visavis.scene.ink.datasets import InkSet, find_set, load_set
from visavis.training.common.loop import Recipe
from visavis.training.ink.cose import (
    RECIPE,
    VALIDATION,
    StrokeBatchIndices,
    StrokeExamples,
    compose_diagrams,
    reconstruction_loss,
    training_drawings,
)
from visavis.training.ink.sketch import RECIPE as SKETCH_RECIPE
from visavis.training.ink.sketch import VALIDATION as SKETCH_VALIDATION
from visavis.training.ink.sketch import contrastive_loss

_STEPS = 8  # the coder reads and writes four points a step, which trains it four times as far in its time
_KEPT = np.linspace(0, POINTS - 1, 10).round().astype(int)  # the points of each stroke that the predictor reads


# Point-sequence models to measure CoSE against: as many weights, the same data and the same CPU time.
DENSE = 128  # points on each curve when it is measured
WAYS, EPISODES, TRACED = 20, 200, 300
UNITS_PER_PX = 10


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


def measure_cose(given: argparse.Namespace) -> None:
    """CoSE on the test splits: reconstruction, next strokes, the codes' silhouette and the time of a suggestion."""
    cose, split_name = Cose(given.weights), "train" if given.validation else "test"
    doodles = load_set(find_set(given.data, f"quickdraw_raw_{split_name}")).drawings
    symbols = load_set(find_set(given.data, f"detexify_{split_name}"))
    sets = {
        "Quick, Draw!": doodles[:: VALIDATION if given.validation else 1],
        "synthetic diagrams": compose_diagrams(symbols, 300, np.random.default_rng(1)),
    }
    rebuilders = {"CoSE": lambda strokes: cose.decode(*cose.encode(strokes), DENSE)}
    suggesters: dict[str, Callable[[Drawing, int], Drawing]] = {"CoSE": cose.suggest}
    encoders = {"CoSE": lambda strokes: cose.encode(strokes)[0]}
    if given.baselines:
        coder, predictor = baselines(given.data, given.baselines)
        rebuilders["sequence"], suggesters["sequence"] = coder.reconstructed, predictor.suggest
        encoders["sequence"] = lambda strokes: coder.encoder(torch.from_numpy(split(strokes)[0])).numpy()
    for name, drawings in sets.items():
        strokes = [stroke for drawing in drawings for stroke in drawing if np.ptp(stroke, axis=0).any()]
        print(f"{name}: {len(drawings)} drawings, {len(strokes)} strokes")
        for model in rebuilders:
            errors = [
                100 * apart(*pair) / size([pair[0]]) for pair in zip(strokes, rebuilders[model](strokes), strict=True)
            ]
            first, best = next_stroke_errors(suggesters[model], drawings)
            print(f"  {model}: reconstruction {np.mean(errors):.2f}% of the stroke (median {np.median(errors):.2f}%);")
            print(f"    next stroke {first:.2f}% of the drawing, best of ten {best:.2f}%;", end=" ")
            print(f"silhouette {silhouette(encoders[model](strokes)):.3f}")
    for count in (3, 20, 2000):
        board = [stroke + 300 * np.array(divmod(n, 20)) for n, each in enumerate(doodles) for stroke in each][:count]
        print(f"Suggestion among {len(board)} strokes: {suggestion_ms(cose, board):.1f} ms of CPU")


def baselines(data: Path, folder: Path) -> tuple[SequenceCoder, SequencePredictor]:
    torch.manual_seed(0)
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    drawings, copies = training_drawings(data, random)
    course, coder, predictor = Recipe(RECIPE, folder, None, lambda *_: None), SequenceCoder(), SequencePredictor()
    course.train("stroke codes", coder, reconstruction_loss(coder.encoder, coder.decoder, drawings, copies))
    course.train("next strokes", predictor, predictor.loss(StrokeExamples(drawings, copies, random)))
    return coder, predictor


def size(drawing: Drawing) -> float:
    return float(np.ptp(bounds(drawing), axis=0).max())


def apart(first: np.ndarray, second: np.ndarray) -> float:
    return float(chamfer(resampled(first, DENSE), resampled(second, DENSE)))


def next_stroke_errors(suggest: Callable[[Drawing, int], Drawing], drawings: list[Drawing]) -> tuple[float, float]:
    """Each drawing is cut once, at random."""
    random, errors = np.random.default_rng(0), []
    for drawing in (each for each in drawings if len(each) > 1):
        cut = random.integers(1, min(len(drawing), MOST_CONTEXT + 1))
        ghosts = suggest(drawing[:cut], 10) or [drawing[cut - 1]]  # a lone dot gets none, and is scored itself
        errors.append([100 * apart(ghost, drawing[cut]) / size(drawing) for ghost in ghosts])
    return float(np.mean([each[0] for each in errors])), float(np.mean([min(each) for each in errors]))


def silhouette(codes: np.ndarray) -> float:
    """The mean over k-means with 5 to 25 clusters."""
    clusterings = (KMeans(count, random_state=0).fit_predict(codes) for count in range(5, 26, 5))
    return float(np.mean([silhouette_score(codes, labels) for labels in clusterings]))


def suggestion_ms(cose: Cose, drawing: Drawing) -> float:
    times = []
    for seed in range(50):
        start = time.thread_time()
        cose.suggest(drawing, seed=seed)
        times.append(time.thread_time() - start)
    return 1000 * float(np.median(times))


def measure_sketch(given: argparse.Namespace) -> None:
    """Sketch-RNN on Omniglot's evaluation alphabets: one-shot accuracy, and how closely pictures are traced."""
    sketch, background = Sketch(given.weights), load_set(find_set(given.data, "omniglot50_background"))
    glyphs = background if given.validation else load_set(find_set(given.data, "omniglot50_evaluation"))
    kept = np.flatnonzero(np.isin(glyphs.extras["alphabet"], SKETCH_VALIDATION) == given.validation)
    latents = sketch.encode([glyphs.drawings[index] for index in kept])
    features = {"the whole sketch latent": latents, "its form alone": forms(latents)}
    if given.baselines:
        model = image_only(background, given.baselines)
        features["image-only model"] = torch.cat(list(map(model, picture_clouds(glyphs, kept).split(256)))).numpy()
    for name, each in features.items():
        print(f"{WAYS}-way one-shot within an alphabet, {name}: {one_shot(each, glyphs, kept):.1%}")
    tracing(sketch, glyphs, np.random.default_rng(0).choice(kept, TRACED, replace=False))


def ink_of(glyphs: InkSet, index: int) -> np.ndarray:
    return np.unpackbits(glyphs.extras["image_bits"][index], axis=-1)[:, :105]


def thinned(ink: np.ndarray) -> np.ndarray:
    return np.argwhere(skeletonize(ink))[:, ::-1].astype(float)


def picture_clouds(glyphs: InkSet, indices: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.stack([cloud_of_pixels(thinned(ink_of(glyphs, index))) for index in indices]))


def image_only(glyphs: InkSet, folder: Path) -> CloudEncoder:
    """The same CNN, class loss, warps and CPU time as the form, on Omniglot's own pictures."""
    torch.manual_seed(0)
    folder.mkdir(exist_ok=True)
    model, kept = CloudEncoder(picture=True), np.flatnonzero(~np.isin(glyphs.extras["alphabet"], SKETCH_VALIDATION))
    clouds = picture_clouds(glyphs, kept).numpy()
    loss_at = contrastive_loss(model, clouds, glyphs.labels[kept], glyphs.extras["alphabet"][kept])
    Recipe(SKETCH_RECIPE, folder, None, lambda *_: None).train("characters", model, loss_at)
    return model


def one_shot(features: np.ndarray, glyphs: InkSet, kept: np.ndarray) -> float:
    """Each of 20 characters has one example and one query, by different people. The nearest by cosine is the answer."""
    random, features = np.random.default_rng(0), features / np.linalg.norm(features, axis=1, keepdims=True)
    alphabets: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, index in enumerate(kept):
        alphabets[glyphs.extras["alphabet"][index]][glyphs.labels[index]].append(row)
    right = []
    for characters in alphabets.values():
        drawn_twice = [rows for rows in characters.values() if len(rows) > 1]
        pairs = np.array([random.permuted([rows] * EPISODES, axis=1)[:, :2] for rows in drawn_twice])
        for episode in range(EPISODES):
            examples, queries = features[random.choice(pairs[:, episode], WAYS, replace=False).T]
            right.append((queries @ examples.T).argmax(1) == np.arange(WAYS))
    return float(np.mean(right))


def tracing(sketch: Sketch, glyphs: InkSet, indices: np.ndarray) -> None:
    scores, seconds = defaultdict(list), 0.0
    for index in indices:
        true, ink = [stroke / UNITS_PER_PX for stroke in glyphs.drawings[index]], ink_of(glyphs, index)
        picture = np.dstack([255 - 255 * ink] * 3 + [np.full_like(ink, 255)])
        _, centre, half = centred(true)
        start = time.thread_time()
        final = trace(sketch, picture).strokes
        seconds += time.thread_time() - start
        for name, drawing in {
            "stroke encoder and decoder": [each * half + centre for each in sketch.decode(sketch.encode([true]))[0]],
            "CNN and decoder alone": imagined(sketch, thinned(ink)),
            "centre lines alone": trace(None, picture).strokes,
            "`ink trace`": final,
        }.items():
            scores[name].append(compared(drawing, true))
    for name, each in scores.items():
        apart, direction, order, count = np.nanmean(each, 0)
        print(f"{name}: {apart:.2f} px; right direction {direction:.1%}, order {order:.1%}, stroke count {count:.1%}")
    print(f"A glyph is traced in {1000 * seconds / len(indices):.0f} ms of CPU")


def compared(drawing: Drawing, true: Drawing) -> tuple[float, float, float, bool]:
    """The symmetric distance; the share of ink drawn the true way, and of pairs of points drawn in the true order."""
    ours, theirs = ([spaced(stroke, 0.5) for stroke in each] for each in (drawing, true))
    points, true_points = np.concatenate(ours), np.concatenate(theirs)
    ways, true_ways = (np.concatenate([np.diff(s, axis=0, append=s[-1:]) for s in each]) for each in (ours, theirs))
    nearest = KDTree(points).query(true_points)[1]
    agreement, later = (ways[nearest] * true_ways).sum(1), np.triu(nearest[:, None] - nearest)
    direction, order = (np.mean(each[each != 0] > 0) for each in (agreement, -later))
    return float(chamfer(points, true_points)), direction, order, len(drawing) == len(true)


MODELS = {"cose": measure_cose, "sketch": measure_sketch}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("data", type=Path, help="the folder of ink sets")
    parser.add_argument("--baselines", type=Path, metavar="FOLDER", help="train the baselines too, and keep them there")
    parser.add_argument("--weights", type=Path, metavar="FOLDER", help="what `visavis train` wrote")
    parser.add_argument("--validation", action="store_true", help="measure on the part of training that is kept back")
    given = parser.parse_args()
    torch.set_num_threads(1)
    MODELS[given.model](given)
