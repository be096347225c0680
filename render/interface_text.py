"""Text in the interface. ImGui neither shapes nor reorders letters, so what needs that is laid on as a picture."""

import numpy as np
from imgui_bundle import ImVec2, imgui

from ..scene.lettering import fitting_length, needs_shaping, text_picture, text_width
from .gl import Texture
from .theme import packed

# ImGui sizes a font by its line. These are Roboto's em and ascent, in lines.
_EM, _ASCENT = 2048 / 2400, 1900 / 2400
_MARGIN = 0.3  # above and below the line, for tall scripts

_Key = tuple[str, float]
_in_use: dict[_Key, tuple[Texture, ImVec2]] = {}
_from_before: dict[_Key, tuple[Texture, ImVec2]] = {}


def measure(line: str) -> float:
    """Its width, in ImGui's units."""
    if not needs_shaping(line):
        return imgui.calc_text_size(line, hide_text_after_double_hash=False).x
    return text_width(line, _EM * imgui.get_font_size())


def put_line(layer: imgui.ImDrawList, place: ImVec2, line: str, colour: tuple[float, ...]) -> None:
    if not needs_shaping(line):
        return layer.add_text(place, packed(colour), line)
    density = imgui.get_io().display_framebuffer_scale.x
    line_px = imgui.get_font_size() * density
    key, margin_px = (line, line_px), round(_MARGIN * line_px)
    if key not in _in_use:
        _in_use[key] = _from_before.pop(key) if key in _from_before else _painted(line, line_px, margin_px)
    texture, size_px = _in_use[key]
    corner_px = ImVec2(round(place.x * density), round(place.y * density) - margin_px)  # on whole pixels, to stay sharp
    ends = corner_px / density, (corner_px + size_px) / density
    layer.add_image(imgui.ImTextureRef(texture.handle), *ends, col=packed(colour))


def wrapped(text: str, width: float) -> list[str]:
    lines = []
    for rest in text.split("\n"):
        while (count := fitting_length(rest, _EM * imgui.get_font_size(), width)) < len(rest):
            count = rest.rfind(" ", 0, count + 1) + 1 or count
            lines.append(rest[:count].rstrip())
            rest = rest[count:]
        lines.append(rest)
    return lines


def free_unused() -> None:
    """Free the pictures that were not drawn since the last call."""
    while _from_before:
        _from_before.popitem()[1][0].release()
    _from_before.update(_in_use)
    _in_use.clear()


def _painted(line: str, line_px: float, margin_px: int) -> tuple[Texture, ImVec2]:
    cover = text_picture(line, _EM * line_px, round(line_px) + 2 * margin_px, margin_px + round(_ASCENT * line_px))
    cover = np.pad(cover, ((0, 0), (0, 1)))  # marks alone have no width, and a texture must
    return Texture(np.dstack([np.full((*cover.shape, 3), 255, np.uint8), cover])), ImVec2(*cover.shape[::-1])
