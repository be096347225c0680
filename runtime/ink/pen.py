"""The pen: one user's tools, driven by any pointer. It needs no window."""

from dataclasses import replace

import numpy as np

from ...scene.ink.journal import Edits
from ...scene.ink.stroke import Colour, Stroke
from ...scene.pose import RigidPose
from ..text import attempt, reporting
from .anchors import Anchors, Ground, People, Pointer
from .gestures import Boxing, Erasing, Gesture, History, Laser, Moving, Stroking, Trace
from .page import Page
from .typewriting import Typing

COLOURS: dict[str, Colour] = {
    "blue": (38, 140, 255, 255),
    "red": (240, 62, 62, 255),
    "orange": (255, 146, 43, 255),
    "yellow": (255, 214, 10, 255),
    "green": (47, 184, 92, 255),
    "violet": (174, 92, 240, 255),
    "teal": (14, 170, 176, 255),
    "pink": (236, 72, 160, 255),
    "black": (20, 22, 26, 255),
    "white": (255, 255, 255, 255),
}
AUTHOR_COLOURS = "blue", "red", "green", "violet", "orange", "teal", "pink"  # those that show on paper and in the room
HIGHLIGHTER_OPACITY, HIGHLIGHTER_WIDTHS = 105, 4.5
LASER_COLOUR, LASER_WIDTH_M = (255, 30, 60, 255), 0.008
GRAB_REACH_M = 0.08
AT_WORK_S = 5.0


def author_colour(number: int) -> Colour:
    """The first colour of the pen of a call's participant with this number, from 1."""
    return COLOURS[AUTHOR_COLOURS[(number - 1) % len(AUTHOR_COLOURS)]]


class Pen:
    def __init__(self, page: Page) -> None:
        self.page, self.history = page, History(page)
        self.tool = "pen"  # or "highlighter", "laser", "shape", "text", "note", "eraser" or "select"
        self.width_m = 0.004
        self.typing: Typing | None = None
        self._colour: Colour | None = None
        self._used_s, self._clicked = -np.inf, False
        self.surface = "air"  # or "avatar", on which ink follows the head
        self.people: People = {}
        self.selection: set[str] = set()
        self.ghosts: list[Stroke] = []  # suggestions, which only this user sees
        self.last_key: str | None = None  # of the last stroke that was drawn
        self._places = Anchors(page)
        self._gesture: Gesture | None = None
        self._drafting: Stroking | Laser | None = None
        self._grip: tuple[Moving, RigidPose, str] | None = None

    @property
    def colour(self) -> Colour:
        return self._colour or author_colour(self.page.author)

    @colour.setter
    def colour(self, colour: Colour) -> None:
        self._colour = colour

    @property
    def pressed(self) -> bool:
        return self._gesture is not None

    @property
    def box(self) -> Stroke | None:
        return self._gesture.outline if isinstance(self._gesture, Boxing) else None

    def selected(self) -> dict[str, Stroke]:
        """The selected strokes that are in sight, by key, in painting order."""
        strokes = ((key, self.page.strokes.get(key)) for key in sorted(self.selection))
        return {key: stroke for key, stroke in strokes if stroke and self.page.board.shows(stroke.anchor)}

    def point(self, *pointers: Pointer | None) -> None:
        """Take a device's samples since the last call. None is a pointer that is lost, which ends its stroke."""
        self._places.people = self.people
        for pointer in pointers:
            with reporting(self.page.say):
                clicked, self._clicked = self._clicked, bool(pointer and pointer.pressed)
                if pointer and pointer.pressed and np.isfinite(pointer.position).all():
                    if self.tool in ("text", "note") and not self._gesture:
                        if not clicked:
                            self._click(pointer)
                        continue
                    self._gesture = self._gesture or self._begin(pointer)
                    self._gesture.drag(pointer)
                elif gesture := self._gesture:
                    self._gesture = None
                    if isinstance(gesture, Stroking):
                        self._drafting, self.last_key = None, gesture.key
                    gesture.finish()
        if pointers and (self._drafting or self.page.own_draft):
            self._show_draft(pointers[-1].time_s if pointers[-1] else np.inf)

    def advance(self, now_s: float) -> None:
        """Let the laser's trail fade, by the pointers' clock, and keep the board still for a user who is at work."""
        self._used_s = now_s if self._gesture or self.typing else self._used_s
        self.page.board.in_use = now_s < self._used_s + AT_WORK_S
        if isinstance(self._drafting, Laser):
            self._show_draft(now_s)

    def grab(self, hand: RigidPose | None) -> None:
        """While a hand grips, the selection or else the ink near it moves and turns with it. None lets go."""
        self._places.people = self.people
        with reporting(self.page.say):
            if hand is None:
                grip, self._grip = self._grip, None
                if grip:
                    grip[0].finish()
            elif self._grip:
                moving, start, anchor = self._grip
                if frame := self._places.poses().get(anchor):
                    moving.move(frame.inverse() @ hand @ start.inverse())
            else:
                near = self._places.touched(Pointer(0, hand.position, True, reach_m=GRAB_REACH_M))
                keys = set(self.selected()) or self._places.cluster(set(near))
                stroke = self.page.strokes.get(min(keys, default=""))
                if stroke and (frame := self._places.poses().get(stroke.anchor)):
                    self._grip = Moving(self.page, self.history, keys), frame.inverse() @ hand, stroke.anchor

    def do(self, edits: Edits) -> None:
        """Make an edit that can be undone."""
        attempt(self.page.say, self.history.do, edits)

    def finish_typing(self) -> None:
        typing, self.typing = self.typing, None
        if typing:
            self.do(typing.edits())

    def undo(self) -> None:
        self.point(None)
        self.finish_typing()
        attempt(self.page.say, self.history.undo)

    def redo(self) -> None:
        self.point(None)
        attempt(self.page.say, self.history.redo)

    def choose(self, colour: Colour) -> None:
        """Set the pen's colour, and recolour the selection with it."""
        self.colour = colour
        self.do({key: replace(each, colour=(*colour[:3], each.colour[3])) for key, each in self.selected().items()})

    def erase_selection(self) -> None:
        self.do(dict.fromkeys(self.selected()))
        self.selection.clear()

    def _click(self, pointer: Pointer) -> None:
        """End the typing under way; or else start to retype the text that is in reach, or to type a new one."""
        if self.typing:
            return self.finish_typing()
        self.selection.clear()
        for key in sorted(self._places.touched(pointer), reverse=True):
            if (stroke := self.page.strokes.get(key)) and stroke.text:
                self.typing = Typing(self.page, stroke, key)
                return
        trace = Trace(self._places, pointer, *self._places.landing(pointer, False))
        trace.add(pointer)
        if trace.samples:
            self.typing = Typing.at(self.page, trace, self.colour, self.width_m, self.tool == "note")

    def _begin(self, pointer: Pointer) -> Gesture:
        self.finish_typing()
        if self.tool == "eraser":
            return Erasing(self.page, self._places, self.history, pointer)
        if self.tool == "select" and (moving := self._pick(pointer)):
            return moving
        self.selection.clear()
        trace = Trace(self._places, pointer, *self._places.landing(pointer, self.surface == "avatar"))
        if self.tool == "select":
            return Boxing(self.page, trace, self.selection)
        if self.tool == "laser":
            self._drafting = Laser(self.page, trace, LASER_COLOUR, LASER_WIDTH_M)
        elif self.tool == "highlighter":
            colour = (*self.colour[:3], HIGHLIGHTER_OPACITY)
            self._drafting = Stroking(self.page, self.history, trace, colour, HIGHLIGHTER_WIDTHS * self.width_m, False)
        else:
            self._drafting = Stroking(self.page, self.history, trace, self.colour, self.width_m, self.tool == "shape")
        return self._drafting

    def _pick(self, pointer: Pointer) -> Moving | None:
        """Take hold of the selection, or else of the topmost stroke, if either is in reach."""
        found = self._places.touched(pointer)
        key = max(found.keys() & self.selection or found, default="")
        if not (stroke := self.page.strokes.get(key)):
            return None
        if key not in self.selection:
            self.selection = {key}
        anchor, ground = self._places.landing(pointer, False)
        pose = self._places.poses(pointer).get(stroke.anchor, self.page.board.pose)
        if ground and (anchor != stroke.anchor or abs((found[key] - ground.point) @ ground.normal) > 1e-6):
            ground = Ground(found[key], pointer.view[:, 2] @ pose.rotation)
        keys = {key for key, each in self.selected().items() if each.anchor == stroke.anchor}
        return Moving(self.page, self.history, keys, Trace(self._places, pointer, stroke.anchor, ground))

    def _show_draft(self, now_s: float) -> None:
        page, drafting = self.page, self._drafting
        stroke, earlier = drafting and drafting.draft(now_s), page.own_draft
        page.own_draft = (drafting.key, stroke) if drafting and stroke else None
        page.draft(dict(([(earlier[0], None)] if earlier else []) + ([page.own_draft] if page.own_draft else [])))
        if not (stroke or self._gesture):
            self._drafting = None
