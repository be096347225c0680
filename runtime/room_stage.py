"""Draws a call. Those who speak are drawn every frame; in a crowd, the rest are cards that take turns."""

import math
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter

import numpy as np

from ..render.canvas import Canvas
from ..render.cards import Card, CardRenderer
from ..render.furniture import SHADOW, TABLE_BEFORE_EYES_M, TABLE_BELOW_EYES_M, Furniture
from ..render.tags import Tag, tag_picture
from ..scene.camera import Camera
from ..scene.pose import RigidPose
from ..scene.presence import Presence
from ..scene.recording import Person
from ..scene.resting import seated
from .actor import Actor
from .framing import Framing
from .options import Size, View
from .placing import tag_of
from .props import Prop, Shot
from .room import Room
from .seating import ONE_ROW, Layout, Swivel, layout
from .stats import Stats

LIVE_IN_SOFTWARE = 3
NEAR_CARD_S, FAR_CARD_S = 0.09, 0.19
COARSE_PX_PER_M = 240  # a head of about 55 pixels
NARROWEST_TAG_PX = 64
CARDS_BUDGET_S = 0.012
_CORNERS_M = np.array([[x, y, z] for x in (-0.42, 0.42) for y in (-0.55, 0.22) for z in (-0.2, 0.2)])
_TAG_ENDS_M = np.array([[x, -TABLE_BELOW_EYES_M + 0.035, TABLE_BEFORE_EYES_M] for x in (-0.3, 0.3)])
_SELF_BACKGROUND = (0.26, 0.29, 0.34, 1.0)


class _Sitter:
    def __init__(self) -> None:
        self.card, self.label, self.swivel = Card(), Card(), Swivel()
        self.corner, self.depth, self.drawn_s = (0, 0), 0.0, -math.inf
        self.head: RigidPose | None = None  # as last drawn, in the room
        self._labelled: object = None

    def tag(self, tag: Tag, height_px: int, widest_px: int) -> Card:
        if self._labelled != (tag, height_px, widest_px):
            self._labelled = tag, height_px, widest_px
            self.label.write(tag_picture(tag, height_px, widest_px))
        return self.label

    def release(self) -> None:
        self.card.release()
        self.label.release()


class RoomStage:
    def __init__(self, canvas: Canvas, actor_of: Callable[[Person], Actor], stats: Stats) -> None:
        self._canvas, self._actor_of, self._stats = canvas, actor_of, stats
        self._furniture, self._cards, self._own, self._banner = Furniture(), CardRenderer(), _Sitter(), _Sitter()
        self._sitters: dict[int, _Sitter] = {}
        self._arranged: object = None

    def draw(self, room: Room, view: View, size: Size, smooth: bool, props: list[Prop]) -> Shot:
        seats = self._arrange(room, view, size)
        most = LIVE_IN_SOFTWARE if self._canvas.software else ONE_ROW
        speakers = [index for index, seat in enumerate(room.others) if seat.speaking]
        live = range(len(room.others)) if len(room.others) <= most else speakers[:most]
        with self._stats.timing("cards"):
            self._draw_self_view(room, size, props)
            self._refresh_cards(room, seats, view, [index for index in range(len(room.others)) if index not in live])
        with self._stats.timing("draw"), self._canvas.drawing(size, smooth, SHADOW):
            self._furniture.draw_behind(self._canvas.target)
            for index in live:
                self._sitters[room.others[index].number].drawn_s = -math.inf
                self._draw_seat(room, seats, index, self._camera, view, card=False)
            with self._cards.laying():
                for sitter in sorted(self._sitters.values(), key=lambda each: -each.depth):
                    if sitter.drawn_s > -math.inf:
                        self._cards.draw(sitter.card, sitter.corner, size, sitter.depth)
            if not self._canvas.multisampled:
                self._furniture.smooth_rims()
            drawn = ((seat.person, self._sitters[seat.number].head) for seat in room.others)
            shot = Shot((0, 0, *size), self._camera, {person: head for person, head in drawn if person and head})
            for prop in props:
                prop.draw(shot.camera, shot.heads)
            with self._cards.laying():
                self._lay_tags(room, seats, size)
        return shot

    def release(self) -> None:
        for sitter in (*self._sitters.values(), self._own, self._banner):
            sitter.release()
        self._furniture.release()
        self._cards.release()

    def _arrange(self, room: Room, view: View, size: Size) -> Layout:
        seats, numbers = layout(len(room.others)), [seat.number for seat in room.others]
        if self._arranged != (numbers, view, size):
            self._arranged, self._camera = (numbers, view, size), seats.camera(view, size)
            self._furniture.arrange(seats.chairs, seats.tiers, self._camera)
            for number in self._sitters.keys() - set(numbers):
                self._sitters.pop(number).release()
            self._sitters = {number: self._sitters.get(number) or _Sitter() for number in numbers}
            for sitter in self._sitters.values():
                sitter.drawn_s = -math.inf
        return seats

    def _draw_seat(self, room: Room, seats: Layout, index: int, camera: Camera, view: View, card: bool) -> None:
        seat = room.others[index]
        sitter = self._sitters[seat.number]
        presence, chair = sitter.swivel.place(seat.presence, seats, index, room.time_s)
        presence = replace(presence, body=seated(presence.whole_body()))
        sitter.head = presence.moved(chair).head
        camera = camera.within(chair)
        small = camera.focal_px < COARSE_PX_PER_M * np.linalg.norm(camera.pose.position)
        if card and small and seat.person and not seat.speaking and view.show == "avatar":
            self._actor_of(seat.person).draw_coarse(presence, camera)
        else:
            self.draw_person(seat.person, presence, camera, view.show, card or self._canvas.multisampled)

    def draw_person(self, person: Person | None, presence: Presence, camera: Camera, show: str, sampled: bool) -> None:
        if person is None:
            self._furniture.draw_figure(presence.head, camera)
        else:
            self._actor_of(person).decoded(presence, camera)(camera, show, sampled)

    def _refresh_cards(self, room: Room, seats: Layout, view: View, indices: list[int]) -> None:
        """Redraw the most overdue, for as long as the budget lasts."""
        sitters = [self._sitters[seat.number] for seat in room.others]
        due_s = {i: sitters[i].drawn_s + (FAR_CARD_S if seats.rows[i] else NEAR_CARD_S) for i in indices}
        missing = -math.inf in due_s.values()  # an empty chair is worse than a slow frame
        end_s, camera = perf_counter() + CARDS_BUDGET_S * (2 if missing else 1), self._camera
        for turn, index in enumerate(sorted(indices, key=due_s.__getitem__)):
            if due_s[index] > room.time_s or (turn and perf_counter() > end_s):
                return
            sitter, chair = sitters[index], seats.chairs[index]
            pixels = camera.project(chair.apply(_CORNERS_M)).clip(0, (camera.width, camera.height))
            (left, top), (width, height) = pixels.min(axis=0).astype(int), np.ptp(pixels, axis=0).astype(int) + 2
            clip = camera.clip_matrix() @ (*chair.position, 1)
            sitter.corner, sitter.depth, sitter.drawn_s = (left, top), clip[2] / clip[3], room.time_s
            self._stats.redrawn_cards += 1
            with sitter.card.drawing((width, height)):
                self._draw_seat(room, seats, index, camera.cropped(left, top, width, height), view, card=True)

    def _draw_self_view(self, room: Room, size: Size, props: list[Prop]) -> None:
        own, side = self._own, max(min(size) // 5, 8)
        if own.card.size != (side, side) or not 0 <= room.time_s - own.drawn_s < (
            2 * FAR_CARD_S if len(room.others) > ONE_ROW else NEAR_CARD_S
        ):
            own.drawn_s, presence = room.time_s, replace(room.own.presence, time_s=room.time_s)
            framing = self._actor_of(room.own.person).framing if room.own.person else Framing()
            camera = framing.camera(presence, size, View(zoom=1.25), (side, side))
            with own.card.drawing((side, side), _SELF_BACKGROUND):
                self.draw_person(room.own.person, presence, camera, "avatar", sampled=True)
                for prop in props:
                    if room.own.person:
                        prop.draw_worn(camera.within(presence.head), room.own.person)

    def _lay_tags(self, room: Room, seats: Layout, size: Size) -> None:
        usual_px = max(round(min(size) / 22), 14)
        for seat, chair in zip(room.others, seats.chairs, strict=False):
            left, right = self._camera.project(chair.apply(_TAG_ENDS_M))
            widest_px = min(int(np.linalg.norm(right - left)), size[0])
            if widest_px < NARROWEST_TAG_PX and not (seat.speaking or seat.recording):
                continue  # in a dense crowd, tags would hide the faces
            widest_px = widest_px if widest_px >= NARROWEST_TAG_PX else 2 * NARROWEST_TAG_PX
            label = self._sitters[seat.number].tag(tag_of(seat), min(usual_px, max(widest_px // 7, 14)), widest_px)
            x, y = ((left + right - (label.size[0], 0)) / 2).round().astype(int).tolist()
            self._cards.draw(label, (x, y), size)
        side, margin = self._own.card.size[0], usual_px // 2
        self._cards.draw(self._own.card, (size[0] - side - margin, size[1] - side - margin), size, flip=True)
        label = self._own.tag(replace(tag_of(room.own), name="You"), max(usual_px * 3 // 4, 14), size[0])
        self._cards.draw(
            label, (size[0] - margin - side - label.size[0] - margin // 2, size[1] - margin - label.size[1]), size
        )
        recorders = [seat.name for seat in (*room.others, room.own) if seat.recording]
        if recorders or not room.others:
            text = f"Recorded by {', '.join(recorders)}" if recorders else "Waiting for the others"
            banner = self._banner.tag(Tag(text, recording=bool(recorders)), usual_px, size[0] - 2 * margin)
            self._cards.draw(banner, (margin, margin), size)
