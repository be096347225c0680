"""Ink files of every format, told apart by their suffix."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import VisavisError
from ..storage.files import written_whole
from .stroke import MAX_POINTS, MAX_STROKES, Ink

MAX_FILE_BYTES = 64 * 2**20
# By name, since most runs need none of the libraries behind them.
_READERS = {
    ".ink": "journal.read_journal",
    ".inkml": "inkml.read_inkml",
    ".xml": "inkml.read_inkml",
    ".svg": "svg.read_svg",
    ".ndjson": "quickdraw.read_quickdraw",
    ".tilt": "tilt.read_tilt",
}
_WRITERS = {
    ".ink": "journal.journal_bytes",
    ".inkml": "inkml.inkml_bytes",
    ".svg": "svg_export.svg_bytes",
    ".png": "picture.png_bytes",
    ".gltf": "gltf.gltf_bytes",
    ".glb": "gltf.glb_bytes",
}
READABLE, WRITABLE = tuple(_READERS), tuple(_WRITERS)


def load_ink(path: str | Path) -> Ink:
    """An empty file holds no strokes."""
    path = Path(path)
    read = _function(path, _READERS, "read")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise VisavisError(f"an ink file may be at most {MAX_FILE_BYTES >> 20} MB")
        with np.errstate(all="ignore"):  # what overflows is refused below
            return _checked(read(data) if data.removeprefix(b"\xef\xbb\xbf").strip() else Ink())
    except OSError as error:
        raise VisavisError(f"{path}: cannot read: {error.strerror or error}") from error
    except (ValueError, ArithmeticError) as error:
        raise VisavisError(f"{path}: a value cannot be read: {str(error)[:100]}") from error
    except VisavisError as error:
        raise VisavisError(f"{path}: {error}") from error


def save_ink(ink: Ink, path: str | Path) -> None:
    path = Path(path)
    write = _function(path, _WRITERS, "written")
    with written_whole(path) as scratch:
        scratch.write_bytes(write(ink))


def _function(path: Path, functions: dict[str, str], verb: str) -> Callable[[Any], Any]:
    if path.suffix.lower() not in functions:
        raise VisavisError(f"{path}: ink is {verb} as {', '.join(functions)}")
    module, name = functions[path.suffix.lower()].split(".")
    return getattr(import_module(f".{module}", __package__), name)


def _checked(ink: Ink) -> Ink:
    if len(ink.strokes) > MAX_STROKES or sum(len(stroke.points) for stroke in ink.strokes) > MAX_POINTS:
        raise VisavisError(f"it has more than {MAX_STROKES:,} strokes or {MAX_POINTS:,} points")
    for number, stroke in enumerate(ink.strokes, 1):
        if not stroke.sound:
            raise VisavisError(f"stroke {number} has a value that is out of range")
    return ink
