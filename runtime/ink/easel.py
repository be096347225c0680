"""Ink as a layer of the picture: among the people, over them, and on the board beside them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...render.avatar import BACKGROUND
from ...render.canvas import Canvas
from ...render.gl import release_all
from ...render.ink import NO_BOX, rectangles
from ...render.ink_board import paste
from ...render.ink_layer import only_within
from ...scene.camera import Camera
from ...scene.ink.stroke import BOARD, ROOM
from ...scene.pose import RigidPose
from ..compositor import Viewport
from ..moment import Room
from ..options import Size, View
from ..stats import Stats
from .page import BOARD_SIZE_M, Board, Page
from .pen import Pen
from .prop import InkProp, unmirrored

BOARD_SHARE, BOARD_DISTANCE_M, BOARD_MARGIN = 0.62, 2.2, 1.03
AIR_DISTANCE_M, AIR_SPAN_M = 0.9, 0.45


def board_camera(board: Board, size: Size) -> Camera:
    """In the board's frame."""
    span_m = min(size) * (BOARD_SIZE_M / size).max() * BOARD_MARGIN / board.zoom
    target = RigidPose(np.eye(3), np.array([*board.centre_m, 0]))
    return Camera.orbiting(size, target, board.yaw_deg, board.pitch_deg, BOARD_DISTANCE_M, float(span_m))


class InkLayer:
    """With no `pen` it draws for a file. Its viewports, whose cameras are in the ink's frame, are for aiming one."""

    def __init__(self, page: Page, pen: Pen | None = None, stats: Stats | None = None) -> None:
        self.board: Viewport | None = None
        self.air: Viewport | None = None
        self.people: list[Viewport] = []
        self._page, self._renderer, self._stats = page, InkProp(page, pen), stats or Stats()
        self._people_state = self._board_state = object()

    @cached_property
    def _canvases(self) -> tuple[Canvas, Canvas]:
        """For the board, and for the board with the people. They wait for an OpenGL context."""
        return Canvas(), Canvas()

    def prepare(self, room: Room, size: Size) -> tuple[int, bool]:
        renderer, board = self._renderer, self._page.board
        renderer.refresh()
        board_px = 0 if not board.shown else max(round(size[0] * BOARD_SHARE), 1) if room.first else size[0]
        people_px, earlier = size[0] - board_px, self._people_state
        self._people_state = people_px, renderer.versions.total() - renderer.versions[BOARD]
        tile = people_px, 0, board_px, size[1]
        self.board = Viewport(tile, board_camera(board, tile[2:])) if board_px else None
        if not people_px:
            self.air, self.people = None, []
        return people_px, self._people_state != earlier

    def draw(self, viewport: Viewport) -> None:
        self._renderer.draw(viewport)

    def draw_over(self, canvas: Canvas, viewports: Sequence[Viewport], view: View) -> None:
        """Where no viewport holds the room's ink, it lies over them all."""
        self._people_target, self.people = canvas.target, [unmirrored(each) for each in viewports]
        if self.people and self.people[0].anchors:
            self.air = self.people[0]
            return
        size, yaw_deg = canvas.target.size, view.yaw_deg * (-1 if view.mirror else 1)
        span_m = AIR_SPAN_M / view.zoom
        camera = Camera.orbiting(size, RigidPose.identity(), yaw_deg, view.pitch_deg, AIR_DISTANCE_M, span_m)
        self.air = Viewport((0, 0, *size), camera)
        canvas.select(self.air.tile, False)
        if view.show != "texture" or len(viewports) != 1:
            self._renderer.draw_anchor(ROOM, camera, depth=False)

    def finish(self, canvas: Canvas, size: Size) -> None:
        if not self.board:
            canvas.target = self._people_target
            return
        board, both = self._canvases
        self._draw_board(board, self.board.camera)
        canvas.target = board.target
        if people_px := self.board.tile[0]:
            with both.drawing(size, False, BACKGROUND):
                self._people_target.copy_to(both.target.framebuffer)
                paste(board.target, both.target, people_px)
            canvas.target = both.target

    def release(self) -> None:
        release_all(self._renderer, *self._canvases)

    def _draw_board(self, canvas: Canvas, camera: Camera) -> None:
        """While its camera stands still, only where the ink has changed."""
        renderer, paper, size = self._renderer, self._page.board.paper, (camera.width, camera.height)
        state = camera.clip_matrix().tobytes(), size, paper, renderer.board_is_flat
        if state != self._board_state:
            part = np.array([0, 0, *size])
        elif renderer.board_damage is not NO_BOX:
            (part,) = rectangles(renderer.board_damage[None], camera)
        else:
            return
        self._board_state, renderer.board_damage = state, NO_BOX
        background = BACKGROUND if renderer.board_is_flat else tuple(level / 255 for level in paper)
        with self._stats.timing("ink"), only_within(part, size[1]), canvas.drawing(size, False, background):
            renderer.draw_board(camera, depth=False)
