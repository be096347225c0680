"""What the viewer lays over the picture: name tags, messages and the timeline."""

from collections.abc import Iterable

from imgui_bundle import ImVec2, imgui

from ..render.interface_text import measure, put_line
from ..render.theme import SHADE, TEXT, packed
from .compositor import Viewport
from .playback import Playback
from .text import plain
from .widgets import label

LONGEST_TAG = 32
FLOATING = imgui.WindowFlags_.no_decoration | imgui.WindowFlags_.no_move | imgui.WindowFlags_.no_focus_on_appearing


def draw_name_tags(viewports: Iterable[Viewport], pixels_per_point: float) -> None:
    layer, unit = imgui.get_background_draw_list(), imgui.get_font_size() / 4
    for viewport in viewports:
        left, top = (side / pixels_per_point for side in viewport.tile[:2])
        name = ", ".join(plain(person.name) for person in viewport.heads)[:LONGEST_TAG]
        start, padding = ImVec2(left + 3 * unit, top + 3 * unit), ImVec2(2 * unit, unit)
        layer.add_rect_filled(start, start + ImVec2(measure(name), 4 * unit) + padding * 2, packed(SHADE), unit)
        put_line(layer, start + padding, name, TEXT)


def draw_message(message: str, width: float) -> None:
    line = imgui.get_font_size()
    widest = min(max(map(measure, message.split("\n"))) + 2 * line, width - line)
    imgui.set_next_window_pos((width / 2, 3 * line), pivot=(0.5, 0))
    imgui.set_next_window_size((widest, 0))
    imgui.begin("message", flags=FLOATING | imgui.WindowFlags_.no_inputs)
    label(message)
    imgui.end()


def draw_timeline(timeline: Playback, width: float, height: float) -> None:
    duration_s = timeline.duration_s
    imgui.set_next_window_pos((0, height), pivot=(0, 1))
    imgui.set_next_window_size((width, 0))
    imgui.begin("timeline", flags=FLOATING)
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
