"""Icons (from ImGui's Font Awesome), name tags, badges and tiles' corners as pictures, for windows and files alike."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import uharfbuzz as hb

from ...scene.text import fitted, interface_font, text_picture, text_width

YELLOW, RED, BLUE = (252, 204, 82), (244, 88, 80), (110, 184, 244)
_PLATE, _SPEAKING = (20, 23, 28), (32, 122, 72)
_TEXT, _FAINT = (236, 240, 246), (168, 175, 188)
_BARS = {1: RED, 2: (250, 184, 82), 3: (120, 222, 150)}
_OPACITY = 0.88
_FINE = 3  # drawn this much larger, then shrunk, for smooth edges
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


@dataclass(frozen=True, slots=True)
class Tag:
    name: str
    note: str = ""
    quality: int | None = None
    speaking: bool = False
    muted: bool = False
    recording: bool = False
    badges: tuple[str, ...] = ()  # icons, such as a raised hand


def tag_picture(tag: Tag, height_px: int, widest_px: int) -> np.ndarray:
    """A name tag as premultiplied RGBA. Text that does not fit is cut short."""
    height, unit = height_px * _FINE, height_px * _FINE / 24
    size, middle = round(13.5 * unit), height // 2
    marks = round(unit * 17) * (len(tag.badges) + tag.recording + tag.muted + (tag.quality is not None))
    room = widest_px * _FINE - marks - round(20 * unit)
    note = fitted(f"  {tag.note}", size, room * 3 // 4) if tag.note else ""
    name = fitted(tag.name, size, room - text_width(note, size))
    width = -(-(text_width(name, size) + text_width(note, size) + marks + round(20 * unit)) // _FINE) * _FINE
    picture = np.full((height, width, 3), _SPEAKING if tag.speaking else _PLATE, np.uint8)
    x = round(10 * unit)
    for text, colour in ((name, _TEXT), (note, _FAINT)):
        cover = text_picture(text, size, height, round(16.6 * unit))[..., None] / np.float32(255)
        _paint(picture, x, 0, cover, colour)
        x += cover.shape[1]
    for icon, tint in [(each, TINTS.get(each, YELLOW)) for each in tag.badges] + [("muted", RED)] * tag.muted:
        _paint(picture, x + round(4 * unit), round(5 * unit), icon_cover(icon, round(14 * unit)), tint)
        x += round(17 * unit)

    def point(right: float, down: float) -> tuple[int, int]:
        return round(x + right * unit), round(middle + down * unit)

    if tag.recording:
        cv2.circle(picture, point(11, 0), round(4.5 * unit), RED, -1)
        x += round(17 * unit)
    for bar in range(3 * (tag.quality is not None)):
        colour = _BARS[tag.quality] if tag.quality and bar < tag.quality else (84, 90, 102)
        cv2.rectangle(picture, point(6 + 4 * bar, 1 - 3 * bar), point(8.4 + 4 * bar, 5), colour, -1)
    shape = np.zeros((height, width), np.uint8)
    cv2.line(shape, (middle, middle), (width - middle, middle), 255, height - 2)
    alpha = shape[..., None] * np.float32(_OPACITY / 255)
    layered = np.concatenate([picture * alpha, 255 * alpha], axis=2)
    return cv2.resize(layered, (width // _FINE, height_px), interpolation=cv2.INTER_AREA).round().astype(np.uint8)


def badge_picture(icon: str, side_px: int) -> np.ndarray:
    """An icon on a disc, as premultiplied RGBA."""
    picture, margin = np.full((side_px, side_px, 3), _PLATE, np.uint8), side_px // 5
    _paint(picture, margin, margin, icon_cover(icon, side_px - 2 * margin), TINTS.get(icon, YELLOW))
    alpha = _disc(side_px, side_px / 2) * _OPACITY
    return np.concatenate([picture * alpha, 255 * alpha], axis=2).round().astype(np.uint8)


def corner_picture(corner: int, radius_px: int, rim_px: int, rim: tuple, outside: tuple) -> np.ndarray:
    """What rounds one of a tile's corners, numbered in reading order, as premultiplied RGBA. Colours are 0 to 1."""
    outer, inner = _disc(2 * radius_px, radius_px), _disc(2 * radius_px, radius_px - rim_px)
    whole = (1 - outer) * outside + (outer - inner) * rim
    top, left = (radius_px * each for each in divmod(corner, 2))
    return (255 * whole[top : top + radius_px, left : left + radius_px]).round().astype(np.uint8)


def _disc(side_px: int, radius_px: float) -> np.ndarray:
    offsets = np.arange(side_px) + (1 - side_px) / 2
    return (radius_px + 0.5 - np.hypot(offsets, offsets[:, None])).clip(0, 1)[..., None]


def _paint(picture: np.ndarray, left: int, top: int, cover: np.ndarray, colour: tuple[int, ...]) -> None:
    behind = picture[top : top + cover.shape[0], left : left + cover.shape[1]]
    behind[:] = behind + cover * (np.array(colour, np.float32) - behind)
