"""What every device gives the pen, and where it lands."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ...scene.ink.shaping import segment_gaps
from ...scene.ink.stroke import Stroke
from ...scene.pose import RigidPose

UNIT_M = 0.001  # what a pixel is to a pointer that has none
AIR_M = 0.15  # how far in front of the scene's middle a ray writes
SKIN_GAP_M = 0.003


@dataclass(frozen=True, slots=True)
class Pointer:
    """A tip in space or, with a `direction`, a ray."""

    time_s: float
    position: np.ndarray  # (3,)
    pressed: bool
    pressure: float | None = None  # 0 to 1; without it, speed sets the width
    view: np.ndarray = field(default_factory=lambda: np.eye(3))  # columns: the user's right, up and back
    direction: np.ndarray | None = None  # (3,), of length 1
    reach_m: float = 0.015  # of the eraser and of selecting
    pixel_rad: float | None = None  # for a ray from a screen, on which a millimetre of width or reach is a pixel
    part: Literal["all", "board", "people", "heads"] = "all"  # what it can reach, as a screen shows these apart

    def within(self, pose: RigidPose) -> tuple[np.ndarray, np.ndarray | None]:
        """The position and direction in the frame that `pose` places."""
        return pose.inverse().apply(self.position), None if self.direction is None else self.direction @ pose.rotation

    def scale_at(self, distance_m: float | np.ndarray) -> float | np.ndarray:
        return 1.0 if self.pixel_rad is None else self.pixel_rad * distance_m / UNIT_M


@dataclass(slots=True)
class Ground:
    """What a stroke is drawn on, in its anchor's frame: a plane, or a mesh that the plane carries on from."""

    point: np.ndarray  # (3,)
    normal: np.ndarray  # (3,)
    mesh: np.ndarray | None = None  # (triangles, 3 corners, 3)

    def meet(self, origin: np.ndarray, direction: np.ndarray | None) -> np.ndarray | None:
        """Where a ray lands, or the nearest place to a tip."""
        if direction is None:
            return origin - self.normal * ((origin - self.point) @ self.normal)
        if self.mesh is not None and (distance_m := mesh_distance(self.mesh, origin, direction)) is not None:
            self.point = origin + direction * (distance_m - SKIN_GAP_M)
            return self.point
        slope, height = direction @ self.normal, (self.point - origin) @ self.normal
        return origin + direction * height / slope if abs(slope) > 0.02 and height * slope > 0 else None


def mesh_distance(mesh: np.ndarray, origin: np.ndarray, direction: np.ndarray) -> float | None:
    """How far along a ray the first triangle is."""
    across = np.linalg.svd(direction[None])[2][1:]
    flat = ((mesh.reshape(-1, 3) - origin) @ across.T).reshape(-1, 3, 2)
    after, last = flat[:, [1, 2, 0]], flat[:, [2, 0, 1]]
    weights = after[..., 0] * last[..., 1] - after[..., 1] * last[..., 0]
    total = weights.sum(axis=1)
    hit = (weights * total[:, None] >= 0).all(axis=1) & (total != 0)
    distances = np.vecdot((mesh[hit] - origin) @ direction, weights[hit]) / total[hit]
    return float(distances[distances > 0].min()) if (distances > 0).any() else None


def touched(
    strokes: Mapping[str, Stroke], balls: np.ndarray, pose: RigidPose, pointer: Pointer
) -> dict[str, np.ndarray]:
    """The strokes in reach, each with its point that is nearest. `balls`, (strokes, 4), hold them."""
    origin, direction = pointer.within(pose)

    def seen(points: np.ndarray) -> tuple[np.ndarray, float | np.ndarray]:
        """Offsets across the ray, and the reach there."""
        if direction is None:
            return points - origin, pointer.reach_m
        depths = ((points - origin) @ direction).clip(0)
        return points - origin - depths[:, None] * direction, pointer.reach_m * pointer.scale_at(depths)

    offsets, reach_m = seen(balls[:, :3])
    keys, found = list(strokes), {}
    for index in np.flatnonzero(np.linalg.norm(offsets, axis=1) < balls[:, 3] + 2 * reach_m):
        stroke = strokes[keys[index]]
        offsets, reach_m = seen(stroke.points)
        gaps = (
            segment_gaps(np.zeros(3), offsets, np.vstack([offsets[1:], offsets[-1:]])) - stroke.widths_m / 2 - reach_m
        )
        if gaps.min() < 0:
            found[keys[index]] = stroke.points[gaps.argmin()]
    return found
