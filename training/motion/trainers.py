"""`visavis train` for the motion networks, and the graphs that live commands run them as.

Prediction and completion also run each body's mirror image, as the mean of the two errs about 2% less than either.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...models.motion.completer import COMPLETION_GRAPH
from ...models.motion.continuer import CONTINUATION_GRAPH
from ...models.motion.conventions import HISTORY, KNOTS, NOISE_SIZE
from ...models.motion.networks.completion import CompletionNetwork, ContinuationNetwork
from ...models.motion.networks.forecaster import Forecaster
from ...models.motion.networks.poses import COUNT, MIRROR, TWINS, Kinematics, free_part, straightened
from ...models.motion.predictor import PREDICTION_GRAPH
from ...scene.progress import Progress
from ..common.loop import Recipe, muon_optimisers
from ..common.onnx_export import Free, export_graph
from .data import Corpus, read_clips
from .losses import completion_loss, continuation_loss, prediction_loss

_SWAPPED = [0, 2, 1]  # the head or the floor, then the hands

_BODIES, _SEED_FRAMES, _LEADS = Free(2), Free(5), Free(7)
OPTIMISERS = partial(muon_optimisers, rate=6e-3, weight_decay=0.1, momentum=0.9, ns_steps=4)


def train_prediction(data: Path, out: Path, seconds: float | None, report: Progress) -> None:
    network, seen = _trained(Forecaster, prediction_loss, data, out, seconds or 540, report), Free(HISTORY + _SEED_FRAMES)
    inputs = {"turned": (_BODIES, seen, COUNT, 3, 3), "hips": (_BODIES, seen, 3), "weights": (_LEADS, len(KNOTS))}
    inputs |= {"state": (_BODIES, Free(2 * network.state_size))}
    outputs = ("ahead", "travel", "next_state")
    export_graph(partial(_predict, network), inputs, outputs, out / f"{PREDICTION_GRAPH}.onnx")


def train_completion(data: Path, out: Path, seconds: float | None, report: Progress) -> None:
    network = _trained(CompletionNetwork, completion_loss, data, out, seconds or 960, report)
    inputs = {"sensors": (_BODIES, 3, 3, 3, 4), "known": (_BODIES, 3, 3), "offsets": (_BODIES, COUNT, 3)}
    inputs |= {"state": (_BODIES, Free(2 * network.state_size))}
    outputs = ("turned", "contacts", "next_state")
    export_graph(partial(_complete, network), inputs, outputs, out / f"{COMPLETION_GRAPH}.onnx")


def train_continuation(data: Path, out: Path, seconds: float | None, report: Progress) -> None:
    network = _trained(ContinuationNetwork, continuation_loss, data, out, seconds or 120, report)
    seed = {"seed_turned": (_SEED_FRAMES, COUNT, 3, 3), "seed_hips": (_SEED_FRAMES, 3)}
    inputs = seed | {"turned": (2, COUNT, 3, 3), "hips": (2, 3), "chance": (1, NOISE_SIZE)}
    export_graph(partial(_continue, network), inputs, ("next_turned", "next_hips"), out / f"{CONTINUATION_GRAPH}.onnx")


def _trained(build: Callable, loss: Callable, data: Path, out: Path, seconds: float, report: Progress) -> Any:
    """The network that `build` makes, trained by `loss` on the takes in `data`, or only in its train/ if it has one."""
    recipe = Recipe({"reading": 12, "training": seconds, "exporting": 10}, out, None, report)
    corpus = Corpus(read_clips(data / "train" if (data / "train").is_dir() else data, recipe.begin("reading")))
    torch.manual_seed(0)
    # A run that resumes must not draw its first batches again.
    network, random = build(), np.random.default_rng(None if recipe.checkpoints["training"].exists() else 0)
    recipe.train("training", network, partial(loss, network, corpus, random), OPTIMISERS)
    recipe.begin("exporting")
    return network


def _predict(network: Forecaster, turned: Tensor, hips: Tensor, weights: Tensor, state: Tensor) -> tuple[Tensor, ...]:
    """Forecast rotations and hips, (B, T, L, 19, 3, 3) and (B, T, L, 3), from those of HISTORY + T frames."""
    kinematics, size = network.kinematics, network.state_size
    poses = kinematics.poses(turned, hips)
    both = _paired(poses, kinematics.mirrored(poses), axis=1)
    ahead, state = network(both, weights, _whole(state, 2 * size).reshape(-1, size))
    poses = _merged(kinematics, ahead)
    return kinematics.turned(poses), poses[..., -1].movedim(0, -1), state.reshape(-1, 2 * size)


def _complete(
    network: CompletionNetwork, sensors: Tensor, known: Tensor, offsets: Tensor, state: Tensor
) -> tuple[Tensor, ...]:
    """Every joint's rotation, (B, T, 19, 3, 3), and the feet's contacts, (B, T, 2), from the head and hands."""
    kinematics, size, flip = network.kinematics, network.state_size, torch.tensor([*MIRROR.tolist(), 1])
    seen = _paired(sensors, sensors[:, :, _SWAPPED] * flip[:3, None] * flip), _paired(known, known[..., _SWAPPED])
    bodies = _paired(offsets, offsets[:, TWINS.tolist()] * flip[:3])
    poses, contacts, state = network(*seen, bodies, _whole(state, 2 * size).reshape(-1, size))
    own, image = contacts.sigmoid().unflatten(0, (-1, 2)).unbind(1)
    poses = _merged(kinematics, torch.cat([poses, torch.zeros_like(poses[..., :1])], -1))
    return kinematics.turned(poses), (own + image[..., [1, 0]]) / 2, state.reshape(-1, 2 * size)


def _continue(
    network: ContinuationNetwork, seed_turned: Tensor, seed_hips: Tensor, turned: Tensor, hips: Tensor, chance: Tensor
) -> tuple[Tensor, Tensor]:
    """The next STRIDE frames, from a seed of any length and the two frames that the network steps from."""
    kinematics = network.kinematics
    manner = network.manner(kinematics.poses(seed_turned, seed_hips)[:, None])
    poses = network(*kinematics.poses(turned, hips).chunk(2, 1), *manner, chance)[:, 0]
    return kinematics.turned(poses), poses[..., -1].T


def _paired(own: Tensor, image: Tensor, axis: int = 0) -> Tensor:
    return torch.stack([own, image], axis + 1).flatten(axis, axis + 1)


def _merged(kinematics: Kinematics, pairs: Tensor) -> Tensor:
    own, image = free_part(pairs).unflatten(1, (-1, 2)).unbind(2)
    return straightened((own + kinematics.mirrored(image)) / 2)


def _whole(state: Tensor, size: int) -> Tensor:
    """`state` widened to `size`, so that a caller can start from (B, 1) zeros without knowing that size."""
    return state[:, torch.arange(size).clamp(max=state.shape[1] - 1)]
