"""Draws what has been covered so far: the head's turns as a dial, and the expressions as a list."""

import numpy as np
from imgui_bundle import ImVec2, imgui

from ...render.interface_text import measure, put_line
from ...render.theme import ACCENT, FAINT, GOOD, TEXT, packed
from ...scene.guidance import TURNS, Guidance

_TICKS = 48
_INNER = 0.3  # of the radius, where the ticks start


def turn_dial(guidance: Guidance, mirrored: bool, pointing: bool) -> None:
    """Ticks that grow towards each side that the head has turned to, and a dot where it points now."""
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
    """Each expression, in two columns, with a ring that closes as it is seen."""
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
