"""The interface's parts: text in any script, buttons, pictures, and what is laid over the stage."""

import math
import shutil
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from imgui_bundle import ImVec2, ImVec2Like, ImVec4, imgui, portable_file_dialogs

from ...render.gl.objects import Resource, Texture
from ...render.room.tags import ICONS
from ...render.ui.theme import ACCENT, FAINT, GOOD, SHADE, TEXT, measure, packed, put_line, wrapped
from ...scene.errors import VisavisError, refusing
from ...scene.text import caret_shares, fitted, needs_shaping
from ..drawing.compositor import Viewport
from ..session.playback import Playback
from ..text import plain

_CLEAR = 0, 0, 0, 0
_Key = TypeVar("_Key")
_FLAGS = imgui.WindowFlags_
_FLOATING = _FLAGS.no_decoration | _FLAGS.no_move | _FLAGS.no_focus_on_appearing
SIDE = _FLAGS.no_decoration & ~_FLAGS.no_scrollbar | _FLAGS.no_move | _FLAGS.no_background
LONGEST_TAG = 32
SIZE, COLUMN_WIDTH = (1100, 680), 380
FRAME_S = 1 / 30  # a preview need not heat the machine
_LEADING = {"button": (0.13, 0.47, 0.78, 1.0), "button_hovered": (0.18, 0.55, 0.88, 1.0)}
_DIALOG_PROGRAMS = ("zenity", "matedialog", "qarma", "kdialog")


@contextmanager
def styled(**settings: Any) -> Iterator[None]:
    """Draw the block's widgets with these of ImGui's colours and sizes, by their names there."""
    colours = [name for name in settings if hasattr(imgui.Col_, name)]
    for name, value in settings.items():
        if name in colours:
            imgui.push_style_color(getattr(imgui.Col_, name), ImVec4(*value))
        else:
            imgui.push_style_var(getattr(imgui.StyleVar_, name), value)
    yield
    imgui.pop_style_color(len(colours))
    imgui.pop_style_var(len(settings) - len(colours))


def label(text: str, colour: tuple[float, ...] = TEXT, width: float | None = None) -> None:
    """Draw text that wraps at `width`, or else at the window's edge."""
    if needs_shaping(text):
        lines, line = wrapped(text, width or imgui.get_content_region_avail().x), imgui.get_font_size()
        imgui.text_unformatted("")  # it takes the baseline of whatever is on this row
        corner = imgui.get_item_rect_min()
        imgui.same_line(0, 0)
        imgui.dummy((max(map(measure, lines)), line * len(lines)))
        for index, each in enumerate(lines):
            put_line(imgui.get_window_draw_list(), corner + ImVec2(0, index * line), each, colour)
        return
    imgui.push_style_color(imgui.Col_.text, ImVec4(*colour))
    imgui.push_text_wrap_pos(imgui.get_cursor_pos_x() + width if width else 0)
    imgui.text_unformatted(text)
    imgui.pop_text_wrap_pos()
    imgui.pop_style_color()


def tooltip(text: str) -> None:
    if imgui.begin_item_tooltip():
        label(text, width=24 * imgui.get_font_size())
        imgui.end_tooltip()


def choice(key: str, current: str, names: Callable[[], Sequence[str]]) -> int | None:
    """Draw a drop-down list, and return what was just chosen. `names` is called only while it is open."""
    layer, corner, chosen = imgui.get_window_draw_list(), imgui.get_cursor_screen_pos(), None
    end = corner + ImVec2(imgui.get_content_region_avail().x - imgui.get_frame_height(), imgui.get_frame_height())
    imgui.set_next_item_width(-1)
    if imgui.begin_combo(f"##{key}", ""):
        for index, name in enumerate(names()):
            put_at = imgui.get_cursor_screen_pos()
            chosen = index if imgui.selectable(f"##{index}", name == current)[0] else chosen
            put_line(imgui.get_window_draw_list(), put_at, name, TEXT)
        imgui.end_combo()
    _put_within(layer, corner, end, current)
    return chosen


def field(key: str, hint: str, text: str, width: float = -1) -> str:
    """Draw a line to type in, and return its text."""
    shaping, caret_bytes = needs_shaping(text), list[int]()
    padding, stored, scroll_key = imgui.get_style().frame_padding, imgui.get_state_storage(), imgui.get_id(key)
    start, scroll = imgui.get_cursor_screen_pos() + padding, stored.get_float(scroll_key, 0)

    def note_caret(state: imgui.InputTextCallbackData) -> int:
        # ImGui places a click by the widths of its own font, which lacks these letters.
        if shaping and imgui.is_mouse_down(0) and imgui.get_io().mouse_clicked_last_count[0] == 1:
            gaps = imgui.get_mouse_pos().x - start.x + scroll - measure(text) * np.array(caret_shares(text))
            dragged = imgui.get_mouse_drag_delta(0, 0).x
            pressed, now = (len(text[: np.abs(each).argmin()].encode()) for each in (gaps - dragged, gaps))
            state.selection_start, state.selection_end, state.cursor_pos = pressed, now, now
        caret_bytes.append(state.cursor_pos)
        return 0

    imgui.set_next_item_width(width)
    with styled(**{"text": _CLEAR, "input_text_cursor": _CLEAR} if shaping else {}):
        text = imgui.input_text_with_hint(f"##{key}", hint, text, imgui.InputTextFlags_.callback_always, note_caret)[1]
    if shaping:
        layer, corner = imgui.get_window_draw_list(), imgui.get_item_rect_min()
        places = [len(text.encode()[:count].decode(errors="ignore")) for count in caret_bytes]
        carets, shown = [caret_shares(text)[each] * measure(text) for each in places], imgui.get_item_rect_size().x
        shown -= 2 * padding.x
        for caret in carets:
            scroll = min(max(scroll, caret - shown), caret)
        stored.set_float(scroll_key, scroll := max(min(scroll, measure(text) - shown), 0))
        _put_within(layer, corner, imgui.get_item_rect_max(), text, round(scroll))
        for caret in carets:
            top = start + ImVec2(caret - scroll, 0)
            layer.add_line(top, top + ImVec2(0, imgui.get_font_size()), packed(TEXT))
    return text


def _put_within(layer: imgui.ImDrawList, corner: ImVec2, end: ImVec2, line: str, scroll: int = 0) -> None:
    layer.push_clip_rect(corner, end, True)
    put_line(layer, corner + imgui.get_style().frame_padding - ImVec2(scroll, 0), line, TEXT)
    layer.pop_clip_rect()


def camera_switch(shown: bool) -> bool:
    """Draw the switch that shows the real camera picture, and return its state."""
    shown = imgui.checkbox("Show my real picture", shown)[1]
    tooltip("Whoever sees this window, in a stream or a shared screen too, will see your camera's picture")
    return shown


@contextmanager
def floating(
    key: str, place: ImVec2Like, pivot: ImVec2Like, width: float = 0, rounding: float | None = None, inputs: bool = True
) -> Iterator[None]:
    """Put the block's widgets in a box over the picture, whose `pivot` is at `place`. With no `width` it fits them."""
    flags = _FLOATING | (0 if inputs else _FLAGS.no_inputs) | (0 if width else _FLAGS.always_auto_resize)
    imgui.set_next_window_pos(place, pivot=pivot)
    imgui.set_next_window_size((width, 0))
    with styled(window_rounding=rounding or imgui.get_style().window_rounding):
        imgui.begin(key, flags=flags)
        yield
        imgui.end()


def entered() -> bool:
    """Whether Enter has just ended the text field that was drawn last."""
    return imgui.is_item_deactivated() and imgui.is_key_pressed(imgui.Key.enter)


def radio_row(names: Mapping[_Key, str], current: _Key) -> _Key:
    """Draw a row of radio buttons, and return the key of the one that is now chosen."""
    for key, name in names.items():
        current = key if imgui.radio_button(name.capitalize(), key == current) else current
        imgui.same_line()
    imgui.new_line()
    return current


def draw_name_tags(viewports: Iterable[Viewport], pixels_per_point: float) -> None:
    layer, unit = imgui.get_background_draw_list(), imgui.get_font_size() / 4
    for viewport in viewports:
        left, top = (side / pixels_per_point for side in viewport.tile[:2])
        name = ", ".join(plain(person.name) for person in viewport.heads)[:LONGEST_TAG]
        start, padding = ImVec2(left + 3 * unit, top + 3 * unit), ImVec2(2 * unit, unit)
        layer.add_rect_filled(start, start + ImVec2(measure(name), 4 * unit) + padding * 2, packed(SHADE), unit)
        put_line(layer, start + padding, name, TEXT)


def draw_message(message: str, width: float, height: float | None = None) -> None:
    """Draw it near the top; or given the picture's `height`, near the bottom, where it hides no face."""
    line = imgui.get_font_size()
    widest = min(max(map(measure, message.split("\n"))) + 2 * line, width - line)
    top, pivot = (3 * line, 0) if height is None else (height - 7.5 * line, 1)
    with floating("message", (width / 2, top), (0.5, pivot), min(widest, 40 * line), line / 2, inputs=False):
        label(message)


def draw_timeline(timeline: Playback, width: float, height: float) -> None:
    caption, no_input = f"%.2f / {timeline.duration_s:.2f} s", imgui.SliderFlags_.no_input
    line = imgui.get_font_size()
    with floating("timeline", (0, height), (0, 1), width):
        timeline.playing ^= imgui.button("Pause###play" if timeline.playing else "Play###play", (4 * line, 0))
        imgui.same_line()
        imgui.set_next_item_width(-1)
        moved, time_s = imgui.slider_float("##time", timeline.position_s, 0, timeline.duration_s, caption, no_input)
        timeline.held = imgui.is_item_active()
    if moved:
        timeline.seek(time_s)


@contextmanager
def larger(factor: float) -> Iterator[None]:
    imgui.push_font(None, factor * imgui.get_style().font_size_base)
    yield
    imgui.pop_font()


def begin_side(key: str, left: float, height: float | None = None, top: float = 0, flags: int = SIDE) -> None:
    """Begin a pane to the right of `left`, by default of the window's whole height."""
    screen = imgui.get_io().display_size
    imgui.set_next_window_pos((left, top))
    imgui.set_next_window_size((screen.x - left, height or screen.y))
    imgui.begin(key, flags=flags)


@contextmanager
def column(left: float) -> Iterator[None]:
    """Lay out the block's widgets between `left` and the window's edge."""
    unit = imgui.get_font_size() / 16
    with styled(window_padding=ImVec2(24, 20) * unit):
        begin_side("column", left)
    with styled(frame_padding=ImVec2(10, 7) * unit, item_spacing=ImVec2(8, 7) * unit, frame_rounding=6 * unit):
        yield
    imgui.end()


def sign(
    key: str, text: str, colour: tuple[float, ...], place: ImVec2, pivot: tuple[float, float], room: float
) -> None:
    padding = imgui.get_style().window_padding.x
    with floating(f"sign {key}", place, pivot, min(measure(text) + 2 * padding + 2, room), padding / 1.5, inputs=False):
        label(text, colour)


def gap(lines: float) -> None:
    imgui.dummy((0, lines * imgui.get_font_size()))


def title(text: str, below: str) -> None:
    with larger(1.7):
        label(text)
    label(below, FAINT)


def heading(text: str) -> None:
    gap(0.3)
    label(text, FAINT)


def leading_button(text: str) -> bool:
    """Draw a highlighted button, for what most people want next. Returns whether it was clicked."""
    with styled(**_LEADING), larger(1.1):
        return imgui.button(text, (-1, 2.3 * imgui.get_font_size()))


def icon_button(
    key: str, icon: str, caption: str, size: ImVec2, tint: tuple[float, ...] = TEXT, lit: bool = False
) -> bool:
    """A flat button with an icon, and a caption below it if there is room."""
    layer, corner, line = imgui.get_window_draw_list(), imgui.get_cursor_screen_pos(), imgui.get_font_size()
    with styled(frame_rounding=line / 2, **{} if lit else {"button": _CLEAR}):
        pressed = imgui.button(f"###{key}", size)
    with larger(0.85):
        if captioned := 0 < measure(caption) < size.x:
            put_line(layer, corner + ImVec2((size.x - measure(caption)) // 2, size.y - 1.15 * line), caption, tint)
    with larger(1.15 if caption else 1):
        place = corner + (size - imgui.calc_text_size(ICONS[icon])) / 2 - ImVec2(0, 0.45 * line * captioned)
        layer.add_text(ImVec2(round(place.x), round(place.y)), packed(tint), ICONS[icon])
    return pressed


def count_badge(count: int) -> None:
    """Put a number on the corner of the widget that was drawn last."""
    if count:
        layer, line, text = imgui.get_window_draw_list(), imgui.get_font_size(), str(min(count, 99))
        middle = ImVec2(imgui.get_item_rect_max().x - 0.9 * line, imgui.get_item_rect_min().y + 0.65 * line)
        layer.add_circle_filled(middle, 0.55 * line, packed(_LEADING["button"]))
        with larger(0.8):
            put_line(layer, middle - imgui.calc_text_size(text) / 2, text, TEXT)


def level_meter(level: float, corner: ImVec2, size: ImVec2) -> None:
    """Draw how loud a microphone is, from 60 dB below full scale up to 12."""
    layer, share = imgui.get_window_draw_list(), min(max(20 * math.log10(level + 1e-9) + 60, 0) / 48, 1)
    layer.add_rect_filled(corner, corner + size, imgui.get_color_u32(imgui.Col_.button_hovered), size.y / 2)
    layer.add_rect_filled(corner, corner + ImVec2(share * size.x, size.y), packed(GOOD), size.y / 2)


def navigate_by_keys(on: bool) -> None:
    """Let Tab, the arrows, Space and Enter work the widgets."""
    io, flag = imgui.get_io(), imgui.ConfigFlags_.nav_enable_keyboard
    io.config_flags = io.config_flags | flag if on else io.config_flags & ~flag


def open_elsewhere(address: str) -> None:
    """Hand a web address or a file's URI to the user's own program for it, which may be slow to start."""
    threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()


def switch(text: str, on: bool) -> tuple[bool, bool]:
    with styled(frame_padding=imgui.get_style().frame_padding / 3):
        return imgui.checkbox(f" {text}", on)


def tile(key: str, caption: str, side: float, picture: Texture | str, chosen: bool = False) -> bool:
    """A square button with a picture or a large sign on it, and a caption below."""
    layer, corner, line = imgui.get_window_draw_list(), imgui.get_cursor_screen_pos(), imgui.get_font_size()
    pressed = imgui.invisible_button(key, (side, side + 1.3 * line), imgui.ButtonFlags_.enable_nav)
    end, rounding, hovered = corner + ImVec2(side, side), line / 2, imgui.is_item_hovered()
    if isinstance(picture, Texture):
        _put_rounded(layer, picture, corner, end - corner)
    else:
        layer.add_rect_filled(corner, end, imgui.get_color_u32(imgui.Col_.button), rounding)
        with larger(2):
            put_line(layer, (corner + end - imgui.calc_text_size(picture)) / 2, picture, ACCENT)
    if chosen or hovered:
        layer.add_rect(corner, end, packed(ACCENT if chosen else FAINT), rounding, thickness=line / 6)
    with larger(0.9):
        caption = fitted(caption, 0.86 * imgui.get_font_size(), side)
        place = ImVec2(round(corner.x + (side - measure(caption)) / 2), end.y + line // 4)
        put_line(layer, place, caption, TEXT if chosen else FAINT)
    return pressed


def _put_rounded(layer: imgui.ImDrawList, texture: Texture, corner: ImVec2, size: ImVec2, mirror: bool = False) -> None:
    ends, white = (corner, corner + size, ImVec2(mirror, 0), ImVec2(1 - mirror, 1)), packed((1, 1, 1, 1))
    layer.add_image_rounded(imgui.ImTextureRef(texture.handle), *ends, white, imgui.get_font_size() / 2)


class Picture(Resource):
    """A texture that is written only when its picture changes."""

    def __init__(self) -> None:
        self._texture, self._of, self.aspect = Texture(np.zeros((1, 1, 3), np.uint8)), object(), 0.0

    def update(self, of: object, paint: Callable[[], np.ndarray]) -> None:
        if of is not self._of:
            self._texture.write(picture := paint())
            self._of, self.aspect = of, picture.shape[0] / picture.shape[1]

    def show(self, width: float, mirror: bool = False) -> None:
        """Draw it as the next widget."""
        picture = imgui.ImTextureRef(self._texture.handle)
        imgui.image(picture, (width, width * self.aspect), (mirror, 0), (1 - mirror, 1))

    def put(self, corner: ImVec2, width: float, mirror: bool) -> None:
        """Draw it behind the widgets, with round corners."""
        _put_rounded(imgui.get_background_draw_list(), self._texture, corner, ImVec2(1, self.aspect) * width, mirror)


class FileDialog:
    """The system's own file dialog. The window goes on drawing while it is open."""

    def __init__(self) -> None:
        self._open: portable_file_dialogs.open_file | None = None

    def ask(self, kind: str, suffixes: tuple[str, ...]) -> None:
        if sys.platform == "linux" and not any(map(shutil.which, _DIALOG_PROGRAMS)):
            raise VisavisError("Drop the file on this window.\nFor a file dialog, install zenity or kdialog.")
        patterns = " ".join(f"*{form}" for suffix in suffixes for form in (suffix, suffix.upper()))
        filters = [kind, patterns, "All files", "*"]
        self._open = self._open or portable_file_dialogs.open_file(f"Visavis: {kind}", "", filters)

    def chosen(self) -> list[Path]:
        if not (self._open and self._open.ready(0)):
            return []
        dialog, self._open = self._open, None
        with refusing("The file's name is not UTF-8; rename it.", UnicodeDecodeError):
            return [Path(name) for name in dialog.result()]

    def close(self) -> None:
        if self._open:
            self._open.kill()
