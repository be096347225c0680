"""Sketch-RNN on Omniglot's evaluation alphabets: one-shot accuracy, and how closely pictures are traced."""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree
from skimage.morphology import skeletonize
from visavis.models.ink.cose import chamfer
from visavis.models.ink.planar import Drawing, spaced
from visavis.models.ink.sketch import Sketch, centred, cloud_of_pixels, forms
from visavis.models.ink.sketch_networks import CloudEncoder
from visavis.models.ink.tracing import imagined, trace
from visavis.scene.ink.datasets import InkSet, find_set, load_set
from visavis.training.common.loop import Course
from visavis.training.ink.sketch import RECIPE, VALIDATION, telling_apart

WAYS, EPISODES, TRACED = 20, 200, 300
UNITS_PER_PX = 10


def measure(given: argparse.Namespace) -> None:
    sketch, background = Sketch(given.weights), load_set(find_set(given.data, "omniglot50_background"))
    glyphs = background if given.validation else load_set(find_set(given.data, "omniglot50_evaluation"))
    kept = np.flatnonzero(np.isin(glyphs.extras["alphabet"], VALIDATION) == given.validation)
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
    model, kept = CloudEncoder(picture=True), np.flatnonzero(~np.isin(glyphs.extras["alphabet"], VALIDATION))
    clouds = picture_clouds(glyphs, kept).numpy()
    loss_at = telling_apart(model, clouds, glyphs.labels[kept], glyphs.extras["alphabet"][kept])
    Course(RECIPE, folder, None, lambda *_: None).train("characters", model, loss_at)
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
