"""A line of text in any script, as a picture. HarfBuzz shapes and draws it, the same on every system."""

import math
import unicodedata
from functools import lru_cache
from itertools import groupby

import numpy as np
import uharfbuzz as hb
from bidi import algorithm as bidi

from .fonts import font_for, own_font

_RIGHT_TO_LEFT = {"R", "AL"}
_JOINERS = "\u200c\u200d"

Glyph = tuple[hb.Font, int, float, float]  # its font, its number, and its place in ems, with y up


def needs_shaping(text: str) -> bool:
    """Whether it is beyond the interface's font, or has marks that must be placed on a letter."""
    return not text.isascii() and any(
        unicodedata.combining(letter) or not (letter == "\n" or own_font().get_nominal_glyph(ord(letter)))
        for letter in text
    )


def reads_leftward(text: str) -> bool:
    """Our sentences are English, so one that only begins with an Arabic or Hebrew name does not."""
    kinds = set(map(unicodedata.bidirectional, text))
    return bool(kinds & _RIGHT_TO_LEFT) and "L" not in kinds


def text_width(text: str, em_px: float) -> int:
    return math.ceil(shaped(text)[1] * em_px)


def text_picture(text: str, em_px: float, height_px: int, baseline_px: int) -> np.ndarray:
    """(height_px, text_width) uint8: how much of each pixel the letters cover. The baseline counts from the top."""
    width_px, raster = text_width(text, em_px), hb.RasterDraw()
    if not width_px:
        return np.zeros((height_px, 0), np.uint8)
    raster.extents = hb.RasterExtents(0, baseline_px - height_px, width_px, height_px, 0)
    for font, glyph, x, y in shaped(text)[0]:
        scale = em_px / font.face.upem
        raster.transform = scale, 0, 0, scale, x * em_px, y * em_px
        raster.draw_glyph(font, glyph)
    image = raster.render()
    return np.frombuffer(image.buffer, np.uint8).reshape(height_px, -1)[::-1, :width_px]


def fitted(text: str, em_px: float, room_px: float) -> str:
    """`text`, cut short if it is wider than `room_px`."""
    if text_width(text, em_px) <= room_px:
        return text
    return f"{text[: fitting_length(text, em_px, room_px - text_width('…', em_px))]}…"


def fitting_length(text: str, em_px: float, room_px: float) -> int:
    """How many letters fit, and at least one."""
    fits, fails = 1, len(text) + 1
    while fails - fits > 1:
        middle = min((fits + fails) // 2, 4 * fits)  # a long text is never shaped whole
        fits, fails = (middle, fails) if text_width(text[:middle], em_px) <= room_px else (fits, middle)
    return fits


@lru_cache(2048)
def shaped(text: str) -> tuple[list[Glyph], float]:
    """The glyphs from the left, and their width in ems."""
    glyphs, x = list[Glyph](), 0.0
    for (leftward, font, _), letters in groupby(_in_visual_order(text), key=lambda each: each[1:]):
        buffer = hb.Buffer()
        buffer.add_codepoints([ord(each[0]) for each in letters][:: -1 if leftward else 1])
        buffer.guess_segment_properties()
        buffer.direction = "rtl" if leftward else "ltr"
        hb.shape(font, buffer)
        em = font.face.upem
        for glyph, place in zip(buffer.glyph_infos, buffer.glyph_positions or (), strict=True):
            glyphs.append((font, glyph.codepoint, x + place.x_offset / em, place.y_offset / em))
            x += place.x_advance / em
    return glyphs, max(x, 0.0)


def _in_visual_order(text: str) -> list[tuple[str, bool, hb.Font, str | None]]:
    """Each letter, whether it runs leftward, its font and its script, by Unicode's bidirectional algorithm."""
    text = "".join(letter for letter in text if letter.isprintable() or letter in _JOINERS)
    state = bidi.get_empty_storage()
    state["base_level"], state["base_dir"] = (1, "R") if reads_leftward(text) else (0, "L")
    bidi.get_embedding_levels(text, state)
    font, script = own_font(), None
    for each in state["chars"]:
        letter = each["ch"]
        attached = letter in _JOINERS or unicodedata.category(letter).startswith("M")
        if attached:
            each["type"] = "NSM"  # the algorithm would drop a joiner
        if not (attached and (letter in _JOINERS or font.get_nominal_glyph(ord(letter)))):
            font, script = font_for(letter), _script(letter) or script
        each["font"], each["script"] = font, script
    for rule in (
        bidi.explicit_embed_and_overrides,
        bidi.resolve_weak_types,
        bidi.resolve_neutral_types,
        bidi.resolve_implicit_levels,
        bidi.reorder_resolved_levels,
    ):
        rule(state, False)
    return [(each["ch"], each["level"] % 2 == 1, each["font"], each["script"]) for each in state["chars"]]


@lru_cache(4096)
def _script(letter: str) -> str | None:
    """None for digits, spaces and the like."""
    buffer = hb.Buffer()
    buffer.add_codepoints([ord(letter)])
    buffer.guess_segment_properties()
    return buffer.script
