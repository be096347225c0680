"""Predicts the next second of a body's motion, frame by frame or for a whole take.

The forecasts overshoot on motion unlike the training data, and on a tracker's noise.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...scene.body.skeleton import MODEL_FPS, Motion, Skeleton, in_parents, in_room
from ..engine import Graph, load_graph
from .conventions import HISTORY, LONGEST_LEAD, body_size, knot_weights, require_model_rate, stacked

PREDICTION_GRAPH = "motion_prediction"
_EVERY_LEAD = knot_weights(np.arange(1, LONGEST_LEAD + 1))
_CHUNK_FRAMES = 256  # of a whole take at a time, which bounds memory
MEMORY_S = 5.0
_CREDIT_M_S = 0.001  # the trust that they have before any is checked


@dataclass(frozen=True, slots=True, eq=False)
class Forecast:
    rotations: np.ndarray  # (..., leads, 19, 3, 3), as in `BodyPose`
    hips: np.ndarray  # (..., leads, 3)


@dataclass(slots=True, eq=False)
class _BodyState:
    size: float
    state: np.ndarray = field(default_factory=lambda: np.zeros(1, np.float32))
    turned: np.ndarray | None = None  # (HISTORY, 19, 3, 3)
    hips: np.ndarray | None = None  # (HISTORY, 3)


class Predictor:
    """Follows any number of bodies at 30 frames a second. Their place, heading and floor make no difference."""

    def __init__(self, folder: Path | None = None) -> None:
        self._graph = load_graph(PREDICTION_GRAPH, folder=folder)
        self._bodies: dict[Hashable, _BodyState] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._bodies

    def join(self, key: Hashable, skeleton: Skeleton) -> None:
        """Start to follow a body, or forget its past."""
        self._bodies[key] = _BodyState(body_size(skeleton))

    def leave(self, key: Hashable) -> None:
        self._bodies.pop(key, None)

    def step(
        self, frames: Mapping[Hashable, tuple[np.ndarray, np.ndarray]], leads: np.ndarray | None = None
    ) -> dict[Hashable, Forecast]:
        """Take the next rotations, (19, 3, 3), and hips, (3,), of some bodies, and forecast each.

        `leads` are in frames, from 0 to 30, and need not be whole. By default they are 1, 2 ... 30.
        """
        if not frames:
            return {}
        rotations, hips = (np.array(each)[:, None] for each in zip(*frames.values(), strict=True))
        weights = _EVERY_LEAD if leads is None else knot_weights(leads)
        ahead = _advance(self._graph, [self._bodies[key] for key in frames], rotations, hips, weights)
        return {key: Forecast(ahead.rotations[row, 0], ahead.hips[row, 0]) for row, key in enumerate(frames)}


def forecast_motion(motion: Motion, leads: np.ndarray, folder: Path | None = None) -> Forecast:
    """The forecasts for each frame of `motion`, as (T, leads, ...); many times as fast as `Predictor.step`."""
    require_model_rate(motion)
    graph, bodies = load_graph(PREDICTION_GRAPH, folder=folder), [_BodyState(body_size(motion.skeleton))]
    chunks = [slice(start, start + _CHUNK_FRAMES) for start in range(0, len(motion.hips), _CHUNK_FRAMES)]
    weights = knot_weights(leads)
    parts = [_advance(graph, bodies, motion.rotations[None, c], motion.hips[None, c], weights) for c in chunks]
    return Forecast(np.concatenate([p.rotations[0] for p in parts]), np.concatenate([p.hips[0] for p in parts]))


def predict_motion(motion: Motion, lead_s: float, folder: Path | None = None) -> Motion:
    """A motion whose frame t is the forecast made at frame t of `motion`, for `lead_s` later."""
    ahead = forecast_motion(motion, np.array([lead_s * MODEL_FPS]), folder)
    return replace(motion, rotations=ahead.rotations[:, 0].astype(np.float64), hips=ahead.hips[:, 0])


def _advance(
    graph: Graph, bodies: Sequence[_BodyState], rotations: np.ndarray, hips: np.ndarray, weights: np.ndarray
) -> Forecast:
    """Feed `bodies` their next `rotations`, (B, T, 19, 3, 3), and `hips`, (B, T, 3), and forecast from each."""
    turned = in_room(rotations.astype(np.float32))
    for body, own_turned, own_hips in zip(bodies, turned, hips, strict=True):
        if body.turned is None:
            body.turned, body.hips = own_turned[[0] * HISTORY], own_hips[[0] * HISTORY]
    turned = np.concatenate([[body.turned for body in bodies], turned], 1)
    hips = np.concatenate([[body.hips for body in bodies], hips], 1)
    # Far from the origin, float32 would lose a frame's step.
    origins, sizes = hips[:, :1], np.array([body.size for body in bodies])[:, None, None]
    near = ((hips - origins) / sizes).astype(np.float32)
    state = stacked([body.state for body in bodies])
    ahead, travel, states = graph.run(turned=turned, hips=near, weights=weights, state=state)
    for row, body in enumerate(bodies):
        body.state, body.turned, body.hips = states[row], turned[row, -HISTORY:], hips[row, -HISTORY:]
    return Forecast(in_parents(ahead), travel * sizes[:, None] + origins[:, None])


def evidence(guessed: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """Each actual and each forecast move, (..., 3), projected on the forecast's direction, as (2, ...)."""
    sizes = np.linalg.norm(guessed, axis=-1) + 1e-4  # dividing by these keeps a few wild frames from ruling
    return np.stack([(guessed * other).sum(-1) / sizes for other in (happened, guessed)])


def trust(evidence_m_s: np.ndarray) -> np.ndarray:
    """How far to trust forecasts, from 0 to 1: actual over forecast movement, from `evidence` summed over time."""
    return ((evidence_m_s[0] + _CREDIT_M_S) / (evidence_m_s[1] + _CREDIT_M_S)).clip(0, 1)
