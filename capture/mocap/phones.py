"""Face trackers on phones: the datagrams of Live Link Face and iFacialMocap, and Live Link Face's CSV takes."""

import csv
import io
import json
import math
import re
import struct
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
from .receiver import MocapSample, turned

VERSION, RATE = 6, 60
ANGLES = tuple(part + axis for part in ("Head", "LeftEye", "RightEye") for axis in ("Yaw", "Pitch", "Roll"))
VALUE_COUNT = len(ARKIT_NAMES) + len(ANGLES)
_TIME = struct.Struct(">ifiiB")  # frame, part of a frame, the rate as a fraction, and how many values follow
_LONGEST_TEXT = 256
# A packet has jawLeft and mouthLeft before their twins, where the app's CSV header has them after. Swapping undoes it.
_SWAPPED = np.arange(VALUE_COUNT)
_SWAPPED[[15, 16, 21, 22]] = 16, 15, 22, 21
GREETING = b"iFacialMocap_sahuasouryya9218sauhuiayeta91555dy3719"
_LONGEST_FRAME = 4096
_NUMBER = rb"-?[0-9]{1,9}(?:\.[0-9]{1,30})?(?:[eE]-[0-9]{1,3})?"
_WEIGHT = re.compile(rb"(?:^|\|)(\w+)[-&](%b)(?=\|)" % _NUMBER)
_HEAD = re.compile(rb"=head#(%b(?:,%b){2,5})\|" % (_NUMBER, _NUMBER))
_NEAREST_M, _FARTHEST_M = 0.1, 3.0
_PLACES = {  # iFacialMocap swaps the sides, and has two spellings for them
    re.sub("(Left|Right)$", mirrored[name.endswith("Right")], name).encode(): place
    for place, name in enumerate(ARKIT_NAMES)
    for mirrored in (("Right", "Left"), ("_R", "_L"))
}

MAX_BYTES = 256 * 2**20
COLUMNS = (*(name[0].upper() + name[1:] for name in ARKIT_NAMES), *ANGLES)
_TITLE_LINES = 50
_RATES = (24, 25, 30, 50, 60, 100, 120, 240)
_DAY_S = 24 * 3600
_LARGEST = np.repeat([2.0, 7.0], [len(ARKIT_NAMES), len(ANGLES)])
_TIMECODE = re.compile(r"'?([0-9]{1,2}):([0-5]?[0-9]):([0-5]?[0-9])[:;]([0-9]{1,3}(?:[.,][0-9]{1,20})?)")


def mocap_of(weights: np.ndarray, head_rad: np.ndarray) -> MocapSample:
    """A sample from Live Link Face's values. Its yaw turns left, its pitch up, its roll to the right shoulder."""
    yaw, pitch, roll = head_rad.tolist()
    return MocapSample(weights.clip(0, 1), turned(-pitch, yaw, roll))


def packet(device: str, subject: str, time_s: float, values: np.ndarray) -> bytes:
    """Encode a Live Link Face packet. `values`, (61,), are in the order of ARKIT_NAMES and ANGLES."""
    frame, part = divmod(time_s * RATE, 1)
    texts = b"".join(len(data).to_bytes(4) + data for data in (device.encode(), subject.encode()))
    time = _TIME.pack(int(frame) % 2**31, part, RATE, 1, VALUE_COUNT)
    return bytes([VERSION]) + texts + time + values[_SWAPPED].astype(">f4").tobytes()


class LiveLinkReader:
    linger_s, problem = 0.0, ""
    _values: np.ndarray | None = None

    def take(self, datagram: bytes) -> bool:
        if datagram[:1] != bytes([VERSION]):
            return False
        start = 1
        for _ in ("device", "subject"):
            length = int.from_bytes(datagram[start : start + 4])
            if not 0 < length <= _LONGEST_TEXT or (start := start + 4 + length) > len(datagram):
                return False
        rest = datagram[start:]
        if len(rest) < _TIME.size or rest[_TIME.size - 1 :] == b"\0":  # it stops short while no face is in view
            self._values = None
            return True
        if rest[_TIME.size - 1] != VALUE_COUNT or len(rest) < _TIME.size + 4 * VALUE_COUNT:
            return False
        values = np.frombuffer(rest, ">f4", VALUE_COUNT, _TIME.size)
        if not np.isfinite(values).all():
            return False
        self._values = values[_SWAPPED].astype(np.float32)
        return True

    def newest(self) -> MocapSample | None:
        count = len(ARKIT_NAMES)
        return None if self._values is None else mocap_of(self._values[:count], self._values[count : count + 3])


class IFacialMocapReader:
    linger_s, problem = 0.0, ""
    _mocap: MocapSample | None = None

    def take(self, datagram: bytes) -> bool:
        if len(datagram) > _LONGEST_FRAME or not (head := _HEAD.search(datagram)):
            return False
        found = dict(_WEIGHT.findall(datagram, 0, head.start()))
        if not (given := {_PLACES[name]: float(value) for name, value in found.items() if name in _PLACES}):
            return False
        weights = np.full(len(ARKIT_NAMES), np.nan, np.float32)
        weights[list(given)] = list(given.values())
        numbers = [float(each) for each in head[1].split(b",")]
        x, y, z = map(math.radians, numbers[:3])
        # Some senders give no position, or one in other units.
        placed = len(numbers) == 6 and _NEAREST_M < -numbers[5] <= math.hypot(*numbers[3:]) < _FARTHEST_M
        position = np.multiply(numbers[3:], (-1, 1, 1)) if placed else None
        mocap = MocapSample((weights / 100).clip(0, 1), turned(x, -y, -z), position)
        self._mocap = None if found.get(b"trackingStatus") == b"0" else mocap
        return True

    def newest(self) -> MocapSample | None:
        return self._mocap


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
