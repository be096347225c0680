"""The "My look" page: the chosen avatar at rest, to turn, light and dress, and its parts to film again."""

from dataclasses import replace
from functools import partial

from imgui_bundle import ImVec2, ImVec4, imgui

from ...render.avatars.avatar import BACKGROUND
from ...render.gl.objects import Resource
from ...render.ui.theme import ACCENT, FAINT, PANEL, WARNING, packed
from ...render.ui.window import Window
from ...scene.avatar import Avatar
from ...scene.restyling import gained, gains_of, restyled
from ...scene.storage.recording import Person
from ...scene.style import PARTS, TOP_COLOURS, UNCHANGED, LookStyle
from ..drawing.stage import Stage
from ..moment import STILL_SOURCE_SIZE, at_rest
from ..options import MAX_SIDE, MIN_SIDE, TRANSPARENT, View
from ..text import attempt, plain
from . import widgets
from .home import Home

_FRAMES = {"head": "head", "upper": "upper body", "whole": "whole"}
_TOPS = {"own": "as filmed", "sweater": "a plain sweater"}


class LookPage(Resource):
    """Changes show at once, and reach the file on Save, or when a part is filmed again."""

    def __init__(self, window: Window, stage: Stage, home: Home, avatar: Avatar) -> None:
        self._window, self._stage, self._home, self._avatar = window, stage, home, avatar
        self._style, self._view = avatar.style, View(frame="head", background=TRANSPARENT)
        self._picture, self._people = widgets.Picture(), dict[tuple, Person]()
        self._drawn: tuple = ()
        self._fault = ""

    def show(self) -> bool:
        """Draw the page. Returns whether it stays open."""
        window = self._window
        with window.interface():
            screen = imgui.get_io().display_size
            room = ImVec2(max(screen.x - widgets.COLUMN_WIDTH * window.scale, MIN_SIDE), max(screen.y, MIN_SIDE))
            with widgets.column(room.x):
                widgets.title("My look", plain(self._avatar.name))
                self._turning()
                self._light()
                if self._avatar.look.shells:
                    self._top()
                staying = self._parts() & self._leaving()
            self._preview(room)
            window.clear(PANEL)
        window.present()
        return staying

    def _preview(self, room: ImVec2) -> None:
        """The light is put on the finished picture, so that its sliders need no new avatar."""
        style, (width, height) = self._style, room * self._window.pixels_per_point
        size_px = min(round(width), MAX_SIDE), min(round(height), MAX_SIDE)
        if (top := (style.top, style.colour, style.even and style.changes_top)) not in self._people:
            look = restyled(self._avatar, style).styled or self._avatar.look
            self._people = {top: Person(self._avatar.name, replace(look, gains=UNCHANGED), STILL_SOURCE_SIZE)}
        if (drawn := (top, self._view, size_px, style)) != self._drawn:
            if drawn[:3] != self._drawn[:3]:
                self._unlit = self._stage.picture({self._people[top]: at_rest(0)}, self._view, size_px)
            self._drawn = drawn
        self._picture.update(self._drawn, lambda: gained(self._unlit, gains_of(style)))
        imgui.get_background_draw_list().add_rect_filled((0, 0), room, packed(BACKGROUND))
        self._picture.put(ImVec2(0, 0), room.x, mirror=False)

    def _turning(self) -> None:
        io = imgui.get_io()
        widgets.gap(0.3)
        yaw_deg = _slider("Turn", self._view.yaw_deg, 180, 15, "%.0f°")
        if imgui.is_mouse_dragging(0) and not io.want_capture_mouse:
            yaw_deg = (yaw_deg - 0.4 * io.mouse_delta.x + 180) % 360 - 180
        self._view = replace(self._view, yaw_deg=yaw_deg, frame=widgets.radio_row(_FRAMES, self._view.frame))

    def _light(self) -> None:
        brightness = _slider("Brightness", self._style.brightness, 1, 0.1, "%+.2f")
        warmth = _slider("Warmth", self._style.warmth, 1, 0.1, "%+.2f")
        even = self._style.even
        if self._style.evening != UNCHANGED:
            even = widgets.switch("Even out my room's colour", even)[1]
        self._style = replace(self._style, brightness=brightness, warmth=warmth, even=even)

    def _top(self) -> None:
        widgets.heading("Top")
        top, colour = widgets.radio_row(_TOPS, self._style.top), self._style.colour
        side, flags = 1.7 * imgui.get_font_size(), imgui.ColorEditFlags_
        for name, each in {"Own": None, **TOP_COLOURS}.items():
            if each is None:
                pressed = imgui.button(name)
            else:
                imgui.same_line(0, side / 6)
                shade = ImVec4(each[0] / 255, each[1] / 255, each[2] / 255, 1)
                pressed = imgui.color_button(name, shade, flags.no_tooltip | flags.no_drag_drop, (side, side))
            widgets.tooltip(name.capitalize() if each else "The colour that was filmed")
            if each == self._style.colour:
                corners = imgui.get_item_rect_min(), imgui.get_item_rect_max()
                imgui.get_window_draw_list().add_rect(*corners, packed(ACCENT), side / 5, thickness=side / 10)
            colour = each if pressed else colour
        self._style = replace(self._style, top=top, colour=colour)

    def _parts(self) -> bool:
        if not self._avatar.look.shells:
            widgets.heading("To change its top or film one part again, make a new avatar first.")
            return True
        widgets.heading("Film one part again")
        for index, (part, name) in enumerate(PARTS.items()):
            if index:
                imgui.same_line()
            if imgui.button(part.capitalize(), (imgui.get_content_region_avail().x / (len(PARTS) - index) - 4, 0)):
                self._home.refilming = part if self._saved() else None
            widgets.tooltip(f"Only the {name}. The result is a new avatar, and this one stays.")
        for weakness in self._avatar.weaknesses:
            widgets.label(f"{weakness.part.capitalize()}: {weakness.fault}.", WARNING)
        return not self._home.refilming

    def _leaving(self) -> bool:
        widgets.gap(0.3)
        saving = widgets.leading_button("Save") and self._saved()
        if self._fault:
            widgets.label(self._fault, WARNING)
        if imgui.button("Reset", (imgui.get_content_region_avail().x / 2, 0)):
            self._style = LookStyle(evening=self._style.evening)
        imgui.same_line()
        leaving = imgui.button("Cancel", (-1, 0)) or imgui.is_key_pressed(imgui.Key.escape, False)
        widgets.label("Tab moves on, the arrows slide, and Space presses.", FAINT)
        return not (saving or leaving)

    def _saved(self) -> bool:
        self._fault = ""
        attempt(partial(setattr, self, "_fault"), self._home.save_style, self._style)
        return not self._fault


def _slider(name: str, value: float, most: float, step: float, figure: str) -> float:
    """Draw a slider from -`most` to `most`. While it has the focus, Left and Right move it by `step`."""
    imgui.align_text_to_frame_padding()
    widgets.label(f"{name} {figure % value}")
    imgui.same_line(9 * imgui.get_font_size())
    imgui.set_next_item_width(-1)
    flags = imgui.SliderFlags_.no_input | imgui.SliderFlags_.no_round_to_format
    value = imgui.slider_float(f"##{name}", value, -most, most, "", flags)[1]
    if imgui.is_item_focused() and not imgui.is_item_active():
        value += step * (imgui.is_key_pressed(imgui.Key.right_arrow) - imgui.is_key_pressed(imgui.Key.left_arrow))
    return round(min(max(value, -most), most), 2)
