"""An encoder P and its flow F: what an observation says of the latent, as a distribution."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...scene.avatar import Arrays
from ...scene.errors import VisavisError
from ...scene.presence import LATENT_SIZE
from ...scene.storage.avatar_file import ENCODER, FLOW
from ...scene.storage.files import written_whole
from ..engine import Graph, load_graph

_NUDGE = 0.02  # for the flow's finite differences, in the prior's standard deviations
_NUDGES = np.eye(LATENT_SIZE + 1, LATENT_SIZE, -1, dtype=np.float32) * _NUDGE


@dataclass(frozen=True, slots=True)
class LatentPrior:
    """The prior for one observation. A fit's unknown is its standard normal variable, in which it is a quadratic."""

    unflow: Graph
    features: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    def at(self, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latent for `normal`, and how it moves with each of those numbers, (LATENT_SIZE, LATENT_SIZE)."""
        (latents,) = self.unflow.run(base=self.mean + self.spread * (normal + _NUDGES), features=self.features)
        return latents[0], (latents[1:] - latents[0]) / _NUDGE


class FlowPrior:
    def __init__(self, encoder: Arrays, flow: Arrays) -> None:
        self._encoder = load_graph("face_encoder", {name: encoder[name] for name in ENCODER})
        self._unflow = load_graph("face_flow", {name: flow[name] for name in FLOW})

    def given(self, observed: np.ndarray) -> LatentPrior:
        features, mean, log_spread = self._encoder.run(observed=observed[None])
        return LatentPrior(self._unflow, features, mean, np.exp(log_spread))


def save_arrays(arrays: Arrays, path: Path) -> None:
    with written_whole(path) as scratch:
        np.savez(scratch, allow_pickle=False, **{name: array.astype(np.float16) for name, array in arrays.items()})


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """What `save_arrays` wrote, in float32."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            arrays = {name: np.asarray(stored[name], np.float32) for name in stored}
    except OSError as error:
        raise VisavisError(f"{path}: cannot read: {error.strerror or error}") from error
    except Exception as error:  # neither NumPy nor zipfile names one kind for a damaged file
        raise VisavisError(f"{path}: damaged; delete it and make it again") from error
    return arrays
