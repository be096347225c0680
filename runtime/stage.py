"""Turns presences into a picture: frames each person, decodes their face for that view, and draws it."""

from collections.abc import Callable

import cv2
import numpy as np

from ..models.face.decoder import FaceDecoder
from ..render.avatar import BACKGROUND
from ..render.canvas import Canvas
from ..render.context import make_headless_current
from ..render.inspection import InspectingRenderer
from ..scene.bust import view_direction
from ..scene.errors import VisavisError
from ..scene.recording import Person
from .framing import Framing, default_size, mirrored, tiles
from .moment import Presences
from .options import MAX_SIDE, Size, View
from .stats import Stats


class _Actor:
    def __init__(self, person: Person) -> None:
        self.decoder = FaceDecoder(person.look)
        self.renderer = InspectingRenderer(person.look)
        self.framing = Framing()


class Stage:
    """Draws people side by side, offscreen, in the calling thread's OpenGL context. People may come and go."""

    def __init__(self, stats: Stats | None = None, make_current: Callable[[], None] = lambda: None) -> None:
        self._make_current = make_current
        make_current()
        self.canvas = Canvas()
        self._stats = stats or Stats()
        self._actors: dict[Person, _Actor] = {}

    @staticmethod
    def headless(stats: Stats | None = None) -> "Stage":
        """A stage that needs no window or screen."""
        return Stage(stats, make_headless_current)

    def picture(
        self, presences: Presences, view: View | None = None, size: Size | None = None, smooth: bool = True
    ) -> np.ndarray:
        """Draw, and return the (height, width, 3) uint8 RGB picture."""
        view = view or View()
        self.draw(presences, view, size or default_size([person.source_size for person in presences], view), smooth)
        with self._stats.timing("read"):
            # Flipping back undoes a negative stride, for which OpenCV would make a slow copy.
            return cv2.flip(cv2.cvtColor(self.canvas.target.read()[::-1], cv2.COLOR_RGBA2RGB), 0)

    def draw(self, presences: Presences, view: View, size: Size, smooth: bool) -> None:
        """Draw into `canvas`, with multisampling if `smooth`, and else with the cheaper smooth outline."""
        if max(size) > MAX_SIDE:
            raise VisavisError(f"cannot draw at {size[0]}x{size[1]}: over {MAX_SIDE} pixels a side; give a --size")
        self._make_current()  # a window may have had the thread since the last picture
        for person in self._actors.keys() - presences.keys():
            self._actors.pop(person).renderer.release()
        self._actors |= {person: _Actor(person) for person in presences if person not in self._actors}
        shots = []
        with self._stats.timing("decode"):
            for (person, presence), tile in zip(presences.items(), tiles(len(presences), size), strict=True):
                actor = self._actors[person]
                camera = actor.framing.camera(presence, person.source_size, view, tile[2:])
                surface = actor.decoder.decode(presence.face, view_direction(presence.head, camera))
                shots.append((actor.renderer, surface, presence.head, camera, tile))
        with self._stats.timing("draw"), self.canvas.drawing(size, smooth, BACKGROUND):
            for renderer, surface, head, camera, tile in shots:
                flipped = view.mirror and view.show != "texture"
                self.canvas.select(tile, flipped)
                if view.show == "texture":
                    renderer.draw_atlas(surface, tile[2:])
                else:
                    draw = renderer.draw if self.canvas.multisampled else renderer.draw_outlined
                    draw = renderer.draw_wireframe if view.show == "wireframe" else draw
                    draw(surface, head, mirrored(camera) if flipped else camera)

    def close(self) -> None:
        """Free what the stage holds on the GPU."""
        self._make_current()
        while self._actors:
            self._actors.popitem()[1].renderer.release()
        self.canvas.release()
