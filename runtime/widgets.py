"""Interface parts that show the user's own text: any script, and no character is special."""

from collections.abc import Callable, Sequence

from imgui_bundle import ImVec2, ImVec4, imgui

from ..render.interface_text import measure, put_line, wrapped
from ..render.theme import TEXT, packed
from ..scene.lettering import needs_shaping, reads_leftward

_CLEAR = ImVec4(0, 0, 0, 0)


def label(text: str, colour: tuple[float, ...] = TEXT, width: float | None = None) -> None:
    """Text that wraps at `width`, or else at the window's edge."""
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
    """A list that drops down, across the row. `names` is called while it is open. Returns what was just chosen."""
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
    """A line to type in. Returns its text."""
    shaping, caret_bytes = needs_shaping(text), list[int]()

    def note_caret(state: imgui.InputTextCallbackData) -> int:
        caret_bytes.append(state.cursor_pos)
        return 0

    hidden = (imgui.Col_.text, imgui.Col_.input_text_cursor) * shaping
    for part in hidden:
        imgui.push_style_color(part, _CLEAR)
    imgui.set_next_item_width(width)
    text = imgui.input_text_with_hint(f"##{key}", hint, text, imgui.InputTextFlags_.callback_always, note_caret)[1]
    imgui.pop_style_color(len(hidden))
    if shaping:
        layer, corner = imgui.get_window_draw_list(), imgui.get_item_rect_min()
        _put_within(layer, corner, imgui.get_item_rect_max(), text)
        for count in caret_bytes:
            before = measure(text.encode()[:count].decode(errors="ignore"))
            across = measure(text) - before if reads_leftward(text) else before
            top = corner + imgui.get_style().frame_padding + ImVec2(across, 0)
            layer.add_line(top, top + ImVec2(0, imgui.get_font_size()), packed(TEXT))
    return text


def _put_within(layer: imgui.ImDrawList, corner: ImVec2, end: ImVec2, line: str) -> None:
    layer.push_clip_rect(corner, end, True)
    put_line(layer, corner + imgui.get_style().frame_padding, line, TEXT)
    layer.pop_clip_rect()


def camera_switch(shown: bool) -> tuple[bool, bool]:
    """Whether it was changed, and whether the camera's own picture is to be shown."""
    changed, shown = imgui.checkbox("Show my real picture", shown)
    tooltip("Whoever sees this window, in a stream or a shared screen too, will see your camera's picture")
    return changed, shown
