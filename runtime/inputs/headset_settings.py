"""What is remembered between runs: each camera's crop and calibration, and each avatar's adapted prior."""

import hashlib
from pathlib import Path

import msgspec
import numpy as np

from ...capture.headset.pictures import Crop
from ...models.engine import model_file
from ...models.headset.reader import FEATURES, PICTURE_PX, READERS, CameraCorrection
from ...models.headset.skin import SkinPoints
from ...scene.avatar import Arrays, Avatar
from ...scene.presence import LATENT_SIZE
from ...scene.storage.avatar_file import ENCODER, FLOW
from ...scene.storage.containers import grouped, load_arrays
from ..paths import change_settings, config_folder, data_folder, read_settings

_LARGEST_CORRECTION, _LARGEST_SIZE = 100, 4096


class CameraSettings(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    crop: Crop = Crop()
    rest: bytes = b""  # the calibration's picture, row by row
    correction: list[float] = []

    @staticmethod
    def of(crop: Crop, fitting: CameraCorrection) -> "CameraSettings":
        return CameraSettings(crop, fitting.rest.tobytes(), fitting.correction.ravel().astype(float).round(4).tolist())

    def fitting(self, camera: int) -> CameraCorrection | None:
        """The stored calibration of this camera, if there is one. Raises ValueError if it is damaged."""
        if not (self.rest or self.correction):
            return None
        if not all(abs(value) < _LARGEST_CORRECTION for value in self.correction):
            raise ValueError("a correction is huge or not a number")
        side, count = PICTURE_PX[camera], READERS[camera].readings
        rest = np.frombuffer(self.rest, np.uint8).reshape(side, side)
        return CameraCorrection(rest, np.array(self.correction, np.float32).reshape(count, count))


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
    arrays, inputs = load_arrays(path), FEATURES + sum(2 * reader.readings + 1 for reader in READERS)
    layout = {**ENCODER, **FLOW, "summary": ("f4", (inputs, "summary")), "to_latent": ("f4", (LATENT_SIZE,) * 2)}
    for camera in range(len(READERS)):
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
