"""Turns presences into a picture: frames each person, decodes their face for that view, and draws it."""

from collections.abc import Callable

import cv2
import numpy as np

from ..render.avatar import BACKGROUND, avatar_program
from ..render.canvas import Canvas
from ..render.context import make_headless_current
from ..render.gl import Program
from ..scene.errors import VisavisError
from ..scene.recording import Person
from .actor import Actor
from .framing import mirrored, tiles
from .moment import Presences
from .options import MAX_SIDE, Size, View
from .room import Room, picture_size
from .room_stage import RoomStage
from .stats import Stats


class Stage:
    """Draws people side by side, or a call's room, offscreen, in the calling thread's OpenGL context."""

    def __init__(self, stats: Stats | None = None, make_current: Callable[[], None] = lambda: None) -> None:
        self._make_current = make_current
        make_current()
        self.canvas = Canvas()
        self._stats = stats or Stats()
        self._actors: dict[Person, Actor] = {}
        self._program: Program | None = None
        self._room: RoomStage | None = None

    @staticmethod
    def headless(stats: Stats | None = None) -> "Stage":
        """A stage that needs no window or screen."""
        return Stage(stats, make_headless_current)

    def picture(
        self, scene: Presences | Room, view: View | None = None, size: Size | None = None, smooth: bool = True
    ) -> np.ndarray:
        """Draw, and return the (height, width, 3) uint8 RGB picture."""
        view = view or View()
        self.draw(scene, view, size or picture_size(scene, view), smooth)
        with self._stats.timing("read"):
            # Flipping back undoes a negative stride, for which OpenCV would make a slow copy.
            return cv2.flip(cv2.cvtColor(self.canvas.target.read()[::-1], cv2.COLOR_RGBA2RGB), 0)

    def draw(self, scene: Presences | Room, view: View, size: Size, smooth: bool) -> None:
        """Draw into `canvas`, with multisampling if `smooth`, and else with the cheaper smooth outline."""
        if max(size) > MAX_SIDE:
            raise VisavisError(f"cannot draw at {size[0]}x{size[1]}: over {MAX_SIDE} pixels a side; give a --size")
        self._make_current()  # a window may have had the thread since the last picture
        presences, own = (scene.presences, scene.own.person) if isinstance(scene, Room) else (scene, None)
        for person in self._actors.keys() - {*presences, own}:
            self._actors.pop(person).release()
        if isinstance(scene, Room) and not view.tiled:
            self._room = self._room or RoomStage(self.canvas, self._actor, self._stats)
            self._room.draw(scene, view, size, smooth)
        else:
            self._draw_tiles(presences, view, size, smooth)

    def close(self) -> None:
        """Free what the stage holds on the GPU."""
        self._make_current()
        while self._actors:
            self._actors.popitem()[1].release()
        for part in (self._room, self._program):
            if part:
                part.release()
        self._room = self._program = None
        self.canvas.release()

    def _actor(self, person: Person) -> Actor:
        if person not in self._actors:
            self._program = self._program or avatar_program()
            self._actors[person] = Actor(person.look, self._program)
        return self._actors[person]

    def _draw_tiles(self, presences: Presences, view: View, size: Size, smooth: bool) -> None:
        actors = {person: self._actor(person) for person in presences}
        shots = []
        with self._stats.timing("decode"):
            for (person, presence), tile in zip(presences.items(), tiles(len(presences), size), strict=True):
                actor = actors[person]
                camera = actor.framing.camera(presence, person.source_size, view, tile[2:])
                shots.append((actor, actor.decode(presence.face, presence.head, camera), presence.head, camera, tile))
        with self._stats.timing("draw"), self.canvas.drawing(size, smooth, BACKGROUND):
            for actor, surface, head, camera, tile in shots:
                flipped = view.mirror and view.show != "texture"
                self.canvas.select(tile, flipped)
                if view.show == "texture":
                    actor.renderer.draw_atlas(surface, tile[2:])
                else:
                    camera = mirrored(camera) if flipped else camera
                    actor.draw(surface, head, camera, view.show, self.canvas.multisampled)
