"""What the default face tracker loses against `--tracker exact`: python benchmarks/face_recall.py [CLIP ...]

Both are measured as the fit gets them: smoothed, and corrected by the eye reader. Lengths are in thousandths of the
face's height. A blink is kept if, within a frame, the lids close at least three quarters as far.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from tracking import CHIN, FOREHEAD, LIDS, LIPS, NOSE_BRIDGE, blinks_in, lag_ms, opening, show, steps
from visavis.capture.sources import open_source
from visavis.capture.tracking.face_tracker import FaceTracker
from visavis.capture.tracking.landmark_cache import LandmarkCache
from visavis.models.face.eye_reader import EyeReader
from visavis.scene.face.landmarks import LIP_RIM

DATA = Path(__file__).resolve().parents[2] / "shared/data"
KEPT_DEPTH = 0.75
COUNTS = ("blinks", "kept")


def measure(frames, fps):
    """The figures for `frames`, which show one face throughout."""
    modes, both = [(FaceTracker(every_frame=every), EyeReader()) for every in (True, False)], []
    learn, runs = LandmarkCache.learn, []
    with patch.object(LandmarkCache, "learn", lambda *given: runs.append(learn(*given))):
        for frame in frames:
            both.append([eyes.landmarks(tracker.track(frame))[:, :2] for tracker, eyes in modes])
    exact, found = np.swapaxes(both, 0, 1) * (1000 / np.median(opening(np.array(both)[:, 0], [(FOREHEAD, CHIN)])))
    misses, always = np.linalg.norm(found - exact, axis=2), np.ones(len(exact) - 1, bool)
    lids, found_lids = opening(exact, LIDS), opening(found, LIDS)
    usual, blinks = np.median(lids), blinks_in(lids)
    depths = [(usual - found_lids[max(at - 1, 0) : at + 2].min()) / (usual - lids[at]) for at in blinks]
    return {
        "network %": 100 * len(runs) / len(exact),
        "error": misses.mean(),
        "lips": misses[:, LIP_RIM].mean(),
        "exact step": steps(exact).mean(),
        "step": steps(found).mean(),
        "head ms": lag_ms(exact[:, NOSE_BRIDGE], found[:, NOSE_BRIDGE], fps, always, centred=True),
        "mouth ms": lag_ms(opening(exact, LIPS), opening(found, LIPS), fps, always, centred=True),
        "blinks": len(blinks),
        "kept": sum(depth >= KEPT_DEPTH for depth in depths),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="*", type=Path, help="by default, the 11 clips of one face")
    clips = parser.parse_args().clips or sorted(path.with_suffix(".mp4") for path in DATA.glob("faces/*.npy"))
    cv2.setNumThreads(1)
    rows = {}
    for clip in clips:
        with open_source(str(clip)) as source:
            rows[clip.stem] = measure(source.frames(), source.fps)
    show(rows, summed=COUNTS)


if __name__ == "__main__":
    main()
