"""`visavis train headset`: the readers, the headset's prior and the blendshape encoder, from simulated heads."""

import re
from pathlib import Path

import numpy as np
import torch

from ...models.face.weights import observed_weights
from ...models.headset.reader import EYE, FEATURES, MOUTH
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.presence import LATENT_SIZE
from ...scene.progress import Progress
from ...scene.storage.containers import save_arrays
from ..common.expressions import OTHER_SIDE, sample_expressions
from ..common.flow_prior import Kind, fresh_prior, train_prior
from ..common.loop import Recipe
from ..common.template import load_template
from .heads import Heads, Labels
from .readers import train_reader
from .sessions import CODE_NOISE_MM, Sessions, batches_of, expressions, read_sessions, simulate

_EXAMPLES, _BATCH, _NOISE = 60_000, 256, 0.03
# Devices leave out whole groups, such as all but the gaze, or all above the nose.
_PREFIXES = ("eyeLook", "eyeBlink", "eye", "brow", "jaw", "mouth", "")
_GROUPS = np.array([next(i for i, start in enumerate(_PREFIXES) if name.startswith(start)) for name in ARKIT_NAMES])
_SIDES = np.array([[name.endswith(side) for name in ARKIT_NAMES] for side in ("Left", "Right")])
_SIDEWAYS = np.array([bool(re.match("eyeLook|(jaw|mouth)(Left|Right)", name)) for name in ARKIT_NAMES])

_RECIPE = {"Rendering": 300.0, "Training the eye reader": 260.0, "Training the mouth reader": 340.0}
_RECIPE |= {"Training the priors": 150.0}
_SESSIONS, _PRIOR_STEPS, _WEIGHTS_STEPS = 6000, 3000, 2500  # in that time
_UNSEEN_SHARE = 0.08


def train_weights_prior(steps: int) -> dict[str, np.ndarray]:
    weights = sample_expressions(load_template(), _EXAMPLES, np.random.default_rng(0))
    # The made-up faces wink and smirk far more often than people do.
    weights[::2] = np.maximum(weights, weights[:, np.where(_SIDEWAYS, np.arange(len(OTHER_SIDE)), OTHER_SIDE)])[::2]
    axes = np.linalg.eigh(weights.T @ weights)[1][:, ::-1][:, :LATENT_SIZE]

    def batches(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        chosen = weights[rng.integers(_EXAMPLES, size=_BATCH)]
        missing = (rng.random((_BATCH, len(_PREFIXES))) < rng.random((_BATCH, 1)))[:, _GROUPS]
        missing |= rng.random(chosen.shape) < rng.uniform(-0.7, 0.7, (_BATCH, 1))
        missing |= (rng.random((_BATCH, len(_SIDES))) < 0.08) @ _SIDES
        return observed_weights(np.where(missing, np.nan, chosen)), chosen @ axes

    return train_prior(fresh_prior(batches, _NOISE, (128, 32)), batches, _NOISE, steps) | {"to_weights": axes.T}


def train_headset(data: Path, out: Path, seconds: float | None, report: Progress) -> None:
    """`data` is the studio's folder, or the one that holds it."""
    torch.set_num_threads(1)
    recipe, rng = Recipe(_RECIPE, out, seconds, report), np.random.default_rng(0)
    heads = Heads(data / "studio" if (data / "studio").is_dir() else data)
    weights = expressions(min(max(round(_SESSIONS * recipe.scale), 25), 8 * _SESSIONS), rng)
    sessions = simulate(lambda i: heads.sitters(weights[i], rng), len(weights), rng, recipe.begin("Rendering"))
    labels, seen = Labels(heads.head, weights.reshape(-1, len(ARKIT_NAMES))), round(len(weights) * (1 - _UNSEEN_SHARE))
    for reader in (EYE, MOUTH):
        train_reader(reader, sessions, weights[:seen], labels, recipe, out)
    _train_priors(sessions, weights, labels, seen, recipe, out)
    save_arrays(train_weights_prior(max(round(_WEIGHTS_STEPS * recipe.scale), 50)), out / "face_weights.npz")


def _train_priors(
    sessions: Sessions, weights: np.ndarray, labels: Labels, seen: int, recipe: Recipe, out: Path
) -> None:
    """Train mostly on sessions after the first `seen`: the readers learnt those, and err less on them than in use."""
    report, steps = recipe.begin("Training the priors"), max(round(_PRIOR_STEPS * recipe.scale), 50)
    unseen = range(seen, len(weights))
    chosen = [*unseen, *unseen, *unseen, *range(min(seen, 5 * len(unseen)))]
    said = [each[:, :-FEATURES] for each in read_sessions(sessions, chosen, np.random.default_rng(0), out)]
    batches = batches_of(said, np.concatenate(labels.codes(weights[chosen])))
    start, trained = fresh_prior(batches, CODE_NOISE_MM, (128, 48)), {}
    for done, kind in enumerate(Kind):
        report(done / len(Kind))
        trained[kind] = train_prior(start, batches, CODE_NOISE_MM, steps, kind=kind)
    maps = {name: getattr(labels, name) for name in ("moves", "to_weights", "mouth_mirror")}
    save_arrays(trained.pop(Kind.FLOW) | maps, out / "headset_prior.npz")
    others = {f"{kind.value}.{name}": array for kind, arrays in trained.items() for name, array in arrays.items()}
    save_arrays(others, out / "headset_baselines.npz")
