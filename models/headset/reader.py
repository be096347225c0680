"""Reads a headset's cameras against a resting picture, and the guided calibration that finds and corrects it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ...scene.face.landmarks import EYE_CORNERS
from ..engine import load_graph

# The right eye's picture and geometry are mirrored, so that one network reads both eyes.
MIRRORS = np.array([[1, 1, 1], [-1, 1, 1], [1, 1, 1]], np.float32)
CORNERS = np.array([*EYE_CORNERS, (291, 61)])  # the two landmarks that each camera's placement is measured from
# A placement is a (4, 2) matrix, from points near the local frame's origin and a one, to the picture, which spans -1
# to 1 with y down; and then the reciprocal of the camera's distance.
PLACEMENT_SIZE = 9
_KEPT, _FIRST_STEP_S, _LONGEST_STEP_S = 64, 0.03, 2.0
_EYES, _MOUTH = (0, 1), (2,)
_WATCHED_S, _LEAST_PICTURES = 0.8, 3
_HOLD = 0.3  # how firmly a correction is held to none


@dataclass(frozen=True, slots=True)
class ReaderShape:
    """The sizes of the network for one kind of camera."""

    name: str
    side_px: int
    readings: int


EYE, MOUTH = ReaderShape("eye", 48, 12), ReaderShape("mouth", 64, 20)
READERS = (EYE, EYE, MOUTH)
MOUTH_CAMERA, FEATURES = 2, 192
# An eye's readings begin with how shut it is, its gaze outwards and upwards, and its blink weight.
SHUT, GAZE_PER_DEG = 4.0, 1 / 7


def local_frame(landmarks: np.ndarray, camera: int) -> tuple[np.ndarray, float]:
    """The origin, (3,), and the unit of length for one camera: the middle and width of its eye or mouth at rest."""
    corners = landmarks[CORNERS[camera]] * MIRRORS[camera]
    return corners.mean(0), float(np.linalg.norm(corners[0] - corners[1]))


def toward_camera(placement: np.ndarray) -> np.ndarray:
    """The unit vector, (3,), along the viewing axis of a camera with this placement."""
    axis = np.cross(placement[1:6:2], placement[0:6:2])
    return axis / max(float(np.linalg.norm(axis)), 1e-6)


PICTURE_PX = tuple(2 * reader.side_px for reader in READERS)  # halving them evens out what a crop would alias


@dataclass(frozen=True, slots=True, eq=False)
class CameraReading:
    """One picture, and the network's outputs for it without a resting picture. A right eye's is mirrored."""

    picture: np.ndarray  # uint8, at the size that the network reads
    features: np.ndarray
    alone: np.ndarray  # readings, with nothing known of the wearer
    placement: np.ndarray


@dataclass(frozen=True, slots=True, eq=False)
class HeadsetReading:
    now: CameraReading
    rest: CameraReading
    values: np.ndarray
    log_spread: np.ndarray


Readings = Sequence[HeadsetReading | None]  # one for each camera


@dataclass(frozen=True, slots=True, eq=False)
class CameraCorrection:
    """The result of the guided calibration for one camera."""

    rest: np.ndarray  # a picture, as the camera gave it
    correction: np.ndarray  # (readings, readings)


def observed(said: Sequence[np.ndarray], present: np.ndarray) -> np.ndarray:
    """The prior encoder's input, from each camera's readings, log spreads and features; zero if not `present`.

    The mouth's features come last, since only an adapted encoder takes them. The eyes' features add nothing.
    """
    read = []
    for camera, (reader, row) in enumerate(zip(READERS, said, strict=True)):
        count, working = reader.readings, present[..., camera, None]
        read += [row[..., :count] * working, (0.5 * row[..., count : 2 * count] + 1) * working]
    return np.concatenate([*read, 1 - present, row[..., 2 * count :] * working], -1, dtype=np.float32)


class RestFinder:
    """Without calibration, picks the most neutral of the pictures seen so far as the resting one."""

    def __init__(self, is_eye: bool) -> None:
        self.rest: CameraReading | None = None
        self._is_eye, self._readings = is_eye, list[CameraReading]()
        self._step_s, self._last_s = _FIRST_STEP_S, -np.inf

    def offer(self, time_s: float, reading: CameraReading) -> None:
        if 0 <= time_s - self._last_s < self._step_s:
            return
        self._last_s = time_s
        if len(self._readings) == _KEPT:  # so that those kept span ever more time, up to a few minutes
            self._readings, self._step_s = self._readings[::2], min(2 * self._step_s, _LONGEST_STEP_S)
        self._readings.append(reading)
        alone = np.array([each.alone for each in (*self._readings, self.rest or reading)])
        if self._is_eye:  # from an unknown angle only the habit of looking ahead tells where ahead is
            usual = np.median(alone[alone[:, 0] <= np.median(alone[:, 0]) + 0.5], 0)
            oddness = np.linalg.norm(alone - usual, axis=1) + 0.3 * np.linalg.norm(alone, axis=1)
        else:
            oddness = np.linalg.norm(alone, axis=1)
        if self.rest is None or oddness.min() < 0.85 * oddness[-1] - 0.05:
            self.rest = self._readings[int(oddness[:-1].argmin())]


class HeadsetReader:
    """Runs the camera networks on one wearer's pictures, which must come in order. It needs no avatar."""

    def __init__(self, weights_folder: Path | None = None) -> None:
        graphs = {reader: load_graph(f"headset_{reader.name}", folder=weights_folder) for reader in (EYE, MOUTH)}
        self._graphs = [graphs[reader] for reader in READERS]
        self._finders = [RestFinder(reader is EYE) for reader in READERS]
        self._fitted: list[tuple[CameraReading, np.ndarray] | None] = [None] * len(READERS)

    def use(self, camera: int, fitting: CameraCorrection | None) -> None:
        """Apply a calibration to a camera; or with None, drop it and find the resting picture afresh."""
        self._finders[camera] = RestFinder(READERS[camera] is EYE)
        self._fitted[camera] = (self.glimpse(camera, fitting.rest), fitting.correction) if fitting else None

    def read(self, time_s: float, pictures: Sequence[np.ndarray | None]) -> Readings:
        """Read each camera's picture, PICTURE_PX square. A blank one, as from a dead lamp, counts as none."""
        return [
            None if picture is None or cv2.meanStdDev(picture)[1].item() < 2.5 else self._read(time_s, camera, picture)
            for camera, picture in enumerate(pictures)
        ]

    def glimpse(self, camera: int, picture: np.ndarray) -> CameraReading:
        return self.compare(camera, picture, None).now

    def compare(self, camera: int, picture: np.ndarray, rest: CameraReading | None) -> HeadsetReading:
        """The network's uncorrected reading of a picture against `rest`, or against itself with None."""
        picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        picture = cv2.flip(picture, 1) if camera == 1 else picture
        known = rest.features if rest else np.zeros(FEATURES, np.float32)
        said = self._graphs[camera].run(pictures=picture[None].astype(np.float32), rest=known[None])
        values, log_spread, alone, placement, features = (each[0] for each in said)
        now = CameraReading(picture, features, alone, placement)
        return HeadsetReading(now, rest or now, values if rest else 0 * values, log_spread)

    def _read(self, time_s: float, camera: int, picture: np.ndarray) -> HeadsetReading:
        if fitted := self._fitted[camera]:
            raw = self.compare(camera, picture, fitted[0])
            return HeadsetReading(raw.now, raw.rest, raw.values @ fitted[1], raw.log_spread)
        finder = self._finders[camera]
        reading = self.compare(camera, picture, finder.rest or self.glimpse(camera, picture))
        finder.offer(time_s, reading.now)
        return reading


_LEAST_GLANCE, _LEAST_SHUT, _LEAST_MOUTH_MM = 5 * GAZE_PER_DEG, 0.25 * SHUT, 1.0
_GLANCES = GAZE_PER_DEG * np.array([[22, 15], [35, 28]])  # what people find comfortable: sideways, and up or down


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    cameras: tuple[int, ...]
    seconds: float = 2.0


REST = Prompt("Look straight ahead, with your face relaxed and your lips together", (*_EYES, *_MOUTH), 3.0)
GLANCES = tuple(Prompt(f"Look far {way}, without turning your head", _EYES) for way in ("left", "up", "right", "down"))
MOUTHS = (Prompt("Open your mouth wide", _MOUTH), Prompt("Smile evenly", _MOUTH))
SHUT_EYES = Prompt("Shut your eyes and count to four", _EYES, 2.5)  # last, since nobody can read on


class GuidedCalibration:
    """Collects pictures for each prompt. Nothing changes until the caller applies a `fitting` at the end."""

    def __init__(self, cameras: Sequence[int]) -> None:
        self.prompts = [each for each in (REST, *GLANCES, *MOUTHS, SHUT_EYES) if set(each.cameras) & set(cameras)]
        self.prompt: Prompt | None = self.prompts[0]
        self.share = 0.0  # of the present prompt's time
        self._since_s: float | None = None
        self._seen: dict[tuple[Prompt, int], list[np.ndarray]] = defaultdict(list)

    def watch(self, time_s: float, pictures: Sequence[np.ndarray | None]) -> None:
        if self.prompt is None:
            return
        self._since_s = time_s if self._since_s is None else self._since_s
        left_s = self._since_s + self.prompt.seconds - time_s
        self.share = min(1 - left_s / self.prompt.seconds, 1)
        if left_s <= 0:
            later = self.prompts[self.prompts.index(self.prompt) + 1 :]
            self.prompt, self._since_s, self.share = next(iter(later), None), time_s, 0.0
        elif left_s < _WATCHED_S:
            for camera in self.prompt.cameras:
                if (picture := pictures[camera]) is not None:
                    self._seen[self.prompt, camera].append(picture)

    def fitting(self, camera: int, reader: HeadsetReader, mouth_mirror: np.ndarray) -> CameraCorrection | str:
        """The correction for one camera, or a message that says why none could be fitted."""
        seen = [self._seen[prompt, camera] for prompt in self.prompts if camera in prompt.cameras]
        if min(map(len, seen), default=0) < _LEAST_PICTURES:
            return "gave too few pictures"
        # The median leaves out blinks and noise.
        still, *poses = (np.median(pictures, 0).round().astype(np.uint8) for pictures in seen)
        rest = reader.glimpse(camera, still)
        read = np.array([reader.compare(camera, pose, rest).values for pose in poses])
        wanted = _eye_poses(read, camera) if READERS[camera] is EYE else _mouth_poses(read, mouth_mirror)
        if isinstance(wanted, str):
            return wanted
        correction, count = np.eye(read.shape[1], dtype=np.float32), wanted.shape[1]
        read = read[:, :count]
        correction[:count, :count] += np.linalg.solve(read.T @ read + _HOLD * np.eye(count), read.T @ (wanted - read))
        return CameraCorrection(still, correction)


def _eye_poses(read: np.ndarray, camera: int) -> np.ndarray | str:
    """The target values of an eye's first four readings for GLANCES and SHUT_EYES, or a message if they failed."""
    outward = np.array([1 - 2 * camera, 1])
    swings = (read[:2, 1:3] - read[2:4, 1:3]) * outward / 2
    sizes = np.linalg.norm(swings, axis=1)
    if sizes.min() < _LEAST_GLANCE:
        return "did not show the eye looking around; crop closer to it"
    if np.linalg.det(swings) < 0:
        return "is mirrored; change Flip"
    if read[4, 0] < _LEAST_SHUT:
        return "did not show the eye shut"
    wanted, reach = read[:, :4].copy(), np.diag(sizes.clip(*_GLANCES)) * outward
    wanted[:4, 1:3], wanted[4] = np.r_[reach, -reach], (SHUT, 0, 0, 1)
    wanted[:3, 3] = wanted[[0, 2], 0] = 0
    return wanted


def _mouth_poses(read: np.ndarray, mirror: np.ndarray) -> np.ndarray | str:
    """The target mouth readings, made symmetric since a camera at one side skews them; or a failure message."""
    if np.linalg.norm(read[0]) < _LEAST_MOUTH_MM:
        return "did not show the mouth opening; crop from the nose to the chin"
    return (read + read @ mirror) / 2
