"""The interface's font, colours and spacing, and its text in scripts that ImGui cannot shape."""

import numpy as np
from imgui_bundle import ImVec2, ImVec4, imgui

from ...scene.text import needs_shaping, text_picture, text_width, wrapped_lines
from ..gl.cards import CardCache

PANEL = (0.105, 0.115, 0.135, 1.0)
ACCENT = (0.36, 0.72, 0.95, 1.0)
CHOSEN = (0.20, 0.47, 0.68, 1.0)  # dark enough for text to be read across it
GOOD = (0.42, 0.84, 0.55, 1.0)
WARNING = (0.98, 0.72, 0.32, 1.0)
DANGER = (0.96, 0.38, 0.35, 1.0)
TEXT = (0.90, 0.92, 0.95, 1.0)
FAINT = (0.58, 0.61, 0.67, 1.0)
SHADE = (0.07, 0.08, 0.10, 0.80)
FONT_SIZE = 16

_CONTROL, _HOVERED, _ACTIVE = (0.18, 0.20, 0.24, 1.0), (0.24, 0.27, 0.33, 1.0), (0.20, 0.40, 0.55, 1.0)
_COLOURS = {
    TEXT: ("text",),
    FAINT: ("text_disabled",),
    SHADE: ("window_bg",),
    PANEL: ("popup_bg", "scrollbar_bg"),
    ACCENT: ("check_mark", "slider_grab_active", "plot_lines"),
    CHOSEN: ("slider_grab",),
    _CONTROL: ("frame_bg", "button", "header", "separator", "scrollbar_grab"),
    _HOVERED: ("frame_bg_hovered", "button_hovered", "header_hovered", "scrollbar_grab_hovered"),
    _ACTIVE: ("frame_bg_active", "button_active", "header_active", "scrollbar_grab_active"),
}

# ImGui sizes a font by its line. These are Roboto's em and ascent, in lines.
_EM, _ASCENT = 2048 / 2400, 1900 / 2400
_MARGIN = 0.3  # above and below the line, for tall scripts

SHAPED_LINES = CardCache()  # the window ends its frames


def apply_theme(scale: float) -> None:
    """Set ImGui's style. Call it between frames, and again whenever the screen's scale changes."""
    style = imgui.Style()  # afresh, since scaling rounds each size
    for colour, parts in _COLOURS.items():
        for part in parts:
            style.set_color_(getattr(imgui.Col_, part), ImVec4(*colour))
    style.window_padding, style.frame_padding, style.item_spacing = ImVec2(12, 10), ImVec2(8, 3), ImVec2(6, 6)
    style.window_border_size, style.scrollbar_size, style.grab_min_size = 0, 10, 8
    style.frame_rounding = style.grab_rounding = 3
    style.scale_all_sizes(scale)
    style.font_size_base, style.font_scale_dpi = FONT_SIZE, scale
    context = imgui.get_current_context()
    assert context
    context.style = style


def packed(colour: tuple[float, ...]) -> int:
    """`colour` as ImGui's draw lists take it."""
    return imgui.get_color_u32(ImVec4(*colour))


def measure(line: str) -> float:
    """The width of a line of text, in ImGui's units."""
    if not needs_shaping(line):
        return imgui.calc_text_size(line, hide_text_after_double_hash=False).x
    return text_width(line, _EM * imgui.get_font_size())


def put_line(layer: imgui.ImDrawList, place: ImVec2, line: str, colour: tuple[float, ...]) -> None:
    if not needs_shaping(line):
        return layer.add_text(place, packed(colour), line)
    density = imgui.get_io().display_framebuffer_scale.x
    line_px = imgui.get_font_size() * density
    card = SHAPED_LINES.get(_painted, line, line_px, margin_px := round(_MARGIN * line_px))
    corner_px = ImVec2(round(place.x * density), round(place.y * density) - margin_px)  # on whole pixels, to stay sharp
    ends = corner_px / density, (corner_px + ImVec2(*card.size)) / density
    layer.add_image(imgui.ImTextureRef(card.texture.handle), *ends, col=packed(colour))


def wrapped(text: str, width: float) -> list[str]:
    return wrapped_lines(text, _EM * imgui.get_font_size(), width)


def _painted(line: str, line_px: float, margin_px: int) -> np.ndarray:
    cover = text_picture(line, _EM * line_px, round(line_px) + 2 * margin_px, margin_px + round(_ASCENT * line_px))
    cover = np.pad(cover, ((0, 0), (0, 1)))  # marks alone have no width, and a texture must
    return np.dstack([np.full((*cover.shape, 3), 255, np.uint8), cover])
