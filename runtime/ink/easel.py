"""The whole picture: the people, their ink, and the board beside them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...render.avatar import BACKGROUND
from ...render.canvas import Canvas
from ...render.ink import NO_BOX, rectangles
from ...render.ink_board import paste
from ...render.ink_layer import only_within
from ...scene.camera import Camera
from ...scene.ink.stroke import BOARD, ROOM
from ...scene.pose import RigidPose
from ..framing import Tile
from ..moment import Presences
from ..options import Size, View
from ..props import Heads
from ..room import Room, split
from ..stage import Stage
from ..stats import Stats
from .page import BOARD_SIZE_M, Board, Page
from .pen import Pen
from .prop import InkProp, unmirrored

BOARD_DISTANCE_M, BOARD_MARGIN = 2.2, 1.03
AIR_DISTANCE_M, AIR_SPAN_M = 0.9, 0.45


@dataclass(frozen=True, slots=True)
class Part:
    """A part of the picture, with its camera in the ink's frame."""

    tile: Tile
    camera: Camera
    heads: Heads = field(default_factory=dict)

    def holds(self, x: float, y: float) -> bool:
        return 0 <= x - self.tile[0] < self.tile[2] and 0 <= y - self.tile[1] < self.tile[3]


def board_camera(board: Board, size: Size) -> Camera:
    """In the board's frame."""
    span_m = min(size) * (BOARD_SIZE_M / size).max() * BOARD_MARGIN / board.zoom
    target = RigidPose(np.eye(3), np.array([*board.centre_m, 0]))
    return Camera.orbiting(size, target, board.yaw_deg, board.pitch_deg, BOARD_DISTANCE_M, float(span_m))


class Easel(Stage):
    """A stage with a page of ink. With no `pen` it draws for a file."""

    def __init__(
        self,
        page: Page,
        pen: Pen | None = None,
        stats: Stats | None = None,
        make_current: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(stats, make_current)
        self.board: Part | None = None
        self.air: Part | None = None
        self.people: list[Part] = []
        self._page, self._prop = page, InkProp(page, pen)
        self._board_canvas, self._both = Canvas(), Canvas()
        self._people_state = self._board_state = object()
        self.props.append(self._prop)

    @property
    def rough(self) -> bool:
        """Whether multisampling would improve the last picture. Ink is smooth without it."""
        return bool(self.people) and not self.canvas.multisampled

    def draw(self, scene: Presences | Room, view: View, size: Size, smooth: bool, moved: bool = True) -> None:
        """Unless the people have `moved`, only a part whose ink has changed is drawn again."""
        prop, board = self._prop, self._page.board
        self._make_current()
        prop.refresh()
        people_px, board_px = split(scene, size[0], board.shown)
        state = people_px, prop.versions.total() - prop.versions[BOARD]
        if not people_px:
            self.air, self.people = None, []
        elif moved or state != self._people_state:
            self._draw_people(scene, view, (people_px, size[1]), smooth)
            self._people_state, self._people_target = state, self.canvas.target
        if not board_px:
            self.board, self.canvas.target = None, self._people_target
            return
        self.board = Part((people_px, 0, board_px, size[1]), board_camera(board, (board_px, size[1])))
        self._draw_board(self.board.camera)
        self.canvas.target = self._board_canvas.target
        if people_px:
            with self._both.drawing(size, False, BACKGROUND):
                self._people_target.copy_to(self._both.target.framebuffer)
                paste(self._board_canvas.target, self._both.target, people_px)
            self.canvas.target = self._both.target

    def close(self) -> None:
        super().close()
        for part in (self._prop, self._board_canvas, self._both):
            part.release()

    def _draw_board(self, camera: Camera) -> None:
        """While its camera stands still, only where the ink has changed."""
        prop, paper, size = self._prop, self._page.board.paper, (camera.width, camera.height)
        state = camera.clip_matrix().tobytes(), size, paper, prop.board_is_flat
        if state != self._board_state:
            part = np.array([0, 0, *size])
        elif prop.board_damage is not NO_BOX:
            (part,) = rectangles(prop.board_damage[None], camera)
        else:
            return
        self._board_state, prop.board_damage = state, NO_BOX
        background = BACKGROUND if prop.board_is_flat else tuple(level / 255 for level in paper)
        with self._stats.timing("ink"), only_within(part, size[1]), self._board_canvas.drawing(size, False, background):
            prop.draw_board(camera, depth=False)

    def _draw_people(self, scene: Presences | Room, view: View, size: Size, smooth: bool) -> None:
        """People in several tiles share no space, so the room's ink lies over them all."""
        one_space = not view.tiled if isinstance(scene, Room) else len(scene) == 1
        self._prop.anchors = {ROOM} if one_space else set()
        super().draw(scene, view, size, smooth)
        self.people = [Part(shot.tile, *unmirrored(shot.camera, shot.heads)) for shot in self.shots]
        if one_space:
            self.air = self.people[0]
            return
        yaw_deg, span_m = view.yaw_deg * (-1 if view.mirror else 1), AIR_SPAN_M / view.zoom
        camera = Camera.orbiting(size, RigidPose.identity(), yaw_deg, view.pitch_deg, AIR_DISTANCE_M, span_m)
        self.air = Part((0, 0, *size), camera)
        self.canvas.select(self.air.tile, False)
        self._prop.draw_anchor(ROOM, camera, depth=False)
