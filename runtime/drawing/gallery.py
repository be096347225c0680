"""A call as a video call shows it: a tile for each face, all alike, or beside the speaker's or a model."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...render.gl.objects import Resource, Target, blending, resized
from ...render.room.model import ModelRenderer
from ...render.room.tags import Tag, badge_picture, corner_picture, tag_picture
from ...scene.camera import Camera
from ...scene.ink.stroke import ROOM
from ...scene.pose import RigidPose
from ...scene.storage.recording import Person
from ..moment import Exhibit, Room, Seat
from ..options import Size, View
from .batch import HURRIED
from .compositor import Captions, Compositor, Viewport, tag_height_px
from .framing import Framing, Tile, mirrored
from .seating import Gazes, Placed, tag_of

SURROUND, SPEAKING = (0.075, 0.08, 0.095, 1.0), (0.3, 0.8, 0.5, 1.0)
# Each seat keeps one of these behind it, so that people are told apart at a glance.
WALLS = ((0.44, 0.43, 0.41, 1.0), (0.38, 0.43, 0.46, 1.0), (0.47, 0.41, 0.37, 1.0), (0.39, 0.45, 0.41, 1.0))
TILES_IN_SOFTWARE, TILES_ON_GPU, TILES_IN_A_STRIP = 9, 25, 5
NARROWEST, WIDEST = 0.8, 2.0  # a tile's width over its height
STRIP_SHARE, INSET_SHARE, MODEL_SHARE = 0.2, 0.24, 0.76
MODEL_WALL, MODEL_DISTANCE_M, MODEL_SPAN_M, MODEL_PITCH_DEG = (0.24, 0.26, 0.3, 1.0), 1.6, 0.88, 16
FLOOR_S = 0.8  # of speech, before the large tile changes hands; a cough is shorter


class Spotlight:
    """Chooses who is shown when not everyone fits, and who has the large tile. Nobody moves without cause."""

    def __init__(self) -> None:
        self._shown: list[int] = []
        self._speaker = 0
        self._active_s: dict[int, float] = {}  # when each last spoke or asked to
        self._silent_s: dict[int, float] = {}

    def choose(self, seats: Sequence[Seat], most: int, time_s: float) -> tuple[list[Seat], Seat | None]:
        """At most `most` seats in a steady order, and the one of them who has the floor."""
        by_number = {seat.number: seat for seat in seats}
        self._silent_s = {n: self._silent_s.get(n, time_s) if s.speaking else time_s for n, s in by_number.items()}
        active = {seat.number for seat in seats if seat.speaking or seat.hand_raised or seat.presenting}
        self._active_s = {n: time_s if n in active else self._active_s.get(n, -math.inf) for n in by_number}
        shown = [number for number in self._shown if number in by_number] if len(seats) > most else []
        shown = [*shown, *(number for number in by_number if number not in shown)][:most]
        for number in sorted(active.difference(shown), key=lambda each: not by_number[each].speaking):
            quietest = min(reversed(shown), key=lambda each: (by_number[each].speaking, self._active_s[each]))
            if quietest not in active or by_number[number].speaking > by_number[quietest].speaking:
                shown[shown.index(quietest)] = number
        if self._speaker not in shown or not by_number[self._speaker].speaking:
            talking = (number for number in shown if time_s - self._silent_s[number] > FLOOR_S)
            self._speaker = next(talking, self._speaker if self._speaker in shown else next(iter(shown), 0))
        self._shown = shown
        return [by_number[number] for number in shown], by_number.get(self._speaker)


def grid(count: int, box: Tile) -> list[Tile]:
    """`count` equal tiles in reading order, as large as `box` allows. Each row is centred."""

    def tile_size(columns: int) -> tuple[int, int]:
        width, height = box[2] // columns, box[3] // math.ceil(count / columns)
        return min(width, int(height * WIDEST)), min(height, int(width / NARROWEST))

    columns = max(range(1, count + 1), key=lambda each: (min(tile_size(each)), math.prod(tile_size(each))))
    (width, height), rows, tiles = tile_size(columns), math.ceil(count / columns), list[Tile]()
    for row, column in (divmod(index, columns) for index in range(count)):
        left = box[0] + (box[2] - width * min(columns, count - row * columns)) // 2
        tiles.append((left + column * width, box[1] + (box[3] - rows * height) // 2 + row * height, width, height))
    return tiles


def arranged(others: Sequence[Seat], own: Seat, large: Seat | None, box: Tile) -> list[tuple[Seat, Tile]]:
    """Everyone's tile, with the viewer's last. Beside one other person, the viewer is a small inset."""
    left, top, width, height = box
    if len(others) == 1 and width > NARROWEST * height:
        ((left, top, width, height),) = grid(1, box)
        side = round(INSET_SHARE * height)
        inset = left + width - side * 4 // 3 - side // 12, top + height - side - side // 12, side * 4 // 3, side
        return [(others[0], (left, top, width, height)), (own, inset)]
    if not large or width < height:
        return list(zip([*others, own], grid(len(others) + 1, box), strict=True))
    rest, strip = [*(seat for seat in others if seat is not large), own], round(STRIP_SHARE * width)
    small = grid(len(rest), (left + width - strip, top, strip, height))
    return [(large, grid(1, (left, top, width - strip, height))[0]), *zip(rest, small, strict=True)]


def shrunk(tile: Tile, margin: int) -> Tile:
    return tile[0] + margin, tile[1] + margin, max(tile[2] - 2 * margin, 1), max(tile[3] - 2 * margin, 1)


def _edges(tile: Tile, thickness: int) -> list[Tile]:
    left, top, width, height = tile
    across = [(left, y, width, thickness) for y in (top, top + height - thickness)]
    return across + [(x, top, thickness, height) for x in (left, left + width - thickness)]


class GalleryView(Resource):
    borrowed = "_cache", "_cards"

    def __init__(self, compositor: Compositor, captions: Captions) -> None:
        self._compositor, self._cache, self._cards = compositor, captions.cache, captions.cards
        self._spotlight, self._gazes, self._model = Spotlight(), Gazes(), ModelRenderer()
        self._framings: dict[tuple[int, Person | None], Framing] = {}
        self._own: Target | None = None  # a copy of the viewer's tile
        self._kept: object = None  # what that shows, if it may serve for the next picture

    def draw(self, room: Room, own: Seat, view: View, size: Size, smooth: bool) -> list[Viewport]:
        compositor, canvas, gap = self._compositor, self._compositor.canvas, tag_height_px(size) // 7
        people = max(round(size[0] * (1 - MODEL_SHARE * bool(room.exhibit))), 1), size[1]
        in_a_strip = view.layout == "speaker" or people[0] < NARROWEST * people[1]
        most = TILES_IN_A_STRIP if in_a_strip else TILES_IN_SOFTWARE if canvas.software else TILES_ON_GPU
        shown, speaker = self._spotlight.choose(room.others, most - 1, room.time_s)
        places = arranged(shown, own, speaker if view.layout == "speaker" else None, shrunk((0, 0, *people), gap))
        seats, tiles = [seat for seat, _ in places], [shrunk(tile, gap) for _, tile in places]
        viewports, hurried = list[Viewport](), compositor.avatars.detail < HURRIED and not smooth
        again = hurried and self._kept == (tiles[-1], own.person, view)
        self._kept = (tiles[-1], own.person, view) if hurried and not again else None
        with compositor.stats.timing("decode"):
            cameras = self._cameras(
                room, seats, tiles, View(frame=view.frame, mirror=view.mirror) if room.exhibit else view, size
            )
            placed = [Placed.as_sent(seat.person, replace(seat.presence, time_s=room.time_s)) for seat in seats]
            compositor.avatars.pose(placed, view.show)
            compositor.avatars.decode({index: cameras[index][0] for index in range(len(seats) - again)})
        with compositor.stats.timing("draw"), canvas.drawing(size, smooth, SURROUND):
            if room.exhibit:
                tile = shrunk((people[0] - gap * 2, 0, size[0] - people[0] + gap * 2, size[1]), 2 * gap)
                viewports.append(self._draw_model(room.exhibit, tile, view))
            for index, (seat, tile, (camera, viewport)) in enumerate(zip(seats, tiles, cameras, strict=True)):
                wall, inset = WALLS[seat.number % len(WALLS)], seat is own and tile[2] < tiles[0][2] and len(shown) == 1
                if not (again and seat is own):
                    canvas.select(tile, view.mirror and seat is own, wall, over=inset)
                    compositor.draw(viewport, [([index], camera)])
                if hurried and seat is own:
                    self._hold(tile, canvas.target, again)
                rim, rim_px = SPEAKING if seat.speaking else SURROUND, max(gap * 2 // 3, 1) * (seat.speaking or inset)
                for edge in _edges(tile, rim_px) if rim_px else ():
                    canvas.select(edge, False, rim)
                canvas.select((0, 0, *size), False)
                outside = WALLS[seats[0].number % len(WALLS)] if inset else SURROUND
                self._lay_over(seat, tile, size, (3 * gap, rim_px, rim, outside))
                viewports += [viewport] * (seat is not own)
            if hidden := len(room.others) - len(shown):
                card = self._cache.get(tag_picture, Tag(f"+{hidden} more"), tag_height_px(size), size[0])
                with blending(depth_test=False):
                    self._cards.draw(card, (people[0] - card.size[0] - 4 * gap, 4 * gap), size)
        return viewports

    def _hold(self, tile: Tile, target: Target, again: bool) -> None:
        """Copy the viewer's tile out, unless it is shown `again`, and then back in."""
        left, bottom = tile[0], target.size[1] - tile[1] - tile[3]
        self._own = resized(self._own, tile[2:])
        if not again:
            target.copy_to(self._own.framebuffer, -left, -bottom)
        self._own.copy_to(target.framebuffer, left, bottom)

    def _draw_model(self, exhibit: Exhibit, tile: Tile, view: View) -> Viewport:
        middle = exhibit.pose.position + np.array([0, exhibit.character.figure.vertices[:, 1].max() / 2, 0])
        pitch_deg, span_m = min(max(MODEL_PITCH_DEG + view.pitch_deg, 0), 89), MODEL_SPAN_M / view.zoom
        camera = Camera.orbiting(tile[2:], RigidPose(np.eye(3), middle), 0, pitch_deg, MODEL_DISTANCE_M, span_m)
        viewport, draw = Viewport(tile, camera, anchors=(ROOM,)), self._model.draw
        self._compositor.canvas.select(tile, False, MODEL_WALL)
        self._compositor.draw(viewport, [], lambda: draw(exhibit.character, camera.within(exhibit.pose)))
        return viewport

    def _cameras(
        self, room: Room, seats: Sequence[Seat], tiles: Sequence[Tile], view: View, size: Size
    ) -> list[tuple[Camera, Viewport]]:
        """A camera on each of `seats`. The last is the viewer's own, who is framed just as the others see them."""
        everyone, earlier, cameras = [*room.others, seats[-1]], self._framings, []
        angles = dict(zip(map(id, everyone), self._gazes.camera_angles(everyone, room.time_s).tolist(), strict=True))
        self._framings = {}
        for seat, tile in zip(seats, tiles, strict=True):
            key, (yaw_deg, pitch_deg) = (seat.number, seat.person), angles[id(seat)]
            framing = self._framings[key] = earlier.get(key) or Framing(seat.person.look if seat.person else None)
            aimed = replace(view, yaw_deg=(view.yaw_deg + yaw_deg) % 360, pitch_deg=(view.pitch_deg + pitch_deg) % 360)
            camera = framing.camera(replace(seat.presence, time_s=room.time_s), size, aimed, tile[2:])
            camera = mirrored(camera) if view.mirror and seat is seats[-1] else camera
            heads = {seat.person: framing.place.inverse() @ seat.presence.head} if seat.person else {}
            cameras.append((camera, Viewport(tile, camera.within(framing.place), heads, inset=seat is seats[-1])))
        return cameras

    def _lay_over(self, seat: Seat, tile: Tile, size: Size, rounding: tuple) -> None:
        """Round a tile's corners, and draw its name tag and badges."""
        (left, top, width, height), radius_px, tag = tile, rounding[0], tag_of(seat)
        tag_px = min(tag_height_px(size), max(height // 7, 14))
        margin, badge_px = tag_px // 3, max(min(width // 5, height // 4, 5 * tag_px // 2), 14)
        with blending(depth_test=False):
            for corner in range(4):
                place = left + corner % 2 * (width - radius_px), top + corner // 2 * (height - radius_px)
                self._cards.draw(self._cache.get(corner_picture, corner, *rounding), place, size)
            # Good links go without saying, and the rim shows who speaks.
            plain = replace(tag, quality=None if tag.quality == 3 else tag.quality, badges=("share",) * seat.presenting)
            card = self._cache.get(tag_picture, replace(plain, speaking=False), tag_px, width - 2 * margin)
            self._cards.draw(card, (left + margin, top + height - margin - tag_px), size)
            for index, icon in enumerate(each for each in tag.badges if each not in plain.badges):
                place = left + width - margin - badge_px, top + margin + index * (badge_px + margin)
                self._cards.draw(self._cache.get(badge_picture, icon, badge_px), place, size)
