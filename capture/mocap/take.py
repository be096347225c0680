"""The CSV files that the Live Link Face app saves, also after a spreadsheet has saved them again."""

import csv
import io
import json
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from ...scene.errors import VisavisError, refusing
from ...scene.face.arkit import ARKIT_NAMES, plain_name
from ...scene.storage.files import read_file, written_whole
from .phones import ANGLES, RATE, VALUE_COUNT

MAX_BYTES = 256 * 2**20
COLUMNS = (*(name[0].upper() + name[1:] for name in ARKIT_NAMES), *ANGLES)
_TITLE_LINES = 50
_RATES = (24, 25, 30, 50, 60, 100, 120, 240)
_DAY_S = 24 * 3600
_LARGEST = np.repeat([2.0, 7.0], [len(ARKIT_NAMES), len(ANGLES)])
_TIMECODE = re.compile(r"'?([0-9]{1,2}):([0-5]?[0-9]):([0-5]?[0-9])[:;]([0-9]{1,3}(?:[.,][0-9]{1,20})?)")


@dataclass(frozen=True, slots=True, eq=False)
class FaceTake:
    """The frames of a Live Link Face recording that have a face. Even a resting face has weights above zero."""

    times_s: np.ndarray  # (N,) from 0, never decreasing
    weights: np.ndarray  # (N, 52) float32 in 0..1, in the order of ARKIT_NAMES
    head_rad: np.ndarray  # (N, 3): the app's yaw, pitch and roll; zero if it did not record the head


def read_take(path: Path) -> FaceTake:
    data = read_file(path, MAX_BYTES, "a take")
    with refusing(str(path), VisavisError, csv.Error, with_cause=True):
        return _take(io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "replace"))


def write_take(path: Path, frames: Iterable[np.ndarray]) -> None:
    """Write a Live Link Face CSV file. Each frame is the (61,) values of COLUMNS, at RATE frames a second."""
    numbers = ",%.10f" * VALUE_COUNT
    with written_whole(path) as scratch, scratch.open("w", encoding="ascii", newline="") as file:
        file.write(",".join(("Timecode", "BlendShapeCount", *COLUMNS)) + "\n")
        for index, values in enumerate(frames):
            seconds, frame = divmod(index, RATE)
            clock = f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}:{frame:02}.000"
            file.write(f"{clock},{VALUE_COUNT}{numbers % tuple(values.tolist())}\n")


def _take(text: Iterator[str]) -> FaceTake:
    above, delimiter, names = _header(text)
    wanted = [name for name in COLUMNS[: len(ARKIT_NAMES) + 3] if name not in ANGLES or plain_name(name) in names]
    for name in ("Timecode", *wanted):
        if (count := names.count(plain_name(name))) != 1:
            has = "more than one" if count else "no"
            raise VisavisError(f"not a Live Link Face CSV file: it has {has} {name} column")
    clock, places = names.index("timecode"), [names.index(plain_name(name)) for name in wanted]
    rows, cells_of = csv.reader(text, delimiter=delimiter, skipinitialspace=True), itemgetter(*places)
    lines, stamps, values = array("q"), array("d"), array("d")
    for row in rows:
        line, filled = above + rows.line_num, sum(map(bool, map(str.strip, row)))
        # While no face is in view, a row has only a timecode and a count.
        if filled <= 2 or (clock < len(row) and plain_name(row[clock]) == "timecode"):
            continue
        if len(row) <= max(clock, *places) or any(map(str.strip, row[len(names) :])):
            raise VisavisError(f"line {line} has {len(row)} cells, but the header has {len(names)}")
        if not (stamp := _TIMECODE.fullmatch(row[clock].strip())):
            raise VisavisError(f"line {line}: {row[clock][:40]!r} is not a timecode such as 13:05:59:30.250")
        lines.append(line)
        stamps.extend((3600 * int(stamp[1]) + 60 * int(stamp[2]) + int(stamp[3]), float(stamp[4].replace(",", "."))))
        values.extend(_numbers(cells_of(row), wanted, line))
    if not lines:
        raise VisavisError("holds no frame with a face")
    table = np.zeros((len(lines), VALUE_COUNT))
    table[:, [COLUMNS.index(name) for name in wanted]] = np.reshape(values, (len(lines), -1))
    for index, column in np.argwhere(~(np.abs(table) <= _LARGEST))[:1]:
        cause = f"line {lines[index]}: {COLUMNS[column]} is {table[index, column]:g}, which is out of range"
        raise VisavisError(f"{cause}\nA spreadsheet may have dropped the decimal point; use the app's own file.")
    weights, head = table[:, : len(ARKIT_NAMES)], table[:, len(ARKIT_NAMES) :][:, :3]
    times_s = _times_s(np.array(stamps[::2]), np.array(stamps[1::2]), lines)
    return FaceTake(times_s, weights.clip(0, 1).astype(np.float32), head)


def _header(text: Iterator[str]) -> tuple[int, str, list[str]]:
    """Find the header row, and return its line number, its delimiter and its column names."""
    for number, line in enumerate(islice(text, _TITLE_LINES), 1):
        delimiter = max(",;\t|", key=line.count)
        names = [plain_name(name) for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), ())]
        if "timecode" in names and len(set(names)) > 2:
            return number, delimiter, names
    raise VisavisError("not a Live Link Face CSV file: it has no Timecode column")


def _numbers(cells: tuple[str, ...], names: list[str], line: int) -> list[float]:
    """Parse a row's cells. No value reaches a thousand, so a comma is always a decimal comma."""
    numbers = []
    for name, cell in zip(names, cells, strict=True):
        try:
            numbers.append(float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")))
        except ValueError:
            raise VisavisError(f"line {line}: {name} is {cell[:40]!r}, which is not a number") from None
    return numbers


def _times_s(seconds: np.ndarray, frames: np.ndarray, lines: "array[int]") -> np.ndarray:
    """Timecodes as seconds from the start. The rate is not stated, so it is inferred from the highest frame number."""
    rate = next((rate for rate in _RATES if rate > frames.max()), frames.max() + 1)
    rate = rate if np.ptp(seconds) else max(rate, RATE)
    times_s = np.unwrap(seconds + frames / rate, period=_DAY_S)  # it is the time of day, and may pass midnight
    for index in np.flatnonzero(np.diff(times_s) < 0)[:1]:
        raise VisavisError(f"line {lines[index + 1]}: the timecode runs backwards\nSort the rows by Timecode.")
    return times_s - times_s[0]
