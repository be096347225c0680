"""Draws a page among the people, with what only its own user sees: the selection and suggestions."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np

from ...render.ink import NO_BOX, Sheet, box_of
from ...render.ink_board import BoardRenderer
from ...render.ink_layer import Layer, Shaders
from ...scene.camera import Camera
from ...scene.ink.packing import Edits
from ...scene.ink.stroke import BOARD, ROOM, Stroke, on_head
from ...scene.pose import RigidPose
from ..compositor import Viewport
from .page import BOARD_SIZE_M, Page
from .pen import Pen

GLOW, BOX = (70, 165, 255, 110), (70, 165, 255, 255)
BEHIND_INK_M = 0.008
_FLIP = RigidPose(np.diag([-1.0, 1, 1]), np.zeros(3))

_Kind = tuple[str, bool, bool]  # the anchor; whether it is translucent; whether it is passing, as a draft is


def unmirrored(viewport: Viewport) -> Viewport:
    """In a mirror, the room's ink is turned round too, so that it still reads from left to right."""
    if np.linalg.det(viewport.camera.pose.rotation) > 0:
        return viewport
    heads = {person: _FLIP @ head for person, head in viewport.heads.items()}
    return replace(viewport, camera=viewport.camera.within(_FLIP), heads=heads)


class InkProp:
    """Without a `pen` it draws for a file, and so leaves out the ink of those who stay out of recordings."""

    def __init__(self, page: Page, pen: Pen | None = None) -> None:
        self.versions = Counter[str]()  # by anchor
        self.board_damage = NO_BOX  # holds all that has changed there since its user last reset it
        self._page, self._pen, self._version = page, pen, 0
        self._sheets: dict[_Kind, Sheet] = {}
        self._layers: dict[_Kind, Layer] = {}
        self._kinds: dict[tuple[str, bool], _Kind] = {}
        self._passing: dict[str, Stroke] = {}
        self._glows: dict[Stroke, Stroke] = {}

    def refresh(self) -> None:
        with self._page.lock:
            (edits, self._version), passing = self._page.since(self._version), dict(self._page.drafts)
        if pen := self._pen:
            self._glows = {each: self._glows.get(each) or _glow(each) for each in pen.selected().values()}
            extras = [*self._glows.values(), *pen.ghosts, *([replace(pen.box, colour=BOX)] if pen.box else [])]
            passing |= {f"~{index}": stroke for index, stroke in enumerate(extras)}
        self._edit(edits, False)
        changed = {key: stroke for key, stroke in passing.items() if self._passing.get(key) is not stroke}
        self._edit({**dict.fromkeys(self._passing.keys() - passing.keys()), **changed}, True)
        self._passing = passing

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

    @property
    def board_is_flat(self) -> bool:
        return all(sheet.flat for (anchor, *_), sheet in self._sheets.items() if anchor == BOARD)

    def draw_board(self, camera: Camera, depth: bool) -> None:
        """A sketch in depth stands in the board's place."""
        if self.board_is_flat:
            self._board.draw(camera, self._page.board.paper, BEHIND_INK_M * depth)
        self.draw_anchor(BOARD, camera, depth)

    def draw_anchor(self, anchor: str, camera: Camera, depth: bool, shared: str = "heads") -> None:
        """`camera` is in the anchor's frame."""
        for translucent, passing in product((True, False), (False, True)):
            if sheet := self._sheets.get((anchor, translucent, passing)):
                # Heads move in every frame, so a picture of their ink is not worth keeping.
                kind = (anchor, translucent, passing) if anchor in (ROOM, BOARD) else (shared, False, False)
                self._layers[kind] = self._layers.get(kind) or Layer(self._shaders)
                sheet.draw(camera, self._layers[kind], depth)

    def release(self) -> None:
        made = [vars(self).pop(name) for name in ("_shaders", "_board") if name in vars(self)]
        parts: list[Sheet | Layer | Shaders | BoardRenderer] = [*self._sheets.values(), *self._layers.values(), *made]
        for part in parts:
            part.release()
        self._layers.clear()

    @cached_property
    def _shaders(self) -> Shaders:
        return Shaders()

    @cached_property
    def _board(self) -> BoardRenderer:
        return BoardRenderer(BOARD_SIZE_M)

    def _edit(self, edits: Edits, passing: bool) -> None:
        sorted_edits: dict[_Kind, dict[str, Stroke | None]] = {}
        for key, stroke in edits.items():
            if earlier := self._kinds.pop((key, passing), None):
                sorted_edits.setdefault(earlier, {})[key] = None
            if stroke and (self._pen or self._page.may_keep(key)):
                kind = self._kinds[key, passing] = stroke.anchor, stroke.colour[3] < 255, passing
                sorted_edits.setdefault(kind, {})[key] = stroke
        for kind, part in sorted_edits.items():
            self._sheets[kind] = self._sheets.get(kind) or Sheet(self._shaders, kind[1])
            changed = self._sheets[kind].edit(part)
            self.board_damage = box_of([self.board_damage, changed]) if kind[0] == BOARD else self.board_damage
            self.versions[kind[0]] += 1
            if not self._sheets[kind].strokes:
                del self._sheets[kind]


def _glow(stroke: Stroke) -> Stroke:
    widths_m = stroke.widths_m + max(min(2 * float(stroke.widths_m.max()), 0.012), 0.006)
    return replace(stroke, widths_m=widths_m, colour=GLOW)
