"""CPU a frame: our tracking, encoding and fitting, beside the `mediapipe` package's tracking alone.

That package reports usage to Google, so run this with no network: unshare -rn python benchmarks/face_cpu.py
"""

import os
import sys
import time
from itertools import islice
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the live commands set it

import cv2
import numpy as np
from visavis.capture.face_tracker import FaceTracker
from visavis.capture.model_files import FACE_LANDMARKER, model_path
from visavis.capture.sources import open_source
from visavis.models.face.solver import FaceSolver
from visavis.runtime import open_avatar

DATA = Path(__file__).resolve().parents[2] / "shared/data"
FRAMES, TURN = 150, 10  # the two take turns, so that a change in the machine's speed touches both


def measure(clip):
    """Mean CPU milliseconds a frame, over all threads: our tracker, our solver, and theirs."""
    import mediapipe

    vision = mediapipe.tasks.vision
    base = mediapipe.tasks.BaseOptions(model_asset_path=str(model_path(FACE_LANDMARKER)))
    options = vision.FaceLandmarkerOptions(base, running_mode=vision.RunningMode.VIDEO)
    with open_source(str(clip)) as source:
        frames = list(islice(source.frames(), FRAMES))
    tracker, solver, spent = FaceTracker(), FaceSolver(open_avatar()), np.zeros((len(frames), 3))

    def timed(index, column, function, *arguments):
        start_s = time.process_time()
        result = function(*arguments)
        spent[index, column] = 1000 * (time.process_time() - start_s)
        return result

    with vision.FaceLandmarker.create_from_options(options) as theirs:
        for start in range(0, len(frames), TURN):
            turn = list(enumerate(frames[start : start + TURN], start))
            for index, frame in turn:
                timed(index, 1, solver.solve, timed(index, 0, tracker.track, frame))
            for index, frame in turn:
                image = mediapipe.Image(mediapipe.ImageFormat.SRGB, np.ascontiguousarray(frame.image))
                timed(index, 2, theirs.detect_for_video, image, round(1000 * frame.time_s))
    return spent[TURN:].mean(0)


def main():
    if sys.platform == "linux" and Path("/proc/net/route").read_text().count("\n") > 1:
        sys.exit(__doc__)
    os.environ.setdefault("VISAVIS_MODELS", str(DATA / "models"))
    cv2.setNumThreads(1)
    rows = {path.stem: measure(path.with_suffix(".mp4")) for path in sorted((DATA / "faces").glob("*.npy"))}
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    print(f"{'CPU ms a frame':20}{'track':>8}{'encode+fit':>12}{'ours':>8}{'mediapipe':>11}{'ratio':>8}")
    for name, (track, solve, theirs) in rows.items():
        print(f"{name:20}{track:8.2f}{solve:12.2f}{track + solve:8.2f}{theirs:11.2f}{(track + solve) / theirs:8.2f}")
    print(f"{'target':20}{'':8}{'<= 1':>12}{'':19}{'<= 1':>8}")


if __name__ == "__main__":
    main()
