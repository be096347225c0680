"""Reads handwriting that comes with its text: annotated InkML, .npz sets, IAM-OnDB, and DeepWriting's JSON."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from ...models.ink.line_picture import text_lines
from ...models.ink.planar import ALPHABET, Drawing
from ...scene.errors import VisavisError
from ...scene.ink.datasets import load_set
from ...scene.ink.files import MAX_FILE_BYTES, load_ink
from ...scene.ink.markup import parse_xml
from ...scene.ink.stroke import Plane
from ...scene.storage.files import read_file

_IAM_LINE = re.compile(r"([a-z]\d\d-\d{3}[a-z]?)-(\d\d)")
_LONGEST = 200
_PEN_DOWN, _PEN_UP = 0, 2


@dataclass(frozen=True, slots=True)
class Transcript:
    """The strokes of a character, a word or a line, with its text and its writer."""

    writer: str
    text: str
    strokes: Drawing


def transcripts_in(data: Path) -> list[Transcript]:
    """Every transcript in the files under `data`, except those with a character outside the alphabet."""
    paths = sorted(path for path in data.rglob("*") if path.is_file() and not path.name.startswith("."))
    forms = {path.stem: path for path in paths if path.suffix.lower() == ".txt"}
    found: list[Transcript] = []
    for path in paths:
        suffix = path.suffix.lower()
        if suffix == ".inkml":
            found += _inkml(path)
        elif suffix == ".npz":
            found += _set(path)
        elif suffix == ".json":
            found += _parsed(path, _deepwriting)
        elif suffix == ".xml" and (name := _IAM_LINE.fullmatch(path.stem)) and name[1] in forms:
            texts, number = _parsed(forms[name[1]], _iam_texts), int(name[2])
            if 1 <= number <= len(texts):
                found.append(Transcript(name[1], texts[number - 1], _parsed(path, _iam_strokes)))
    tidied = (Transcript(each.writer, " ".join(each.text.split()), each.strokes) for each in found)
    legible = (each for each in tidied if 0 < len(each.text) <= _LONGEST and set(each.text) <= set(ALPHABET))
    return [each for each in legible if each.strokes]


def _parsed(path: Path, parse: Callable[[bytes], Iterator]) -> list:
    data = read_file(path, MAX_FILE_BYTES, "an ink file")
    try:
        return list(parse(data))
    except (VisavisError, ValueError, IndexError, RecursionError, msgspec.MsgspecError) as error:
        raise VisavisError(f"{path}: {error}") from error


def _inkml(path: Path) -> Iterator[Transcript]:
    """The labelled ink in an InkML file. All the files of one folder count as one writer's."""
    ink = load_ink(path)
    flat = Plane.of(ink.strokes).flatten(ink.strokes)
    for label in ink.labels:
        strokes, texts = [flat[index] for index in label.strokes], [t for t in label.text.splitlines() if t.strip()]
        lines = text_lines(strokes) if len(texts) > 1 else [list(range(len(strokes)))]
        if len(lines) == len(texts):
            for text, line in zip(texts, lines, strict=True):
                yield Transcript(str(path.parent), text, [strokes[index] for index in line])


def _set(path: Path) -> Iterator[Transcript]:
    """A set whose name says that it holds words or lines, unless it also says that it is for testing."""
    if {"words", "lines"} & (parts := set(path.stem.split("_"))) and "test" not in parts:
        found = load_set(path)
        yield from map(Transcript, found.writers.tolist(), found.labels.tolist(), found.drawings)


def _iam_texts(data: bytes) -> Iterator[str]:
    """The lines of an IAM-OnDB form as they were written, which come after the prompt."""
    return filter(str.strip, data.decode("latin-1").partition("CSR:")[2].splitlines())


def _iam_strokes(data: bytes) -> Iterator[np.ndarray]:
    for stroke in parse_xml(data, "WhiteboardCaptureSession").iter("Stroke"):
        if points := [(point.get("x", ""), point.get("y", "")) for point in stroke.iter("Point")]:
            yield _finite(points)


class _Point(msgspec.Struct):
    x: float
    y: float
    ev: int


class _LabelledCharacter(msgspec.Struct):
    char: str
    ranges: list[list[int]]  # indices of points


class _Word(msgspec.Struct):
    chars: list[_LabelledCharacter] = []


class _Sample(msgspec.Struct):
    word_ascii: str
    word_stroke: list[_Point]
    user_id: str | int = ""
    is_char_segmentation_valid: bool = False
    wholeword_segments: list[_Word] | str = []


def _deepwriting(data: bytes) -> Iterator[Transcript]:
    if b'"word_stroke"' not in data:
        return
    for key, entry in msgspec.json.decode(data.decode("utf-8-sig"), type=dict[str, msgspec.Raw]).items():
        if not key.startswith("sample"):
            continue
        sample = msgspec.json.decode(entry, type=_Sample, strict=False)
        yield Transcript(str(sample.user_id), sample.word_ascii, _strokes(sample.word_stroke))
        if sample.is_char_segmentation_valid and not isinstance(sample.wholeword_segments, str):
            for each in (each for word in sample.wholeword_segments for each in word.chars):
                runs = ([sample.word_stroke[index] for index in indices] for indices in each.ranges)
                yield Transcript(str(sample.user_id), each.char, [part for run in runs for part in _strokes(run)])


def _strokes(points: list[_Point]) -> Drawing:
    starts = [i for i in range(1, len(points)) if points[i].ev == _PEN_DOWN or points[i - 1].ev == _PEN_UP]
    return np.split(_finite([(point.x, point.y) for point in points]), starts) if points else []


def _finite(points: list) -> np.ndarray:
    values = np.array(points, float)
    if not (np.abs(values) < 1e9).all():
        raise ValueError("a point is out of range")
    return values.astype(np.float32)
