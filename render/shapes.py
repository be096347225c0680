"""Plain solids, as triangles with normals."""

from dataclasses import dataclass

import numpy as np

from ..scene.mesh import unit
from ..scene.pose import RigidPose


@dataclass(frozen=True, slots=True)
class Solid:
    faces: np.ndarray  # (F, 3)
    vertices: np.ndarray  # (V, 3)
    normals: np.ndarray  # (V, 3)

    def moved(self, pose: RigidPose) -> "Solid":
        return Solid(self.faces, pose.apply(self.vertices), self.normals @ pose.rotation.T)


def joined(solids: list[Solid]) -> Solid:
    starts = np.cumsum([0, *(len(solid.vertices) for solid in solids)])
    faces = np.concatenate([solid.faces + start for solid, start in zip(solids, starts, strict=False)])
    return Solid(faces, np.concatenate([s.vertices for s in solids]), np.concatenate([s.normals for s in solids]))


def band(first: tuple[float, float], second: tuple[float, float], arc_rad: float = np.pi, steps: int = 96) -> Solid:
    """The line between two (radius, height) points, swept about +Y, `arc_rad` to either side of -Z.

    Vertex i is `first` and vertex `steps` + 1 + i is `second`.
    """
    angles = np.linspace(-arc_rad, arc_rad, steps + 1)
    outward, up = np.stack([np.sin(angles), 0 * angles, -np.cos(angles)], axis=1), np.array([0, 1.0, 0])
    vertices = np.stack([radius * outward + height * up for radius, height in (first, second)])
    normal = (second[0] - first[0]) * up - (second[1] - first[1]) * outward
    sheet = _sheet(vertices, np.stack([normal, normal]))
    return Solid(sheet.faces[:, ::-1], sheet.vertices, sheet.normals)


def pillow(centre: tuple[float, ...], radii: tuple[float, ...], roundness: float = 1.0) -> Solid:
    """An ellipsoid at a roundness of 1, and nearer a box below that."""
    down, around = np.meshgrid(np.linspace(0, np.pi, 17), np.linspace(0, 2 * np.pi, 33), indexing="ij")
    sphere = np.stack([np.sin(down) * np.sin(around), np.cos(down), np.sin(down) * np.cos(around)], axis=2).round(9)
    points, normals = (np.sign(sphere) * np.abs(sphere) ** power for power in (roundness, 2 - roundness))
    return _sheet(points * radii + centre, normals / radii)


def _sheet(points: np.ndarray, normals: np.ndarray) -> Solid:
    index = np.arange(points[..., 0].size).reshape(points.shape[:2])
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    normals = unit(normals)
    return Solid(np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3), points.reshape(-1, 3), normals.reshape(-1, 3))
