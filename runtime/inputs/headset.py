"""A headset's cameras as an input, with their stored crops and calibrations, and the demo's simulated ones."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import msgspec
import numpy as np

from ...capture.headset.cameras import CAMERAS, HeadsetCameras, Pictures
from ...capture.headset.datasets import open_recording
from ...capture.headset.pictures import Crop
from ...models.engine import model_file
from ...models.headset import reader
from ...models.headset.fit import HeadsetFit, landmark_moves, shipped_prior
from ...models.headset.skin import SkinPoints
from ...scene.avatar import Arrays, Avatar
from ...scene.errors import VisavisError
from ...scene.presence import LATENT_SIZE, Presence
from ...scene.smoothing import remaining_share
from ...scene.storage.avatar_file import ENCODER, FLOW
from ...scene.storage.containers import grouped, load_arrays
from ...scene.storage.files import asset
from ..moment import TrackingStatus, at_rest
from ..options import Size
from ..paths import change_settings, config_folder, data_folder, read_settings
from ..stats import Stats
from ..text import plain_message
from .base import Input, InputSample, SourceClock

_LARGEST_CORRECTION, _LARGEST_SIZE = 100, 4096
_BEHIND = 27
_CELL_PX, _GAP_PX = 192, 4
_JITTER_MM = 0.03
DEMO_FILES = [asset(f"headset_{camera.replace(' ', '_')}.mp4") for camera in CAMERAS]


class CameraSettings(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    crop: Crop = Crop()
    rest: bytes = b""  # the calibration's picture, row by row
    correction: list[float] = []

    @staticmethod
    def of(crop: Crop, fitting: reader.CameraCorrection) -> "CameraSettings":
        return CameraSettings(crop, fitting.rest.tobytes(), fitting.correction.ravel().astype(float).round(4).tolist())

    def fitting(self, camera: int) -> reader.CameraCorrection | None:
        """The stored calibration of this camera, if there is one. Raises ValueError if it is damaged."""
        if not (self.rest or self.correction):
            return None
        if not all(abs(value) < _LARGEST_CORRECTION for value in self.correction):
            raise ValueError("a correction is huge or not a number")
        side, count = reader.PICTURE_PX[camera], reader.READERS[camera].readings
        rest = np.frombuffer(self.rest, np.uint8).reshape(side, side)
        return reader.CameraCorrection(rest, np.array(self.correction, np.float32).reshape(count, count))


class _Remembered(msgspec.Struct, forbid_unknown_fields=True):
    """Each camera's settings, by the name of its source."""

    left_eye: dict[str, CameraSettings] = {}
    right_eye: dict[str, CameraSettings] = {}
    mouth: dict[str, CameraSettings] = {}

    def __post_init__(self) -> None:
        for camera, sources in enumerate(msgspec.structs.astuple(self)):
            for settings in sources.values():
                settings.fitting(camera)


def settings_path() -> Path:
    return config_folder() / "headset.json"


def recall(path: Path, camera: int, name: str) -> CameraSettings:
    return msgspec.structs.astuple(read_settings(path, _Remembered))[camera].get(name, CameraSettings())


def remember(path: Path, camera: int, name: str, settings: CameraSettings) -> None:
    role = _Remembered.__struct_fields__[camera]
    change_settings(path, _Remembered, lambda stored: stored.setdefault(role, {}).update({name: settings}))


def adapted_path(avatar: Avatar, weights_folder: Path | None) -> Path:
    """Where the encoder adapted to an avatar is stored. It is named by a hash of both, not by a file's name."""
    digest = hashlib.sha256(avatar.arkit.astype(np.float32).tobytes())
    digest.update(model_file("headset_prior.npz", weights_folder).read_bytes())
    return data_folder() / "headset" / f"{digest.hexdigest()[:16]}.npz"


def load_adapted(path: Path, avatar: Avatar) -> Arrays:
    arrays, inputs = load_arrays(path), reader.FEATURES + sum(2 * each.readings + 1 for each in reader.READERS)
    layout = {**ENCODER, **FLOW, "summary": ("f4", (inputs, "summary")), "to_latent": ("f4", (LATENT_SIZE,) * 2)}
    for camera in range(len(reader.READERS)):
        points = len(SkinPoints.of(avatar, camera).rest)
        shapes: dict[str, tuple[int | str, ...]] = {
            "metric": (LATENT_SIZE,) * 2,
            "centres": ("units", LATENT_SIZE),
            "changes": ("units", points),
        }
        layout |= {f"{name}_{camera}": ("f4", shape) for name, shape in (shapes | {"usual": (points,)}).items()}
    limits = dict.fromkeys(("summary", "hidden", "coupling", "units"), _LARGEST_SIZE)
    stored = {f"adaptation.{name}": each for name, each in arrays.items()}
    return grouped(stored, {"adaptation": layout}, limits, str(path))["adaptation"]


def as_a_face(pictures: Sequence[np.ndarray | None]) -> np.ndarray:
    """Tile the headset's pictures into one grey picture: the eyes above, seen from the front, and the mouth below."""
    sheet = np.full((3 * _CELL_PX, 2 * _CELL_PX), _BEHIND, np.uint8)
    for picture, (top, left, cells) in zip(pictures, ((0, _CELL_PX, 1), (0, 0, 1), (_CELL_PX, 0, 2)), strict=True):
        if picture is not None:
            side = cells * _CELL_PX - 2 * _GAP_PX
            sheet[top + _GAP_PX :, left + _GAP_PX :][:side, :side] = cv2.resize(picture, (side, side))
    return sheet


def with_input(sheet: np.ndarray, size: Size, draw: Callable[[Size], np.ndarray]) -> np.ndarray:
    """An RGB picture of `size`, with the grey `sheet` at its left and what `draw` gives in the rest."""
    zoom = min(0.4 * size[0] / sheet.shape[1], size[1] / sheet.shape[0])
    height, width = (max(int(side * zoom), 1) for side in sheet.shape)
    strip = np.full((size[1], width), _BEHIND, np.uint8)
    strip[(size[1] - height) // 2 :][:height] = cv2.resize(sheet, (width, height), interpolation=cv2.INTER_AREA)
    return np.hstack([cv2.cvtColor(strip, cv2.COLOR_GRAY2RGB), draw((size[0] - width, size[1]))])


@dataclass(frozen=True, slots=True)
class Headset:
    """A `source` for `Drive`: any of three cameras, or the folder of an ava-256 recording.

    Each camera is an index, a board's address or serial port, or a video file.
    """

    left_eye: str | Path | None = None
    right_eye: str | Path | None = None
    mouth: str | Path | None = None
    recording: str | Path | None = None
    weights: str | Path | None = None  # a folder that `visavis train headset` wrote

    def __call__(self, pace: SourceClock) -> "HeadsetInput":
        specs = [None if spec is None else str(spec) for spec in (self.left_eye, self.right_eye, self.mouth)]
        if self.recording is not None and any(spec is not None for spec in specs):
            raise VisavisError(f"{self.recording}: give either a recording or the headset's cameras, not both")
        cameras = (
            HeadsetCameras.of(specs)
            if self.recording is None
            else HeadsetCameras(*open_recording(Path(self.recording)))
        )
        try:
            return HeadsetInput(cameras, pace, settings_path(), None if self.weights is None else Path(self.weights))
        except BaseException:
            cameras.close()
            raise


class HeadsetInput(Input):
    """A headset's cameras as an input. Any thread may change the crops, or start or cancel a calibration."""

    def __init__(
        self, cameras: HeadsetCameras, pace: SourceClock, remembered: Path | None, weights_folder: Path | None = None
    ) -> None:
        self._cameras, self._pace, self._remembered, self._weights_folder = cameras, pace, remembered, weights_folder
        self.name, self.live, self.fps = "headset cameras", cameras.live, cameras.fps
        self.files = [*cameras.files, *filter(None, [remembered])]
        self.names = {camera: name for camera, name in enumerate(cameras.names) if name is not None}
        self.settings = {c: recall(remembered, c, n) if remembered else CameraSettings() for c, n in self.names.items()}
        self.calibration: reader.GuidedCalibration | None = None
        self.note = ""  # what went wrong in the last calibration or saving
        # For the viewer: each camera's newest picture, its crop, and whether that could be read.
        self.whole: Pictures = (None,) * len(CAMERAS)
        self.cropped: Pictures = self.whole
        self.working = [False] * len(CAMERAS)
        self._reader, self._lock = reader.HeadsetReader(weights_folder), threading.RLock()
        for camera, settings in self.settings.items():
            self._reader.use(camera, settings.fitting(camera))

    def samples(self, start_s: float, stats: Stats) -> Iterator[InputSample]:
        for time_s, pictures in self._cameras.frames():
            if self._pace.admit(time_s := start_s + time_s, self.live, self.fps):
                with stats.timing("track"), self._lock:
                    readings = self._read(time_s, pictures)
                seen = InputSample(time_s, TrackingStatus.FACE, (time_s, readings), self.working[reader.MOUTH_CAMERA])
                yield seen if any(readings) else InputSample(time_s)

    def solver(self, avatar: Avatar) -> "_HeadsetSolver":
        adapted = adapted_path(avatar, self._weights_folder)
        prior = load_adapted(adapted, avatar) if adapted.exists() else shipped_prior(avatar, self._weights_folder)
        return _HeadsetSolver(self, avatar, HeadsetFit(avatar, prior))

    def close(self) -> None:
        self._cameras.close()

    def recrop(self, camera: int, crop: Crop) -> None:
        """Change a camera's crop, and forget its calibration, which was of other pictures. `save` stores it."""
        with self._lock:
            self.settings[camera], self.calibration = CameraSettings(crop), None
            self._reader.use(camera, None)

    def save(self, camera: int) -> None:
        try:
            if self._remembered:
                with self._lock:
                    remember(self._remembered, camera, self.names[camera], self.settings[camera])
        except VisavisError as error:
            self.note = plain_message(error)

    def calibrate(self) -> None:
        with self._lock:
            self.calibration, self.note = reader.GuidedCalibration(list(self.names)), ""

    def cancel_calibration(self) -> bool:
        """Stop any calibration under way, and return whether there was one."""
        with self._lock:
            running, self.calibration = self.calibration, None
        return running is not None

    def _read(self, time_s: float, pictures: Pictures) -> reader.Readings:
        self.whole = pictures
        self.cropped = tuple(
            None if picture is None else self.settings[camera].crop.cut(picture, reader.PICTURE_PX[camera])
            for camera, picture in enumerate(pictures)
        )
        if calibration := self.calibration:
            calibration.watch(time_s, self.cropped)
            if calibration.prompt is None:
                self._finish(calibration)
        readings = self._reader.read(time_s, self.cropped)
        self.working = [reading is not None for reading in readings]
        return readings

    def _finish(self, calibration: reader.GuidedCalibration) -> None:
        mirror, problems = load_arrays(model_file("headset_prior.npz", self._weights_folder))["mouth_mirror"], []
        self.calibration = None
        for camera, settings in self.settings.items():
            if isinstance(fitting := calibration.fitting(camera, self._reader, mirror), str):
                problems.append(f"The {CAMERAS[camera]} camera {fitting}. It is as it was.")
                continue
            self.settings[camera] = CameraSettings.of(settings.crop, fitting)
            self._reader.use(camera, self.settings[camera].fitting(camera))
            self.save(camera)
        self.note = "\n".join([*problems, self.note]).strip()


class _HeadsetSolver:
    """Fits a face latent to the cameras' readings, and smooths it. The head stays at rest, as they move with it."""

    def __init__(self, cameras: HeadsetInput, avatar: Avatar, fit: HeadsetFit) -> None:
        self._fit, self.recalibrate = fit, cameras.calibrate
        moves = landmark_moves(avatar) / _JITTER_MM
        self._metric, self._rest, self._last = moves @ moves.T, at_rest(0), at_rest(-np.inf)

    def solve(self, seen: tuple[float, reader.Readings]) -> Presence:
        time_s, face = seen[0], self._fit.fit(seen[1])
        gap = face - self._last.face
        remains = remaining_share(max(time_s - self._last.time_s, 0), gap @ self._metric @ gap)
        self._last = Presence(time_s, face - np.float32(remains) * gap, self._rest.head)
        return self._last


class HeadsetDemo(HeadsetInput):
    is_demo = True

    def __init__(self, pace: SourceClock) -> None:
        super().__init__(HeadsetCameras.of([str(path) for path in DEMO_FILES]), pace, remembered=None)

    def samples(self, start_s: float, stats: Stats) -> Iterator[InputSample]:
        for sample in super().samples(start_s, stats):
            yield replace(sample, beside=as_a_face(self.cropped))
