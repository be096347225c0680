"""Stands a scene's people on one floor at life size, for someone who is among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..render.tags import Tag
from ..scene.bust import view_direction
from ..scene.pose import RigidPose
from ..scene.presence import Presence, stacked_poses
from ..scene.recording import Person
from ..scene.skeleton import ANKLES, USUAL_SKELETON, Skeleton
from .framing import Framing
from .moment import Presences, Room, Seat
from .seating import Swivels, layout

FLOOR_Y_M = -1.6
ELBOW_ROOM_M, NEAREST_M, DANCE_FLOOR_M = 0.8, 1.3, 2.0


@dataclass(frozen=True, slots=True)
class Placed:
    person: Person | None  # None while a plain figure stands in
    presence: Presence
    frame: RigidPose  # from the presence's frame into the scene's, where the ink is
    turn: np.ndarray  # (3,): the view of their own camera, which the face's decoder takes
    tag: Tag | None = None

    @staticmethod
    def as_sent(person: Person | None, presence: Presence) -> "Placed":
        """In a scene whose origin is their own camera. Someone on a floor had none, and faces it."""
        turn = np.array([0, 0, 1.0]) if person and person.on_floor else view_direction(presence.head)
        return Placed(person, presence, RigidPose.identity(), turn)


def tag_of(seat: Seat) -> Tag:
    return Tag(seat.name, seat.note, seat.quality, seat.speaking, seat.muted, seat.recording)


def standpoint(room: Room) -> np.ndarray:
    """Where on the floor the viewer stands, looking along -Z."""
    nearest_z = -layout(len(room.others)).tiers[0].radius_m if room.own else 0
    return np.array([0, FLOOR_Y_M, max(nearest_z + NEAREST_M, 0.2)])


class Placing:
    def __init__(self) -> None:
        self._swivels = Swivels()
        self._framings: dict[Person, Framing] = {}

    def standing(self, room: Room) -> list[Placed]:
        everyone = self.round_the_table(room) if room.own else self._side_by_side(room.presences)
        _ground([each for each in everyone if not (each.person and each.person.on_floor)])
        return everyone

    def round_the_table(self, room: Room) -> list[Placed]:
        """With their eyes at the height of their chairs'."""
        if not room.others:
            return []
        sent = {seat.number: seat.presence for seat in room.others}
        turns = view_direction(RigidPose.stacked([each.head for each in sent.values()]))
        rows = zip(room.others, *self._swivels.place(sent, room.time_s), turns, strict=True)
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
    """Raise or lower their new frames, until each one's lower foot is on the floor."""
    if not everyone:
        return
    skeletons = [each.person.look.figure.skeleton if each.person else USUAL_SKELETON for each in everyone]
    heads, bodies = stacked_poses([each.presence for each in everyone])
    lowest_m = Skeleton.stacked(skeletons).hung(bodies, heads)[1][:, ANKLES, 1].min(axis=1)
    for each, skeleton, ankle_m in zip(everyone, skeletons, lowest_m.tolist(), strict=True):
        each.frame.position[1] = FLOOR_Y_M + skeleton.ankle_m - ankle_m
