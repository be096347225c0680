"""Where people sit, and how far to turn each so that their gaze lands on the one whom they look at.

Everyone sees the others in the same order round the table, spread evenly across their picture. From any seat of a
round table of n, the others are also evenly spread, 180/n degrees apart. So the small turn of a head towards a place
on the screen scales to the turn towards that person's seat.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ..render.furniture import Tier
from ..scene.camera import Camera
from ..scene.pose import RigidPose, rotation_from_vector
from ..scene.presence import Presence
from .framing import Framing
from .options import Size, View

SCREEN_EDGE_RAD = math.radians(20)  # how far a head turns to look at the side of a screen
MOST_TURN_RAD = math.radians(58)  # a webcam's avatar has little to show from further round
SWIVEL_S = 0.25  # the table's turn is several times the head's, so it follows slowly, or it would magnify every twitch
ONE_ROW = 7
ELBOWS_M, TIER_DEPTH_M, TIER_RISE_M = 0.6, 0.85, 0.66
_EXTENT_M = np.array([[-0.33, 0.17, 0], [0.33, 0.17, 0], [0, -0.44, 0.3]])  # what the picture must hold of a seat


def yawed(radians: float) -> np.ndarray:
    """Positive turns a head to its own left."""
    return rotation_from_vector(np.array([0, radians, 0]))


def across(index: int, count: int) -> float:
    """Where the `index`th of `count` others is, from -1 at the left to 1 at the right."""
    return (2 * index + 1) / count - 1


def turn_from_viewer(yaw_rad: float, index: int, count: int) -> float:
    """How far from the viewer the `index`th of `count` others looks, given their yaw from their own camera."""
    if count == 1:
        return yaw_rad
    spread_rad = math.pi / 2 * count / (count + 1)
    on_screen_rad = min(max(yaw_rad, -SCREEN_EDGE_RAD), SCREEN_EDGE_RAD)
    at_table_rad = on_screen_rad / SCREEN_EDGE_RAD * spread_rad + yaw_rad - on_screen_rad
    return MOST_TURN_RAD * math.tanh((at_table_rad - across(index, count) * spread_rad) / MOST_TURN_RAD)


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    """The table's centre is the origin, and the front row's eyes are at its height."""

    chairs: tuple[RigidPose, ...]  # at the eyes, facing the centre; from the left
    rows: tuple[int, ...]
    tiers: tuple[Tier, ...]
    viewer: np.ndarray  # (3,)

    def facing_viewer(self, index: int) -> float:
        x, _, z = self.viewer - self.chairs[index].position
        return math.atan2(x, z)

    def camera(self, view: View, size: Size) -> Camera:
        """From the viewer's own seat, as close as holds everyone. The view's angles orbit the others."""
        points = np.concatenate([chair.apply(_EXTENT_M) for chair in self.chairs])
        if len(self.tiers) > 1:  # leave the bottom of the picture to the self view
            points = np.vstack(
                [points, (0, points[:, 1].min() - 0.36 * np.ptp(points[:, 1]), -self.tiers[0].radius_m / 2)]
            )
        centre = (points.min(axis=0) + points.max(axis=0)) / 2
        _, up_m, back_m = self.viewer - centre
        target, distance_m = RigidPose(np.eye(3), centre), math.hypot(up_m, back_m)
        pitch_deg = math.degrees(math.atan2(up_m, back_m))
        ahead = Camera.orbiting(size, target, 0, pitch_deg, distance_m, 1)
        span_m = float(np.abs(ahead.project(points) / ahead.centre_px - 1).max()) / view.zoom
        return Camera.orbiting(size, target, view.yaw_deg, pitch_deg + max(view.pitch_deg, 0), distance_m, span_m)


class Swivel:
    """One person's chair, which turns them to whom they look at."""

    def __init__(self) -> None:
        self._framing, self._yaw_rad, self._time_s = Framing(), 0.0, -math.inf

    def place(self, presence: Presence, seats: Layout, index: int, time_s: float) -> tuple[Presence, RigidPose]:
        """The person in the chair's frame, and that frame in the room."""
        presence = self._framing.centred(replace(presence, time_s=time_s))
        share, self._time_s = -math.expm1(-abs(time_s - self._time_s) / SWIVEL_S), time_s
        self._yaw_rad += share * (math.atan2(*presence.head.rotation[(0, 2), 2]) - self._yaw_rad)
        swivel_rad = turn_from_viewer(self._yaw_rad, index, len(seats.chairs)) - self._yaw_rad
        rotation, spine = yawed(seats.facing_viewer(index) + swivel_rad), np.array([0, 0, -0.1])
        return presence, RigidPose(rotation, seats.chairs[index].apply(spine) - rotation @ spine)


@cache
def layout(count: int) -> Layout:
    """Seats for `count` others, and one at least. A crowd fills raised rows, a column at a time."""
    count = max(count, 1)
    depth = 1 if count <= ONE_ROW else math.ceil(math.sqrt(count / 2.2))
    columns = math.ceil(count / depth)
    radius_m = 0.55 + 0.2 * columns
    tiers = tuple(Tier(radius_m + row * TIER_DEPTH_M, row * TIER_RISE_M) for row in range(depth))
    chairs, rows = [], tuple(index % depth for index in range(count))
    for index, row in enumerate(rows):
        column = index // depth - (columns - 1) / 2 + (row - (depth - 1) / 2) / depth / 2
        rotation = yawed(-column * ELBOWS_M / (radius_m + row * TIER_DEPTH_M / 2))
        chairs.append(RigidPose(rotation, rotation @ (0, tiers[row].eyes_m, -tiers[row].radius_m)))
    return Layout(
        tuple(chairs),
        rows,
        tiers,
        np.array([0, 0.03 * radius_m + 0.9 * tiers[-1].eyes_m, radius_m + 2.5 * tiers[-1].eyes_m]),
    )
