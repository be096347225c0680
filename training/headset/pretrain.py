"""`visavis train headset`: the readers, the headset's prior and the blendshape encoder, from simulated heads."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...models.face.weights import observed_weights
from ...models.headset.network import ReaderNetwork
from ...models.headset.reader import EYE, FEATURES, MOUTH, MOUTH_CAMERA, ReaderShape
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.presence import LATENT_SIZE
from ...scene.progress import Progress
from ...scene.storage.containers import save_arrays
from ..common.flow_prior import Kind, fresh_prior, train_prior
from ..common.loop import Optimisers, Recipe, adamw, training_device
from ..common.onnx_export import Free, export_graph
from ..common.template import OTHER_SIDE, load_template, sample_expressions
from .cameras import through_sensor
from .filming import CODE_NOISE_MM, FRAMES, Sessions, batches_of, expressions, read_sessions, simulate
from .heads import Labels, StudioHeads

_READER_BATCH = 16  # sessions
_MIRRORED = np.array([1, -1, -1, 1, -1, 1, -1, 1, 1], np.float32)  # of a placement, when picture and head both are
_PLACEMENT_EMPHASIS = (1.0, 1, 1, 1, 1, 1, 5, 5, 1)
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


def train_reader(
    reader: ReaderShape, sessions: Sessions, weights: np.ndarray, labels: Labels, recipe: Recipe, out: Path
) -> None:
    """Train the network for one kind of camera on the sessions' ARKit `weights`, and write its graph into `out`."""
    rng, device = np.random.default_rng(0), training_device()
    torch.manual_seed(0)
    network = ReaderNetwork(reader).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    if reader is MOUTH:
        drawn, placed = sessions.pictures[MOUTH_CAMERA], sessions.placements[MOUTH_CAMERA]
        sides = [(drawn, placed, labels.readings(weights, MOUTH_CAMERA))]
        sides.append((drawn[..., ::-1], placed * _MIRRORED, labels.readings(weights[..., OTHER_SIDE], MOUTH_CAMERA)))
    else:
        sides = [(sessions.pictures[i], sessions.placements[i], labels.readings(weights, i)) for i in range(2)]

    def loss_at(_: float) -> Tensor:
        batch = []
        for side, session in rng.integers((2, len(weights)), size=(_READER_BATCH, 2)):
            drawn, placed, readings = (part[session] for part in sides[side])
            taken = through_sensor(np.ascontiguousarray(drawn), placed, reader.side_px, rng, rng.uniform(0.4, 1.1))
            batch.append((*taken, readings))
        pictures, placements, truth = (torch.tensor(np.array(p)).to(device).float() for p in zip(*batch, strict=True))
        features = network.features(pictures.flatten(0, 1)).unflatten(0, (_READER_BATCH, FRAMES))
        return _loss(reader, network.read(features, features[:, :1].expand_as(features)), truth, placements)

    recipe.train(f"Training the {reader.name} reader", network, loss_at, _optimisers, clip=5)
    inputs = {"pictures": (Free(2), reader.side_px, reader.side_px), "rest": (Free(2), FEATURES)}
    outputs = ("readings", "log_spread", "alone", "placement", "features")
    export_graph(network, inputs, outputs, out / f"headset_{reader.name}.onnx")


def _loss(reader: ReaderShape, outputs: tuple[Tensor, ...], truth: Tensor, placements: Tensor) -> Tensor:
    readings, log_spread, alone, placement = outputs
    misses, counts = _charbonnier(readings - truth), torch.ones_like(truth)
    if reader is not MOUTH:  # nothing shows where a shut eye looks
        counts[..., 1:3] = (4 - truth[..., :1]).clamp(0.1, 1)
    # The spreads learn from the misses but do not weigh them, or readings that are nearly always zero would rule.
    doubt = 0.03 * (misses.detach() / log_spread.exp() + log_spread)
    per_reading = counts * (misses + 0.3 * _charbonnier(alone - truth)) + doubt
    misplaced = _charbonnier(placement - placements) * placement.new_tensor(_PLACEMENT_EMPHASIS)
    return per_reading.sum(-1).mean() + 0.6 * misplaced.sum(-1).mean()


def _charbonnier(misses: Tensor) -> Tensor:
    return (misses * misses + 0.03**2).sqrt()


class _FlatMuon(torch.optim.Muon):
    """Muon takes only matrices, so it is given a view of each kernel as one."""

    def __init__(self, kernels: Sequence[Tensor], rate: float) -> None:
        self._kernels = kernels
        super().__init__([_flat(k.detach()) for k in kernels], rate, 0.1, adjust_lr_fn="match_rms_adamw")

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for matrix, kernel in zip(self.param_groups[0]["params"], self._kernels, strict=True):
            matrix.grad = None if kernel.grad is None else _flat(kernel.grad)
        super().step()


def _flat(kernel: Tensor) -> Tensor:
    return kernel.movedim(1, -1).view(len(kernel), -1)


def _optimisers(network: ReaderNetwork) -> Optimisers:
    layers = (*network.halving, *network.keeping, network.gather, *network.compare)
    hidden = {id(layer.weight) for layer in layers}
    others = [each for each in network.parameters() if id(each) not in hidden]
    kernels = [each for each in network.parameters() if id(each) in hidden]
    return [_FlatMuon(kernels, 4e-3), adamw(others, 3e-3, 0.0)]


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
    """Train every headset model into `out`. `data` is the studio's folder, or the one that holds it."""
    torch.set_num_threads(1)
    recipe, rng = Recipe(_RECIPE, out, seconds, report), np.random.default_rng(0)
    heads = StudioHeads(data / "studio" if (data / "studio").is_dir() else data)
    weights = expressions(min(max(round(_SESSIONS * recipe.scale), 25), 8 * _SESSIONS), rng)
    sessions = simulate(lambda i: heads.regions(weights[i], rng), len(weights), rng, recipe.begin("Rendering"))
    labels, seen = Labels(heads.head, weights.reshape(-1, len(ARKIT_NAMES))), round(len(weights) * (1 - _UNSEEN_SHARE))
    for reader in (EYE, MOUTH):
        train_reader(reader, sessions, weights[:seen], labels, recipe, out)

    # The prior trains mostly on sessions after the first `seen`: on those the readers err less than in use.
    progress, steps = recipe.begin("Training the priors"), max(round(_PRIOR_STEPS * recipe.scale), 50)
    unseen = range(seen, len(weights))
    chosen = [*unseen, *unseen, *unseen, *range(min(seen, 5 * len(unseen)))]
    outputs = [each[:, :-FEATURES] for each in read_sessions(sessions, chosen, np.random.default_rng(0), out)]
    batches = batches_of(outputs, np.concatenate(labels.codes(weights[chosen])))
    start, trained = fresh_prior(batches, CODE_NOISE_MM, (128, 48)), {}
    for done, kind in enumerate(Kind):
        progress(done / len(Kind))
        trained[kind] = train_prior(start, batches, CODE_NOISE_MM, steps, kind=kind)
    maps = {name: getattr(labels, name) for name in ("moves", "to_weights", "mouth_mirror")}
    save_arrays(trained.pop(Kind.FLOW) | maps, out / "headset_prior.npz")
    others = {f"{kind.value}.{name}": array for kind, arrays in trained.items() for name, array in arrays.items()}
    save_arrays(others, out / "headset_baselines.npz")
    save_arrays(train_weights_prior(max(round(_WEIGHTS_STEPS * recipe.scale), 50)), out / "face_weights.npz")
