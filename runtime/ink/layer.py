"""Ink as a layer of the picture: among the people, over them, and on the board beside them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np

from ...render.avatars.avatar import BACKGROUND
from ...render.gl.canvas import Canvas
from ...render.gl.objects import only_within, release_all
from ...render.ink.layer import InkCache, Shaders
from ...render.ink.slide import BoardRenderer
from ...render.ink.strokes import NO_BOX, StrokeBatch, box_of, rectangles
from ...scene.camera import Camera
from ...scene.ink.journal import Edits
from ...scene.ink.lettering import paint_level
from ...scene.ink.slide_pictures import sheet_size_m
from ...scene.ink.stroke import BOARD, BOARD_SIZE_M, ROOM, Stroke, is_sheet, on_head
from ...scene.pose import RigidPose
from ..drawing.compositor import Viewport
from ..moment import Room
from ..options import Size, View
from ..stats import Stats
from .board import Board, Slide
from .page import Page
from .pen import Pen

GLOW, BOX = (70, 165, 255, 110), (70, 165, 255, 255)
BEHIND_INK_M = 0.008
_FLIP = RigidPose(np.diag([-1.0, 1, 1]), np.zeros(3))

# The anchor, or BOARD for the sheet that is up; its `paint_level`; whether it is passing, as a draft is.
_Kind = tuple[str, int, bool]
BOARD_SHARE, CALL_SHARE, BOARD_DISTANCE_M, BOARD_MARGIN = 0.62, 0.76, 2.2, 1.03
UPRIGHT_SHARE = 0.6
CALL_BACKGROUND = 0.075, 0.08, 0.095, 1.0
AIR_DISTANCE_M, AIR_SPAN_M = 0.9, 0.45


def unmirrored(viewport: Viewport) -> Viewport:
    """Flip the room's ink for a mirrored view, so that it still reads from left to right."""
    if np.linalg.det(viewport.camera.pose.rotation) > 0:
        return viewport
    heads = {person: _FLIP @ head for person, head in viewport.heads.items()}
    return replace(viewport, camera=viewport.camera.within(_FLIP), heads=heads)


class PageRenderer:
    """Draws a page's strokes. With no `pen` it draws for a file, and omits ink that may not be recorded."""

    def __init__(self, page: Page, pen: Pen | None = None) -> None:
        self.versions = Counter[str]()  # by anchor
        self.board_damage = NO_BOX  # holds all that has changed there since its user last reset it
        self.slide: Slide | None = None
        self.had_private = False  # off the board, since its user last reset this
        self._private: set[tuple[str, bool]] = set()  # the ink off the board that a file would not show
        self._page, self._pen, self._version, self._sheet = page, pen, 0, BOARD
        self._retyped: str | None = None
        self._batches: dict[_Kind, StrokeBatch] = {}
        self._layers: dict[_Kind, InkCache] = {}
        self._kinds: dict[tuple[str, bool], _Kind] = {}
        self._passing: dict[str, Stroke] = {}
        self._notes: dict[str, Stroke] = {}
        self._glows: dict[Stroke, Stroke] = {}

    def refresh(self) -> None:
        with self._page.lock:
            (edits, self._version), passing = self._page.since(self._version), dict(self._page.drafts)
            board, strokes, typing = self._page.board, self._page.strokes, self._pen and self._pen.typing
            self.slide = slide if (slide := board.slide) and (self._pen or slide.keep) else None
            if board.sheet != self._sheet:  # only the sheet that is up has meshes
                edits |= {key: stroke for key, stroke in strokes.items() if stroke.anchor in (board.sheet, self._sheet)}
                self._edit(dict.fromkeys(self._passing), True)
                self._sheet, self._passing = board.sheet, {}
            if (retyped := typing.key if typing else None) != self._retyped:
                edits |= {key: strokes.get(key) for key in (retyped, self._retyped) if key}
                self._retyped = retyped
        if pen := self._pen:
            self._glows = {each: self._glows.get(each) or _glow(each) for each in pen.selected().values()}
            extras = [*self._glows.values(), *pen.ghosts, *([replace(pen.box, colour=BOX)] if pen.box else [])]
            extras += [typing.stroke] if typing else []
            passing |= {f"~{index}": stroke for index, stroke in enumerate(extras)}
        self._edit(edits, False)
        changed = {key: stroke for key, stroke in passing.items() if self._passing.get(key) is not stroke}
        self._edit({**dict.fromkeys(self._passing.keys() - passing.keys()), **changed}, True)
        self._passing = passing
        self.had_private |= bool(self._private)

    def draw(self, viewport: Viewport) -> None:
        self.refresh()
        viewport = unmirrored(viewport)
        camera, anchors = viewport.camera, viewport.anchors or ()
        if BOARD in anchors and self._page.board.shown:
            self.draw_board(camera.within(self._page.board.pose), depth=True)
        for person, head in viewport.heads.items():
            if self.versions[anchor := on_head(person.name)]:
                self.draw_anchor(anchor, camera.within(head), depth=True, shared="inset" if viewport.inset else "heads")
        if ROOM in anchors:
            self.draw_anchor(ROOM, camera, depth=True)
            if model := self._page.model:
                self.draw_anchor(model.anchor, camera.within(model.pose), depth=True, shared="model")

    @property
    def board_is_flat(self) -> bool:
        return all(batch.flat for (anchor, *_), batch in self._batches.items() if anchor == BOARD)

    def draw_board(self, camera: Camera, depth: bool) -> None:
        """Draw the board and its ink. Ink that has depth is drawn without the board's surface."""
        if slide := self.slide:
            self._board.draw(camera, slide.pixels, sheet_size_m(*slide.pixels.shape[1::-1]), BEHIND_INK_M * depth)
        elif self.board_is_flat:
            self._board.draw(camera, self._page.board.paper, BOARD_SIZE_M, BEHIND_INK_M * depth)
        self.draw_anchor(BOARD, camera, depth)

    def draw_anchor(self, anchor: str, camera: Camera, depth: bool, shared: str = "heads") -> None:
        """Draw the ink on one anchor, through a `camera` in that anchor's frame."""
        for level, passing in product((-1, 0, 1), (False, True)):
            if batch := self._batches.get((anchor, level, passing)):
                # Heads move in every frame, so a picture of their ink is not worth keeping.
                kind = (anchor, level, passing) if anchor in (ROOM, BOARD) else (shared, 0, False)
                self._layers[kind] = self._layers.get(kind) or InkCache(self._shaders)
                batch.draw(camera, self._layers[kind], depth)

    def release(self) -> None:
        made = [vars(self).pop(name) for name in ("_shaders", "_board") if name in vars(self)]
        release_all(*self._batches.values(), *self._layers.values(), *made)
        self._layers.clear()

    @cached_property
    def _shaders(self) -> Shaders:
        return Shaders()

    @cached_property
    def _board(self) -> BoardRenderer:
        return BoardRenderer()

    def _edit(self, edits: Edits, passing: bool) -> None:
        sorted_edits: dict[_Kind, dict[str, Stroke | None]] = {}
        for key, stroke in sorted(edits.items()):
            self._notes.pop(key, None)
            self._private.discard((key, passing))
            if earlier := self._kinds.pop((key, passing), None):
                sorted_edits.setdefault(earlier, {})[key] = None
            if not stroke or key == self._retyped or not (self._pen or self._page.may_record(key)):
                continue
            if stroke.anchor == self._sheet or not is_sheet(stroke.anchor):
                anchor = BOARD if stroke.anchor == self._sheet else stroke.anchor
                level = paint_level(stroke, (note for other, note in self._notes.items() if other < key))
                kind = self._kinds[key, passing] = anchor, level, passing
                if anchor != BOARD and (key.startswith("~") or not self._page.may_record(key)):
                    self._private.add((key, passing))
                if stroke.text and stroke.text.note:
                    self._notes[key] = stroke
                sorted_edits.setdefault(kind, {})[key] = stroke
        for kind, part in sorted_edits.items():
            self._batches[kind] = self._batches.get(kind) or StrokeBatch(self._shaders, bool(kind[1]))
            changed = self._batches[kind].edit(part)
            self.board_damage = box_of([self.board_damage, changed]) if kind[0] == BOARD else self.board_damage
            self.versions[kind[0]] += 1
            if not self._batches[kind].strokes:
                del self._batches[kind]


def _glow(stroke: Stroke) -> Stroke:
    widths_m = stroke.widths_m + max(min(2 * float(stroke.widths_m.max()), 0.012), 0.006)
    if stroke.text:
        return Stroke(stroke.loops()[0], np.full(5, 0.004), BOX, anchor=stroke.anchor)
    return replace(stroke, widths_m=widths_m, colour=GLOW)


def board_camera(board: Board, whole: Size, top_px: int = 0) -> Camera:
    """The camera that shows the board below the first `top_px` rows, in the board's own frame."""
    size = whole[0], max(whole[1] - top_px, 1)
    span_m = min(size) * (board.size_m / size).max() * BOARD_MARGIN / board.zoom
    target = RigidPose(np.eye(3), np.array([*board.centre_m, 0]))
    camera = Camera.orbiting(size, target, board.yaw_deg, board.pitch_deg, BOARD_DISTANCE_M, float(span_m))
    return camera.cropped(0, -top_px, *whole)


class InkLayer:
    """The compositor's layer for ink: among the people, and on the board. With no `pen` it draws for a file."""

    def __init__(self, page: Page, pen: Pen | None = None, stats: Stats | None = None) -> None:
        self.board: Viewport | None = None
        self.air: Viewport | None = None
        self.people: list[Viewport] = []
        self.toolbar_px = 0  # left free above the board
        self._page, self._renderer, self._stats = page, PageRenderer(page, pen), stats or Stats()
        self._people_state = self._board_state = object()

    @cached_property
    def _canvases(self) -> tuple[Canvas, Canvas]:
        """The canvases for the board alone and for the whole picture, made once there is an OpenGL context."""
        return Canvas(), Canvas()

    @property
    def recordable(self) -> bool:
        return not self._renderer.had_private

    def prepare(self, room: Room, size: Size) -> tuple[Size, bool]:
        renderer, board = self._renderer, self._page.board
        renderer.had_private = False
        renderer.refresh()
        share, self._background = (CALL_SHARE, CALL_BACKGROUND) if room.own else (BOARD_SHARE, BACKGROUND)
        board_px = 0 if not board.shown else max(round(size[0] * share), 1) if room.first or room.own else size[0]
        people_px, earlier = size[0] - board_px, self._people_state
        people, tile = (people_px, size[1]), (people_px, 0, board_px, size[1])
        if board_px and room.own and size[1] > size[0]:  # as on a phone: the board goes below the people
            people = size[0], round(size[1] * (1 - UPRIGHT_SHARE))
            tile = 0, people[1], size[0], size[1] - people[1]
        self._people_state = people, renderer.versions.total() - renderer.versions[BOARD], self._page.model
        self.board = Viewport(tile, board_camera(board, tile[2:], self.toolbar_px)) if board_px else None
        if not people_px:
            self.air, self.people = None, []
        return people, self._people_state != earlier

    def draw(self, viewport: Viewport) -> None:
        self._renderer.draw(viewport)

    def draw_over(self, canvas: Canvas, viewports: Sequence[Viewport], view: View) -> None:
        """Draw the room's ink over the whole picture, if no viewport has drawn it."""
        self.people = [unmirrored(each) for each in viewports]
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
            return
        board, both = self._canvases
        self._draw_board(board, self.board.camera)
        left, top, _, height = self.board.tile
        if left or top:
            with both.drawing(size, False, BACKGROUND):
                canvas.target.copy_to(both.target.framebuffer, 0, height if top else 0)
                board.target.copy_to(both.target.framebuffer, left)
        canvas.target = both.target if left or top else board.target

    def release(self) -> None:
        release_all(self._renderer, *self._canvases)

    def _draw_board(self, canvas: Canvas, camera: Camera) -> None:
        """Redraw the board's canvas: while its camera is still, only the region where the ink has changed."""
        renderer, paper, size = self._renderer, self._page.board.paper, (camera.width, camera.height)
        state = camera.clip_matrix().tobytes(), size, paper, renderer.board_is_flat, renderer.slide
        if state != self._board_state:
            part = np.array([0, 0, *size])
        elif renderer.board_damage is not NO_BOX:
            (part,) = rectangles(renderer.board_damage[None], camera)
        else:
            return
        self._board_state, renderer.board_damage = state, NO_BOX
        background = self._background if renderer.board_is_flat else tuple(level / 255 for level in paper)
        with self._stats.timing("ink"), only_within(part, size[1]), canvas.drawing(size, False, background):
            renderer.draw_board(camera, depth=False)
