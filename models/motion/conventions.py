"""What the motion networks' training and their live use agree on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...scene.body.joints import ANKLES, KNEES
from ...scene.body.skeleton import MODEL_FPS, USUAL_SKELETON, Motion, Skeleton
from ...scene.errors import VisavisError
from ...scene.storage.files import asset
from ..engine import load_graph, model_file
from . import BACKBONES, BEST

HISTORY = 3  # a network sees each frame with so many before it; before the first, the first is repeated
PHASES = HISTORY + 1  # prediction's backbone steps once in so many frames, so a body's states take turns
KNOTS = (2, 5, 9, 14, 21, 30)  # the leads, in frames, that a forecast is a spline through
LONGEST_LEAD = KNOTS[-1]
STRIDE = 3  # a continuation grows by so many frames at a time
PRIMING = 8  # after so many steps through its seed
NOISE_SIZE = 16  # and draws so many normal numbers each step
_NODES = np.array([0, *KNOTS])


def _spline_terms(leads: np.ndarray) -> np.ndarray:
    """The basis of a natural cubic spline at `leads`, (..., nodes + 2). SciPy's is slow to import."""
    return np.stack([*(np.abs(leads - node) ** 3 for node in _NODES), np.ones_like(leads), leads], -1)


_AT_NODES = _spline_terms(_NODES)
_SPLINE = np.linalg.inv(np.r_[_AT_NODES, np.pad(_AT_NODES[:, -2:].T, ((0, 0), (0, 2)))])[:, 1 : len(_NODES)]


def knot_weights(leads: np.ndarray) -> np.ndarray:
    """The spline's weight for each knot, (..., knots), at `leads` in frames."""
    return (_spline_terms(np.clip(leads, 0, LONGEST_LEAD)) @ _SPLINE).astype(np.float32)


def body_size(skeleton: Skeleton) -> float:
    """A skeleton's leg length relative to the usual one. The networks take lengths divided by it."""
    own, usual = (np.linalg.norm(each.offsets[[*KNEES, *ANKLES]], axis=1).sum() for each in (skeleton, USUAL_SKELETON))
    return float(own / usual)


def graph_name(job: str, model: str | None, folder: Path | None = None) -> str:
    """The graph for one of `BEST`'s jobs. With no `model`, it is the one trained in `folder`, or else the best."""
    if model not in (None, *BACKBONES):
        raise VisavisError(f"model {model}: must be one of {', '.join(BACKBONES)}")
    models = {f"motion_{job}_{each}": each for each in (BEST[job], *BACKBONES)} | {f"motion_{job}": "rnn"}
    own = [name for name in models if (path := model_file(f"{name}.onnx", folder)) != asset(path.name)]
    if name := next((name for name in own or models if model in (None, models[name])), None):
        return name
    raise VisavisError(f"The trained {job} model is not the {model}. Leave out --model, or train one with it.")


class MotionGraph:
    """One job's network. One that is `unnamed` for a backbone was trained by version 0.1.0."""

    def __init__(self, job: str, model: str | None, folder: Path | None) -> None:
        name = graph_name(job, model, folder)
        self.graph, self.unnamed = load_graph(name, folder=folder), name == f"motion_{job}"

    def run(self, states: Sequence[np.ndarray], **inputs: np.ndarray) -> list[np.ndarray]:
        """The outputs for a batch of bodies. The last is their next states; a first state is a lone zero."""
        batch = np.array(np.broadcast_arrays(*states))
        batch[~np.isfinite(batch).all(1)] = 0  # or one bad frame would spoil every later one
        return self.graph.run(**inputs, state=batch)


def require_model_rate(motion: Motion) -> None:
    if not (count := len(motion.hips)) or abs(motion.fps - MODEL_FPS) > 0.05:
        raise VisavisError(f"The motion models need frames at {MODEL_FPS:g} a second, not {count} at {motion.fps:g}")
