"""A line of text in any script: finds a font for each letter, then shapes and draws it with HarfBuzz."""

import math
import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import numpy as np
import uharfbuzz as hb
from bidi import algorithm as bidi

_SUFFIXES = (".ttf", ".otf", ".ttc", ".otc")
# By the start of the file's name: the plain interface fonts of Linux, Windows and macOS.
_PREFERRED = re.compile(
    r"notosans|segoeui|msyh|yugoth|malgun|nirmala|leelaw|sfarabic|sfhebrew|pingfang|hiragino|applesdgothic|kohinoor"
    r"|geeza|arial|dejavusans|droidsans"
)
_STYLED = re.compile(r"bold|italic|oblique|light|thin|black|medium|condensed|mono|display|serif|math|symbol")
_RIGHT_TO_LEFT = {"R", "AL"}
_JOINERS = "\u200c\u200d"
_SKIN_TONES = "".join(map(chr, range(0x1F3FB, 0x1F400)))  # an outlined emoji has no colour to take

Glyph = tuple[hb.Font, int, float, float]  # its font, its number, and its place in ems, with y up


def interface_font() -> Path:
    """The path of Roboto, which ships with ImGui. It is found without importing ImGui, which is slow."""
    package = find_spec("imgui_bundle")
    return Path(str(package and package.origin)).parent / "assets/fonts/Roboto/Roboto-Regular.ttf"


def own_font() -> hb.Font:
    return _opened(interface_font())


@lru_cache(4096)
def font_for(letter: str) -> hb.Font:
    """The first font that has the letter, or else the interface's font, which draws a box."""
    for font in _fonts():
        glyph = font.get_nominal_glyph(ord(letter))
        # Emoji fonts hold coloured pictures and no outlines.
        if glyph and (font is own_font() or hb.RasterDraw().draw_glyph_or_fail(font, glyph)):
            return font
    return own_font()


def _fonts() -> Iterator[hb.Font]:
    yield own_font()
    yield from map(_opened, _system_files())


@cache
def _opened(path: Path) -> hb.Font:
    """The font at `path`, memory-mapped. A file that is not a font gives a font with no letters."""
    try:
        return hb.Font(hb.Face(hb.Blob.from_file_path(str(path))))
    except (hb.HarfBuzzError, UnicodeError):
        return hb.Font(hb.Face(b""))


@cache
def _system_files() -> list[Path]:
    def rank(path: Path) -> tuple[bool, bool, int, str]:
        name = path.stem.lower().replace(" ", "")
        return bool(_STYLED.search(name)), not _PREFERRED.match(name), len(name), name

    paths = (Path(folder, name) for top in _font_folders() for folder, _, names in os.walk(top) for name in names)
    # The last resort of macOS claims every letter.
    return sorted((path for path in paths if path.suffix.lower() in _SUFFIXES and path.stem != "LastResort"), key=rank)


def _font_folders() -> list[Path]:
    home, setting = Path("~").expanduser(), os.environ.get
    if sys.platform == "win32":
        return [Path(setting("WINDIR", "C:/Windows"), "Fonts"), home / "AppData/Local/Microsoft/Windows/Fonts"]
    if sys.platform == "darwin":
        return [Path("/System/Library/Fonts"), Path("/Library/Fonts"), home / "Library/Fonts"]
    shared = (setting("XDG_DATA_DIRS") or "/usr/local/share:/usr/share").split(":")
    own = setting("XDG_DATA_HOME") or home / ".local/share"
    return [home / ".fonts", *(Path(each, "fonts") for each in (own, *shared))]


def needs_shaping(text: str) -> bool:
    """Whether ImGui cannot draw `text`: it has letters outside the interface's font, or combining marks."""
    return not text.isascii() and any(
        unicodedata.combining(letter) or not (letter == "\n" or own_font().get_nominal_glyph(ord(letter)))
        for letter in text
    )


def reads_leftward(text: str) -> bool:
    """Whether the base direction is right to left. An English sentence that starts with a Hebrew name is not."""
    kinds = set(map(unicodedata.bidirectional, text))
    return bool(kinds & _RIGHT_TO_LEFT) and "L" not in kinds


def text_width(text: str, em_px: float) -> int:
    return math.ceil(shaped(text)[1] * em_px)


def text_picture(text: str, em_px: float, height_px: int, baseline_px: int) -> np.ndarray:
    """The text's coverage, (height_px, text_width) uint8. `baseline_px` is measured from the top."""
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


def wrapped_lines(text: str, em_px: float, room_px: float) -> list[str]:
    """`text` in lines that fit `room_px`, broken at a space where there is one."""
    lines = []
    for rest in text.split("\n"):
        while (count := fitting_length(rest, em_px, room_px)) < len(rest):
            count = rest.rfind(" ", 0, count + 1) + 1 or count
            lines.append(rest[:count].rstrip())
            rest = rest[count:]
        lines.append(rest)
    return lines


def fitting_length(text: str, em_px: float, room_px: float) -> int:
    """How many of the text's letters fit in `room_px`; at least one."""
    fits, fails = 1, len(text) + 1
    while fails - fits > 1:
        middle = min((fits + fails) // 2, 4 * fits)  # a long text is never shaped whole
        fits, fails = (middle, fails) if text_width(text[:middle], em_px) <= room_px else (fits, middle)
    return fits


def shaped(text: str) -> tuple[list[Glyph], float]:
    """The positioned glyphs of a line of text, from the left, and its width in ems."""
    return _laid_out(text)[:2]


def caret_shares(text: str) -> list[float]:
    """How far across the line a caret stands after 0, 1, 2 and so on of its letters, from 0 to 1."""
    _, width, ends = _laid_out(text)
    places = [ends[min(ends)][0] if ends else 0.0]
    for index in range(len(text)):  # a mark, or the rest of a ligature, ends where its first letter does
        places.append(ends[index][1] if index in ends else places[-1])
    return [place / (width or 1) for place in places]


@lru_cache(2048)
def _laid_out(text: str) -> tuple[list[Glyph], float, dict[int, tuple[float, float]]]:
    """As `shaped`, and where each cluster starts and ends in the order of reading, by its first letter's index."""
    glyphs, x, ends = list[Glyph](), 0.0, dict[int, tuple[float, float]]()
    for (leftward, font, _), run in groupby(_in_visual_order(text), key=lambda each: each[2:]):
        buffer, letters = hb.Buffer(), list(run)[:: -1 if leftward else 1]
        buffer.add_codepoints([ord(each[0]) for each in letters])
        buffer.guess_segment_properties()
        buffer.direction = "rtl" if leftward else "ltr"
        hb.shape(font, buffer)
        em = font.face.upem
        for glyph, place in zip(buffer.glyph_infos, buffer.glyph_positions or (), strict=True):
            glyphs.append((font, glyph.codepoint, x + place.x_offset / em, place.y_offset / em))
            index = letters[glyph.cluster][1]
            left, x = min(ends.get(index, [x])), x + place.x_advance / em
            ends[index] = (x, left) if leftward else (left, x)
    return glyphs, max(x, 0.0), ends


def visual_order(text: str) -> str:
    """The letters of a line from left to right, as they are drawn."""
    return "".join(letter for letter, *_ in _in_visual_order(text))


def _in_visual_order(text: str) -> list[tuple[str, int, bool, hb.Font, str | None]]:
    """Each letter, its index, whether it runs leftward, its font and script, by Unicode's bidirectional algorithm."""
    indices = [n for n, each in enumerate(text) if each in _JOINERS or (each.isprintable() and each not in _SKIN_TONES)]
    text, state = "".join(text[index] for index in indices), bidi.get_empty_storage()
    state["base_level"], state["base_dir"] = (1, "R") if reads_leftward(text) else (0, "L")
    bidi.get_embedding_levels(text, state)
    font, script = own_font(), None
    for index, each in zip(indices, state["chars"], strict=True):
        letter = each["ch"]
        attached = letter in _JOINERS or unicodedata.category(letter).startswith("M")
        if attached:
            each["type"] = "NSM"  # the algorithm would drop a joiner
        if not (attached and (letter in _JOINERS or font.get_nominal_glyph(ord(letter)))):
            font, script = font_for(letter), _script(letter) or script
        each["index"], each["font"], each["script"] = index, font, script
    bidi.explicit_embed_and_overrides(state, False)
    bidi.resolve_weak_types(state, False)
    bidi.resolve_neutral_types(state, False)
    bidi.resolve_implicit_levels(state, False)
    bidi.reorder_resolved_levels(state, False)
    return [
        (each["ch"], each["index"], each["level"] % 2 == 1, each["font"], each["script"]) for each in state["chars"]
    ]


@lru_cache(4096)
def _script(letter: str) -> str | None:
    """The letter's Unicode script; None for digits, spaces and the like."""
    buffer = hb.Buffer()
    buffer.add_codepoints([ord(letter)])
    buffer.guess_segment_properties()
    return buffer.script
