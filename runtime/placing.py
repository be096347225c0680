"""Stands a scene's people on one floor at life size, for someone who is among them."""

from dataclasses import dataclass, replace

import numpy as np

from ..render.tags import Tag
from ..scene.pose import RigidPose
from ..scene.presence import Presence
from ..scene.recording import Person
from ..scene.skeleton import ANKLES, USUAL_SKELETON
from .framing import Framing
from .moment import Presences
from .room import Room, Seat
from .seating import Swivel, layout

FLOOR_Y_M = -1.6
ELBOW_ROOM_M, NEAREST_M, DANCE_FLOOR_M = 0.8, 1.3, 2.0


@dataclass(frozen=True, slots=True)
class Placed:
    person: Person | None  # None while a plain figure stands in
    presence: Presence
    frame: RigidPose  # from the presence's frame into the scene's, where the ink is
    tag: Tag | None = None


def tag_of(seat: Seat) -> Tag:
    return Tag(seat.name, seat.note, seat.quality, seat.speaking, seat.muted, seat.recording)


def standpoint(scene: Presences | Room) -> np.ndarray:
    """Where on the floor the viewer stands, looking along -Z."""
    nearest_z = -layout(len(scene.others)).tiers[0].radius_m if isinstance(scene, Room) else 0
    return np.array([0, FLOOR_Y_M, max(nearest_z + NEAREST_M, 0.2)])


class Placing:
    def __init__(self) -> None:
        self._swivels: dict[int, Swivel] = {}
        self._framings: dict[Person, Framing] = {}

    def placed(self, scene: Presences | Room) -> list[Placed]:
        everyone = self._round_the_room(scene) if isinstance(scene, Room) else self._side_by_side(scene)
        return [each if each.person and each.person.on_floor else _grounded(each) for each in everyone]

    def _round_the_room(self, room: Room) -> list[Placed]:
        self._swivels = {seat.number: self._swivels.get(seat.number) or Swivel() for seat in room.others}
        seats = layout(len(room.others))
        return [
            Placed(seat.person, *self._swivels[seat.number].place(seat.presence, seats, i, room.time_s), tag_of(seat))
            for i, seat in enumerate(room.others)
        ]

    def _side_by_side(self, presences: Presences) -> list[Placed]:
        self._framings = {person: self._framings.get(person) or Framing() for person in presences}
        everyone = []
        for index, (person, presence) in enumerate(presences.items()):
            x = (index - (len(presences) - 1) / 2) * ELBOW_ROOM_M
            if person.on_floor:
                place = np.array([2 * x, FLOOR_Y_M, -DANCE_FLOOR_M])
            else:
                place, presence = np.array([x, 0, 0]), self._framings[person].centred(presence)
            everyone.append(Placed(person, presence, RigidPose(np.eye(3), place)))
        return everyone


def _grounded(placed: Placed) -> Placed:
    skeleton = placed.person.look.figure.skeleton if placed.person else USUAL_SKELETON
    ankles = skeleton.hung(placed.presence.whole_body(), placed.presence.head)[1][ANKLES, 1]
    x, _, z = placed.frame.position
    position = np.array([x, FLOOR_Y_M + skeleton.ankle_m - ankles.min(), z])
    return replace(placed, frame=replace(placed.frame, position=position))
