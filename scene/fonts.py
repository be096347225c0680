"""Finds a font for each letter: the interface's own, or else one of the system's."""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import uharfbuzz as hb

_SUFFIXES = (".ttf", ".otf", ".ttc", ".otc")
# By the start of the file's name: the plain interface fonts of Linux, Windows and macOS.
_PREFERRED = re.compile(
    r"notosans|segoeui|msyh|yugoth|malgun|nirmala|leelaw|sfarabic|sfhebrew|pingfang|hiragino|applesdgothic|kohinoor"
    r"|geeza|arial|dejavusans|droidsans"
)
_STYLED = re.compile(r"bold|italic|oblique|light|thin|black|medium|condensed|mono|display|serif|math|symbol")


def interface_font(style: str = "Regular") -> Path:
    """Roboto, which comes with ImGui. It is found without loading that, which a run with no window does not need."""
    package = find_spec("imgui_bundle")
    return Path(str(package and package.origin)).parent / f"assets/fonts/Roboto/Roboto-{style}.ttf"


def own_font() -> hb.Font:
    return _opened(interface_font())


@lru_cache(4096)
def font_for(letter: str) -> hb.Font:
    """If no font has the letter, the interface's draws a box."""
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
    """The file is mapped, not read. One that is not a font has no letters."""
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
    return [
        home / ".fonts",
        *(Path(each, "fonts") for each in (setting("XDG_DATA_HOME") or home / ".local/share", *shared)),
    ]
