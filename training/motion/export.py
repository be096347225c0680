"""Writes the motion networks as the graphs that live commands run."""

from pathlib import Path

import torch

from ...models.motion.completer import COMPLETION_GRAPH
from ...models.motion.continuer import CONTINUATION_GRAPH
from ...models.motion.conventions import CHANCES, HISTORY, KNOTS
from ...models.motion.networks.completion import CompletionNetwork
from ...models.motion.networks.continuation import ContinuationNetwork
from ...models.motion.networks.forecaster import Forecaster
from ...models.motion.networks.graphs import CompletionGraph, ContinuationGraph, PredictionGraph
from ...models.motion.networks.poses import COUNT
from ...models.motion.predictor import PREDICTION_GRAPH
from ..graphs import export_graph

_BODIES, _FRAMES, _LEADS = 2, 5, 7  # any sizes above one, which the exporter would fix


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
