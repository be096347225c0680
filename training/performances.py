"""Recorded facial performances, from the CSV files that the Live Link Face app saves."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..scene.arkit import ARKIT_NAMES
from ..scene.errors import VisavisError

_ANGLES = tuple(part + axis for part in ("Head", "LeftEye", "RightEye") for axis in ("Yaw", "Pitch", "Roll"))
_DAY_S = 24 * 3600


@dataclass(frozen=True, slots=True)
class Performance:
    """One take. Angles are yaw, pitch and roll with the app's own signs; a face at rest has weights above zero."""

    times_s: np.ndarray  # (N,) from 0, never decreasing
    weights: np.ndarray  # (N, 52) float32 in 0..1, in the order of ARKIT_NAMES
    head_rad: np.ndarray  # (N, 3); zero if the app did not record the head
    eyes_rad: np.ndarray  # (N, 2, 3), left then right


def read_performance(path: Path, timecode_fps: float = 60.0) -> Performance:
    """Read a take. The file does not state the rate of its timecode; the app's default is 60."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            header, *rows = list(csv.reader(file)) or [[]]
    except OSError as error:
        raise VisavisError(f"{path}: cannot read: {error.strerror or error}") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise VisavisError(f"{path}: not a Live Link Face CSV file: it is not a table of text") from error

    names, wanted = [name.strip().lower() for name in header], ("Timecode", *ARKIT_NAMES, *_ANGLES)
    if missing := [name for name in wanted if name.lower() not in names]:
        raise VisavisError(f"{path}: not a Live Link Face CSV file: it has no {missing[0]} column")
    clock, *columns = (names.index(name.lower()) for name in wanted)

    table = []
    for line, row in enumerate(rows, start=2):
        if len(row) <= 2:  # a blank line, or a timecode and a count while no face was in view
            continue
        try:
            hours, minutes, seconds, frames = map(float, row[clock].split(":"))
            time_s = 3600 * hours + 60 * minutes + seconds + frames / timecode_fps
            table.append(np.array([time_s, *(float(row[column]) for column in columns)]))
        except (ValueError, IndexError) as error:
            raise VisavisError(f"{path}: line {line} is not a timecode and {len(columns)} numbers") from error
        if not np.isfinite(table[-1]).all():
            raise VisavisError(f"{path}: line {line} holds a value that is not finite")
    if not table:
        raise VisavisError(f"{path}: holds no frame with a face")

    times, weights, head, eyes = np.split(np.array(table), np.cumsum([1, len(ARKIT_NAMES), 3]), axis=1)
    # The timecode is the time of day, so a take may run past midnight.
    times_s = np.unwrap(times[:, 0], period=_DAY_S) - times[0, 0]
    if (np.diff(times_s) < 0).any():
        raise VisavisError(f"{path}: the timecode runs backwards when read at {timecode_fps:g} frames a second")
    return Performance(times_s, weights.clip(0, 1).astype(np.float32), head, eyes.reshape(-1, 2, 3))
