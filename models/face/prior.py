"""Runs the encoder and the flow, which give a prior over the latent for one observation."""

from dataclasses import dataclass

import numpy as np

from ...scene.avatar import Arrays
from ...scene.presence import LATENT_SIZE
from ...scene.storage.avatar_file import ENCODER, FLOW
from ..engine import Graph, load_graph

_NUDGE = 0.02  # for the flow's finite differences, in the prior's standard deviations
_NUDGES = np.eye(LATENT_SIZE + 1, LATENT_SIZE, -1, dtype=np.float32) * _NUDGE


@dataclass(frozen=True, slots=True)
class LatentPrior:
    """The prior over the latent for one observation, as a function of a standard normal variable."""

    unflow: Graph
    features: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    def at(self, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latent for the normal variable `normal`, and its Jacobian, (LATENT_SIZE, LATENT_SIZE)."""
        (latents,) = self.unflow.run(base=self.mean + self.spread * (normal + _NUDGES), features=self.features)
        return latents[0], (latents[1:] - latents[0]) / _NUDGE


class FlowPrior:
    def __init__(self, encoder: Arrays, flow: Arrays) -> None:
        self._encoder = load_graph("face_encoder", {name: encoder[name] for name in ENCODER})
        self._unflow = load_graph("face_flow", {name: flow[name] for name in FLOW})

    def given(self, observed: np.ndarray) -> LatentPrior:
        features, mean, log_spread = self._encoder.run(observed=observed[None])
        return LatentPrior(self._unflow, features, mean, np.exp(log_spread))
