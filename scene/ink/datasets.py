"""Reads sets of drawings for training and comparing: ink files, Omniglot's stroke files, or .npz sets.

`points` (P, 2) holds every pen-down point, y down. `stroke_offsets` cuts it into strokes, and `sample_offsets` cuts
those into drawings. `labels` index `label_names`, and `writers` index `writer_names`, or are -1 where unknown.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import VisavisError, refusing
from ..storage.containers import load_npz
from ..storage.files import read_file
from .files import MAX_FILE_BYTES, READABLE, load_ink
from .stroke import Ink, Plane

_OMNIGLOT = "omniglot50_*"


@dataclass(frozen=True, slots=True)
class InkSet:
    drawings: list[list[np.ndarray]]  # strokes of (n, 2) float32, in the file's own units
    labels: np.ndarray  # (drawings,) names
    writers: np.ndarray  # (drawings,) names, empty where unknown
    extras: Mapping[str, np.ndarray]  # the file's other arrays


def find_set(data: Path, name: str) -> Path:
    """The file NAME.npz, at any depth under `data`."""
    if not (found := sorted(data.rglob(f"{name}.npz"))):
        raise VisavisError(f"{data}: holds no {name}.npz")
    return found[0]


def load_set(path: Path) -> InkSet:
    arrays = load_npz(path)
    try:
        with np.errstate(over="ignore"):
            points = arrays.pop("points").astype(np.float32)
        if points.shape[1:] != (2,) or not (np.abs(points) < 1e9).all():
            raise ValueError("the points are not finite pairs")
        drawings = _cut(_cut(points, arrays.pop("stroke_offsets")), arrays.pop("sample_offsets"))
        labels = arrays.pop("label_names")[arrays.pop("labels")]
        writers = np.append(arrays.pop("writer_names"), "")[arrays.pop("writers")]
        if not labels.shape == writers.shape == (len(drawings),):
            raise ValueError("it needs one label and one writer for each drawing")
    except KeyError as error:
        raise VisavisError(f"{path}: not a set of drawings: it has no array {error}") from error
    except (ValueError, IndexError, TypeError) as error:
        raise VisavisError(f"{path}: not a set of drawings: {error}") from error
    return InkSet(drawings, labels.astype(str), writers.astype(str), arrays)


def _cut(items: np.ndarray | list, offsets: np.ndarray) -> list:
    if offsets[0] != 0 or offsets[-1] != len(items) or (np.diff(offsets) <= 0).any():
        raise ValueError("its offsets do not rise from the first item to the last")
    return [items[start:end] for start, end in itertools.pairwise(offsets.tolist())]


@dataclass(frozen=True, slots=True, eq=False)
class Glyph:
    strokes: list[np.ndarray]  # each (points, 2), y down
    character: str  # its label, or else its file's name
    source: str  # its file, and its number there
    alphabet: str = ""

    @property
    def group(self) -> str:
        return self.alphabet or self.character


def collect(paths: Sequence[Path], sets: str = _OMNIGLOT) -> list[Glyph]:
    glyphs = []
    for path in paths:
        found = [glyph for file in files_in(path, sets) for glyph in _READERS.get(file.suffix.lower(), _from_ink)(file)]
        if not found:
            raise VisavisError(f"{path}: holds no pen strokes")
        glyphs += found
    return glyphs


def files_in(path: Path, sets: str = _OMNIGLOT) -> list[Path]:
    """The files to read for `path`. A folder gives its `sets`.npz, or if it has none its ink files, at any depth."""
    if not path.exists():
        raise VisavisError(f"{path}: no such file or folder")
    return sorted(path.rglob(f"{sets}.npz")) or sorted(filter(_is_ink, path.rglob("*"))) if path.is_dir() else [path]


def _parts(ink: Ink) -> list[tuple[str, list[int]]]:
    """The label and the pen strokes of each smallest labelled part; or of the whole, if nothing is labelled."""
    taken: set[int] = set()
    parts = []
    for label in sorted(ink.labels, key=lambda label: len(label.strokes)):
        if label.strokes and taken.isdisjoint(label.strokes):
            taken.update(label.strokes)
            parts.append((label.text, label.strokes))
    whole = sorted(parts, key=lambda part: part[1][0]) or [("", tuple(range(len(ink.strokes))))]
    return [(text, drawn) for text, each in whole if (drawn := [n for n in each if not ink.strokes[n].rings])]


def _is_ink(path: Path) -> bool:
    omniglot = path.suffix.lower() == ".txt" and path.parent.name.startswith("character")
    return (omniglot or path.suffix.lower() in READABLE) and not path.name.startswith(".") and path.is_file()


def _from_ink(path: Path) -> list[Glyph]:
    ink = load_ink(path)
    lines = Plane.of(ink.strokes).flatten(ink.strokes)
    parts = enumerate(_parts(ink), 1)
    return [Glyph([lines[index] for index in part], text or path.stem, f"{path}:{n}") for n, (text, part) in parts]


def _from_set(path: Path) -> list[Glyph]:
    found = load_set(path)
    if (alphabets := found.extras.get("alphabet", np.full(len(found.labels), ""))).shape != found.labels.shape:
        raise VisavisError(f"{path}: not a set of drawings: it needs one alphabet for each drawing")
    sources = [f"{path}:{number + 1}" for number in range(len(alphabets))]
    return list(map(Glyph, found.drawings, found.labels.tolist(), sources, alphabets.astype(str).tolist()))


def _from_omniglot(path: Path) -> list[Glyph]:
    """Read one of Omniglot's stroke files: START, then x,y,t lines with y up, and BREAK after each stroke."""
    with refusing(f"{path}: not one of Omniglot's stroke files, which have x,y,t on each line", ValueError):
        text = read_file(path, MAX_FILE_BYTES, "an ink file").decode("utf-8-sig")
        blocks = [block.split() for block in text.replace("START", "").split("BREAK")]
        strokes = [np.array([line.split(",") for line in block], float) for block in blocks if block]
        if not all(stroke.shape[1] == 3 and (np.abs(stroke) < 1e9).all() for stroke in strokes):
            raise ValueError
    *_, alphabet, character, _ = ("", *path.absolute().parts)
    upright = [stroke[:, :2] * [1, -1] for stroke in strokes]
    return [Glyph(upright, f"{alphabet}/{character}", str(path), alphabet)] if strokes else []


_READERS = {".npz": _from_set, ".txt": _from_omniglot}
