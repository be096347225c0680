"""The interface's font, colours and spacing."""

from imgui_bundle import ImVec2, ImVec4, imgui

from ..scene.fonts import interface_font

PANEL = (0.105, 0.115, 0.135, 1.0)
ACCENT = (0.36, 0.72, 0.95, 1.0)
GOOD = (0.42, 0.84, 0.55, 1.0)
WARNING = (0.98, 0.72, 0.32, 1.0)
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
    (0.20, 0.47, 0.68, 1.0): ("slider_grab",),  # dark enough for the value to be read across it
    _CONTROL: ("frame_bg", "button", "header", "separator", "scrollbar_grab"),
    _HOVERED: ("frame_bg_hovered", "button_hovered", "header_hovered", "scrollbar_grab_hovered"),
    _ACTIVE: ("frame_bg_active", "button_active", "header_active", "scrollbar_grab_active"),
}


def add_font() -> None:
    imgui.get_io().fonts.add_font_from_file_ttf(str(interface_font()), FONT_SIZE)


def apply_theme(scale: float) -> None:
    """Between frames, and again whenever the screen's scale changes."""
    style = imgui.Style()  # afresh, since scaling rounds each size
    for colour, parts in _COLOURS.items():
        for part in parts:
            style.set_color_(getattr(imgui.Col_, part), ImVec4(*colour))
    style.window_padding, style.frame_padding, style.item_spacing = ImVec2(12, 10), ImVec2(8, 3), ImVec2(6, 6)
    style.window_border_size, style.scrollbar_size, style.grab_min_size = 0, 10, 8
    style.frame_rounding = style.grab_rounding = 3
    style.scale_all_sizes(scale)
    style.font_size_base, style.font_scale_dpi = FONT_SIZE, scale
    imgui.get_current_context().style = style


def packed(colour: tuple[float, ...]) -> int:
    """`colour` as ImGui's draw lists take it."""
    return imgui.get_color_u32(ImVec4(*colour))
