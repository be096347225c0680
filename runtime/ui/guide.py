"""Draws the guided enrolment: a prompt over the camera and the avatar so far, beside what has been covered."""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np
from imgui_bundle import ImVec2, imgui

from ...render.gl.objects import Resource
from ...render.ui.theme import ACCENT, CHOSEN, FAINT, GOOD, PANEL, TEXT, WARNING, measure, packed, put_line
from ...render.ui.window import Window
from ...scene.progress import TURNS, Guidance
from ..drawing.stage import Stage
from ..moment import Moment, TrackingStatus
from ..options import MIN_SIDE, View
from ..session.enrolment import Request
from ..text import plain, say
from . import widgets
from .enroller import Outcome
from .enrolling import FILMING, Enrolling
from .viewer import IDLE_S

_TICKS = 48
_INNER = 0.3  # of the radius, where the ticks start
_PROMPT_LINES, _FOOT_LINES, _TALLEST = 6.0, 5.0, 1.4  # the last is a pane's height over its width
_FOLLOW = 0.05  # of the way to the face, each frame


def turn_dial(guidance: Guidance, mirrored: bool, pointing: bool) -> None:
    """Draw the head-turn dial: ticks that grow on each side reached, and a dot where the head points now."""
    layer, line, room = imgui.get_window_draw_list(), imgui.get_font_size(), imgui.get_content_region_avail().x
    radius, flip = 5.6 * line, -1 if mirrored else 1
    centre = imgui.get_cursor_screen_pos() + ImVec2(room / 2, radius + 1.4 * line)
    imgui.dummy((room, 2 * radius + 2.8 * line))

    def place(left: float, up: float) -> ImVec2:
        return centre + ImVec2(flip * left, -up) * radius

    left, right, up, down = (guidance.covered[name] for name in TURNS)
    for angle in np.arange(_TICKS) * 2 * np.pi / _TICKS:
        x, y = float(np.cos(angle)), float(np.sin(angle))
        seen = x * x * (left if x > 0 else right) + y * y * (up if y > 0 else down)
        start, reach = place(_INNER * x, _INNER * y), _INNER + (1 - _INNER) * seen
        layer.add_line(start, place(x, y), imgui.get_color_u32(imgui.Col_.frame_bg), line / 7)
        layer.add_line(start, place(reach * x, reach * y), packed(GOOD if seen > 0.97 else ACCENT), line / 7)
    for name, way in zip(TURNS, ((1, 0), (-1, 0), (0, 1), (0, -1)), strict=True):
        size = ImVec2(measure(name), line)
        corner = place(*way) + ImVec2(flip * way[0], -way[1]) * (size / 2 + ImVec2(line, line) / 3) - size / 2
        put_line(layer, ImVec2(round(corner.x), round(corner.y)), name, _colour(guidance, name))
    if pointing and guidance.turn:
        inside = np.array(guidance.turn) / max(np.hypot(*guidance.turn), 1)
        layer.add_circle_filled(place(*inside.tolist()), line / 2.6, packed(TEXT))


def expression_list(guidance: Guidance) -> None:
    """Draw the expressions to make, in two columns, each with a ring that closes as it is seen."""
    layer, line, room = imgui.get_window_draw_list(), imgui.get_font_size(), imgui.get_content_region_avail().x
    names, corner, row = [name for name in guidance.covered if name not in TURNS], imgui.get_cursor_screen_pos(), 1.6
    rows = (len(names) + 1) // 2
    imgui.dummy((room, rows * row * line))
    for index, name in enumerate(names):
        at = corner + ImVec2(round(index // rows * room / 2), round(index % rows * row * line))
        centre, share = at + ImVec2(line, line) / 2, guidance.covered[name]
        if share == 1:
            layer.add_circle_filled(centre, line / 2, packed(GOOD))
        else:
            layer.add_circle(centre, 0.43 * line, imgui.get_color_u32(imgui.Col_.frame_bg_hovered), thickness=line / 7)
            layer.path_arc_to(centre, 0.43 * line, -np.pi / 2, (2 * share - 0.5) * np.pi)
            layer.path_stroke(packed(ACCENT), thickness=line / 7)
        put_line(layer, at + ImVec2(round(1.6 * line), 0), name, _colour(guidance, name))


def _colour(guidance: Guidance, name: str) -> tuple[float, ...]:
    return GOOD if guidance.covered[name] == 1 else TEXT if name == guidance.aim else FAINT


class GuideScreen(Resource):
    def __init__(self, window: Window, stage: Stage) -> None:
        self._window, self._stage, self._drawn_s = window, stage, 0.0
        self._camera, self._avatar = widgets.Picture(), widgets.Picture()
        self._centre = np.full(2, 0.5)  # of the camera's pane, as shares of its picture

    def show(self, enrolling: Enrolling, now_s: float) -> bool:
        """Draw the guide if a frame is due. Returns True once the user is done with it."""
        window = self._window
        if window.hidden or not (window.stirred or now_s - self._drawn_s > 0.8 * widgets.FRAME_S):
            return False
        self._drawn_s = now_s
        with window.interface():
            screen = imgui.get_io().display_size
            room = ImVec2(max(screen.x - widgets.COLUMN_WIDTH * window.scale, 1), screen.y)
            self._panes(enrolling, now_s, room)
            with widgets.column(room.x):
                done = _finished(enrolling.outcome) if enrolling.outcome else _under_way(enrolling, now_s)
            window.clear(PANEL)
        window.present()
        return done

    def _panes(self, enrolling: Enrolling, now_s: float, room: ImVec2) -> None:
        line, moment = imgui.get_font_size(), enrolling.drive.newest
        width = max((room.x - 2 * line) // 2, MIN_SIDE)
        height = max(min(room.y - (_PROMPT_LINES + _FOOT_LINES) * line, _TALLEST * width), MIN_SIDE)
        top = (room.y - height + (_PROMPT_LINES - _FOOT_LINES) * line) // 2
        size_px = round(width * self._window.pixels_per_point), round(height * self._window.pixels_per_point)
        left, right = ImVec2(line, top), ImVec2(2 * line + width, top)
        if (photo := enrolling.photo) is not None:
            self._camera.update(enrolling, lambda: self._cut(None, photo, size_px))
        elif moment and (image := moment.image) is not None:
            self._camera.update(moment, lambda: self._cut(moment, image, size_px))
        self._camera.put(left, width, enrolling.live)
        if presences := enrolling.presences(now_s):
            view, smooth = View(zoom=1.15, mirror=enrolling.live, frame="head"), self._stage.canvas.affords_smoothing
            self._avatar.update(now_s, lambda: self._stage.picture(presences, view, size_px, smooth))
            self._avatar.put(right, width, mirror=False)
            caption = "Your avatar" if enrolling.outcome else f"Draft {enrolling.drafts}: it gets sharper"
            widgets.sign("caption", caption, TEXT, right + ImVec2(width / 2, height - line / 2), (0.5, 1), width)
        else:
            layer, shade = imgui.get_background_draw_list(), imgui.get_color_u32(imgui.Col_.frame_bg)
            layer.add_rect_filled(right, right + ImVec2(width, height), shade, line / 2)
            widgets.sign(
                "caption", "Your avatar appears here", FAINT, right + ImVec2(width, height) / 2, (0.5, 0.5), width
            )
        middle = width + 1.5 * line
        with widgets.larger(1.9):
            widgets.sign("prompt", *_headline(enrolling), ImVec2(middle, top - line), (0.5, 1), room.x - line)
        if warning := _warning(enrolling):
            with widgets.larger(1.3):
                widgets.sign("warning", warning, WARNING, ImVec2(middle, top + height + line), (0.5, 0), room.x - line)

    def _cut(self, moment: Moment | None, image: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
        """Crop `image` around the face, to the shape of `size_px`."""
        whole = np.array(image.shape[1::-1])
        if moment and moment.observation and moment.observation.landmarks is not None:
            self._centre += _FOLLOW * (moment.observation.landmarks[:, :2].mean(0) / whole - self._centre)
        size = np.maximum(np.array(size_px) * (whole / size_px).min(), 1).astype(int)
        left, top = (self._centre * whole - size / 2).clip(0, whole - size).astype(int)
        return cv2.resize(image[top : top + size[1], left : left + size[0]], size_px)


def _headline(enrolling: Enrolling) -> tuple[str, tuple[float, ...]]:
    guidance = enrolling.guidance
    if enrolling.outcome:
        return "Your avatar is ready", GOOD
    if not enrolling.filming:
        return "Filming is over. You can relax." if enrolling.live else "Learning your face…", TEXT
    if guidance is None:
        return "Get ready: a plain wall behind you, light in front", TEXT
    return guidance.prompt, GOOD if guidance.covered.get(guidance.aim) == 1 else TEXT


def _warning(enrolling: Enrolling) -> str:
    if enrolling.drive.newest and enrolling.drive.newest.sight is TrackingStatus.NO_PICTURE:
        return "The camera gives no picture"
    return enrolling.guidance.warning if enrolling.guidance and enrolling.filming else ""


def _under_way(enrolling: Enrolling, now_s: float) -> bool:
    widgets.title("Making your avatar", "The pictures stay on this machine.")
    if enrolling.guidance:
        widgets.gap(0.3)
        turn_dial(enrolling.guidance, enrolling.live, pointing=enrolling.filming)
        widgets.gap(0.3)
        expression_list(enrolling.guidance)
    widgets.gap(0.3)
    building = enrolling.stage not in ("", FILMING)
    stored = "Reading the video" if enrolling.photo is None else "Reading the photo"
    reading = "Filming" if enrolling.filming else "Building a draft" if enrolling.live else stored
    widgets.label(f"{enrolling.stage}, {enrolling.time_left(now_s)}" if building else reading, FAINT)
    with widgets.styled(plot_histogram=CHOSEN):
        imgui.progress_bar(enrolling.share, (-1, imgui.get_font_size() / 2), "")
    buttons_height = (1 + enrolling.filming) * imgui.get_frame_height_with_spacing()
    imgui.dummy((0, max(imgui.get_content_region_avail().y - buttons_height, 0)))  # they go at the foot
    if enrolling.filming and imgui.button("Stop filming, and build it", (-1, 0)):
        enrolling.end_filming()
    return imgui.button("Cancel", (-1, 0))


def _finished(outcome: Outcome) -> bool:
    widgets.title("Saved", plain(os.fsdecode(outcome.avatar)))
    widgets.gap(0.3)
    widgets.label(outcome.verdict)
    widgets.gap(0.3)
    done = widgets.leading_button("Done")
    if imgui.button("Open the report", (-1, 0)):
        widgets.open_elsewhere(Path(os.fsdecode(outcome.report)).absolute().as_uri())
    if outcome.notes:
        widgets.heading("Notes, and what to film again")
    for note in outcome.notes:
        widgets.label(note)
    return done


def guide(
    window: Window, request: Request, as_camera: bool, stop: threading.Event, on_end: Callable[[Outcome], object]
) -> bool:
    """Run a guided enrolment in `window`, and let the user try the result. Returns whether an avatar was made."""
    shown = told = False
    with closing(Enrolling(request, window.wake, as_camera)) as enrolling, ExitStack() as opened:
        page = GuideScreen(window, opened.enter_context(closing(Stage())))
        opened.callback(page.release)
        window.show((round(widgets.SIZE[0] * window.scale), round(widgets.SIZE[1] * window.scale)))
        while not (stop.is_set() or window.closing or (told and request.seconds)):
            window.wait(IDLE_S)
            window.trail()  # no pen is in hand
            enrolling.advance(now_s := perf_counter())
            if enrolling.drafts and not shown:
                shown = True
                say("A first avatar is in the window.")
            if enrolling.outcome and not told:
                told = True
                on_end(enrolling.outcome)
            if page.show(enrolling, now_s):
                break
    if enrolling.outcome and not told:
        on_end(enrolling.outcome)
    return enrolling.outcome is not None
