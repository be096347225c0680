"""Turns presences into a picture: frames each person, decodes their face for that view, and draws it."""

from collections.abc import Callable

import cv2
import numpy as np

from ..render.avatar import BACKGROUND
from ..render.backdrop import Backdrop
from ..render.canvas import Canvas
from ..render.context import make_headless_current
from ..render.floor import Floor
from ..render.gl import release_all
from ..scene.camera import Camera
from ..scene.errors import VisavisError
from ..scene.pose import RigidPose
from ..scene.presence import Presence
from ..scene.recording import Person
from .background import open_background, straightened
from .cast import Cast
from .framing import Framing, mirrored, tiles
from .moment import Presences
from .options import MAX_SIDE, TRANSPARENT, Size, View
from .placing import Placed
from .props import Prop, Shot
from .room import Room, picture_size
from .room_stage import RoomStage
from .stats import Stats

LEGS_BELOW_EYES_M = 0.8


class Stage:
    """Draws people side by side, or a call's room, offscreen, in the calling thread's OpenGL context."""

    def __init__(self, stats: Stats | None = None, make_current: Callable[[], None] = lambda: None) -> None:
        self._make_current = make_current
        make_current()
        self.canvas = Canvas()
        self._stats = stats or Stats()
        self._cast, self._framings = Cast(), dict[Person, Framing]()
        self._room: RoomStage | None = None
        self._floor: Floor | None = None
        self._background: str | None = None
        self._colour: tuple[float, ...] = BACKGROUND
        self._backdrop: Backdrop | None = None
        self.props: list[Prop] = []
        self.shots: list[Shot] = []  # of the last picture

    @staticmethod
    def headless(stats: Stats | None = None) -> "Stage":
        """A stage that needs no window or screen."""
        return Stage(stats, make_headless_current)

    def picture(
        self, scene: Presences | Room, view: View | None = None, size: Size | None = None, smooth: bool = True
    ) -> np.ndarray:
        """Draw, and return the (height, width, 3) uint8 RGB picture; on a transparent background, RGBA."""
        view = view or View()
        self.draw(scene, view, size or picture_size(scene, view), smooth)
        return self.read(view.background == TRANSPARENT)

    def read(self, alpha: bool = False) -> np.ndarray:
        """The last picture."""
        with self._stats.timing("read"):
            # Flipping back undoes a negative stride, for which OpenCV would make a slow copy.
            flipped = self.canvas.target.read()[::-1]
            return cv2.flip(straightened(flipped) if alpha else cv2.cvtColor(flipped, cv2.COLOR_RGBA2RGB), 0)

    def draw(self, scene: Presences | Room, view: View, size: Size, smooth: bool) -> None:
        """Draw into `canvas`, with multisampling if `smooth`, and else with the cheaper smooth outline."""
        if max(size) > MAX_SIDE:
            raise VisavisError(f"cannot draw at {size[0]}x{size[1]}: over {MAX_SIDE} pixels a side; give a --size")
        self._make_current()  # a window may have had the thread since the last picture
        if not isinstance(scene, Room):
            return self._draw_tiles(scene, view, size, smooth)
        self._room = self._room or RoomStage(self.canvas, self._cast, self._stats)
        if view.tiled:
            self._draw_tiles(scene.presences, view, size, smooth)
            self.canvas.select((0, 0, *size), mirrored=False)
            self._room.lay_banner(scene, size, at_top=False)  # where the names are
        else:
            self.shots = [self._room.draw(scene, view, size, smooth, self.props)]

    def close(self) -> None:
        """Free what the stage holds on the GPU."""
        self._make_current()
        release_all(self._cast, self._room, self._floor, self._backdrop)
        self._room = self._floor = self._backdrop = self._background = None
        self._colour = BACKGROUND
        self.canvas.release()

    def _put_behind(self, name: str | None) -> None:
        if name != self._background:
            behind, self._background = open_background(name) if name else BACKGROUND, name
            if self._backdrop:
                self._backdrop.release()
            self._colour, self._backdrop = (
                (behind, None) if isinstance(behind, tuple) else (BACKGROUND, Backdrop(behind))
            )

    def _draw_tiles(self, presences: Presences, view: View, size: Size, smooth: bool) -> None:
        self._put_behind(view.background)
        smooth |= view.background == TRANSPARENT  # only multisampling gives an edge its alpha
        self._framings = {person: self._framings.get(person) or Framing(person.look.figure) for person in presences}
        flipped, cameras, planted, self.shots = view.mirror and view.show != "texture", list[Camera](), [], []
        with self._stats.timing("decode"):
            for (person, presence), tile in zip(presences.items(), tiles(len(presences), size), strict=True):
                framing = self._framings[person]
                if person.on_floor:
                    camera, place = framing.camera_on_floor(presence, view, tile[2:]), RigidPose.identity()
                else:
                    camera, place = framing.camera(presence, person.source_size, view, tile[2:]), framing.place
                planted += [len(cameras)] * _shows_legs(camera, presence)
                cameras.append(camera := mirrored(camera) if flipped else camera)
                self.shots.append(Shot(tile, camera.within(place), {person: place.inverse() @ presence.head}))
            self._cast.pose([Placed.as_sent(*each) for each in presences.items()], view.show, planted)
            self._cast.decode(dict(enumerate(cameras)), exact=view.source)
        with self._stats.timing("draw"), self.canvas.drawing(size, smooth, self._colour):
            if self._backdrop:
                self._backdrop.draw(self.canvas.target, self.canvas.multisampled)
            for index, (person, presence) in enumerate(presences.items()):
                camera, shot = cameras[index], self.shots[index]
                self.canvas.select(shot.tile, flipped)
                if person.on_floor and view.show != "texture" and not view.background:
                    self._floor = self._floor or Floor()
                    self._floor.draw(camera, person.look.figure.skeleton.hung(presence.whole_body(), presence.head)[1])
                self._cast.draw([index], camera, self.canvas.multisampled)
                for prop in self.props if view.show != "texture" else ():
                    prop.draw(shot.camera, shot.heads)


def _shows_legs(camera: Camera, presence: Presence) -> bool:
    _, y, _, w = camera.clip_matrix() @ (*presence.head.position - (0, LEGS_BELOW_EYES_M, 0), 1)
    return bool(y > -abs(w))
