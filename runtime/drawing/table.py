"""A call's table, as it is seen from the viewer's seat."""

import math
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np

from ...render.gl.cards import Card
from ...render.gl.objects import Resource, blending
from ...render.room.furniture import SHADOW, TABLE_BEFORE_EYES_M, TABLE_BELOW_EYES_M, Furniture
from ...render.room.tags import tag_picture
from ...scene.body.skeleton import seated
from ...scene.camera import Camera
from ...scene.ink.stroke import ROOM
from ...scene.pose import RigidPose
from ...scene.presence import stacked_poses
from ...scene.storage.recording import Person
from ..moment import Room, Seat
from ..options import Size, View
from .compositor import Captions, Compositor, Viewport, tag_height_px
from .framing import Framing, Tile, mirrored
from .seating import Placed, Placing, SeatingPlan, layout, tag_of

LIVE_IN_SOFTWARE, SPEAKERS_AMONG_CARDS = 8, 3
NEAR_CARD_S, FAR_CARD_S = 0.09, 0.19
NARROWEST_TAG_PX = 64
CARDS_BUDGET_S = 0.012
_CORNERS_M = np.array([[x, y, z] for x in (-0.42, 0.42) for y in (-0.55, 0.22) for z in (-0.2, 0.2)])
_TAG_ENDS_M = np.array([[x, -TABLE_BELOW_EYES_M + 0.035, TABLE_BEFORE_EYES_M] for x in (-0.3, 0.3)])
_SELF_BACKGROUND = (0.26, 0.29, 0.34, 1.0)


class _SeatSprites(Resource):
    def __init__(self) -> None:
        self.card = Card()
        self.corner, self.depth, self.drawn_s = (0, 0), 0.0, -math.inf
        self.head: RigidPose | None = None  # as last drawn, in the room


class TableView(Resource):
    """A call round its table. In a crowd too large for a software renderer, the silent are cards that take turns."""

    borrowed = "_canvas", "_cache", "_cards"

    def __init__(self, compositor: Compositor, captions: Captions) -> None:
        self._compositor, self._placing = compositor, Placing()
        self._canvas, self._avatars, self._stats = compositor.canvas, compositor.avatars, compositor.stats
        self._furniture, self._cache, self._cards = Furniture(), captions.cache, captions.cards
        self._sprites: dict[int, _SeatSprites] = {}
        self._arranged: object = None
        self._framed: tuple[Person | None, Framing] = None, Framing()

    def draw(self, room: Room, own_seat: Seat, view: View, size: Size, smooth: bool) -> list[Viewport]:
        seats, avatars, everyone = self._arrange(room, view, size), self._avatars, range(len(room.others))
        all_sprites, live = list(self._sprites.values()), list(everyone)
        if self._canvas.software and len(everyone) > LIVE_IN_SOFTWARE:
            live = [index for index in everyone if room.others[index].speaking][:SPEAKERS_AMONG_CARDS]
        side, margin = max(min(size) // 5, 8), tag_height_px(size) // 2
        own_tile = size[0] - side - margin, size[1] - side - margin, side, side
        with self._stats.timing("decode"):
            own, own_camera = self._framed_self(own_seat, room.time_s, size, side)
            avatars.pose([*_seated(self._placing.round_the_table(room)), own], view.show)
            avatars.decode(dict.fromkeys(live if avatars.on_gpu else (), self._camera) | {len(everyone): own_camera})
            self._heads = avatars.heads.unstacked()
        if len(live) < len(everyone):
            with self._stats.timing("cards"):
                self._refresh_cards(room, seats, [index for index in everyone if index not in live])
        for index in live:
            all_sprites[index].drawn_s, all_sprites[index].head = -math.inf, self._heads[index]
        heads = {
            seat.person: at.head for seat, at in zip(room.others, all_sprites, strict=True) if seat.person and at.head
        }
        table = Viewport((0, 0, *size), self._camera, heads, (ROOM,))
        own_camera = mirrored(own_camera) if view.mirror else own_camera
        own_head = {own.person: own.presence.head} if own.person else {}
        with self._stats.timing("draw"), self._canvas.drawing(size, smooth, SHADOW):
            behind = partial(self._furniture.draw_behind, self._canvas.target)
            self._compositor.draw(table, [(live, self._camera)], behind, partial(self._lay_cards, size), avatars.on_gpu)
            with blending():
                self._lay_tags(room, own_seat, size, own_tile)
            self._canvas.select(own_tile, view.mirror, _SELF_BACKGROUND, over=True)
            self._compositor.draw(Viewport(own_tile, own_camera, own_head, inset=True), [([len(everyone)], own_camera)])
        return [table]

    def _lay_cards(self, size: Size) -> None:
        with blending():
            for sprites in sorted(self._sprites.values(), key=lambda each: -each.depth):
                if sprites.drawn_s > -math.inf:
                    self._cards.draw(sprites.card, sprites.corner, size, sprites.depth)
        if not self._canvas.multisampled:
            self._furniture.smooth_rims()

    def _arrange(self, room: Room, view: View, size: Size) -> SeatingPlan:
        seats, numbers = layout(len(room.others)), [seat.number for seat in room.others]
        if self._arranged != (numbers, view, size):
            self._arranged, self._camera = (numbers, view, size), seats.camera(view, size)
            self._furniture.arrange(seats.chairs, seats.tiers, self._camera)
            self._tag_ends = [self._camera.project(chair.apply(_TAG_ENDS_M)) for chair in seats.chairs]
            for number in self._sprites.keys() - set(numbers):
                self._sprites.pop(number).release()
            self._sprites = {number: self._sprites.get(number) or _SeatSprites() for number in numbers}
            for sprites in self._sprites.values():
                sprites.drawn_s = -math.inf
        return seats

    def _framed_self(self, own: Seat, time_s: float, size: Size, side: int) -> tuple[Placed, Camera]:
        person, presence = own.person, replace(own.presence, time_s=time_s)
        if person is not self._framed[0]:
            self._framed = person, Framing(person.look if person else None)
        return Placed.as_sent(person, presence), self._framed[1].camera(presence, size, View(zoom=1.25), (side, side))

    def _refresh_cards(self, room: Room, seats: SeatingPlan, indices: list[int]) -> None:
        """Redraw the most overdue cards (cached pictures of silent people) until the time budget is spent."""
        all_sprites = list(self._sprites.values())
        due_s = {i: all_sprites[i].drawn_s + (FAR_CARD_S if seats.rows[i] else NEAR_CARD_S) for i in indices}
        missing = -math.inf in due_s.values()  # an empty chair is worse than a slow frame
        end_s, camera = perf_counter() + CARDS_BUDGET_S * (2 if missing else 1), self._camera
        for turn, index in enumerate(sorted(indices, key=due_s.__getitem__)):
            if due_s[index] > room.time_s or (turn and perf_counter() > end_s):
                return
            sprites, chair = all_sprites[index], seats.chairs[index]
            pixels = camera.project(chair.apply(_CORNERS_M)).clip(0, (camera.width, camera.height))
            (left, top), (width, height) = pixels.min(axis=0).astype(int), np.ptp(pixels, axis=0).astype(int) + 2
            clip = camera.clip_matrix() @ (*chair.position, 1)
            sprites.corner, sprites.depth, sprites.drawn_s = (left, top), clip[2] / clip[3], room.time_s
            sprites.head = self._heads[index]
            self._stats.redrawn_cards += 1
            self._avatars.decode({index: camera})
            with sprites.card.drawing((width, height)):
                self._avatars.draw([index], camera.cropped(left, top, width, height))

    def _lay_tags(self, room: Room, own: Seat, size: Size, own_tile: Tile) -> None:
        usual_px = tag_height_px(size)
        for seat, (left, right) in zip(room.others, self._tag_ends, strict=False):
            widest_px = min(int(math.dist(left, right)), size[0])
            if widest_px < NARROWEST_TAG_PX and not (seat.speaking or seat.recording or tag_of(seat).badges):
                continue  # in a dense crowd, tags would hide the faces
            widest_px = widest_px if widest_px >= NARROWEST_TAG_PX else 2 * NARROWEST_TAG_PX
            label = self._cache.get(tag_picture, tag_of(seat), min(usual_px, max(widest_px // 7, 14)), widest_px)
            x, y = ((left + right - (label.size[0], 0)) / 2).round().astype(int).tolist()
            self._cards.draw(label, (x, y), size)
        label = self._cache.get(tag_picture, replace(tag_of(own), name="You"), max(usual_px * 3 // 4, 14), size[0])
        margin = usual_px // 2
        self._cards.draw(label, (own_tile[0] - label.size[0] - margin // 2, size[1] - margin - label.size[1]), size)


def _seated(everyone: list[Placed]) -> list[Placed]:
    bodies = seated(stacked_poses([each.presence for each in everyone])[1]).unstacked() if everyone else []
    return [replace(p, presence=replace(p.presence, body=body)) for p, body in zip(everyone, bodies, strict=True)]
