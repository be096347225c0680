"""Reads a headset's pictures, each beside a picture of the wearer at rest from the same camera."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..engine import load_graph
from .headset_views import EYE, FEATURES, MOUTH, READERS

PICTURE_PX = tuple(2 * reader.side_px for reader in READERS)  # halving them evens out what a crop would alias
_KEPT, _FIRST_STEP_S, _LONGEST_STEP_S = 64, 0.03, 2.0


@dataclass(frozen=True, slots=True, eq=False)
class Glimpse:
    """One picture, and what the network says of it alone. A right eye's is mirrored."""

    picture: np.ndarray  # uint8, at the size that the network reads
    features: np.ndarray
    alone: np.ndarray  # readings, with nothing known of the wearer
    placement: np.ndarray


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    now: Glimpse
    rest: Glimpse
    values: np.ndarray
    log_spread: np.ndarray


Readings = Sequence[Reading | None]  # one for each camera


@dataclass(frozen=True, slots=True, eq=False)
class Fitting:
    """What the guided calibration learnt of one camera."""

    rest: np.ndarray  # a picture, as the camera gave it
    correction: np.ndarray  # (readings, readings)


def observed(said: Sequence[np.ndarray], present: np.ndarray) -> np.ndarray:
    """P's input. Each camera has `said` its readings, their log spreads and any features, or is not `present`.

    The mouth's features come last, since only an adapted P takes them. The eyes' were found to add nothing.
    """
    read = []
    for camera, (reader, row) in enumerate(zip(READERS, said, strict=True)):
        count, working = reader.readings, present[..., camera, None]
        read += [row[..., :count] * working, (0.5 * row[..., count : 2 * count] + 1) * working]
    return np.concatenate([*read, 1 - present, row[..., 2 * count :] * working], -1, dtype=np.float32)


class RestFinder:
    """With no calibration, the resting face is the most ordinary of those seen so far."""

    def __init__(self, is_eye: bool) -> None:
        self.rest: Glimpse | None = None
        self._is_eye, self._glimpses = is_eye, list[Glimpse]()
        self._step_s, self._last_s = _FIRST_STEP_S, -np.inf

    def offer(self, time_s: float, glimpse: Glimpse) -> None:
        if 0 <= time_s - self._last_s < self._step_s:
            return
        self._last_s = time_s
        if len(self._glimpses) == _KEPT:  # so that those kept span ever more time, up to a few minutes
            self._glimpses, self._step_s = self._glimpses[::2], min(2 * self._step_s, _LONGEST_STEP_S)
        self._glimpses.append(glimpse)
        alone = np.array([each.alone for each in (*self._glimpses, self.rest or glimpse)])
        if self._is_eye:  # from an unknown angle only the habit of looking ahead tells where ahead is
            usual = np.median(alone[alone[:, 0] <= np.median(alone[:, 0]) + 0.5], 0)
            oddness = np.linalg.norm(alone - usual, axis=1) + 0.3 * np.linalg.norm(alone, axis=1)
        else:
            oddness = np.linalg.norm(alone, axis=1)
        if self.rest is None or oddness.min() < 0.85 * oddness[-1] - 0.05:
            self.rest = self._glimpses[int(oddness[:-1].argmin())]


class HeadsetReader:
    """For one wearer's pictures, in order. It knows no avatar."""

    def __init__(self, weights_folder: Path | None = None) -> None:
        graphs = {reader: load_graph(f"headset_{reader.name}", folder=weights_folder) for reader in (EYE, MOUTH)}
        self._graphs = [graphs[reader] for reader in READERS]
        self._finders = [RestFinder(reader is EYE) for reader in READERS]
        self._fitted: list[tuple[Glimpse, np.ndarray] | None] = [None] * len(READERS)

    def use(self, camera: int, fitting: Fitting | None) -> None:
        """Take the resting face from a calibration; or with None, forget it and find it again from what comes."""
        self._finders[camera] = RestFinder(READERS[camera] is EYE)
        self._fitted[camera] = (self.glimpse(camera, fitting.rest), fitting.correction) if fitting else None

    def read(self, time_s: float, pictures: Sequence[np.ndarray | None]) -> Readings:
        """`pictures` are PICTURE_PX square. One that is blank, as from a dead lamp, counts as none."""
        return [
            None if picture is None or cv2.meanStdDev(picture)[1].item() < 2.5 else self._read(time_s, camera, picture)
            for camera, picture in enumerate(pictures)
        ]

    def glimpse(self, camera: int, picture: np.ndarray) -> Glimpse:
        return self.compare(camera, picture, None).now

    def compare(self, camera: int, picture: np.ndarray, rest: Glimpse | None) -> Reading:
        """The network's own reading, with no correction. With no `rest`, the picture is its own."""
        picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        picture = cv2.flip(picture, 1) if camera == 1 else picture
        known = rest.features if rest else np.zeros(FEATURES, np.float32)
        said = self._graphs[camera].run(pictures=picture[None].astype(np.float32), rest=known[None])
        values, log_spread, alone, placement, features = (each[0] for each in said)
        now = Glimpse(picture, features, alone, placement)
        return Reading(now, rest or now, values if rest else 0 * values, log_spread)

    def _read(self, time_s: float, camera: int, picture: np.ndarray) -> Reading:
        if fitted := self._fitted[camera]:
            raw = self.compare(camera, picture, fitted[0])
            return Reading(raw.now, raw.rest, raw.values @ fitted[1], raw.log_spread)
        finder = self._finders[camera]
        reading = self.compare(camera, picture, finder.rest or self.glimpse(camera, picture))
        finder.offer(time_s, reading.now)
        return reading
