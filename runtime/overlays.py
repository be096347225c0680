"""What the viewer lays over the picture: name tags, messages and the timeline."""

from collections.abc import Iterable

from imgui_bundle import ImVec2, ImVec4, imgui

from ..render.theme import SHADE, TEXT, packed
from .feeds import Timeline
from .props import Shot
from .text import plain

LONGEST_TAG = 32
_FLOATING = imgui.WindowFlags_.no_decoration | imgui.WindowFlags_.no_move | imgui.WindowFlags_.no_focus_on_appearing


def label(text: str, colour: tuple[float, ...] = TEXT) -> None:
    """Wrapped text, in which no character is special."""
    imgui.push_style_color(imgui.Col_.text, ImVec4(*colour))
    imgui.push_text_wrap_pos(0)
    imgui.text_unformatted(text)
    imgui.pop_text_wrap_pos()
    imgui.pop_style_color()


def draw_name_tags(shots: Iterable[Shot], pixels_per_point: float) -> None:
    layer, unit = imgui.get_background_draw_list(), imgui.get_font_size() / 4
    for shot in shots:
        left, top = (side / pixels_per_point for side in shot.tile[:2])
        name = ", ".join(plain(person.name) for person in shot.heads)[:LONGEST_TAG]
        start, padding = ImVec2(left + 3 * unit, top + 3 * unit), ImVec2(2 * unit, unit)
        layer.add_rect_filled(start, start + imgui.calc_text_size(name) + padding * 2, packed(SHADE), unit)
        layer.add_text(start + padding, packed(TEXT), name)


def draw_message(message: str, width: float) -> None:
    line = imgui.get_font_size()
    widest = min(imgui.calc_text_size(message).x + 2 * line, width - line)
    imgui.set_next_window_pos((width / 2, 3 * line), pivot=(0.5, 0))
    imgui.set_next_window_size((widest, 0))
    imgui.begin("message", flags=_FLOATING | imgui.WindowFlags_.no_inputs)
    label(message)
    imgui.end()


def draw_timeline(timeline: Timeline, width: float, height: float) -> None:
    duration_s = timeline.performance.duration_s
    imgui.set_next_window_pos((0, height), pivot=(0, 1))
    imgui.set_next_window_size((width, 0))
    imgui.begin("timeline", flags=_FLOATING)
    if imgui.button("Pause###play" if timeline.playing else "Play###play", (4 * imgui.get_font_size(), 0)):
        timeline.playing = not timeline.playing
    imgui.same_line()
    imgui.set_next_item_width(-1)
    caption = f"%.2f / {duration_s:.2f} s"
    moved, time_s = imgui.slider_float(
        "##time", timeline.position_s, 0, duration_s, caption, imgui.SliderFlags_.no_input
    )
    timeline.held = imgui.is_item_active()
    if moved:
        timeline.seek(time_s)
    imgui.end()
