"""What is remembered between runs: each camera's crop and calibration, and each avatar's adapted prior."""

import hashlib
import json
from pathlib import Path

import msgspec
import numpy as np
import platformdirs

from ...capture.headset.pictures import Crop
from ...models.engine import model_file
from ...models.face.headset_reader import PICTURE_PX, Fitting
from ...models.face.headset_views import FEATURES, READERS
from ...models.face.prior import load_arrays
from ...scene.array_file import grouped
from ...scene.avatar import Arrays, Avatar
from ...scene.avatar_file import ENCODER, FLOW
from ...scene.errors import VisavisError
from ...scene.files import written_whole
from ...scene.presence import LATENT_SIZE
from ..destinations import real_path

_MAX_BYTES, _LARGEST_CORRECTION = 2**24, 100


class CameraSettings(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    crop: Crop = Crop()
    rest: bytes = b""  # the calibration's picture, row by row
    correction: list[float] = []

    @staticmethod
    def of(crop: Crop, fitting: Fitting) -> "CameraSettings":
        return CameraSettings(crop, fitting.rest.tobytes(), fitting.correction.ravel().astype(float).round(4).tolist())

    def fitting(self, camera: int) -> Fitting | None:
        """Raises ValueError if the calibration is not whole."""
        if not (self.rest or self.correction):
            return None
        if not all(abs(value) < _LARGEST_CORRECTION for value in self.correction):
            raise ValueError("a correction is huge or not a number")
        side, count = PICTURE_PX[camera], READERS[camera].readings
        rest = np.frombuffer(self.rest, np.uint8).reshape(side, side)
        return Fitting(rest, np.array(self.correction, np.float32).reshape(count, count))


class _Remembered(msgspec.Struct, forbid_unknown_fields=True):
    """Each camera's settings, by the name of its source."""

    left_eye: dict[str, CameraSettings] = {}
    right_eye: dict[str, CameraSettings] = {}
    mouth: dict[str, CameraSettings] = {}


def settings_path() -> Path:
    return platformdirs.user_config_path("visavis", appauthor=False) / "headset.json"


def recall(path: Path, camera: int, name: str) -> CameraSettings:
    return msgspec.structs.astuple(_read(path))[camera].get(name, CameraSettings())


def remember(path: Path, camera: int, name: str, settings: CameraSettings) -> None:
    remembered = _read(path)  # again, since another run or the user may have changed it
    msgspec.structs.astuple(remembered)[camera][name] = settings
    make_folder(path)
    with written_whole(real_path(path)) as scratch:
        scratch.chmod(0o600)
        scratch.write_text(json.dumps(msgspec.to_builtins(remembered), indent=1) + "\n")


def adapted_path(avatar: Avatar, weights_folder: Path | None) -> Path:
    """It goes by what the avatar and the encoder are, so that a file that is moved keeps it and a new one does not."""
    digest = hashlib.sha256(avatar.arkit.astype(np.float32).tobytes())
    digest.update(model_file("headset_prior.npz", weights_folder).read_bytes())
    return platformdirs.user_data_path("visavis", appauthor=False) / "headset" / f"{digest.hexdigest()[:16]}.npz"


def load_adapted(path: Path) -> Arrays:
    arrays, inputs = load_arrays(path), sum(2 * reader.readings + 1 + FEATURES for reader in READERS)
    layout = {**ENCODER, **FLOW, "summary": ("f4", (inputs, "summary")), "to_latent": ("f4", (LATENT_SIZE,) * 2)}
    limits = dict.fromkeys(("summary", "hidden", "coupling"), inputs)
    return grouped({f"prior.{name}": each for name, each in arrays.items()}, {"prior": layout}, limits, str(path))[
        "prior"
    ]


def make_folder(for_file: Path) -> None:
    try:
        for_file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise VisavisError(f"{for_file}: cannot write: {error.strerror}") from error


def _read(path: Path) -> _Remembered:
    try:
        with path.open("rb") as file:
            remembered = msgspec.convert(json.loads(file.read(_MAX_BYTES)), _Remembered)
        for camera, sources in enumerate(msgspec.structs.astuple(remembered)):
            for settings in sources.values():
                settings.fitting(camera)
    except (FileNotFoundError, NotADirectoryError):
        return _Remembered()
    except OSError as error:
        raise VisavisError(f"{path}: cannot read: {error.strerror}") from error
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise VisavisError(f"{path}: damaged: {error}\nMend it, or delete it to start again.") from error
    return remembered
