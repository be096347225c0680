"""Fits the template to keyframes' landmarks: an identity, each frame's pose and weights, and the person's shapes."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.sparse.linalg import splu

from ....models.face.calibration import openings
from ....models.face.fit import POSE_SIZE, TRUST, LandmarkEvidence, align, curvature, stepped
from ....scene.camera import view_direction
from ....scene.face import landmarks as where
from ....scene.face.arkit import ARKIT_NAMES
from ....scene.mesh import smoothstep
from ....scene.pose import RigidPose
from ...common.template import EYES, TEETH, Part, Template
from ..frames.keyframe import Keyframe
from .resting import SHUT_M, resting_weights

_IDENTITY_FRAMES, _IDENTITY_STEPS = 40, 5
# Costs, in squared metres of summed landmark misses: of a unit of identity, and of a weight's square and size.
_IDENTITY_COST = 0.0022**2
_RIDGE, _SPARSITY = 0.004**2, 0.002**2
# Landmarks cannot see these, so any weight given to them would only absorb the tracker's errors.
_UNSEEN = [ARKIT_NAMES.index(name) for name in ("tongueOut", "jawForward")]
_SEEN = np.setdiff1d(np.arange(len(ARKIT_NAMES)), _UNSEEN)
_UPPER = np.r_[where.MOUTH_CORNERS[1], where.UPPER_LIP, where.MOUTH_CORNERS[0]]
_LOWER = np.r_[where.MOUTH_CORNERS[1], where.LOWER_LIP, where.MOUTH_CORNERS[0]]
_LIP_M, _REACH_M = 0.006, 0.03  # this near the opening skin moves with it, and this far off not at all
_CORNERS_UP_M = 0.001  # level lips look glum under the cheeks of a smile
OWN_SHAPES = 24
_BENDING, _STRETCHING = 0.15, 0.02
_BLINKS = np.array([name.startswith("eyeBlink") for name in ARKIT_NAMES])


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
        seen = LandmarkEvidence(frame.seen, depth_bias)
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
            active, seen = np.flatnonzero(frame.weights), LandmarkEvidence(frame.seen, bias)
            points = (rest + np.tensordot(frame.weights, shapes, 1)).astype(np.float32).T
            jacobian = seen.jacobian(points, frame.head, _coordinates_first(np.r_[shapes[active], directions]))
            both, own = curvature(jacobian), POSE_SIZE + len(active)
            both[POSE_SIZE:own, POSE_SIZE:own] += _RIDGE * np.eye(len(active))
            follow = np.linalg.solve(both[:own, :own], both[:own, own:])
            bend += (both[own:, own:] - both[own:, :own] @ follow) / len(frames)
            gradient += seen.gradient(jacobian, seen.misses(points, frame.head))[own:] / len(frames)
        identity -= np.linalg.solve(bend, gradient)
    return template.vertices + np.tensordot(identity, template.identity, 1)


def residuals(frames: list[TrackedFrame], rest: np.ndarray, shapes: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """What the fit leaves, (frames, 478, 4): the move in the head's frame that would put each landmark on its
    ray, and how much nearer the camera the tracker put it."""
    result = np.empty((len(frames), len(rest), 4), np.float32)
    for row, frame in zip(result, frames, strict=True):
        points = (rest + np.tensordot(frame.weights, shapes, 1)).astype(np.float32).T
        misses = LandmarkEvidence(frame.seen, bias).misses(points, frame.head)
        row[:, :3], row[:, 3] = -misses[:2].T @ frame.head.rotation[:2], -misses[2]
    return result


def lips_shut(landmarks: np.ndarray, neutral: np.ndarray) -> np.ndarray:
    """The landmark moves, (478, 3), that close the lips along a line like that of the template's `neutral` ones."""
    x, y = neutral[:, 0], neutral[:, 1]
    usual = (y[_UPPER] + y[_LOWER]) / 2
    line = usual + _CORNERS_UP_M * np.linspace(-1, 1, len(usual)) ** 2
    line += np.mean(landmarks[np.r_[_UPPER, _LOWER], 1]) - line.mean()
    upper, lower = (np.interp(x, x[lip], line - landmarks[lip, 1]) for lip in (_UPPER, _LOWER))
    above = y > np.interp(x, x[_UPPER], usual)
    above[_UPPER], above[_LOWER] = True, False
    distances = np.linalg.norm(neutral[:, None] - neutral[where.LIP_RIM], axis=-1).min(1)
    return np.outer(np.where(above, upper, lower) * smoothstep(_REACH_M, _LIP_M, distances), (0, 1, 0))


@dataclass(eq=False)
class ShapeSpace:
    """A frame's mesh is `rest + coefficients . shapes + (view - usual view) . view_shapes`."""

    rest: np.ndarray  # (V, 3)
    shapes: np.ndarray  # (52 + OWN_SHAPES, V, 3)
    view_shapes: np.ndarray  # (2, V, 3)
    view_range: np.ndarray  # (3, 2): the lowest, usual and highest x and y of the view direction
    depth_bias: np.ndarray  # (478,)
    coefficients: np.ndarray  # (frames, 52 + OWN_SHAPES)
    views: np.ndarray  # (frames, 3)

    def across(self) -> np.ndarray:
        """Each frame's view less the usual one, (frames, 2)."""
        return self.views[:, :2].clip(self.view_range[0], self.view_range[2]) - self.view_range[1]

    def resting_landmarks(self, template: Template) -> np.ndarray:
        """Where the tracker would put the resting face's landmarks, (478, 3), seen from the usual direction."""
        toward = np.append(self.view_range[1], np.sqrt(1 - (self.view_range[1] ** 2).sum()))
        return template.at_landmarks(self.rest) + self.depth_bias[:, None] * toward

    def mesh(self, frame: int) -> np.ndarray:
        moves = np.tensordot(self.coefficients[frame], self.shapes, 1)
        return self.rest + moves + np.tensordot(self.across()[frame], self.view_shapes, 1)


def fit_shapes(template: Template, frames: list[TrackedFrame], counts: np.ndarray) -> ShapeSpace:
    """The person's resting face and shapes. Refines `frames` in place; each stands for `counts` source frames."""
    share = counts / counts.sum()
    spread, shapes = _spreader(template), template.at_landmarks(template.expression)
    rest, bias = fit_identity(template, frames), template.anchor_depth_bias
    for steps in (2, 1):
        fit_frames(frames, template.at_landmarks(rest), shapes, bias, steps)
        usual = np.tensordot(share, residuals(frames, template.at_landmarks(rest), shapes, bias), 1)
        rest, bias = rest + with_inner_parts(template, spread @ usual[:, :3]), bias + usual[:, 3]
    weights = np.array([frame.weights for frame in frames])
    mouth_gaps = openings(template.at_landmarks(rest) + np.tensordot(weights, shapes, 1))[:, 2]
    if (mouth_gaps >= SHUT_M).all():  # a smiling photo less its fitted smile is a grimace, with the lips apart
        rest = rest + spread @ lips_shut(template.at_landmarks(rest), template.landmarks)
    moves = residuals(frames, template.at_landmarks(rest), shapes, bias)[..., :3]
    moves[:, where.IRISES] = 0
    moves = moves.reshape(len(frames), -1)

    views = np.array([view_direction(frame.head) for frame in frames])
    view_range = np.stack([views[:, :2].min(0), share @ views[:, :2], views[:, :2].max(0)])
    across = views[:, :2] - view_range[1]
    by_view = np.linalg.solve(across.T @ across + 0.002 * len(frames) * np.eye(2), across.T @ moves)
    moves = moves - across @ by_view
    mix = own_mix(moves * TRUST.repeat(3))
    own = (mix.T @ moves).reshape(OWN_SHAPES, -1, 3)

    resting = resting_weights(template.at_landmarks(rest), shapes, weights, share)
    reach = (1 - resting * _BLINKS).clip(0.3)  # a blink from lids that rest low has less far to go
    return ShapeSpace(
        rest=(rest + np.tensordot(resting, template.expression, 1)).astype(np.float32),
        shapes=np.r_[template.expression * reach[:, None, None], spread @ own].astype(np.float32),
        view_shapes=np.array([with_inner_parts(template, spread @ s) for s in by_view.reshape(2, -1, 3)], np.float32),
        view_range=view_range.astype(np.float32),
        depth_bias=bias.astype(np.float32),
        coefficients=np.c_[(weights - resting) / reach, mix].astype(np.float32),
        views=views.astype(np.float32),
    )


def own_mix(moves: np.ndarray) -> np.ndarray:
    """Each frame's amounts, (frames, OWN_SHAPES), of the main directions in `moves`. The columns are orthonormal,
    or zero if there are too few frames."""
    mix = np.linalg.eigh((moves @ moves.T).astype(np.float64))[1][:, ::-1][:, :OWN_SHAPES]
    return np.pad(mix, ((0, 0), (0, OWN_SHAPES - mix.shape[1])))


def _spreader(template: Template) -> np.ndarray:
    """The (V, 478) matrix that spreads moves of the landmarks smoothly over the skin, fading behind the face."""
    stretch = template.laplacian
    trust = TRUST.astype(np.float64) ** 2
    trust[where.IRISES] = 0
    pull = template.anchors.T @ scipy.sparse.diags_array(trust)
    _, height, depth = template.vertices.T
    fade = 1e-6 + 0.05 * np.maximum(smoothstep(-0.085, -0.13, depth), smoothstep(-0.14, -0.18, height))
    system = pull @ template.anchors + _BENDING / 36 * stretch @ stretch + _STRETCHING / 6 * stretch
    return splu(scipy.sparse.csc_array(system + scipy.sparse.diags_array(fade))).solve(pull.toarray())


def with_inner_parts(template: Template, moves: np.ndarray) -> np.ndarray:
    """`moves` of the skin, (V, 3), extended so that eyeballs follow their lids, and teeth and tongue the lips."""
    at_landmarks = template.at_landmarks(moves)
    for part, rim in zip(EYES, where.EYE_RIMS, strict=True):
        moves[template.vertices_of(part)] = at_landmarks[rim].mean(0)
    moves[template.vertices_of(*TEETH, Part.TONGUE)] = at_landmarks[where.LIP_RIM].mean(0)
    return moves
