"""Fits the template to the keyframes' landmarks: one identity, and a pose and ARKit weights for each frame."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from ....models.face.fit import POSE_SIZE, LandmarkEvidence, align, curvature, stepped
from ....scene.face.arkit import ARKIT_NAMES
from ....scene.pose import RigidPose
from ...common.template import Template
from ..frames.keyframe import Keyframe

_IDENTITY_FRAMES, _IDENTITY_STEPS = 40, 5
# Costs, in squared metres of summed landmark misses: of a unit of identity, and of a weight's square and size.
_IDENTITY_COST = 0.0022**2
_RIDGE, _SPARSITY = 0.004**2, 0.002**2
# Landmarks cannot see these, so any weight given to them would only absorb the tracker's errors.
_UNSEEN = [ARKIT_NAMES.index(name) for name in ("tongueOut", "jawForward")]
_SEEN = np.setdiff1d(np.arange(len(ARKIT_NAMES)), _UNSEEN)


@dataclass(eq=False)
class TrackedFrame:
    seen: np.ndarray  # (478, 3): the landmarks, lifted into the room
    head: RigidPose
    weights: np.ndarray  # (52,)


def start_tracking(keyframes: list[Keyframe], neutral: np.ndarray) -> list[TrackedFrame]:
    placed = (align(keyframe.landmarks, keyframe.source_camera, neutral) for keyframe in keyframes)
    return [TrackedFrame(head.apply(aligned), head, np.zeros(len(ARKIT_NAMES))) for aligned, head in placed]


def _coordinates_first(shapes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(shapes.transpose(2, 0, 1), np.float32)


def fit_frames(
    frames: list[TrackedFrame], rest: np.ndarray, shapes: np.ndarray, depth_bias: np.ndarray, steps: int
) -> None:
    """Refine each frame's pose and weights for a face with the landmarks `rest` and ARKit `shapes`."""
    basis = _coordinates_first(shapes[_SEEN])
    for frame in frames:
        seen = LandmarkEvidence.of(frame.seen, depth_bias)
        for _ in range(steps):
            weights = frame.weights[_SEEN]
            points = (rest.T + weights @ basis).astype(np.float32)
            jacobian = seen.jacobian(points, frame.head, basis)
            bend, gradient = curvature(jacobian), seen.gradient(jacobian, seen.misses(points, frame.head))
            # Solve for the pose's step and the new weights, which may not be negative.
            pull = bend[:, POSE_SIZE:] @ weights - gradient
            pull[POSE_SIZE:] -= _SPARSITY
            bend[POSE_SIZE:, POSE_SIZE:] += _RIDGE * np.eye(len(weights))
            root = cholesky(bend)
            target = solve_triangular(root, pull, trans="T")
            weights = nnls(root[POSE_SIZE:, POSE_SIZE:], target[POSE_SIZE:], maxiter=2000)[0]
            left = target[:POSE_SIZE] - root[:POSE_SIZE, POSE_SIZE:] @ weights
            frame.head = stepped(frame.head, solve_triangular(root[:POSE_SIZE, :POSE_SIZE], left))
            frame.weights[_SEEN] = weights


def fit_identity(template: Template, frames: list[TrackedFrame]) -> np.ndarray:
    """The template's resting vertices, (V, 3), shaped like the person."""
    frames = frames[:: -(-len(frames) // _IDENTITY_FRAMES)]
    mean, directions, shapes = map(template.at_landmarks, (template.vertices, template.identity, template.expression))
    identity, bias = np.zeros(len(directions)), template.anchor_depth_bias
    for _ in range(_IDENTITY_STEPS):
        rest = mean + np.tensordot(identity, directions, 1)
        fit_frames(frames, rest, shapes, bias, steps=2)
        # The tracker repeats its errors in every frame, so many frames count as one.
        bend, gradient = _IDENTITY_COST * np.eye(len(identity)), _IDENTITY_COST * identity
        for frame in frames:
            # Each frame's pose and active weights would follow a change of identity; eliminate them.
            active, seen = np.flatnonzero(frame.weights), LandmarkEvidence.of(frame.seen, bias)
            points = (rest + np.tensordot(frame.weights, shapes, 1)).astype(np.float32).T
            jacobian = seen.jacobian(points, frame.head, _coordinates_first(np.r_[shapes[active], directions]))
            both, own = curvature(jacobian), POSE_SIZE + len(active)
            both[POSE_SIZE:own, POSE_SIZE:own] += _RIDGE * np.eye(len(active))
            follow = np.linalg.solve(both[:own, :own], both[:own, own:])
            bend += (both[own:, own:] - both[own:, :own] @ follow) / len(frames)
            gradient += seen.gradient(jacobian, seen.misses(points, frame.head))[own:] / len(frames)
        identity -= np.linalg.solve(bend, gradient)
    return template.vertices + np.tensordot(identity, template.identity, 1)


def leftovers(frames: list[TrackedFrame], rest: np.ndarray, shapes: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """What the fit leaves, (frames, 478, 4): the move in the head's frame that would put each landmark on its
    ray, and how much nearer the camera the tracker put it."""
    result = np.empty((len(frames), len(rest), 4), np.float32)
    for row, frame in zip(result, frames, strict=True):
        points = (rest + np.tensordot(frame.weights, shapes, 1)).astype(np.float32).T
        misses = LandmarkEvidence.of(frame.seen, bias).misses(points, frame.head)
        row[:, :3], row[:, 3] = -misses[:2].T @ frame.head.rotation[:2], -misses[2]
    return result
