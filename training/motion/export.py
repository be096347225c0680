"""Writes the motion networks as the graphs that live commands run.

Prediction and completion also run each body's mirror image, as the mean of the two errs about 2% less than either.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ...models.motion.completer import COMPLETION_GRAPH
from ...models.motion.continuer import CONTINUATION_GRAPH
from ...models.motion.conventions import CHANCES, HISTORY, KNOTS
from ...models.motion.networks.completion import CompletionNetwork, ContinuationNetwork
from ...models.motion.networks.forecaster import Forecaster
from ...models.motion.networks.layers import constant
from ...models.motion.networks.poses import COUNT, MIRROR, TWINS, Kinematics, free_part, straightened
from ...models.motion.predictor import PREDICTION_GRAPH
from ..common.onnx_export import export_graph

_SWAPPED = [0, 2, 1]  # the head or the floor, then the hands

_BODIES, _FRAMES, _LEADS = 2, 5, 7  # any sizes above one, which the exporter would fix


class PredictionGraph(nn.Module):
    def __init__(self, network: Forecaster) -> None:
        super().__init__()
        self.network = network

    def forward(self, turned: Tensor, hips: Tensor, weights: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From (B, HISTORY + T, 19, 3, 3) and (B, HISTORY + T, 3) to (B, T, L, 19, 3, 3) and (B, T, L, 3)."""
        kinematics, size = self.network.kinematics, self.network.state_size
        poses = kinematics.poses(turned, hips)
        both = _paired(poses, kinematics.mirrored(poses), axis=1)
        ahead, state = self.network(both, weights, _whole(state, 2 * size).reshape(-1, size))
        poses = _merged(kinematics, ahead)
        return kinematics.turned(poses), poses[..., -1].movedim(0, -1), state.reshape(-1, 2 * size)


class CompletionGraph(nn.Module):
    def __init__(self, network: CompletionNetwork) -> None:
        super().__init__()
        self.network, self.flip = network, constant(np.append(MIRROR, 1))

    def forward(self, sensors: Tensor, known: Tensor, offsets: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """To (B, T, 19, 3, 3) and (B, T, 2)."""
        kinematics, size, flip = self.network.kinematics, self.network.state_size, self.flip
        seen = _paired(sensors, sensors[:, :, _SWAPPED] * flip[:3, None] * flip), _paired(known, known[..., _SWAPPED])
        bodies = _paired(offsets, offsets[:, TWINS.tolist()] * flip[:3])
        poses, contacts, state = self.network(*seen, bodies, _whole(state, 2 * size).reshape(-1, size))
        own, image = contacts.sigmoid().unflatten(0, (-1, 2)).unbind(1)
        poses = _merged(kinematics, torch.cat([poses, torch.zeros_like(poses[..., :1])], -1))
        return kinematics.turned(poses), (own + image[..., [1, 0]]) / 2, state.reshape(-1, 2 * size)


class ContinuationGraph(nn.Module):
    def __init__(self, network: ContinuationNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, seed_turned: Tensor, seed_hips: Tensor, turned: Tensor, hips: Tensor, chance: Tensor
    ) -> tuple[Tensor, Tensor]:
        """From a seed of T frames, and the two frames that the network steps from, to STRIDE frames."""
        kinematics = self.network.kinematics
        manner = self.network.manner(kinematics.poses(seed_turned, seed_hips)[:, None])
        poses = self.network(*kinematics.poses(turned, hips).chunk(2, 1), *manner, chance)[:, 0]
        return kinematics.turned(poses), poses[..., -1].T


def _paired(own: Tensor, image: Tensor, axis: int = 0) -> Tensor:
    return torch.stack([own, image], axis + 1).flatten(axis, axis + 1)


def _merged(kinematics: Kinematics, pairs: Tensor) -> Tensor:
    own, image = free_part(pairs).unflatten(1, (-1, 2)).unbind(2)
    return straightened((own + kinematics.mirrored(image)) / 2)


def _whole(state: Tensor, size: int) -> Tensor:
    """A caller need not know the state's size: (B, 1) zeros broadcast to a first state."""
    return state[:, torch.arange(size).clamp(max=state.shape[1] - 1)]


def export_prediction(network: Forecaster, folder: Path) -> None:
    examples = {
        "turned": torch.zeros(_BODIES, HISTORY + _FRAMES, COUNT, 3, 3),
        "hips": torch.zeros(_BODIES, HISTORY + _FRAMES, 3),
        "weights": torch.zeros(_LEADS, len(KNOTS)),
        "state": torch.zeros(_BODIES, 2 * network.state_size),
    }
    free = {"turned": (0, 1), "hips": (0, 1), "weights": (0,), "state": (0, 1)}
    path = folder / f"{PREDICTION_GRAPH}.onnx"
    export_graph(PredictionGraph(network.cpu()), examples, ("ahead", "travel", "next_state"), path, free)


def export_completion(network: CompletionNetwork, folder: Path) -> None:
    examples = {
        "sensors": torch.zeros(_BODIES, 3, 3, 3, 4),
        "known": torch.zeros(_BODIES, 3, 3),
        "offsets": torch.zeros(_BODIES, COUNT, 3),
        "state": torch.zeros(_BODIES, 2 * network.state_size),
    }
    free = {"sensors": (0,), "known": (0,), "offsets": (0,), "state": (0, 1)}
    path = folder / f"{COMPLETION_GRAPH}.onnx"
    export_graph(CompletionGraph(network.cpu()), examples, ("turned", "contacts", "next_state"), path, free)


def export_continuation(network: ContinuationNetwork, folder: Path) -> None:
    examples = {
        "seed_turned": torch.zeros(_FRAMES, COUNT, 3, 3),
        "seed_hips": torch.zeros(_FRAMES, 3),
        "turned": torch.zeros(2, COUNT, 3, 3),
        "hips": torch.zeros(2, 3),
        "chance": torch.zeros(1, CHANCES),
    }
    free = {"seed_turned": (0,), "seed_hips": (0,)}
    path = folder / f"{CONTINUATION_GRAPH}.onnx"
    export_graph(ContinuationGraph(network.cpu()), examples, ("next_turned", "next_hips"), path, free)
