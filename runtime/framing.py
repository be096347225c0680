"""Where the camera stands for each person, and how several share a picture."""

import math
from dataclasses import replace

import numpy as np

from ..scene.camera import Camera
from ..scene.pose import RigidPose, rotation_from_vector
from ..scene.presence import Presence
from .options import Size, View

SPAN_M = 0.40  # across the short side
TALLEST_M, NARROWEST_M = 0.44, 0.28  # a tall picture closes in, as far as the head allows, to leave out the bust's end
BELOW_EYES_M, BEHIND_EYES_M = 0.045, 0.07
DISTANCE_M = 0.9
FOLLOW_S = 1.2  # slow enough that a nod or a lean shows as one
LEASH_M = 0.07  # the most that the framing trails the head, so that a jump cannot leave the picture

ROOM_SIZE = (960, 540)

Tile = tuple[int, int, int, int]  # left, top, width, height


def facing_source(position: np.ndarray) -> np.ndarray:
    """The upright rotation whose +Z points from `position` to the source camera."""
    x, y, z = -position
    yaw, pitch = np.array([[0, math.atan2(x, z), 0], [-math.atan2(y, math.hypot(x, z)), 0, 0]])
    return rotation_from_vector(yaw) @ rotation_from_vector(pitch)


class Framing:
    """Keeps one person's head and shoulders in the picture."""

    def __init__(self) -> None:
        self._time_s = math.inf
        self._centre = np.zeros(3)

    def camera(self, presence: Presence, source_size: Size, view: View, size: Size) -> Camera:
        self._follow(presence)
        if view.source:
            zoom = min(size[0] / source_size[0], size[1] / source_size[1])
            left, top = ((whole - side / zoom) / 2 for whole, side in zip(source_size, size, strict=True))
            return Camera.of_source(*source_size).cropped(left, top, *size, zoom)
        rotation = facing_source(self._centre)
        # The camera turns about the neck, so that a profile stays centred; zooming in moves that point to the eyes.
        below_m, behind_m = np.array([BELOW_EYES_M, BEHIND_EYES_M]) / max(view.zoom, 1)
        target = RigidPose(rotation, self._centre - rotation @ (0, below_m, behind_m))
        span_m = min(max(TALLEST_M * size[0] / size[1], NARROWEST_M), SPAN_M) / view.zoom
        back = 1 + behind_m / DISTANCE_M  # the distance and span are meant at the eyes
        return Camera.orbiting(size, target, view.yaw_deg, view.pitch_deg, DISTANCE_M * back, span_m * back)

    def centred(self, presence: Presence) -> RigidPose:
        """The head's pose from its usual place, where no rotation means that it faces the source camera."""
        self._follow(presence)
        back = facing_source(self._centre).T
        return RigidPose(back @ presence.head.rotation, back @ (presence.head.position - self._centre))

    def _follow(self, presence: Presence) -> None:
        step_s, self._time_s = presence.time_s - self._time_s, presence.time_s
        trail = (self._centre - presence.head.position) * (math.exp(-step_s / FOLLOW_S) if step_s >= 0 else 0)
        self._centre = presence.head.position + trail * LEASH_M / max(float(np.linalg.norm(trail)), LEASH_M)


def mirrored(camera: Camera) -> Camera:
    """The camera whose picture is `camera`'s flipped left to right. It also reverses the triangles' winding."""
    pose = RigidPose(camera.pose.rotation * (-1, 1, 1), camera.pose.position)
    return replace(camera, pose=pose, centre_px=(camera.width - camera.centre_px[0], camera.centre_px[1]))


def tiles(count: int, size: Size) -> list[Tile]:
    """`count` equal tiles in reading order, in the grid that shows each person largest."""
    if not count:
        return []
    columns = max(range(count, 0, -1), key=lambda n: min(size[0] / n, size[1] / math.ceil(count / n)))
    width, height = max(size[0] // columns, 1), max(size[1] // math.ceil(count / columns), 1)
    return [(index % columns * width, index // columns * height, width, height) for index in range(count)]


def default_size(source_sizes: list[Size], view: View) -> Size:
    """The picture's size for people with these sources, when none is asked for."""
    count = max(len(source_sizes), 1)
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    width, height = (640, 640) if count == 1 else (480, 540)
    if view.source and source_sizes:
        width, height = (max(sides) for sides in zip(*source_sizes, strict=True))
    return width * columns, height * math.ceil(count / columns)
