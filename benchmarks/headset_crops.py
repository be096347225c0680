"""Grey eye and mouth crops of real clips, in place of headset cameras, against the landmark path.

Each avatar is enrolled on the first 70% of its clip, as `likeness.py --keep FOLDER` leaves them, and the rest is scored
by score_face.py's PSNR. The crops are fixed to the skull, by the landmark path's head pose, and are not calibrated.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from headset import Likeness, Shot, row
from visavis.capture.headset.pictures import Crop
from visavis.capture.sources import open_source
from visavis.capture.tracking.face_tracker import FaceTracker
from visavis.models.face.solver import FaceSolver
from visavis.models.headset.fit import STEPS, HeadsetFit, shipped_prior
from visavis.models.headset.reader import CORNERS, PICTURE_PX, HeadsetReader
from visavis.scene.camera import Camera
from visavis.scene.storage.avatar_file import load_avatar
from visavis.training.headset.adapt import Adaptation

SPANS_M, RAISED_M = (0.052, 0.052, 0.1), (0.005, 0.005, -0.005)
SCORED = 24  # frames of each clip, evenly spread


def crops(avatar, image, head):
    camera, pictures = Camera.of_source(*image.shape[1::-1]), []
    for corners, span_m, raised_m, side_px in zip(CORNERS, SPANS_M, RAISED_M, PICTURE_PX, strict=True):
        centre = avatar.landmarks["rest"][corners].mean(0) + np.array([0, raised_m, 0.005])
        middle, above = camera.project(head.apply(centre + np.outer((0, 0.01), (0, 1, 0))))
        size = span_m * camera.focal_px / -head.apply(centre)[2] / min(image.shape[:2])
        degrees = np.degrees(np.arctan2(*(middle - above)))
        pictures.append(Crop(*middle / image.shape[1::-1], size, degrees).cut(image, side_px))
    return pictures


def watch(clip, avatar, scored):
    """Each frame's time and crops, and for the frames in `scored` the shot and the landmark path's presence."""
    marks, tracker, solver, pictures, shots = (
        np.load(clip.with_suffix(".npy")),
        FaceTracker(),
        FaceSolver(avatar),
        [],
        {},
    )
    with open_source(str(clip)) as source:
        for index, frame in enumerate(source.frames()):
            presence = solver.solve(tracker.track(frame))
            pictures.append((frame.time_s, crops(avatar, frame.image, presence.head)))
            if index in scored:
                shots[index] = Shot.of(frame.image, marks[index], presence.head), presence
    return pictures, shots


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds faces/")
    parser.add_argument("avatars", type=Path, help="the folder that holds each clip's avatar")
    parser.add_argument("--adapt", action="store_true", help="also adapt to each avatar, which takes a minute a clip")
    options, scores = parser.parse_args(), []
    row("PSNR, dB", "Webcam", "Latent only", "At rest", "Before fit", "Crops", *["Adapted"] * options.adapt)
    for name in json.loads((options.data / "faces/baselines.json").read_text()):
        clip = options.data / "faces" / name
        avatar, count = (
            load_avatar(next(options.avatars.glob(f"{clip.stem}.*avatar"))),
            len(np.load(clip.with_suffix(".npy"))),
        )
        pictures, shots = watch(clip, avatar, np.linspace(int(0.7 * count), count - 1, SCORED).round())
        reader, prior, likeness = HeadsetReader(), shipped_prior(avatar), Likeness(avatar)
        readings = [reader.read(*each) for each in pictures]
        runs = [{i: share * presence.face for i, (_, presence) in shots.items()} for share in (1, 0)]
        whole = np.mean([likeness.psnr(each.face, shot, each.appearance) for shot, each in shots.values()])
        adapted = [(Adaptation(avatar).adapted(prior), STEPS)] if options.adapt else []
        for each, steps in ((prior, 0), (prior, STEPS), *adapted):
            fit = HeadsetFit(avatar, each)
            runs.append({i: fit.fit(readings[i], steps) for i in range(max(min(shots) - 10, 0), count)})
        scores.append([whole, *(np.mean([likeness.psnr(run[i], shots[i][0]) for i in shots]) for run in runs)])
        row(clip.stem, *scores[-1])
    row("mean", *np.mean(scores, 0))


if __name__ == "__main__":
    main()
