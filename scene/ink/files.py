"""Ink files of every format, told apart by their suffix."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import VisavisError, naming
from ..storage.files import read_file, write_file
from .stroke import Ink, check_size

MAX_FILE_BYTES = 64 * 2**20
# By name, since most runs need none of the libraries behind them.
_READERS = {
    ".ink": "journal.read_journal",
    ".inkml": "inkml.read_inkml",
    ".xml": "inkml.read_inkml",
    ".svg": "svg.read_svg",
    ".ndjson": "apps.read_quickdraw",
    ".tilt": "apps.read_tilt",
}
_WRITERS = {
    ".ink": "journal.journal_bytes",
    ".inkml": "inkml.inkml_bytes",
    ".svg": "svg_export.svg_bytes",
    ".pdf": "pdf.pdf_bytes",
    ".png": "picture.png_bytes",
    ".gltf": "gltf.gltf_bytes",
    ".glb": "gltf.glb_bytes",
}
READABLE, WRITABLE = tuple(_READERS), tuple(_WRITERS)


def load_ink(path: str | Path) -> Ink:
    """Read an ink file of any supported format. An empty file holds no strokes."""
    path = Path(path)
    read, data = _function(path, _READERS, "read"), read_file(path, MAX_FILE_BYTES, "an ink file")
    try:
        with naming(path), np.errstate(all="ignore"):  # what overflows is refused below
            return _checked(read(data) if data.removeprefix(b"\xef\xbb\xbf").strip() else Ink())
    except (ValueError, ArithmeticError) as error:
        raise VisavisError(f"{path}: a value cannot be read: {str(error)[:100]}") from error


def save_ink(ink: Ink, path: str | Path) -> None:
    write_file(Path(path), _function(Path(path), _WRITERS, "written")(ink))


def _function(path: Path, functions: dict[str, str], verb: str) -> Callable[[Any], Any]:
    if path.suffix.lower() not in functions:
        raise VisavisError(f"{path}: ink is {verb} as {', '.join(functions)}")
    module, name = functions[path.suffix.lower()].split(".")
    return getattr(import_module(f".{module}", __package__), name)


def _checked(ink: Ink) -> Ink:
    check_size(len(ink.strokes), sum(stroke.cost for stroke in ink.strokes))
    for number, stroke in enumerate(ink.strokes, 1):
        if not stroke.sound:
            raise VisavisError(f"stroke {number} has a value that is out of range")
    return ink
