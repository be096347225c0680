"""What smoothing does to the landmarks of real clips: python benchmarks/tracking.py [FOLDER OF CLIPS]

Lengths are in thousandths of the face's height. Lag is against the unsmoothed landmarks.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from scipy.signal import find_peaks
from visavis.capture.sources import open_source
from visavis.capture.tracking.face_tracker import FaceTracker, LandmarkSmoother
from visavis.scene.observation import Frame

FOREHEAD, CHIN, NOSE_BRIDGE = 10, 152, 6
LIDS, LIPS = [(159, 145), (386, 374)], [(13, 14)]
SENSOR_NOISE = 3  # grey levels
STILL_FRAMES = 30


def track(frames: list[Frame]) -> tuple[np.ndarray, np.ndarray]:
    """The raw and the smoothed landmarks, each (frames, 478, 2)."""
    tracker, smoother = FaceTracker(smooth=False, every_frame=True), LandmarkSmoother()
    raw = [tracker.track(frame).landmarks for frame in frames]
    smooth = [smoother.update(frame.time_s, face) for frame, face in zip(frames, raw, strict=True)]
    both = np.array([raw, smooth])[..., :2]
    both *= 1000 / np.median(opening(both[0], [(FOREHEAD, CHIN)]))
    return both[0], both[1]


def opening(faces: np.ndarray, pairs: list[tuple[int, int]]) -> np.ndarray:
    return np.mean([np.linalg.norm(faces[:, upper] - faces[:, lower], axis=1) for upper, lower in pairs], axis=0)


def steps(faces: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.diff(faces, axis=0), axis=2).mean(axis=1)


def blinks_in(lids: np.ndarray) -> np.ndarray:
    """The frames in which the opening of the `lids` is least, and under half of its usual size."""
    usual = np.median(lids)
    return find_peaks(-lids, height=-usual / 2, prominence=usual / 3)[0]


def lag_ms(raw: np.ndarray, smooth: np.ndarray, fps: float, when: np.ndarray, centred: bool = False) -> float:
    """The delay that best explains `smooth` as a late `raw`, over the steps `when`.

    Noise that only `raw` has reads as a delay too, unless its speed is `centred` on each frame.
    """
    speed = (np.gradient(raw, axis=0)[1:] if centred else np.diff(raw, axis=0))[when] * fps
    behind = (raw - smooth)[1:][when]
    return 1000 * float((speed * behind).sum() / (speed**2).sum())


def measure(path: Path) -> dict[str, float]:
    with open_source(str(path)) as source:
        frames, fps = [frame for frame in source.frames() if frame], source.fps
    noise = np.random.default_rng(0).normal
    held = [frames[0].image + noise(0, SENSOR_NOISE, frames[0].image.shape) for _ in range(STILL_FRAMES)]
    still = track([Frame(index / fps, image.clip(0, 255).astype(np.uint8)) for index, image in enumerate(held)])
    raw, smooth = track(frames)
    speed = steps(raw)
    quiet, moving = speed < np.percentile(speed, 25), speed > np.percentile(speed, 75)
    eyes, smooth_eyes = opening(raw, LIDS), opening(smooth, LIDS)
    usual, blinks = np.median(eyes), blinks_in(eyes)
    lids_moving = np.abs(np.diff(eyes)) > usual / 10
    return {
        "still raw": steps(still[0]).mean(),
        "still": steps(still[1]).mean(),
        "quiet raw": speed[quiet].mean(),
        "quiet": steps(smooth)[quiet].mean(),
        "motion err": np.linalg.norm(smooth - raw, axis=2)[1:][moving].mean(),
        "head ms": lag_ms(raw[:, NOSE_BRIDGE], smooth[:, NOSE_BRIDGE], fps, moving),
        "mouth ms": lag_ms(opening(raw, LIPS), opening(smooth, LIPS), fps, np.ones_like(moving)),
        "blinks": len(blinks),
        "blink ms": lag_ms(eyes, smooth_eyes, fps, lids_moving) if len(blinks) else np.nan,
        "depth %": 100 * np.mean((usual - smooth_eyes[blinks]) / (usual - eyes[blinks])) if len(blinks) else np.nan,
    }


def show(rows: dict[str, dict[str, float]], summed: tuple[str, ...] = ()) -> None:
    """Print each clip's figures, then their means, or for the `summed` columns their totals."""
    columns = list(next(iter(rows.values())))
    whole = {key: (np.sum if key in summed else np.nanmean)([row[key] for row in rows.values()]) for key in columns}
    print(f"{'':18}" + "".join(f"{column:>11}" for column in columns))
    for name, row in (rows | {"all": whole}).items():
        print(f"{name:18}" + "".join(f"{value:11.2f}" for value in row.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parents[2] / "shared/data/faces")
    folder = parser.parse_args().folder
    clips = sorted(path.with_suffix(".mp4") for path in folder.glob("*.npy"))  # these show one face throughout
    if not clips:
        parser.error(f"{folder}: no clips with landmarks beside them")
    cv2.setNumThreads(1)
    show({clip.stem: measure(clip) for clip in clips})


if __name__ == "__main__":
    main()
