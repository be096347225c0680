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
_DRIVER = "Asian_F_1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds studio/ and performances/")
    data = parser.parse_args().data
    recordings, webcam, light = data / "performances/livelinkface_rom", CAMERAS["webcam"], LIGHTS["daylight"]
    for name, subject in DEMO_AVATARS.items():
        with tempfile.TemporaryDirectory() as folder:
            studio, video = Studio(data / "studio", subject), Path(folder) / "enrolment.mp4"
            # The same lens at one and a half times the pixels, as a 1080p webcam gives.
            camera = webcam.cropped(0, 0, webcam.width * 3 // 2, webcam.height * 3 // 2, 1.5)
            film(studio, TAKES["enrolment"](recordings), camera, light, video)
            studio.release()
            made = enroll(str(video), Path(folder) / f"{name}.avatar", "best").avatar_path
            write_file(asset(made.name), made.read_bytes())

    tracker, studio = FaceTracker(every_frame=True), Studio(data / "studio", _DRIVER)
    seen = [tracker.track(frame) for frame in frames(studio, TAKES["demo"](recordings), webcam, light)]
    arrays = {name: np.array([getattr(each, name) for each in seen]) for name in ("time_s", "landmarks", "eyes")}
    save_npz({"size": np.array(seen[0].size), **arrays}, asset("demo_input.npz"), compressed=True)


if __name__ == "__main__":
    main()
