"""Pinhole cameras.

A camera looks along its own -Z. Pixel coordinates start at the top left corner of the picture,
so the centre of the first pixel is (0.5, 0.5). The room's frame is the source camera's.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .pose import RigidPose, from_vectors

# Videos do not state their lens. This is between a wide webcam and a cropped phone picture.
SOURCE_FOCAL_PER_LONG_SIDE = 1.2
NEAR_M, FAR_M = 0.05, 30.0


@dataclass(frozen=True, slots=True)
class SourceLens:
    """The focal length for sources of one size, in place of the usual one. A cropped video needs it."""

    size: tuple[int, int]
    focal_px: float


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    focal_px: float
    centre_px: tuple[float, float]
    pose: RigidPose = field(default_factory=RigidPose.identity)  # in the room's frame

    @staticmethod
    def of_source(width: int, height: int, lens: SourceLens | None = None) -> "Camera":
        """The pinhole camera that is assumed for a video of this size."""
        known = lens.focal_px if lens and lens.size == (width, height) else None
        return Camera(width, height, known or SOURCE_FOCAL_PER_LONG_SIDE * max(width, height), (width / 2, height / 2))

    @staticmethod
    def orbiting(
        size: tuple[int, int], target: RigidPose, yaw_deg: float, pitch_deg: float, distance_m: float, span_m: float
    ) -> "Camera":
        """A camera that looks at `target`, with `span_m` across the short side of its picture.

        At zero it stands on the target's +Z. Positive yaw moves it to the target's left, positive pitch upwards.
        """
        yaw, pitch = np.radians([[0, yaw_deg, 0], [-pitch_deg, 0, 0]])
        rotation = target.rotation @ from_vectors(yaw) @ from_vectors(pitch)
        pose = RigidPose(rotation, target.position + distance_m * rotation[:, 2])
        return Camera(*size, min(size) * distance_m / span_m, (size[0] / 2, size[1] / 2), pose)

    def cropped(self, left: float, top: float, width: int, height: int, zoom: float = 1.0) -> "Camera":
        """The camera of a `width` x `height` picture cut at (`left`, `top`) from this one's and enlarged by `zoom`."""
        centre = ((self.centre_px[0] - left) * zoom, (self.centre_px[1] - top) * zoom)
        return replace(self, width=width, height=height, focal_px=self.focal_px * zoom, centre_px=centre)

    def within(self, frame: RigidPose) -> "Camera":
        """The same camera, with its pose expressed relative to `frame`."""
        return replace(self, pose=frame.inverse() @ self.pose)

    def project(self, points: np.ndarray) -> np.ndarray:
        """The pixels, (..., 2), of points in the room, (..., 3)."""
        local = self.pose.inverse().apply(points)
        return local[..., :2] / local[..., 2:] * (-self.focal_px, self.focal_px) + self.centre_px

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """For each pixel, (..., 2), the point at a depth of one metre in the camera's own frame, (..., 3)."""
        rays = np.full((*pixels.shape[:-1], 3), -1.0)
        rays[..., 0] = (pixels[..., 0] - self.centre_px[0]) / self.focal_px
        rays[..., 1] = (self.centre_px[1] - pixels[..., 1]) / self.focal_px
        return rays

    def clip_matrix(self) -> np.ndarray:
        """The (4, 4) matrix from the room to OpenGL's clip space."""
        return self._clip.copy()

    @cached_property
    def _clip(self) -> np.ndarray:
        (x, y), depth = self.centre_px, FAR_M - NEAR_M
        projection = [
            [2 * self.focal_px / self.width, 0, 1 - 2 * x / self.width, 0],
            [0, 2 * self.focal_px / self.height, 2 * y / self.height - 1, 0],
            [0, 0, -(FAR_M + NEAR_M) / depth, -2 * FAR_M * NEAR_M / depth],
            [0, 0, -1, 0],
        ]
        return np.array(projection) @ self.pose.inverse().matrix()


def view_direction(head: RigidPose, camera: Camera | None = None) -> np.ndarray:
    """The unit vector, (3,), from the head to the camera, or else to the source's, in the head's frame.

    A stack of heads gives one each.
    """
    toward = ((camera.pose.position if camera else 0) - head.position)[..., None, :] @ head.rotation
    return (toward / np.sqrt(toward @ toward.mT + 1e-18))[..., 0, :]
