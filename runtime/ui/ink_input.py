"""The window's mouse, keys and pinch, as they work the pen and turn the view."""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter

import numpy as np
from imgui_bundle import ImVec2, imgui

from ...render.gl.canvas import Canvas
from ...render.ui.theme import SHADE, TEXT, packed
from ...render.ui.window import Window
from ...scene.ink.stroke import Stroke, is_sheet
from ...scene.observation import Observation
from ...scene.smoothing import remaining_share
from ..ink.anchors import Ground
from ..ink.layer import InkLayer
from ..ink.pen import COLOURS
from ..ink.screen_pen import REACH_POINTS, ScreenPen, ray_through
from ..moment import Moment
from ..session.loop import Session

CLOSES_M, OPENS_M = 0.025, 0.042
OPEN_FRAMES = 2  # one frame's gap is more often the tracker's slip than the user's wish
LOST_S = 0.3
USED = 0.7  # of the camera's picture, so that the hand stays in view at the edges of the screen
NOISE, RAISED = 0.006, 0.15  # of the picture
_THUMB, _INDEX = 4, 8
DEGREES_PER_POINT = 0.35
ZOOM_PER_NOTCH = 1.12
TOOL_KEYS = {
    "pen": "p", "highlighter": "h", "laser": "l", "eraser": "e", "select": "v", "shape": "d", "text": "i", "note": "j",
}  # fmt: skip
KEYS = (
    ("P, H, L", "Pen, highlighter, laser"), ("E, V", "Eraser, select and move"), ("O, Esc", "Put the tool down"),
    ("Right drag", "Orbit with a tool in hand"), ("N", "Next colour"), ("B", "Board"), ("A", "Ink on avatars"),
    ("K", "Draw by pinching"), ("Ctrl+Z, Y", "Undo, redo"), ("Ctrl+A, Del", "Select all, erase it"),
    ("G", "Suggestions"), ("Enter, X", "Accept one, the next one"), ("T", "Tidy"),
    ("D, I, J", "Shapes, text, sticky notes"), ("PgUp, PgDn", "The board's pages"),
)  # fmt: skip


class Pinch:
    """A hand's pinch as a pointer. `place` runs from (0, 0) at the top left to (1, 1), as in a mirror."""

    def __init__(self) -> None:
        self.place: np.ndarray | None = None
        self.pressed = False
        self._side, self._seen_s, self._open_frames = 0, -np.inf, 0
        self._armed = False  # a hand that comes into view closed has not pinched

    def take(self, observation: Observation) -> bool:
        """Follow the hands in a new observation, and return whether the pinch has changed."""
        hands = {side: hand for side, hand in enumerate(observation.hands) if hand}
        if self.place is not None and not 0 <= observation.time_s - self._seen_s <= LOST_S:
            self.place, self.pressed, self._armed = None, False, False
            return True
        if self.place is None and hands:
            self._side = min(hands, key=lambda side: hands[side].pixels[_INDEX, 1])  # the one that is raised
        elif not self.pressed and len(hands) == 2:
            own, other = (hands[side].pixels[_INDEX, 1] for side in (self._side, 1 - self._side))
            if other < own - RAISED * observation.size[1]:
                self._side, self.place, self._armed = 1 - self._side, None, False
        if not (hand := hands.get(self._side)) or hand.time_s == self._seen_s:
            return False
        tips = hand.pixels[[_THUMB, _INDEX], :2].mean(axis=0) / observation.size
        place = 0.5 + (tips - 0.5) * (-1, 1) / USED
        if self.place is not None:
            gap = self.place - place
            place = place + gap * remaining_share(abs(hand.time_s - self._seen_s), gap @ gap / NOISE**2)
        gap_m = np.linalg.norm(hand.points[_THUMB] - hand.points[_INDEX])
        self._open_frames = self._open_frames + 1 if gap_m > OPENS_M else 0
        self._armed |= self._open_frames >= OPEN_FRAMES
        self.pressed = self._open_frames < OPEN_FRAMES if self.pressed else bool(self._armed and gap_m < CLOSES_M)
        if not (self.pressed and self._open_frames):  # opening the fingers would put a hook on the stroke
            self.place = place
        self._seen_s = hand.time_s
        return True


class InkInput:
    def __init__(self, session: Session, layer: InkLayer, canvas: Canvas, window: Window) -> None:
        self.in_hand = False  # whether the left button works the pen's tool, or turns the view
        self.pinch: Pinch | None = None
        self.screen_pen = ScreenPen(session.pen, layer)
        self._session, self._pen, self._layer, self._window = session, session.pen, layer, window
        self._canvas = canvas
        self.assistant = session.assistant
        self._covered = self._turning_board = False
        self._time_s, self._seen = perf_counter(), object()

    def changed(self) -> bool:
        """Whether the ink has changed since the last call."""
        page, board = self._pen.page, self._pen.page.board
        shown = board.shown, board.sheet, board.presented, page.model
        seen, self._seen = self._seen, (page.version, page.drafts, self._pen.ghosts, self.assistant.busy, shown)
        return seen != self._seen

    @property
    def board_strip(self) -> tuple[float, float, float] | None:
        """The left edge, width and top of the board's part of the window, in ImGui's units, if it is shown."""
        density, board = self._window.pixels_per_point, self._layer.board
        return (board.tile[0] / density, board.tile[2] / density, board.tile[1] / density) if board else None

    def make_room(self, height: float) -> None:
        """Keep this much free above the board."""
        if self._layer.toolbar_px != (height_px := round(height * self._window.pixels_per_point)):
            self._layer.toolbar_px = height_px
            self._window.stir()

    def place_of(self, stroke: Stroke) -> ImVec2 | None:
        """Where a stroke's last point is in the window, if it is on the board or in the air."""
        if not (part := self._layer.board if is_sheet(stroke.anchor) else self._layer.air):
            return None
        return ImVec2(*(part.camera.project(stroke.points[-1]) + part.tile[:2]) / self._window.pixels_per_point)

    def pick(self, tool: str | None) -> None:
        self._pen.point(None)
        self._pen.finish_typing()
        self.in_hand, self._pen.tool, self.screen_pen.held = tool is not None, tool or self._pen.tool, None
        if tool is None:
            self.pinch = None
            self._pen.selection.clear()

    def toggle_pinch(self) -> None:
        self.pick(self._pen.tool)
        self.pinch = None if self.pinch else Pinch()

    def take(self, moments: Sequence[Moment], now_s: float) -> None:
        """Give the pen what the mouse and hand have done. Call it before drawing, so it shows in this frame."""
        trail = self._window.trail()
        if trail and trail[-1][3] - trail[0][3] < 0.002:  # they were queued while the last frame was drawn
            times_s = np.linspace(max(self._time_s, now_s - 0.1), now_s, len(trail) + 1)[1:]
            trail = [(x, y, pressed, time_s) for (x, y, pressed, _), time_s in zip(trail, times_s, strict=True)]
        self._time_s, pinch = now_s, self.pinch
        if pinch and pinch.place is not None:
            trail, self._covered = [], False
        for moment in moments:
            if pinch and moment.observation and pinch.take(moment.observation):
                x, y = (0, 0) if pinch.place is None else pinch.place * self._canvas.target.size
                trail.append((x, y, pinch.pressed, now_s))
                self._window.stir()
        free, point_px = self.in_hand and not self._covered, self._window.scale * self._window.pixels_per_point
        if pointers := [pointer for event in trail for pointer in self.screen_pen.pointers(*event, free, point_px)]:
            self._pen.point(*pointers)

    def mouse(self) -> None:
        """Collect the mouse's events for the pen. Call it within ImGui's frame."""
        io, board, buttons = imgui.get_io(), self._pen.page.board, imgui.MouseButton_
        x, y = np.array([io.mouse_pos.x, io.mouse_pos.y]) * self._window.pixels_per_point
        on_board = self._layer.board is not None and self._layer.board.holds(x, y)
        self._covered = io.want_capture_mouse and (on_board or bool(self._layer.air and self._layer.air.holds(x, y)))
        self._draw_cursor(io.mouse_pos, not io.want_capture_mouse)
        if io.want_capture_mouse:
            return
        if not imgui.is_any_mouse_down() or any(imgui.is_mouse_clicked(button) for button in range(3)):
            self._turning_board = on_board
        turning = (buttons.right, buttons.middle, *(() if self.in_hand else (buttons.left,)))
        if any(imgui.is_mouse_dragging(button) for button in turning):
            speed = DEGREES_PER_POINT / self._window.scale
            (board if self._turning_board else self._session).orbit(-io.mouse_delta.x * speed, io.mouse_delta.y * speed)
        if io.mouse_wheel and on_board and self._layer.board:
            about = Ground(np.zeros(3), np.eye(3)[2]).meet(*ray_through(self._layer.board, x, y))
            board.magnify(ZOOM_PER_NOTCH**io.mouse_wheel, np.zeros(2) if about is None else about[:2])
        elif io.mouse_wheel:
            self._session.zoom(ZOOM_PER_NOTCH**io.mouse_wheel)

    def keys(self) -> bool:
        """Handle the pen's shortcuts. Returns whether the viewer should ignore the keys that are down."""
        pen, assistant, io = self._pen, self.assistant, imgui.get_io()
        actions: dict[str, Callable[[], object]]
        if pen.typing:
            return True
        if io.key_ctrl:  # ImGui reports macOS's Command as this
            actions = {"z": pen.redo if io.key_shift else pen.undo, "y": pen.redo, "a": self._select_all}
        else:
            colours = list(COLOURS.values())
            following = colours[(colours.index(pen.colour) + 1) % len(colours) if pen.colour in colours else 0]
            actions = {key: partial(self.pick, tool) for tool, key in TOOL_KEYS.items()}
            actions |= dict.fromkeys(("o", "escape") if self.in_hand else (), lambda: self.pick(None))
            actions |= dict.fromkeys(("delete", "backspace"), pen.erase_selection)
            actions |= {"enter": assistant.accept, "x": assistant.next_offer, "t": assistant.tidy}
            actions |= {"n": lambda: pen.choose(following), "k": self.toggle_pinch, "b": self._toggle_board}
            actions |= {"a": lambda: setattr(pen, "surface", "air" if pen.surface == "avatar" else "avatar")}
            actions |= {"g": lambda: setattr(assistant, "suggesting", not assistant.suggesting)}
            if (board := pen.page.board).shown and not board.presented:  # or else they turn its slides
                actions |= {"page_up": partial(board.turn, -1), "page_down": partial(board.turn, 1)}
        pressed = [key for key in actions if imgui.is_key_pressed(getattr(imgui.Key, key), repeat=key in "zy")]
        for key in pressed:
            actions[key]()
        return io.key_ctrl or "escape" in pressed

    def _toggle_board(self) -> None:
        self._pen.page.board.shown = not (self._pen.page.board.shown and self._layer.air)

    def _select_all(self) -> None:
        self.pick("select")
        page = self._pen.page
        self._pen.selection = {key for key, stroke in page.snapshot().items() if page.board.shows(stroke.anchor)}

    def _draw_cursor(self, place: ImVec2, shown: bool) -> None:
        window, filled = self._window, False
        if self.pinch and self.pinch.place is not None:
            x, y = self.pinch.place * self._canvas.target.size / window.pixels_per_point
            place, filled = ImVec2(x, y), self.pinch.pressed
        elif not (shown and self.in_hand and self._pen.tool == "eraser"):
            return
        drawing, radius = imgui.get_foreground_draw_list(), REACH_POINTS * window.scale * (0.5 if filled else 1)
        drawing.add_circle(place, radius, packed(SHADE), thickness=3.5)
        drawing.add_circle(place, radius, packed(TEXT), thickness=1.5)
