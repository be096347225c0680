"""Trains the network that reads one kind of headset camera."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...models.headset.network import ReaderNetwork
from ...models.headset.reader import FEATURES, MOUTH, MOUTH_CAMERA, ReaderShape
from ..common.expressions import OTHER_SIDE
from ..common.loop import Optimisers, Recipe, adamw, training_device
from ..common.onnx_export import Free, export_graph
from .cameras import photographed
from .heads import Labels
from .sessions import FRAMES, Sessions

_BATCH = 16  # sessions
_MIRRORED = np.array([1, -1, -1, 1, -1, 1, -1, 1, 1], np.float32)  # of a placement, when picture and head both are
_PLACEMENT_EMPHASIS = (1.0, 1, 1, 1, 1, 1, 5, 5, 1)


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
        for side, session in rng.integers((2, len(weights)), size=(_BATCH, 2)):
            drawn, placed, readings = (part[session] for part in sides[side])
            taken = photographed(np.ascontiguousarray(drawn), placed, reader.side_px, rng, rng.uniform(0.4, 1.1))
            batch.append((*taken, readings))
        pictures, placements, truth = (torch.tensor(np.array(p)).to(device).float() for p in zip(*batch, strict=True))
        features = network.features(pictures.flatten(0, 1)).unflatten(0, (_BATCH, FRAMES))
        return _loss(reader, network.read(features, features[:, :1].expand_as(features)), truth, placements)

    recipe.train(f"Training the {reader.name} reader", network, loss_at, _optimisers, clip=5)
    inputs = {"pictures": (Free(2), reader.side_px, reader.side_px), "rest": (Free(2), FEATURES)}
    outputs = ("readings", "log_spread", "alone", "placement", "features")
    export_graph(network, inputs, outputs, out / f"headset_{reader.name}.onnx")


def _loss(reader: ReaderShape, said: tuple[Tensor, ...], truth: Tensor, placements: Tensor) -> Tensor:
    readings, log_spread, alone, placement = said
    misses, counts = _soft(readings - truth), torch.ones_like(truth)
    if reader is not MOUTH:  # nothing shows where a shut eye looks
        counts[..., 1:3] = (4 - truth[..., :1]).clamp(0.1, 1)
    # The spreads learn from the misses but do not weigh them, or readings that are nearly always zero would rule.
    doubt = 0.03 * (misses.detach() / log_spread.exp() + log_spread)
    per_reading = counts * (misses + 0.3 * _soft(alone - truth)) + doubt
    misplaced = _soft(placement - placements) * placement.new_tensor(_PLACEMENT_EMPHASIS)
    return per_reading.sum(-1).mean() + 0.6 * misplaced.sum(-1).mean()


def _soft(misses: Tensor) -> Tensor:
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
