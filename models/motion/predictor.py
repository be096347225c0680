"""Predicts the next second of a body's motion, frame by frame or for a whole take.

The forecasts overshoot on motion unlike the training data.
"""

from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...scene.body.skeleton import MODEL_FPS, Motion, Skeleton, in_parents, in_room
from ...scene.pose import from_vectors
from .conventions import HISTORY, KNOTS, LONGEST_LEAD, PHASES, MotionGraph, body_size, knot_weights, require_model_rate
from .precedents import Precedents

_EVERY_LEAD, _EACH_KNOT = knot_weights(np.arange(1, LONGEST_LEAD + 1)), np.eye(len(KNOTS), dtype=np.float32)
MEMORY_S = 5.0
_CREDIT_M_S = 0.001  # the trust that they have before any is checked


@dataclass(frozen=True, slots=True, eq=False)
class Forecast:
    rotations: np.ndarray  # (..., leads, 19, 3, 3), as in `BodyPose`
    hips: np.ndarray  # (..., leads, 3)


@dataclass(slots=True, eq=False)
class _BodyState:
    size: float
    states: deque[np.ndarray]
    precedents: Precedents = field(default_factory=Precedents)
    frames: deque[list[np.ndarray]] = field(default_factory=lambda: deque(maxlen=HISTORY + 1))  # rotations, and hips


class Predictor:
    """Follows any number of bodies at 30 frames a second. Their place, heading and floor make no difference."""

    def __init__(self, folder: Path | None = None, model: str | None = None) -> None:
        self._graph = MotionGraph("prediction", model, folder)
        self._bodies: dict[Hashable, _BodyState] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._bodies

    def join(self, key: Hashable, skeleton: Skeleton) -> None:
        """Start to follow a body, or forget its past."""
        self._bodies[key] = _started(self._graph, skeleton)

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
        bodies, (rotations, hips) = [self._bodies[key] for key in frames], zip(*frames.values(), strict=True)
        for body, *frame in zip(bodies, in_room(np.array(rotations, np.float32)), np.array(hips), strict=True):
            body.frames.extend([frame] * (1 if body.frames else HISTORY + 1))
        seen = (np.array([[frame[part] for frame in body.frames] for body in bodies]) for part in (0, 1))
        weights = _EVERY_LEAD if leads is None else knot_weights(leads)
        turned, places = _advance(self._graph, bodies, [body.states[0] for body in bodies], weights, *seen)
        return dict(zip(frames, map(Forecast, in_parents(turned), places), strict=True))


def forecast_motion(
    motion: Motion, leads: np.ndarray, folder: Path | None = None, model: str | None = None
) -> Forecast:
    """The forecasts for each frame of `motion`, as (T, leads, ...); about twice as fast as `Predictor.step`."""
    require_model_rate(motion)
    graph, count, weights, parts = MotionGraph("prediction", model, folder), len(motion.hips), knot_weights(leads), []
    body, turned = _started(graph, motion.skeleton), in_room(motion.rotations.astype(np.float32))
    for first in range(0, count, rows := len(body.states)):  # each of the body's states takes a row of the batch
        seen = (first + np.arange(rows)[:, None] + np.arange(-HISTORY, 1)).clip(0, count - 1)
        parts.append(_advance(graph, [body] * rows, list(body.states), weights, turned[seen], motion.hips[seen]))
    turned, hips = (np.concatenate(each)[:count] for each in zip(*parts, strict=True))
    return Forecast(in_parents(turned), hips)


def predict_motion(motion: Motion, lead_s: float, folder: Path | None = None, model: str | None = None) -> Motion:
    """A motion whose frame t is the forecast made at frame t of `motion`, for `lead_s` later."""
    ahead = forecast_motion(motion, np.array([lead_s * MODEL_FPS]), folder, model)
    return replace(motion, rotations=ahead.rotations[:, 0].astype(np.float64), hips=ahead.hips[:, 0])


def _started(graph: MotionGraph, skeleton: Skeleton) -> _BodyState:
    """A frame takes the first of a body's states, and appends the next."""
    return _BodyState(body_size(skeleton), deque([np.zeros(1, np.float32)] * PHASES, 1 if graph.unnamed else PHASES))


def _advance(
    graph: MotionGraph, bodies: Sequence[_BodyState], states: list[np.ndarray], weights: np.ndarray, *seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From the last frames' rotations in the room and hips, (B, HISTORY + 1, ...), those ahead, (B, leads, ...)."""
    sizes, knots = np.array([body.size for body in bodies])[:, None, None], len(KNOTS)
    turned, hips, changes = seen[0], seen[1] / sizes, []
    near = (hips - hips[:, :1]).astype(np.float32)  # far from the origin, float32 would lose a frame's step
    ahead, travel, after = graph.run(states, turned=turned, hips=near, weights=np.concatenate([_EACH_KNOT, weights]))
    ahead, travel = ahead[:, 0], travel[:, 0] + hips[:, :1]
    for row, body in enumerate(bodies):
        body.states.append(after[row])
        changes.append(body.precedents.step(turned[row, -1], hips[row, -1], ahead[row, :knots], travel[row, :knots]))
    change = (weights @ np.reshape(changes, (len(bodies), knots, -1))).reshape(len(bodies), len(weights), -1, 3)
    turned = from_vectors(change[:, :, :-1]).astype(np.float32) @ ahead[:, knots:]
    return turned, (travel[:, knots:] + change[:, :, -1]) * sizes


def evidence(guessed: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """Each actual and each forecast move, (..., 3), projected on the forecast's direction, as (2, ...)."""
    sizes = np.linalg.norm(guessed, axis=-1) + 1e-4  # dividing by these keeps a few wild frames from ruling
    return np.stack([(guessed * other).sum(-1) / sizes for other in (happened, guessed)])


def trust(evidence_m_s: np.ndarray) -> np.ndarray:
    """How far to trust forecasts, from 0 to 1: actual over forecast movement, from `evidence` summed over time."""
    return ((evidence_m_s[0] + _CREDIT_M_S) / (evidence_m_s[1] + _CREDIT_M_S)).clip(0, 1)
