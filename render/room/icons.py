"""Icons, from the copy of Font Awesome that ships with ImGui."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import uharfbuzz as hb

from ...scene.text import interface_font

ICONS = {
    "orbit": "\uf245", "pen": "\uf304", "highlighter": "\uf591", "laser": "\uf140", "shape": "\uf61f",
    "text": "\uf031", "note": "\uf249", "eraser": "\uf12d", "select": "\uf5cb", "undo": "\uf2ea", "redo": "\uf2f9",
    "add": "\uf055",
    "microphone": "\uf130", "muted": "\uf131", "camera": "\uf03d", "no camera": "\uf4e2", "share": "\ue09a",
    "board": "\uf51b", "chat": "\uf27a", "record": "\uf192", "stop": "\uf04d", "leave": "\uf3dd", "people": "\uf0c0",
    "invite": "\uf234", "view": "\uf009", "more": "\uf141", "react": "\uf118", "hand": "\uf256", "yes": "\uf164",
    "heart": "\uf004", "laugh": "\uf59a", "clap": "\ue1a8", "wow": "\uf5c2", "close": "\uf00d", "back": "\uf053",
    "next": "\uf054",
}  # fmt: skip
YELLOW, RED, BLUE = (252, 204, 82), (244, 88, 80), (110, 184, 244)
TINTS = {"heart": RED, "share": BLUE}  # the rest are yellow


def icon_font() -> Path:
    return interface_font().parents[1] / "Font_Awesome_6_Free-Solid-900.otf"


@lru_cache(64)
def icon_cover(name: str, side_px: int) -> np.ndarray:
    """An icon's coverage, (side_px, side_px, 1) from 0 to 1, in the middle of its square."""
    font, raster = hb.Font(hb.Face(hb.Blob.from_file_path(str(icon_font())))), hb.RasterDraw()
    glyph = font.get_nominal_glyph(ord(ICONS[name]))
    box = font.get_glyph_extents(glyph)
    scale = side_px / max(box.width, -box.height)
    x, y = side_px / 2 - scale * (box.x_bearing + box.width / 2), side_px / 2 - scale * (box.y_bearing + box.height / 2)
    raster.extents, raster.transform = hb.RasterExtents(0, 0, side_px, side_px, 0), (scale, 0, 0, scale, x, y)
    raster.draw_glyph(font, glyph)
    return np.frombuffer(raster.render().buffer, np.uint8).reshape(side_px, -1, 1)[::-1, :side_px] / np.float32(255)
