"""Turns a room into a picture for a screen or a file: people side by side, or round a call's table."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import perf_counter

import cv2
import numpy as np

from ...render.avatars.avatar import BACKGROUND
from ...render.gl.cards import Backdrop, Card, CardRenderer
from ...render.gl.context import make_headless_current
from ...render.gl.objects import Resource, blending, release_all
from ...render.room.furniture import SHADOW, TABLE_BEFORE_EYES_M, TABLE_BELOW_EYES_M, Floor, Furniture
from ...render.room.tags import Tag, tag_picture
from ...scene.body.skeleton import seated
from ...scene.camera import Camera
from ...scene.errors import VisavisError
from ...scene.ink.stroke import ROOM
from ...scene.pose import RigidPose
from ...scene.presence import Presence, stacked_poses
from ...scene.storage.recording import Person
from ..moment import Presences, Room, Seat
from ..options import MAX_SIDE, TRANSPARENT, Size, View
from ..stats import Stats
from .compositor import Compositor, Layer, Viewport
from .framing import Framing, Tile, mirrored, open_background, picture_size, straightened, tiles
from .seating import Placed, Placing, SeatingPlan, layout, tag_of

LIVE_IN_SOFTWARE, SPEAKERS_AMONG_CARDS = 8, 3
NEAR_CARD_S, FAR_CARD_S = 0.09, 0.19
NARROWEST_TAG_PX = 64
CARDS_BUDGET_S = 0.012
_CORNERS_M = np.array([[x, y, z] for x in (-0.42, 0.42) for y in (-0.55, 0.22) for z in (-0.2, 0.2)])
_TAG_ENDS_M = np.array([[x, -TABLE_BELOW_EYES_M + 0.035, TABLE_BEFORE_EYES_M] for x in (-0.3, 0.3)])
_SELF_BACKGROUND = (0.26, 0.29, 0.34, 1.0)
LEGS_BELOW_EYES_M = 0.8


class _SeatSprites(Resource):
    def __init__(self) -> None:
        self.card, self.label = Card(), Card()
        self.corner, self.depth, self.drawn_s = (0, 0), 0.0, -math.inf
        self.head: RigidPose | None = None  # as last drawn, in the room
        self._labelled: object = None

    def tag(self, tag: Tag, height_px: int, widest_px: int) -> Card:
        if self._labelled != (tag, height_px, widest_px):
            self._labelled = tag, height_px, widest_px
            self.label.write(tag_picture(tag, height_px, widest_px))
        return self.label


class TableView(Resource):
    """A call round its table. In a crowd too large for a software renderer, the silent are cards that take turns."""

    borrowed = ("_canvas",)

    def __init__(self, compositor: Compositor) -> None:
        self._compositor, self._placing = compositor, Placing()
        self._canvas, self._avatars, self._stats = compositor.canvas, compositor.avatars, compositor.stats
        self._furniture, self._cards = Furniture(), CardRenderer()
        self._own, self._banner = _SeatSprites(), _SeatSprites()
        self._sprites: dict[int, _SeatSprites] = {}
        self._arranged: object = None
        self._framed: tuple[Person | None, Framing] = None, Framing()

    def draw(self, room: Room, own_seat: Seat, view: View, size: Size, smooth: bool) -> Viewport:
        seats, avatars, everyone = self._arrange(room, view, size), self._avatars, range(len(room.others))
        all_sprites, live = list(self._sprites.values()), list(everyone)
        if self._canvas.software and len(everyone) > LIVE_IN_SOFTWARE:
            live = [index for index in everyone if room.others[index].speaking][:SPEAKERS_AMONG_CARDS]
        side, margin = max(min(size) // 5, 8), _tag_height_px(size) // 2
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
        table, own_camera = Viewport((0, 0, *size), self._camera, heads, (ROOM,)), mirrored(own_camera)
        own_head = {own.person: own.presence.head} if own.person else {}
        with self._stats.timing("draw"), self._canvas.drawing(size, smooth, SHADOW):
            behind = partial(self._furniture.draw_behind, self._canvas.target)
            self._compositor.draw(table, [(live, self._camera)], behind, partial(self._lay_cards, size), avatars.on_gpu)
            with blending():
                self._lay_tags(room, own_seat, size, own_tile)
            self.lay_banner(room, own_seat, size)
            self._canvas.select(own_tile, mirrored=True, background=_SELF_BACKGROUND)
            self._compositor.draw(Viewport(own_tile, own_camera, own_head, inset=True), [([len(everyone)], own_camera)])
            self._canvas.select(table.tile, mirrored=False)
        return table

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
            self._framed = person, Framing(person.look.figure if person else None)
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
        usual_px = _tag_height_px(size)
        for seat, (left, right) in zip(room.others, self._tag_ends, strict=False):
            widest_px = min(int(math.dist(left, right)), size[0])
            if widest_px < NARROWEST_TAG_PX and not (seat.speaking or seat.recording):
                continue  # in a dense crowd, tags would hide the faces
            widest_px = widest_px if widest_px >= NARROWEST_TAG_PX else 2 * NARROWEST_TAG_PX
            label = self._sprites[seat.number].tag(tag_of(seat), min(usual_px, max(widest_px // 7, 14)), widest_px)
            x, y = ((left + right - (label.size[0], 0)) / 2).round().astype(int).tolist()
            self._cards.draw(label, (x, y), size)
        label = self._own.tag(replace(tag_of(own), name="You"), max(usual_px * 3 // 4, 14), size[0])
        margin = usual_px // 2
        self._cards.draw(label, (own_tile[0] - label.size[0] - margin // 2, size[1] - margin - label.size[1]), size)

    def lay_banner(self, room: Room, own: Seat, size: Size, at_top: bool = True) -> None:
        """Draw the banner that says who is recording, or that nobody else has come yet."""
        recorders, height_px = [seat.name for seat in (*room.others, own) if seat.recording], _tag_height_px(size)
        if recorders or not room.others:
            text = f"Recorded by {', '.join(recorders)}" if recorders else "Waiting for the others"
            banner = self._banner.tag(Tag(text, recording=bool(recorders)), height_px, size[0] - height_px // 2 * 2)
            with blending():
                margin = height_px // 2
                self._cards.draw(banner, (margin, margin if at_top else size[1] - margin - banner.size[1]), size)


def _tag_height_px(size: Size) -> int:
    return max(round(min(size) / 22), 14)


def _seated(everyone: list[Placed]) -> list[Placed]:
    bodies = seated(stacked_poses([each.presence for each in everyone])[1]).unstacked() if everyone else []
    return [replace(p, presence=replace(p.presence, body=body)) for p, body in zip(everyone, bodies, strict=True)]


class Stage:
    """Draws offscreen, in the calling thread's OpenGL context or, if `headless`, in one of its own."""

    def __init__(self, layer: Layer | None = None, stats: Stats | None = None, headless: bool = False) -> None:
        self._make_current: Callable[[], None] = make_headless_current if headless else lambda: None
        self._make_current()
        self._compositor = Compositor(layer, stats)
        self.canvas, self._tiles = self._compositor.canvas, _Tiles(self._compositor)
        self._table: TableView | None = None
        self.viewports: list[Viewport] = []  # the people's, in the last picture

    @staticmethod
    def headless(stats: Stats | None = None) -> "Stage":
        """A stage that needs no window or screen."""
        return Stage(None, stats, headless=True)

    @property
    def rough(self) -> bool:
        """Whether multisampling would improve the last picture. Ink is smooth without it."""
        return bool(self.viewports) and not self.canvas.multisampled

    def picture(
        self, scene: Presences | Room, view: View | None = None, size: Size | None = None, smooth: bool = True
    ) -> np.ndarray:
        """Draw, and return the (height, width, 3) uint8 RGB picture; on a transparent background, RGBA."""
        room, view = scene if isinstance(scene, Room) else Room.of(scene), view or View()
        self.draw(room, view, size or picture_size(room, view), smooth)
        return self.read(view.background == TRANSPARENT)

    def read(self, alpha: bool = False) -> np.ndarray:
        """Read the last picture back from OpenGL, as RGB or with `alpha` as RGBA."""
        with self._compositor.stats.timing("read"):
            # Flipping back undoes a negative stride, for which OpenCV would make a slow copy.
            flipped = self.canvas.target.read()[::-1]
            return cv2.flip(straightened(flipped) if alpha else cv2.cvtColor(flipped, cv2.COLOR_RGBA2RGB), 0)

    def draw(self, room: Room, view: View, size: Size, smooth: bool, moved: bool = True) -> None:
        """Draw into `canvas`, with multisampling if `smooth`, and else with the cheaper smooth outline.

        Unless the people have `moved`, only a part in which the layer has changed is drawn again.
        """
        if max(size) > MAX_SIDE:
            raise VisavisError(f"cannot draw at {size[0]}x{size[1]}: over {MAX_SIDE} pixels a side; give a --size")
        self._make_current()  # a window may have had the thread since the last picture
        layer = self._compositor.layer
        width, changed = layer.prepare(room, size) if layer else (size[0], False)
        if not width:
            self.viewports = []
        elif moved or changed:
            self.viewports = self._draw_people(room, view, (width, size[1]), smooth)
            if layer:
                layer.draw_over(self.canvas, self.viewports, view)
        if layer:
            layer.finish(self.canvas, size)

    def close(self) -> None:
        """Free what the stage holds on the GPU."""
        self._make_current()
        release_all(self._tiles, self._table, self._compositor)
        self._tiles, self._table = _Tiles(self._compositor), None

    def _draw_people(self, room: Room, view: View, size: Size, smooth: bool) -> list[Viewport]:
        if not room.own:
            return self._tiles.draw(room, view, size, smooth)
        self._table = self._table or TableView(self._compositor)
        if not view.tiled:
            return [self._table.draw(room, room.own, view, size, smooth)]
        viewports = self._tiles.draw(room, view, size, smooth)
        self.canvas.select((0, 0, *size), mirrored=False)
        self._table.lay_banner(room, room.own, size, at_top=False)  # where the names are
        return viewports


class _Tiles(Resource):
    """People side by side, each with a camera of their own."""

    def __init__(self, compositor: Compositor) -> None:
        self._compositor, self._framings = compositor, dict[Person, Framing]()
        self._floor: Floor | None = None
        self._background: str | None = None
        self._colour: tuple[float, ...] = BACKGROUND
        self._backdrop: Backdrop | None = None

    def draw(self, room: Room, view: View, size: Size, smooth: bool) -> list[Viewport]:
        compositor, canvas, presences = self._compositor, self._compositor.canvas, room.presences
        self._put_behind(view.background)
        smooth |= view.background == TRANSPARENT  # only multisampling gives an edge its alpha
        self._framings = {person: self._framings.get(person) or Framing(person.look.figure) for person in presences}
        flipped, cameras, planted, viewports = view.mirror and view.show != "texture", list[Camera](), [], []
        # People in several tiles share no space, so the room's ink is in none of them.
        anchors = None if view.show == "texture" else (ROOM,) if len(presences) == 1 and not room.own else ()
        with compositor.stats.timing("decode"):
            for (person, presence), tile in zip(presences.items(), tiles(len(presences), size), strict=True):
                framing = self._framings[person]
                if person.on_floor:
                    camera, place = framing.camera_on_floor(presence, view, tile[2:]), RigidPose.identity()
                else:
                    camera, place = framing.camera(presence, person.source_size, view, tile[2:]), framing.place
                planted += [len(cameras)] * _shows_legs(camera, presence)
                cameras.append(camera := mirrored(camera) if flipped else camera)
                heads = {person: place.inverse() @ presence.head}
                viewports.append(Viewport(tile, camera.within(place), heads, anchors))
            compositor.avatars.pose([Placed.as_sent(*each) for each in presences.items()], view.show, planted)
            compositor.avatars.decode(dict(enumerate(cameras)), exact=view.source)
        with compositor.stats.timing("draw"), canvas.drawing(size, smooth, self._colour):
            if self._backdrop:
                self._backdrop.draw(canvas.target, canvas.multisampled)
            for index, (person, presence) in enumerate(presences.items()):
                canvas.select(viewports[index].tile, flipped)
                floor = partial(self._draw_floor, person, presence, cameras[index], view)
                compositor.draw(viewports[index], [([index], cameras[index])], floor)
        return viewports

    def _draw_floor(self, person: Person, presence: Presence, camera: Camera, view: View) -> None:
        if person.on_floor and view.show != "texture" and not view.background:
            self._floor = self._floor or Floor()
            self._floor.draw(camera, person.look.figure.skeleton.hung(presence.whole_body(), presence.head)[1])

    def _put_behind(self, name: str | None) -> None:
        if name != self._background:
            behind, self._background = open_background(name) if name else BACKGROUND, name
            release_all(self._backdrop)
            self._colour, self._backdrop = (
                (behind, None) if isinstance(behind, tuple) else (BACKGROUND, Backdrop(behind))
            )


def _shows_legs(camera: Camera, presence: Presence) -> bool:
    _, y, _, w = camera.clip_matrix() @ (*presence.head.position - (0, LEGS_BELOW_EYES_M, 0), 1)
    return bool(y > -abs(w))
