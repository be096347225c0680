"""Google's MediaPipe networks, pinned by hash: from the folder in VISAVIS_MODELS, or downloaded once."""

import hashlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from ...scene.errors import VisavisError
from ...scene.storage.files import cache_folder, failing_as, write_file

DOWNLOAD_TIMEOUT_S = 20
MAX_BYTES = 32 << 20


@dataclass(frozen=True, slots=True)
class ModelFile:
    name: str
    sha256: str
    url: str


_MODELS = "https://storage.googleapis.com/mediapipe-models"
_BUCKET = "https://storage.googleapis.com/mediapipe-assets"
_ASSETS = f"{_BUCKET}/tasks/testdata/vision"
FACE_LANDMARKER = ModelFile(
    "face_landmarker.task",
    "64184e229b263107bc2b804c6625db1341ff2bb731874b0bcc2fe6544e0bc9ff",
    f"{_MODELS}/face_landmarker/face_landmarker/float16/1/face_landmarker.task",
)
FAR_FACE_DETECTOR = ModelFile(
    "face_detection_full_range_sparse.tflite",
    "2c3728e6da56f21e21a320433396fb06d40d9088f2247c05e5635a688d45dfe1",
    f"{_ASSETS}/face_detection_full_range_sparse.tflite?generation=1782184637874534",
)
PERSON_SEGMENTER = ModelFile(
    "selfie_segmentation.tflite",
    "9ee168ec7c8f2a16c56fe8e1cfbc514974cbbb7e434051b455635f1bd1462f5c",
    f"{_ASSETS}/selfie_segmentation.tflite?generation=1782185339780682",
)
PERSON_DETECTOR = ModelFile(
    "pose_detection.tflite",
    "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c",
    f"{_ASSETS}/pose_detection.tflite?generation=1782185215901406",
)
POSE_LANDMARKER = ModelFile(
    "pose_landmark_lite.tflite",
    "f17bfbecadb61c3be1baa8b8d851cc6619c870a87167b32848ad20db306b9d61",
    f"{_BUCKET}/modules/pose_landmark/pose_landmark_lite.tflite?generation=1782183674047673",
)
PALM_DETECTOR = ModelFile(
    "palm_detection_lite.tflite",
    "e9a4aaddf90dda56a87235303cf00e4c2d3fb28725f68fd88772997dac905c18",
    f"{_BUCKET}/modules/palm_detection/palm_detection_lite.tflite?generation=1782183643309056",
)
HAND_LANDMARKER = ModelFile(
    "hand_landmark_full.tflite",
    "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3",
    f"{_BUCKET}/model_maker/models/gesture_recognizer/hand_landmark_full.tflite?generation=1782183270304229",
)
_BODY_FILES = PERSON_DETECTOR, POSE_LANDMARKER, PALM_DETECTOR, HAND_LANDMARKER
MODEL_FILES = FACE_LANDMARKER, FAR_FACE_DETECTOR, PERSON_SEGMENTER, *_BODY_FILES


def model_status(model: ModelFile) -> tuple[Path, str | None]:
    """Where `model` belongs and what, if anything, is wrong with it. Nothing is downloaded."""
    folder = os.environ.get("VISAVIS_MODELS") or cache_folder("models")
    path = Path(folder).expanduser() / model.name
    try:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
    except FileNotFoundError:
        return path, "missing"
    except OSError as error:
        return path, f"cannot be read: {error.strerror}"
    return path, None if digest == model.sha256 else "damaged, or not the pinned version"


def model_path(model: ModelFile) -> Path:
    """The path of the verified file. It is downloaded first if it is not cached and VISAVIS_MODELS is not set."""
    path, problem = model_status(model)
    if problem and os.environ.get("VISAVIS_MODELS"):
        raise VisavisError(f"{path}: {problem}\nSave {model.url} there, or unset VISAVIS_MODELS.")
    if problem:
        _download(model, path)
    return path


def _download(model: ModelFile, path: Path) -> None:
    import ssl  # these are slow to import, and needed on the first run only
    from http.client import HTTPException
    from urllib.error import HTTPError, URLError
    from urllib.request import urlopen

    import truststore

    host = urlsplit(model.url).hostname
    print(f"Downloading {model.name} from {host} to {path.parent} (once).", file=sys.stderr)
    try:
        with failing_as(path.parent, "cannot write"):
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            # The system's certificates, where a company or a virus scanner adds its own.
            context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            with urlopen(model.url, timeout=DOWNLOAD_TIMEOUT_S, context=context) as response:
                content = response.read(MAX_BYTES)
        except HTTPError as error:
            raise VisavisError(f"{host} answered {error.code}") from error
        except (OSError, HTTPException) as error:
            if isinstance(error, URLError) and isinstance(error.reason, ssl.SSLCertVerificationError):
                raise VisavisError(f"this system does not trust the certificate of {host}") from error
            raise VisavisError(f"no working connection to {host}") from error
        if hashlib.sha256(content).hexdigest() != model.sha256:
            raise VisavisError(f"{host} sent something other than the pinned file")
        write_file(path, content)
    except VisavisError as error:
        advice = f"Save {model.url} in a folder and set VISAVIS_MODELS to it."
        raise VisavisError(f"{model.name}: cannot download: {error}\n{advice}") from error
