"""The points of an avatar's face at which a headset's pictures are compared, and how they look there."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...scene.avatar import Arrays, Avatar
from ...scene.face.arkit import ARKIT_NAMES
from ...scene.face.landmarks import EYE_RIMS, IRISES, LIP_RIM, LOWER_LIDS, UPPER_LIDS
from ...scene.presence import LATENT_SIZE
from .reader import MIRRORS, MOUTH_CAMERA, local_frame, toward_camera

# The half width and half height of each camera's oval of points, the height of its middle, and their spacing.
_OVALS_M = ((0.022, 0.02, 0.006, 0.0024),) * 2 + ((0.044, 0.042, 0.0, 0.0032),)
_ON_IRIS = (np.array([[0.3], [0.55], [0.8], [1.05]]) * np.exp(2j * np.pi * np.arange(12) / 12)).reshape(-1, 1)
_BLURS, _AROUND = (0.04, 0.04, 0.048), 13  # in the local frame's units; and the surroundings' width, in blurs
_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 24)


@dataclass(frozen=True, eq=False)
class SkinPoints:
    """The face points that one camera is compared at, in its `local_frame`. Those on the iris come last."""

    camera: int
    rest: np.ndarray  # (N, 3)
    basis: np.ndarray  # (LATENT_SIZE, N, 3)
    normals: np.ndarray  # (N, 3), roughly
    in_opening: np.ndarray  # (N,) bool: between the lips or the lids, where they stand for no one piece of skin
    on_iris: np.ndarray  # (N,) bool
    lids: np.ndarray  # (1 + LATENT_SIZE, 2): the heights of the lower and upper lid at rest, then by the latent

    @staticmethod
    def of(avatar: Avatar, camera: int) -> "SkinPoints":
        marks = np.concatenate([avatar.landmarks["rest"][None], avatar.landmarks["basis"][:LATENT_SIZE]])
        (origin, unit_m), side, mouth = local_frame(marks[0], camera), min(camera, 1), camera == MOUTH_CAMERA
        marks = marks * MIRRORS[camera]
        marks[0] -= origin
        parted = marks[0] + np.tensordot(0.25 * mouth * avatar.arkit[ARKIT_NAMES.index("jawOpen")], marks[1:], 1)
        corners, shares = _spread_over(parted[: IRISES.min(), :2], *_OVALS_M[camera])
        points = (marks[:, corners] * shares[..., None]).sum(2)
        in_opening = np.isin(corners, LIP_RIM if mouth else EYE_RIMS).all(1)
        if not mouth:
            iris = marks[:, IRISES[side], None].swapaxes(0, 1)
            across, up = (iris[1:3] - iris[3:]) / 2
            points = np.concatenate([points, iris[0] + _ON_IRIS.real * across + _ON_IRIS.imag * up], 1)
        outward = (points[0] + origin) * (1, 0.5, 1) + (0, 0.01, 0.07)
        normals, added = outward / np.linalg.norm(outward, axis=1, keepdims=True), len(outward) - len(corners)
        lids = marks[:, [LOWER_LIDS[side, 3], UPPER_LIDS[side, 3]], 1] / unit_m
        points, on_iris = (points / unit_m).astype(np.float32), np.arange(len(outward)) >= len(corners)
        return SkinPoints(camera, points[0], points[1:], normals, np.pad(in_opening, (0, added)), on_iris, lids)

    def at(self, latent: np.ndarray) -> np.ndarray:
        return self.rest + (latent @ self.basis.reshape(LATENT_SIZE, -1)).reshape(-1, 3)

    def some(self, kept: np.ndarray) -> "SkinPoints":
        basis, others = np.ascontiguousarray(self.basis[:, kept]), (self.normals, self.in_opening, self.on_iris)
        normals, in_opening, on_iris = (each[kept] for each in others)
        return SkinPoints(self.camera, self.rest[kept], basis, normals, in_opening, on_iris, self.lids)


def _spread_over(marks: np.ndarray, width: float, height: float, middle: float, step: float) -> tuple[np.ndarray, ...]:
    """A grid of points in an oval, each as a triangle of `marks` and barycentric weights."""
    from scipy.spatial import Delaunay  # slow to load, and every window imports this file

    grid = np.stack(np.meshgrid(np.arange(-width, width, step), np.arange(-height, height, 0.8 * step)), -1)
    grid = grid[np.linalg.norm(grid / (width, height), axis=-1) < 1] + (0, middle)
    mesh = Delaunay(marks, qhull_options="QJ")
    found = mesh.find_simplex(grid)
    grid, frames = grid[found >= 0], mesh.transform[found[found >= 0]]
    shares = np.einsum("nij,nj->ni", frames[:, :2], grid - frames[:, 2])
    return mesh.simplices[found[found >= 0]], np.c_[shares, 1 - shares.sum(1)]


class Sampler:
    """Samples one camera's pictures as local contrast, which lamps and exposure hardly change."""

    def __init__(self, camera: int, side_px: int, placement: np.ndarray) -> None:
        self.half_px = np.float32(side_px / 2)
        self._nearing = toward_camera(placement) * max(placement[8], np.float32(0))
        self.to_pixels = self.half_px * placement[:8].reshape(4, 2)
        self.to_pixels[3] += self.half_px - 0.5
        unit_px = np.sqrt(abs(np.linalg.det(self.to_pixels[:2])))
        self._blur_px = float(np.clip(_BLURS[camera] * unit_px, 0.6, 4))
        self._around_px = (2 * round(_AROUND * self._blur_px / 2) + 1,) * 2

    def take(self, picture: np.ndarray) -> None:
        levels = cv2.GaussianBlur(cv2.LUT(picture, _LOG_LEVELS), (0, 0), self._blur_px)
        detail = levels - cv2.blur(levels, self._around_px)
        slopes = (cv2.Sobel(detail, -1, x, 1 - x, ksize=1, scale=0.5) for x in (1, 0))
        self._detail = cv2.merge([detail, *slopes])

    def foreshortened(self, points: np.ndarray) -> np.ndarray:
        """Apply perspective to `points`, (N, 3), and append a column of ones, ready for `to_pixels`."""
        spread = np.ones((len(points), 4), np.float32)
        np.divide(points, np.maximum(1 - points @ self._nearing, 0.4)[:, None], out=spread[:, :3])
        return spread

    def at(self, points: np.ndarray, slip: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The normalised contrast at `points` with its x and y gradients, (3, N), and the points `foreshortened`."""
        spread = self.foreshortened(points)
        seen = cv2.remap(self._detail, (spread @ (self.to_pixels + slip))[None], None, cv2.INTER_LINEAR)[0].T
        return seen / np.sqrt(seen[0] @ seen[0] / len(points) + np.float32(1e-6)), spread


@dataclass(frozen=True, eq=False)
class ContrastModel:
    """The avatar's own contrast at the skin points, as radial basis functions of the latent."""

    metric: np.ndarray  # (LATENT_SIZE, LATENT_SIZE), into the space in which the units have a width of 1
    centres: np.ndarray  # (K, LATENT_SIZE), in that space
    usual: np.ndarray  # (N,)
    changes: np.ndarray  # (K, N)

    @staticmethod
    def among(arrays: Arrays, camera: int) -> "ContrastModel | None":
        """The model that adaptation stored in `arrays` for this camera, if there is one."""
        names = [f"{name}_{camera}" for name in ("metric", "centres", "usual", "changes")]
        return ContrastModel(*(arrays[name] for name in names)) if names[0] in arrays else None

    def some(self, kept: np.ndarray) -> "ContrastModel":
        return ContrastModel(self.metric, self.centres, self.usual[kept], np.ascontiguousarray(self.changes[:, kept]))

    def at(self, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The contrast, (N,), and the matrix whose product with `changes` is its Jacobian by the latent."""
        arms = self.centres - latent @ self.metric
        units = np.exp(-0.5 * (arms * arms).sum(1))
        return self.usual + units @ self.changes, self.metric @ (arms.T * units)
