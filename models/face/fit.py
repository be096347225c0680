"""The latent fit: Gauss-Newton on the landmarks' residuals, with the encoder's conditional flow as the prior."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import cv2
import numpy as np

from ...scene.avatar import Avatar
from ...scene.camera import Camera, view_direction
from ...scene.face.crops import NONE_HIDDEN, part_shares
from ...scene.face.landmarks import EYE_CORNERS, EYE_RIMS, FEATURES, IRISES, OVAL
from ...scene.observation import LANDMARK_COUNT
from ...scene.pose import RigidPose, fit_similarity, from_vectors
from ...scene.presence import LATENT_LIMIT, LATENT_SIZE, SHAPE_SIZE
from .prior import FlowPrior, LatentPrior

POSE_SIZE = 7  # a turn and a shift in the head's frame, and the tracker's arbitrary zero of depth

# How much each landmark counts. Depth is the tracker's guess, so it only steadies the pose.
TRUST = np.full(LANDMARK_COUNT, 0.6, np.float32)
TRUST[FEATURES] = 1.0
TRUST[np.r_[EYE_RIMS.ravel(), IRISES.ravel()]] = 1.6
_DEPTH_TRUST = 0.2
_GAZE_TRUST = 2.5  # more for the irises, as they are read from pixels and measured from the corners

# Expression hardly moves the bridge of the nose, the corners of the eyes, the temples and the top of the forehead.
STEADINESS = np.full(LANDMARK_COUNT, 0.02)
STEADINESS[[*EYE_CORNERS.ravel(), 4, 5, 6, 168, 195, 197, 122, 351, 196, 419, 245, 465]] = 1.0
STEADINESS[[10, 109, 338, 67, 297, 103, 332, 54, 284, 21, 251, 162, 389, 127, 356, 234, 454, 143, 372]] = 1.0

# The tracker's errors are shared among neighbours, so this is more than any one landmark's.
LANDMARK_NOISE_M = 0.001
_OBSERVED_PER_M = 300.0
_AXES = np.array([[1], [1], [_DEPTH_TRUST]], np.float32)
_SHIFTS = np.eye(3, 4, dtype=np.float32)[..., None]
# Row 3 * i + k gives coordinate i of (axis k) x (point).
_TURNS = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(2, 0, 1).reshape(9, 3).astype(np.float32)
_PRIOR = np.diag(np.r_[np.full(POSE_SIZE, 1e-6), np.ones(LATENT_SIZE)])


def align(landmarks: np.ndarray, camera: Camera, neutral: np.ndarray) -> tuple[np.ndarray, RigidPose]:
    """Lift tracked landmarks to 3D at the size of `neutral`. Returns them in the head's frame, and its pose."""
    depth = landmarks[:, 2:]
    lifted = camera.rays(landmarks[:, :2]) * (1 + (depth - depth.sum() / len(depth)) / camera.focal_px)
    pose, scale = fit_similarity(neutral, lifted, STEADINESS)
    return (lifted - pose.position) @ (pose.rotation / scale), RigidPose(pose.rotation, pose.position / scale)


class Selection:
    """Which landmarks a fit uses, and how much each counts."""

    def __init__(self, every: int = 1) -> None:
        """Select all landmarks on visible edges, and one in `every` of the rest, which add little."""
        edges = np.r_[FEATURES, OVAL]
        self.indices = np.union1d(edges, np.arange(0, LANDMARK_COUNT, every))
        stands_for = np.where(np.isin(self.indices, edges), 1, every)
        self.trust = (_AXES * TRUST[self.indices] * np.sqrt(stands_for)).astype(np.float32)  # (3, N)
        self._irises = self.indices.searchsorted(IRISES)
        self._corners = self.indices.searchsorted(EYE_CORNERS)
        self.trust[:2, self._irises] *= _GAZE_TRUST

    def measure_irises_from_corners(self, values: np.ndarray) -> None:
        """Make iris values relative to the eye corners, in place. Gaze is finer than the whole face's fit."""
        corners = values.take(self._corners, -1)
        values[..., self._irises] -= (corners[..., :1] + corners[..., 1:]) / 2


_EVERY_LANDMARK, _FITTED = Selection(), Selection(every=3)


class LandmarkEvidence:
    """Observed landmarks as rays from the camera at the origin. Arrays are float32, coordinates first."""

    def __init__(self, points: np.ndarray, depth_bias: np.ndarray, selection: Selection = _EVERY_LANDMARK) -> None:
        """`points`, (N, 3), are the selected landmarks' positions in the room."""
        self.selection, seen = selection, np.ascontiguousarray(points.T, np.float32)
        self.slopes = seen[:2] / -seen[2]  # (2, N): x and y of each landmark's ray, at a depth of one metre
        self.depths = seen[2] - depth_bias  # (N,): z, up to a common offset

    def misses(self, points: np.ndarray, head: RigidPose) -> np.ndarray:
        """The residuals, (3, N) in metres, of the model's `points`, (3, N) in the head's frame."""
        misses = head.rotation.astype(np.float32) @ points + head.position.astype(np.float32)[:, None]
        misses[:2] += self.slopes * misses[2]
        self.selection.measure_irises_from_corners(misses[:2])
        misses[2] -= self.depths
        misses[2] -= misses[2].sum() / misses.shape[1]
        return misses

    def jacobian(self, points: np.ndarray, head: RigidPose, basis: np.ndarray) -> np.ndarray:
        """The weighted residuals' Jacobian, (3, POSE_SIZE + K, N), by the pose and by K shapes, (3, K, N)."""
        moves = np.empty((3, POSE_SIZE + basis.shape[1], points.shape[1]), np.float32)
        moves[:, :3] = (_TURNS @ points).reshape(3, 3, -1)
        moves[:, 3:POSE_SIZE] = _SHIFTS
        moves[:, POSE_SIZE:] = basis
        rows = (head.rotation.astype(np.float32) @ moves.reshape(3, -1)).reshape(moves.shape)
        rows[:2] += self.slopes[:, None] * rows[2]
        self.selection.measure_irises_from_corners(rows[:2])
        rows[2, POSE_SIZE - 1] = 1
        rows *= self.selection.trust[:, None]
        return rows

    def gradient(self, jacobian: np.ndarray, misses: np.ndarray) -> np.ndarray:
        """Half the gradient of the weighted sum of squared residuals."""
        return (jacobian @ (misses * self.selection.trust)[..., None]).sum(0)[:, 0]


def curvature(jacobian: np.ndarray) -> np.ndarray:
    """Gauss-Newton's approximation of half the Hessian of the weighted sum of squared residuals."""
    return (jacobian @ jacobian.transpose(0, 2, 1)).sum(0, dtype=np.float64)


def stepped(head: RigidPose, step: np.ndarray) -> RigidPose:
    """Apply the pose part of a Gauss-Newton `step` to `head`."""
    return RigidPose(head.rotation @ from_vectors(step[:3]), head.apply(step[3:6]))


def encoder_input(displacement: np.ndarray, view: np.ndarray) -> np.ndarray:
    """The encoder's input, from aligned landmarks less the neutral ones, (B, 478, 3), and views, (B, 3)."""
    return np.concatenate([displacement.reshape(len(view), -1) * _OBSERVED_PER_M, view[:, :2]], 1, dtype=np.float32)


def view_across(view: np.ndarray, view_range: np.ndarray) -> np.ndarray:
    """The decoder's two view inputs: x and y of `view`, clamped to the filmed range, less their usual values."""
    low, usual, high = view_range
    return (np.minimum(np.maximum(view[:2], low), high) - usual).astype(np.float32)


@dataclass(frozen=True, slots=True)
class Fitted:
    latent: np.ndarray
    head: RigidPose
    bend: np.ndarray  # the curvature of the landmarks' cost, by the pose and the latent


class LatentFit:
    def __init__(self, avatar: Avatar) -> None:
        self._prior = FlowPrior(avatar.encoder, avatar.flow)
        self._neutral = avatar.landmarks["neutral"]
        self._parts = part_shares(self._neutral)
        self._view_range = avatar.look.decoder["view_range"]
        self._depth_bias = avatar.landmarks["depth_bias"][_FITTED.indices]
        # The mesh is linear in the latent and the view, so its landmarks decode with one product.
        self._rest = np.ascontiguousarray(avatar.landmarks["rest"][_FITTED.indices].T)
        basis = avatar.landmarks["basis"][:, _FITTED.indices].transpose(2, 0, 1)
        self._basis, self._view_basis = (np.ascontiguousarray(part) for part in np.split(basis, [LATENT_SIZE], 1))

    def given(self, aligned: np.ndarray, head: RigidPose, hidden: Sequence[float] = NONE_HIDDEN) -> LatentPrior:
        """The prior for these landmarks, of which each eye and the mouth may be `hidden`, from 0 to 1."""
        moves, flags = aligned - self._neutral, np.array(hidden, np.float32)
        if any(hidden):
            moves *= 1 - (flags @ self._parts)[:, None]
        return self._prior.given(np.append(encoder_input(moves, view_direction(head)[None]), flags))

    def fit(
        self, aligned: np.ndarray, head: RigidPose, steps: int = 1, hidden: Sequence[float] = NONE_HIDDEN
    ) -> Fitted:
        """The latent and pose that best explain the output of `align`, after so many Gauss-Newton `steps`.

        The encoder starts so near that one step comes within a tenth of the least cost.
        """
        selection = _FITTED
        if any(hidden):
            selection, shown = copy(_FITTED), 1 - np.array(hidden, np.float32) @ self._parts
            selection.trust = _FITTED.trust * shown[_FITTED.indices]
        seen = LandmarkEvidence(head.apply(aligned[_FITTED.indices]), self._depth_bias, selection)
        prior, normal = self.given(aligned, head, hidden), np.zeros(LATENT_SIZE, np.float32)
        chain = np.eye(POSE_SIZE + LATENT_SIZE)
        for _ in range(steps):
            latent, chain[POSE_SIZE:, POSE_SIZE:] = prior.at(normal)
            across = view_across(view_direction(head), self._view_range)
            points = self._rest + latent @ self._basis + across @ self._view_basis
            misses = seen.misses(points, head)
            jacobian = seen.jacobian(points, head, self._basis)
            bend = curvature(jacobian) / LANDMARK_NOISE_M**2
            gradient = chain @ seen.gradient(jacobian, misses) / LANDMARK_NOISE_M**2
            gradient[POSE_SIZE:] += normal
            change = cv2.solve(chain @ bend @ chain.T + _PRIOR, -gradient[:, None], flags=cv2.DECOMP_CHOLESKY)[1][:, 0]
            head, normal = stepped(head, change), normal + change[POSE_SIZE:].astype(np.float32)
        # The last step's own linear model of the flow gives its result, which saves a pass.
        latent = (latent + change[POSE_SIZE:] @ chain[POSE_SIZE:, POSE_SIZE:]).astype(np.float32)
        latent[SHAPE_SIZE:] = 0
        return Fitted(latent.clip(-LATENT_LIMIT, LATENT_LIMIT), head, bend)
