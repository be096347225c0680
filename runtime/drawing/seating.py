"""Where people sit, and how far to turn each so that their gaze lands on the one whom they look at.

Everyone sees the others in the same order round the table, spread evenly across their picture. From any seat of a
round table of n, the others are also evenly spread, 180/n degrees apart. So the small turn of a head towards a place
on the screen scales to the turn towards that person's seat. Only a clear turn counts: whoever just faces their
screen, wherever their camera is, looks at the viewer.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...render.room.furniture import Tier
from ...render.room.tags import Tag
from ...scene.body.joints import ANKLES
from ...scene.body.skeleton import USUAL_SKELETON, Skeleton
from ...scene.camera import Camera, view_direction
from ...scene.mesh import smoothstep
from ...scene.pose import RigidPose, about_up
from ...scene.presence import Presence, stacked_poses
from ...scene.storage.recording import Person
from ..moment import Presences, Room, Seat, usual_place
from ..options import Size, View
from .framing import Framing, following

SCREEN_EDGE_RAD = math.radians(20)  # how far a head turns to look at the side of a screen
MOST_TURN_RAD = math.radians(58)  # a webcam's avatar has little to show from further round
SWIVEL_S = 0.4  # the table's turn is several times the head's, so it follows slowly, or it would magnify every twitch
CLEAR_TURN_RAD = math.radians(6), math.radians(10)  # where a turn begins to count, and where it does in full
USUAL_S = 45.0  # over which a head's usual direction is averaged
MOST_USUAL_RAD = math.radians(25)
ONE_ROW = 7
ELBOWS_M, TIER_DEPTH_M, TIER_RISE_M = 0.6, 0.85, 0.66
_SPINE_M = np.array([0, 0, -0.1])  # about which a chair turns
_EXTENT_M = np.array([[-0.33, 0.17, 0], [0.33, 0.17, 0], [0, -0.44, 0.3]])  # what the picture must hold of a seat
FLOOR_Y_M = -1.6
ELBOW_ROOM_M, NEAREST_M, DANCE_FLOOR_M = 0.8, 1.3, 2.0


def across(index: int, count: int) -> float:
    """Where the `index`th of `count` others is, from -1 at the left to 1 at the right."""
    return (2 * index + 1) / count - 1


def clearness(yaw_rad: np.ndarray) -> np.ndarray:
    """How much of a turn away from the usual direction is shown, from 0 to 1."""
    return smoothstep(*CLEAR_TURN_RAD, abs(yaw_rad))


def turn_from_viewer(yaw_rad: float, index: int, count: int) -> float:
    """How far from the viewer the `index`th of `count` others looks, given a clear turn from their screen."""
    if count == 1:
        return yaw_rad
    spread_rad = math.pi / 2 * count / (count + 1)
    on_screen_rad = min(max(yaw_rad, -SCREEN_EDGE_RAD), SCREEN_EDGE_RAD)
    at_table_rad = on_screen_rad / SCREEN_EDGE_RAD * spread_rad + yaw_rad - on_screen_rad
    return MOST_TURN_RAD * math.tanh((at_table_rad - across(index, count) * spread_rad) / MOST_TURN_RAD)


@dataclass(frozen=True, slots=True, eq=False)
class SeatingPlan:
    """The chairs and tiers of a call. The origin is the table's centre, at the front row's eye height."""

    chairs: tuple[RigidPose, ...]  # at the eyes, facing the centre; from the left
    rows: tuple[int, ...]
    tiers: tuple[Tier, ...]
    viewer: np.ndarray  # (3,)

    def camera(self, view: View, size: Size) -> Camera:
        """The camera at the viewer's seat, zoomed to hold everyone. The view's angles orbit it round them."""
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


class Gazes:
    """Follows where each head usually is and points, and turns its owner to face whomever they look at."""

    def __init__(self) -> None:
        # For each seat: the eyes' usual place (3), the usual yaw and pitch, the yaw of late, and the time watched.
        self._kept: dict[tuple[int, bool], np.ndarray] = {}
        self._time_s = 0.0

    def camera_angles(self, seats: Sequence[Seat], time_s: float) -> np.ndarray:
        """The yaw and pitch in degrees, (n, 2), from which each is seen to face the viewer, short of a clear turn."""
        usual, turn = self._follow(seats, time_s)[1:]
        return np.degrees(usual + np.c_[turn * (1 - clearness(turn)), 0 * turn])

    def swivelled(self, seats: Sequence[Seat], time_s: float) -> tuple[list[Presence], list[RigidPose]]:
        """Seat people at the table, from the left: returns each in their chair's frame, and that frame."""
        (to_chairs, usual, turn), plan = self._follow(seats, time_s), layout(len(seats))
        shown = [turn_from_viewer(yaw, index, len(seats)) for index, yaw in enumerate(turn.tolist())]
        chairs, sent = RigidPose.stacked(plan.chairs), [seat.presence for seat in seats]
        x, _, z = (plan.viewer - chairs.position).T
        rotations = about_up(np.arctan2(x, z) + clearness(turn) * shown - turn - usual[:, 0])
        heads = to_chairs @ RigidPose.stacked([each.head for each in sent])
        presences = [
            Presence(time_s, each.face, head, each.body and each.body.turned(rotation), each.appearance)
            for each, head, rotation in zip(sent, heads.unstacked(), to_chairs.rotation, strict=True)
        ]
        return presences, RigidPose(rotations, chairs.apply(_SPINE_M) - rotations @ _SPINE_M).unstacked()

    def _follow(self, seats: Sequence[Seat], time_s: float) -> tuple[RigidPose, np.ndarray, np.ndarray]:
        """Returns the transforms into the usual places, the usual yaw and pitch there, and the yaw away from that."""
        step_s, self._time_s = time_s - self._time_s, time_s
        heads = RigidPose.stacked([seat.presence.head for seat in seats])
        keys = [(seat.number, seat.camera_off) for seat in seats]
        fresh = np.c_[heads.position, np.zeros((len(seats), 4))]
        kept = np.array([self._kept.get(key, row) for key, row in zip(keys, fresh, strict=True)])
        kept[:, :3] = following(kept[:, :3], heads.position, step_s)
        to_places = usual_place(kept[:, :3]).inverse()
        x, y, z = (to_places @ heads).rotation[:, :, 2].T
        angles, watched_s = np.c_[np.arctan2(x, z), np.arcsin(y.clip(-1, 1))], min(abs(step_s), SWIVEL_S)
        kept[:, 6] += watched_s
        kept[:, 3:5] += watched_s / np.minimum(kept[:, 6:] + 1, USUAL_S) * (angles - kept[:, 3:5])
        shares = np.where([key in self._kept for key in keys], -math.expm1(-abs(step_s) / SWIVEL_S), 1)
        kept[:, 5] += shares * (angles[:, 0] - kept[:, 5])
        self._kept, usual = dict(zip(keys, kept, strict=True)), kept[:, 3:5].clip(-MOST_USUAL_RAD, MOST_USUAL_RAD)
        return to_places, usual, kept[:, 5] - usual[:, 0]


@cache
def layout(count: int) -> SeatingPlan:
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
    viewer = np.array([0, 0.03 * radius_m + 0.9 * tiers[-1].eyes_m, radius_m + 2.5 * tiers[-1].eyes_m])
    return SeatingPlan(tuple(chairs), rows, tiers, viewer)


@dataclass(frozen=True, slots=True)
class Placed:
    person: Person | None  # None while a plain figure stands in
    presence: Presence
    frame: RigidPose  # from the presence's frame into the scene's, where the ink is
    turn: np.ndarray  # (3,): the view of their own camera, which the face's decoder takes
    tag: Tag | None = None

    @staticmethod
    def as_sent(person: Person | None, presence: Presence) -> "Placed":
        """Place someone as they were sent, in a scene whose origin is their own source camera."""
        turn = np.array([0, 0, 1.0]) if person and person.on_floor else view_direction(presence.head)
        return Placed(person, presence, RigidPose.identity(), turn)


def tag_of(seat: Seat) -> Tag:
    badges = tuple(filter(None, ("share" * seat.presenting, "hand" * seat.hand_raised, seat.reaction)))
    note = seat.note or "camera off" * seat.camera_off
    return Tag(seat.name, note, seat.quality, seat.speaking, seat.muted, seat.recording, badges)


def standpoint(room: Room) -> np.ndarray:
    """Where on the floor the viewer stands, looking along -Z."""
    nearest_z = -layout(len(room.others)).tiers[0].radius_m if room.own else 0
    return np.array([0, FLOOR_Y_M, max(nearest_z + NEAREST_M, 0.2)])


class Placing:
    def __init__(self) -> None:
        self._gazes = Gazes()
        self._framings: dict[Person, Framing] = {}

    def standing(self, room: Room) -> list[Placed]:
        everyone = self.round_the_table(room) if room.own else self._side_by_side(room.presences)
        _ground([each for each in everyone if not (each.person and each.person.on_floor)])
        return everyone

    def round_the_table(self, room: Room) -> list[Placed]:
        """Place the room's other people in their chairs, with their eyes at the chairs' eye height."""
        if not room.others:
            return []
        turns = view_direction(RigidPose.stacked([seat.presence.head for seat in room.others]))
        rows = zip(room.others, *self._gazes.swivelled(room.others, room.time_s), turns, strict=True)
        return [Placed(seat.person, presence, frame, turn, tag_of(seat)) for seat, presence, frame, turn in rows]

    def _side_by_side(self, presences: Presences) -> list[Placed]:
        self._framings = {person: self._framings.get(person) or Framing() for person in presences}
        everyone = []
        for index, (person, presence) in enumerate(presences.items()):
            x, sent = (index - (len(presences) - 1) / 2) * ELBOW_ROOM_M, Placed.as_sent(person, presence)
            if person.on_floor:
                place = np.array([2 * x, FLOOR_Y_M, -DANCE_FLOOR_M])
            else:
                place, presence = np.array([x, 0, 0]), self._framings[person].centred(presence)
            everyone.append(replace(sent, presence=presence, frame=RigidPose(np.eye(3), place)))
        return everyone


def _ground(everyone: Sequence[Placed]) -> None:
    """Shift newly placed people up or down, so that each one's lower foot is on the floor."""
    if not everyone:
        return
    skeletons = [each.person.look.figure.skeleton if each.person else USUAL_SKELETON for each in everyone]
    heads, bodies = stacked_poses([each.presence for each in everyone])
    lowest_m = Skeleton.stacked(skeletons).hung(bodies, heads)[1][:, ANKLES, 1].min(axis=1)
    for each, skeleton, ankle_m in zip(everyone, skeletons, lowest_m.tolist(), strict=True):
        each.frame.position[1] = FLOOR_Y_M + skeleton.ankle_m - ankle_m
