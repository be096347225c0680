"""Refines the landmark fit against the picture itself, and reads the latent's mouth code from it.

The avatar holds probes: points of its mesh, each with the value that enrolment saw there. Only its owner's face
matches them, so for anyone else the landmarks' fit stands.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from ...scene.avatar import Avatar
from ...scene.camera import Camera, view_direction
from ...scene.face.crops import CROP_SIZE, FaceCrop, part_shares
from ...scene.mesh import smoothstep
from ...scene.pose import RigidPose
from ...scene.presence import LATENT_LIMIT, LATENT_SIZE, SHAPE_SIZE
from .fit import POSE_SIZE, Fitted, stepped, view_across

_LIGHT = (13, 13)  # pixels: whatever is broader than this is taken for light
_DARK = 12.0  # levels; it keeps the noise of shadows down
_REACH = 0.6
_AROUND = np.array([[1, 0], [-1, 0], [0, -1], [0, 1]], np.float32).T[..., None] * np.float32(_REACH)
_VALUE_AND_SLOPES = np.array([[_REACH / 2] * 4, [1, -1, 0, 0], [0, 0, 1, -1]], np.float32) / np.float32(2 * _REACH)
CLEARANCE_MM = 0.3  # a probe on an eyeball counts from this far inside the lids
_MOVES = POSE_SIZE + SHAPE_SIZE
_LANDMARK_SHARE = 0.3  # of their own curvature: landmarks err together, so they are less sure than it says
_OUTLIER = 4.0  # in a probe's own noise
_CARRIED = 0.7  # of the last frame's correction, as this one's start
# How much of the picture the probes leave unexplained. Other faces seldom leave under 0.35. The owner's leaves under
# 0.1, though more in a pose that was never filmed; so it takes less to be recognised than to be doubted again.
_RECOGNISED, _DOUBTED = (0.32, 0.18), (0.6, 0.42)
# A misfit that lasts is another light, whose shadows would bend the face, so then its shape keeps to the landmarks.
_USUAL, _LIGHT_STIFFNESS, _MEMORY_FRAMES, _RECOVERY_FRAMES = 0.03, 40.0, 60, 8
_LENS_STIFFNESS = 300.0
_DECAY_PER_FRAME = 0.2  # one blurred frame must not switch the pixels off


class ContrastImage:
    def __init__(self, crop: FaceCrop, camera: Camera) -> None:
        """Normalise a face crop for local lighting. `camera` is that of the whole picture."""
        self.grey = grey = crop.image.astype(np.float32)
        self._image = cv2.GaussianBlur(grey, (3, 3), 0.6) / (cv2.blur(grey, _LIGHT) + _DARK)
        self._image -= cv2.blur(self._image, _LIGHT)
        camera = camera.cropped(crop.left, crop.top, CROP_SIZE, CROP_SIZE, crop.zoom)
        self._focal = camera.focal_px
        self._scale = np.array([self._focal, -self._focal], np.float32)[:, None, None]
        self._centre = np.array(camera.centre_px, np.float32)[:, None] - np.float32(0.5)
        self._centres = self._centre[:, None] + _AROUND

    def placed(self, points: np.ndarray, head: RigidPose) -> tuple[np.ndarray, np.ndarray]:
        """The pixels, (2, N), at which `points`, (3, N) float32 in the head's frame, lie, and their depths."""
        room = head.rotation.astype(np.float32) @ points + head.position.astype(np.float32)[:, None]
        return room[:2] / -room[2] * self._scale[:, 0] + self._centre, -room[2]

    def at(self, points: np.ndarray, head: RigidPose) -> tuple[np.ndarray, np.ndarray]:
        """The contrast, (N,), at `points`, (3, N) float32 in the head's frame, and its gradient there, (3, N)."""
        rotation = head.rotation.astype(np.float32)
        room = rotation @ points + head.position.astype(np.float32)[:, None]
        nearness = -1 / room[2]
        rays = room[:2] * nearness
        x, y = rays[:, None] * self._scale + self._centres
        found = _VALUE_AND_SLOPES @ cv2.remap(self._image, x, y, cv2.INTER_LINEAR)
        room[:2] = found[1:] * (nearness * np.float32(self._focal))
        room[2] = room[0] * rays[0] + room[1] * rays[1]
        return found[0], rotation.T @ room


def clear_of_lids(gaps_mm: np.ndarray) -> np.ndarray:
    """A weight from 0 to 1 for eyeball probes, given their distances, (2, ...), inside the upper and lower lid."""
    return (np.minimum(*gaps_mm) - np.float32(CLEARANCE_MM)).clip(0, 1)


class PixelFit:
    """The photometric refinement for one avatar and one source, whose frames must come in order."""

    def __init__(self, avatar: Avatar) -> None:
        self._view_range = avatar.look.decoder["view_range"]
        self._probes = probes = {name: np.ascontiguousarray(array, np.float32) for name, array in avatar.probes.items()}
        self._shapes = np.ascontiguousarray(probes["basis"][:, :SHAPE_SIZE])
        self._parts = part_shares(probes["rest"].T)
        size = _MOVES + len(probes["modes"])
        self._stiffness = np.diag(np.r_[np.full(_MOVES, 1e-6), np.ones(size - _MOVES)])
        self._stiffness[POSE_SIZE:_MOVES, POSE_SIZE:_MOVES] += probes["stiffness"]
        self._rows = np.zeros((size + 2, len(probes["mean"])), np.float32)
        self._change = np.zeros(size, np.float32)  # of pose and shape from the landmarks' fit, then each mode's amount
        self.unexplained, self._usually, self._frames = 1.0, 0.0, 0

    def forget(self) -> None:
        self._change[:], self._usually = 0, 0.0

    def correction(
        self, contrast: ContrastImage, fitted: Fitted, steps: int, retargeted: float = 0.0, hidden: Sequence[float] = ()
    ) -> np.ndarray:
        """The correction of pose and shape after `steps` of Gauss-Newton, started near the last frame's.

        The shape is held firmer while parts are `hidden`, whose probes are ignored, and for an owner whose landmarks
        were `retargeted`, which means that they are seen through another lens.
        """
        probes, change, rows = self._probes, self._change, self._rows
        view = view_direction(fitted.head).astype(np.float32)
        code = np.concatenate([fitted.latent, view_across(view, self._view_range)])
        change[:_MOVES] *= _CARRIED
        trust = probes["trust"] * (4 * view @ probes["normals"] - np.float32(0.4)).clip(0, 1)
        trust[-probes["gaps"].shape[1] :] *= clear_of_lids(probes["gaps"] + code @ probes["gap_basis"])
        if any(hidden):
            trust *= 1 - np.array(hidden) @ self._parts
        prior = self._stiffness.copy()
        prior[:_MOVES, :_MOVES] += _LANDMARK_SHARE * fitted.bend[:_MOVES, :_MOVES]
        stiffness = _LIGHT_STIFFNESS * max(self._usually - _USUAL, 0) + _LENS_STIFFNESS * max((retargeted, *hidden))
        shape = slice(POSE_SIZE, _MOVES)
        prior[shape, shape] += stiffness * fitted.bend[shape, shape]
        for _ in range(steps):
            moved = code.copy()
            moved[:SHAPE_SIZE] += change[POSE_SIZE:_MOVES]
            x, y, z = points = probes["rest"] + moved @ probes["basis"]
            rows[-1], slopes = contrast.at(points, stepped(fitted.head, change))
            rows[0], rows[1] = y * slopes[2] - z * slopes[1], z * slopes[0] - x * slopes[2]
            rows[2], rows[3:6] = x * slopes[1] - y * slopes[0], slopes
            np.einsum("ikn,in->kn", self._shapes, slopes, out=rows[POSE_SIZE:_MOVES])
            rows[_MOVES:-2] = probes["modes"]
            rows[-2] = rows[-1] - probes["mean"] + change[_MOVES:] @ probes["modes"]
            rows *= trust / np.sqrt(1 + np.square(rows[-2] * trust / _OUTLIER))
            sums = (rows @ rows.T).astype(float)
            bend, gradient = sums[:-2, :-2], sums[:-2, -2]
            step = cv2.solve(bend + prior, -(gradient + prior @ change)[:, None], flags=cv2.DECOMP_CHOLESKY)[1][:, 0]
            change += step
        self.unexplained = float((sums[-2, -2] + step @ (2 * gradient + bend @ step)) / (sums[-1, -1] + 1e-9))
        if not any(hidden):
            self._frames = min(self._frames + 1, _MEMORY_FRAMES)
            frames = self._frames if self.unexplained > self._usually else min(self._frames, _RECOVERY_FRAMES)
            self._usually += (self.unexplained - self._usually) / frames
        return change[:_MOVES].copy()

    def ownership(self, ever: float, before: float) -> tuple[float, float]:
        """The confidence, from 0 to 1, that the last picture showed the avatar's owner.

        The first is by that picture alone. The second adds hysteresis, from the highest `ever` and the one `before`.
        """
        fresh, kept = (float(smoothstep(*limits, self.unexplained)) for limits in (_RECOGNISED, _DOUBTED))
        return fresh, max(fresh, min(kept, ever), before - _DECAY_PER_FRAME)

    def corrected(self, contrast: ContrastImage, fitted: Fitted, correction: np.ndarray, share: float) -> Fitted:
        """`fitted` with a `share` of `correction`, and the same share of the mouth code."""
        probes, head = self._probes, stepped(fitted.head, share * correction)
        code = np.concatenate([fitted.latent, view_across(view_direction(head), self._view_range)])
        code[:SHAPE_SIZE] += share * correction[POSE_SIZE:]
        seen = contrast.at(probes["mouth_rest"] + code @ probes["mouth_basis"], head)[0]
        # Less what this shape of mouth usually shows, so that a zero mouth code looks right.
        unusual = seen @ probes["nuance"] - code @ probes["usual"][1:] - probes["usual"][0]
        code[SHAPE_SIZE:LATENT_SIZE] = share * unusual
        return Fitted(code[:LATENT_SIZE].clip(-LATENT_LIMIT, LATENT_LIMIT), head, fitted.bend)
