"""Where people sit, and how far to turn each so that their gaze lands on the one whom they look at.

Everyone sees the others in the same order round the table, spread evenly across their picture. From any seat of a
round table of n, the others are also evenly spread, 180/n degrees apart. So the small turn of a head towards a place
on the screen scales to the turn towards that person's seat.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..render.furniture import Tier
from ..scene.camera import Camera
from ..scene.pose import RigidPose
from ..scene.presence import Presence
from ..scene.rotations import about_up
from .easing import usual_place
from .framing import following
from .options import Size, View

SCREEN_EDGE_RAD = math.radians(20)  # how far a head turns to look at the side of a screen
MOST_TURN_RAD = math.radians(58)  # a webcam's avatar has little to show from further round
SWIVEL_S = 0.25  # the table's turn is several times the head's, so it follows slowly, or it would magnify every twitch
ONE_ROW = 7
ELBOWS_M, TIER_DEPTH_M, TIER_RISE_M = 0.6, 0.85, 0.66
_SPINE_M = np.array([0, 0, -0.1])  # about which a chair turns
_EXTENT_M = np.array([[-0.33, 0.17, 0], [0.33, 0.17, 0], [0, -0.44, 0.3]])  # what the picture must hold of a seat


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


class Swivels:
    """Everyone's chairs, which turn them to whom they look at."""

    def __init__(self) -> None:
        self._kept: dict[int, np.ndarray] = {}  # by number: where their eyes usually are, and their usual yaw
        self._time_s = 0.0

    def place(self, sent: Mapping[int, Presence], time_s: float) -> tuple[list[Presence], list[RigidPose]]:
        """For one or more by number, from the left: each in their chair's frame, and that frame in the room."""
        step_s, self._time_s, seats = time_s - self._time_s, time_s, layout(len(sent))
        heads = RigidPose.stacked([each.head for each in sent.values()])
        fresh = np.c_[heads.position, np.zeros(len(sent))]
        kept = np.array([self._kept.get(number, row) for number, row in zip(sent, fresh, strict=True)])
        kept[:, :3] = following(kept[:, :3], heads.position, step_s)
        to_chairs = usual_place(kept[:, :3]).inverse()
        heads = to_chairs @ heads
        shares = np.where([number in self._kept for number in sent], -math.expm1(-abs(step_s) / SWIVEL_S), 1)
        kept[:, 3] += shares * (np.arctan2(heads.rotation[:, 0, 2], heads.rotation[:, 2, 2]) - kept[:, 3])
        self._kept, chairs = dict(zip(sent, kept, strict=True)), RigidPose.stacked(seats.chairs)
        swivels = [turn_from_viewer(yaw, index, len(sent)) - yaw for index, yaw in enumerate(kept[:, 3].tolist())]
        x, _, z = (seats.viewer - chairs.position).T
        rotations = about_up(np.arctan2(x, z) + swivels)
        presences = [
            Presence(time_s, each.face, head, each.body and each.body.turned(turn))
            for each, head, turn in zip(sent.values(), heads.unstacked(), to_chairs.rotation, strict=True)
        ]
        return presences, RigidPose(rotations, chairs.apply(_SPINE_M) - rotations @ _SPINE_M).unstacked()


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
        rotation = about_up(-column * ELBOWS_M / (radius_m + row * TIER_DEPTH_M / 2))
        chairs.append(RigidPose(rotation, rotation @ (0, tiers[row].eyes_m, -tiers[row].radius_m)))
    return Layout(
        tuple(chairs),
        rows,
        tiers,
        np.array([0, 0.03 * radius_m + 0.9 * tiers[-1].eyes_m, radius_m + 2.5 * tiers[-1].eyes_m]),
    )
