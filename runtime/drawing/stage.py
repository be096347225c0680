"""Turns a room into a picture for a screen or a file: people side by side, or in one of a call's layouts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from ...render.avatars.avatar import BACKGROUND
from ...render.gl.cards import Backdrop
from ...render.gl.context import make_headless_current
from ...render.gl.objects import Resource, Target, release_all
from ...render.room.furniture import Floor
from ...scene.camera import Camera
from ...scene.errors import VisavisError
from ...scene.ink.stroke import ROOM
from ...scene.pose import RigidPose
from ...scene.presence import Presence
from ...scene.storage.recording import Person
from ..moment import Presences, Room
from ..options import MAX_SIDE, TRANSPARENT, Size, View
from ..stats import Stats
from .compositor import Captions, Compositor, Layer, Viewport
from .framing import Framing, mirrored, open_background, picture_size, straightened, tiles
from .gallery import SURROUND, GalleryView
from .seating import Placed
from .table import TableView

LEGS_BELOW_EYES_M = 0.8
LEAST_SCALE, MOST_SCALE = 0.45, 1.4  # beyond these, a lender's picture would come out jagged or soft


class Stage:
    """Draws offscreen, in the calling thread's OpenGL context or, if `headless`, in one of its own."""

    def __init__(self, layer: Layer | None = None, stats: Stats | None = None, headless: bool = False) -> None:
        self._make_current: Callable[[], None] = make_headless_current if headless else lambda: None
        self._make_current()
        self._compositor = Compositor(layer, stats)
        self.canvas, self._tiles = self._compositor.canvas, _Tiles(self._compositor)
        self.avatars = self._compositor.avatars
        self._captions: Captions | None = None
        self._layouts: dict[type, GalleryView | TableView] = {}
        self.viewports: list[Viewport] = []  # the people's, in the last picture
        self.lender: Stage | None = None  # a window's, whose picture of the people saves drawing them again
        self._people: Target | None = None
        self._lendable: tuple[float, View] | None = None  # that picture's instant and view, if a file may show it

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
        people, changed = layer.prepare(room, size) if layer else (size, False)
        if not people[0]:
            self.viewports = []
        elif moved or changed:
            crowded = view.layout == "table" and (people != size or room.exhibit)  # its faces would be too small
            shown = replace(view, layout="gallery") if crowded else view
            self._lendable = None
            if not self._borrow_people((room.taken_s, shown), people):
                self.viewports = self._draw_people(room, shown, people, smooth)
                if layer:
                    layer.draw_over(self.canvas, self.viewports, view)
                if room.own and room.recordable and (not layer or layer.recordable):
                    self._lendable = room.taken_s, shown
            self._people = self.canvas.target
        elif self._people:
            self.canvas.target = self._people
        if layer:
            layer.finish(self.canvas, size)

    def close(self) -> None:
        """Free what the stage holds on the GPU."""
        self._make_current()
        release_all(self._tiles, *self._layouts.values(), self._captions, self._compositor)
        self._tiles, self._layouts, self._captions = _Tiles(self._compositor), {}, None
        self._people = self._lendable = None

    def _borrow_people(self, wanted: tuple[float, View], size: Size) -> bool:
        """Fit the lender's people into the canvas, if they are the `wanted` ones. A GPU has time to draw its own."""
        lent = self.lender._people if self.lender and self.lender._lendable == wanted else None
        scale = min(size[0] / lent.size[0], size[1] / lent.size[1]) if lent else 0
        if not (lent and self.canvas.software and LEAST_SCALE <= scale <= MOST_SCALE):
            return False
        with self.canvas.drawing(size, False, SURROUND):
            left, bottom = (round(whole - scale * side) // 2 for whole, side in zip(size, lent.size, strict=True))
            lent.copy_to(self.canvas.target.framebuffer, left, bottom, scale)
        return True

    def _draw_people(self, room: Room, view: View, size: Size, smooth: bool) -> list[Viewport]:
        if not room.own:
            return self._tiles.draw(room, view, size, smooth)
        self._captions = self._captions or Captions()
        if view.tiled:
            viewports = self._tiles.draw(room, view, size, smooth)
        else:
            if (kind := TableView if view.layout == "table" else GalleryView) not in self._layouts:
                self._layouts[kind] = kind(self._compositor, self._captions)
            viewports = self._layouts[kind].draw(room, room.own, view, size, smooth)
        self.canvas.select((0, 0, *size), mirrored=False)
        self._captions.finish(room, size, at_top=not view.tiled)  # plain tiles have their names at the top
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
        self._framings = {person: self._framings.get(person) or Framing(person.look) for person in presences}
        flipped, cameras, planted, viewports = view.mirror and view.show != "texture", list[Camera](), [], []
        # People in several tiles share no space, so the room's ink is in none of them.
        anchors = None if view.show == "texture" else (ROOM,) if len(presences) == 1 and not room.own else ()
        with compositor.stats.timing("decode"):
            for (person, presence), tile in zip(presences.items(), tiles(len(presences), size), strict=True):
                framing = self._framings[person]
                if person.on_floor:
                    camera, place = framing.camera_on_floor(presence, view, tile[2:]), RigidPose.identity()
                else:
                    camera = framing.camera(presence, person.source_size, view, tile[2:], person.lens)
                    place = framing.place
                planted += [len(cameras)] * _shows_legs(camera, presence)
                cameras.append(camera := mirrored(camera) if flipped else camera)
                heads = {person: place.inverse() @ presence.head}
                viewports.append(Viewport(tile, camera.within(place), heads, anchors))
            compositor.avatars.pose(
                [Placed.as_sent(*each) for each in presences.items()], view.show, planted, view.source
            )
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
