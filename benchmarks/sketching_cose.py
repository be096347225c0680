"""CoSE on the test splits: reconstruction, next strokes, the codes' silhouette and the time of a suggestion."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from sketching_baselines import SequenceCoder, SequencePredictor
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from visavis.models.ink.cose import MOST_CONTEXT, Cose, chamfer, split
from visavis.models.ink.planar import Drawing, bounds, resampled
from visavis.scene.ink.datasets import find_set, load_set
from visavis.training.common.loop import Course
from visavis.training.ink.cose import RECIPE, VALIDATION, StrokeExamples, reconstruction, training_drawings
from visavis.training.ink.diagrams import compose_diagrams

DENSE = 128  # points on each curve when it is measured


def measure(given: argparse.Namespace) -> None:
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
    course, coder, predictor = Course(RECIPE, folder, None, lambda *_: None), SequenceCoder(), SequencePredictor()
    course.train("stroke codes", coder, reconstruction(coder, drawings, copies))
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
