"""The latent fit: Gauss-Newton on the landmarks' misses, against the encoder's conditional flow prior."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...scene.avatar import Avatar
from ...scene.bust import view_direction
from ...scene.pose import RigidPose
from ...scene.presence import LATENT_LIMIT, LATENT_SIZE, SHAPE_SIZE
from .prior import FlowPrior
from .sighting import POSE_SIZE, Selection, Sighting, curvature, stepped

# The tracker's errors are shared among neighbours, so this is more than any one landmark's.
LANDMARK_NOISE_M = 0.001
_OBSERVED_PER_M = 300.0
_FITTED = Selection(every=3)


def encoder_input(displacement: np.ndarray, view: np.ndarray) -> np.ndarray:
    """From aligned landmarks less the neutral ones, (B, 478, 3), and view directions, (B, 3)."""
    return np.concatenate([displacement.reshape(len(view), -1) * _OBSERVED_PER_M, view[:, :2]], 1, dtype=np.float32)


def view_across(view: np.ndarray, view_range: np.ndarray) -> np.ndarray:
    """The last two numbers of the decoder's code, as `networks.with_view` makes them."""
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
        self._view_range = avatar.look.decoder["view_range"]
        self._depth_bias = avatar.landmarks["depth_bias"][_FITTED.indices]
        # The mesh is linear in the latent and the view, so its landmarks decode with one product.
        self._rest = np.ascontiguousarray(avatar.landmarks["rest"][_FITTED.indices].T)
        basis = avatar.landmarks["basis"][:, _FITTED.indices].transpose(2, 0, 1)
        self._basis, self._view_basis = (np.ascontiguousarray(part) for part in np.split(basis, [LATENT_SIZE], 1))

    def fit(self, aligned: np.ndarray, head: RigidPose, steps: int = 1, costs: list[float] | None = None) -> Fitted:
        """The latent and pose that best explain the output of `sighting.align`.

        The encoder starts so near that one step comes within a tenth of the least cost.
        `costs`, if given, receives twice the negative log posterior before each step and after the last.
        """
        seen = Sighting.of(head.apply(aligned[_FITTED.indices]), self._depth_bias, _FITTED)
        observed = encoder_input(aligned - self._neutral, view_direction(head)[None])
        belief, normal = self._prior.given(observed[0]), np.zeros(LATENT_SIZE, np.float32)
        chain = np.eye(POSE_SIZE + LATENT_SIZE)
        for _ in range(steps):
            latent, chain[POSE_SIZE:, POSE_SIZE:] = belief.at(normal)
            points = self._points(latent, head)
            misses = seen.misses(points, head)
            jacobian = seen.jacobian(points, head, self._basis)
            bend = curvature(jacobian) / LANDMARK_NOISE_M**2
            if costs is not None:
                costs.append(_cost(seen, misses, normal))
            gradient = chain @ seen.gradient(jacobian, misses) / LANDMARK_NOISE_M**2
            gradient[POSE_SIZE:] += normal
            change = cv2.solve(chain @ bend @ chain.T + _PRIOR, -gradient[:, None], flags=cv2.DECOMP_CHOLESKY)[1][:, 0]
            head, normal = stepped(head, change), normal + change[POSE_SIZE:].astype(np.float32)
        # The last step's own linear model of the flow gives its result, which saves a pass.
        latent = (latent + change[POSE_SIZE:] @ chain[POSE_SIZE:, POSE_SIZE:]).astype(np.float32)
        if costs is not None:
            costs.append(_cost(seen, seen.misses(self._points(latent, head), head), normal))
        latent[SHAPE_SIZE:] = 0
        return Fitted(latent.clip(-LATENT_LIMIT, LATENT_LIMIT), head, bend)

    def _points(self, latent: np.ndarray, head: RigidPose) -> np.ndarray:
        across = view_across(view_direction(head), self._view_range)
        return self._rest + latent @ self._basis + across @ self._view_basis


_PRIOR = np.diag(np.r_[np.full(POSE_SIZE, 1e-6), np.ones(LATENT_SIZE)])


def _cost(seen: Sighting, misses: np.ndarray, normal: np.ndarray) -> float:
    return float(((misses * seen.trust / LANDMARK_NOISE_M) ** 2).sum() + normal @ normal)
