"""Makes the demo avatars and the demo's input again: `python -m visavis.training.demo_assets DATA`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from ..capture.tracking.face_tracker import FaceTracker
from ..scene.storage.containers import save_npz
from ..scene.storage.files import asset, write_file
from .enrolment.enroll import enroll
from .studio import CAMERAS, LIGHTS, TAKES, Studio, film, frames

DEMO_AVATARS = {"lee": "lps", "valid": "Black_F_1"}  # named for the scan's author and for the skin's library
CAMERA, LIGHT = CAMERAS["desk"], LIGHTS["daylight"]
_DRIVER = "Asian_F_1"
_RECORDINGS = "performances/livelinkface_rom"


def enrolment_film(data: Path, subject: str, folder: Path, every: int = 2) -> Path:
    """The styled subject's enrolment video, of one frame in `every`. It is filmed unless `folder` has it."""
    if not (video := folder / f"{subject}_styled_{every}.mp4").exists():
        folder.mkdir(parents=True, exist_ok=True)
        studio = Studio(data / "studio", subject, styled=True)
        film(studio, TAKES["enrolment"](data / _RECORDINGS).thinned(every), CAMERA, LIGHT, video)
        studio.release()
    return video


def make_input(data: Path) -> None:
    tracker, studio = FaceTracker(every_frame=True), Studio(data / "studio", _DRIVER)
    seen = [tracker.track(each) for each in frames(studio, TAKES["demo"](data / _RECORDINGS), CAMERAS["webcam"], LIGHT)]
    arrays = {name: np.array([getattr(each, name) for each in seen]) for name in ("time_s", "landmarks", "eyes")}
    save_npz({"size": np.array(seen[0].size), **arrays}, asset("demo_input.npz"), compressed=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds studio/ and performances/")
    parser.add_argument("--only", nargs="+", choices=(names := [*DEMO_AVATARS, "input"]), default=names)
    parser.add_argument("--keep", type=Path, help="a folder for the films; films in it are used again")
    options = parser.parse_args()
    for name in options.only:
        if name == "input":
            make_input(options.data)
            continue
        with tempfile.TemporaryDirectory() as folder:
            video = enrolment_film(options.data, DEMO_AVATARS[name], options.keep or Path(folder))
            made = enroll(str(video), Path(folder) / f"{name}.avatar", "best").avatar_path
            write_file(asset(made.name), made.read_bytes())


if __name__ == "__main__":
    main()
