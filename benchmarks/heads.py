"""How well whole heads follow the person's outline on frames that they did not learn from, and sheets to look at.

Each clip is enrolled on its first 70% and driven by all of it, and twelve frames of the rest are scored.
The head is all that lies above the chin, hair included. The person is the segmentation network's own mask, without
the refinement that enrolment gives it.
"""

import argparse
import json
import os
import tempfile
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from visavis.capture.sources import open_source
from visavis.capture.tracking.face_tracker import FaceTracker, PersonMask
from visavis.models.face.decoder import FaceDecoder
from visavis.models.face.solver import FaceSolver
from visavis.render.avatars.avatar import AvatarRenderer
from visavis.render.gl.context import make_headless_current
from visavis.render.gl.objects import Target
from visavis.runtime import enroll, open_avatar
from visavis.scene.camera import Camera, view_direction
from visavis.training.enrolment.held_out import PreviewRenderer

DATA = Path(__file__).resolve().parents[2] / "shared/data"
TARGET = 0.92
SCORED_FRAMES = 12
CHIN, FOREHEAD = 152, 10
REACH = 1.3  # of the picture that is compared, to each side of the face's middle, in heights of the face


def overlap(image, landmarks, silhouette, segmenter):
    """Intersection over union, above the line through the chin that is square to the face."""
    chin, up = landmarks[CHIN, :2], landmarks[FOREHEAD, :2] - landmarks[CHIN, :2]
    corners = chin + up / 2 + np.array([[-REACH], [REACH]]) * np.linalg.norm(up)
    (left, top), (right, bottom) = corners.clip(0, image.shape[1::-1]).astype(int)
    rows, columns = np.mgrid[top:bottom, left:right]
    above = (np.dstack([columns, rows]) - chin) @ up > 0
    person, drawn = segmenter.of(image[top:bottom, left:right])[above] > 0.5, silhouette[rows, columns][above]
    return (person & drawn).sum() / (person | drawn).sum()


def overlaps(avatar, clip, first, count):
    """The overlap on some of the frames from `first` on."""
    make_headless_current()
    tracker, solver, segmenter = FaceTracker(), FaceSolver(avatar), PersonMask()
    decoder, renderer = FaceDecoder(avatar.look), AvatarRenderer(avatar.look)
    scored, scores = np.linspace(first, count - 1, SCORED_FRAMES).astype(int), []
    with open_source(str(clip)) as source:
        for index, frame in enumerate(source.frames()):
            observation = tracker.track(frame)
            presence = solver.solve(observation)
            if index in scored and observation.landmarks is not None:
                camera, target = Camera.of_source(*observation.size), Target(observation.size)
                target.begin()
                surface = decoder.decode(
                    presence.face, view_direction(presence.head, camera), None, presence.appearance
                )
                renderer.draw(surface, presence.head, camera)
                scores.append(overlap(frame.image, observation.landmarks, target.read()[..., 3] > 0, segmenter))
                target.release()
    renderer.release()
    return scores


def enrolled(source, options, seconds=None):
    path = options.keep / f"{source.stem}.avatar"
    if not path.exists():
        enroll(source, path, options.quality, seconds)
    avatar = open_avatar(path)
    with closing(PreviewRenderer(avatar)) as portrayer:
        cv2.imwrite(str(path.with_suffix(".sheet.png")), portrayer.sheet()[..., ::-1])
    return avatar


def run(options):
    means = []
    for name in json.loads((DATA / "faces/baselines.json").read_text()):
        if options.only in name:
            clip = DATA / "faces" / name
            with open_source(str(clip)) as source:
                times_s = [frame.time_s for frame in source.frames()]
            first = int(0.7 * len(times_s))
            avatar = enrolled(clip, options, (times_s[first - 1] + times_s[first]) / 2)
            scores = overlaps(avatar, clip, first, len(times_s))
            means.append(np.mean(scores))
            print(f"{clip.stem:20} {means[-1]:.3f}  (worst frame {min(scores):.3f})", flush=True)
    if means:
        print(f"{'mean':20} {np.mean(means):.3f}  (worst clip {min(means):.3f}; target {TARGET})")
    for photo in sorted((DATA / "portraits").glob("*.jpg")):
        if options.portraits and options.only in photo.name:
            enrolled(photo, options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quality", default="default")
    parser.add_argument("--keep", type=Path, help="a folder for the avatars and sheets; avatars in it are used again")
    parser.add_argument("--only", default="", help="a part of the names of the clips and portraits to take")
    parser.add_argument("--portraits", action="store_true", help="make the portraits' sheets too")
    options = parser.parse_args()
    os.environ.setdefault("VISAVIS_MODELS", str(DATA / "models"))
    with tempfile.TemporaryDirectory() as scratch:
        options.keep = options.keep or Path(scratch)
        options.keep.mkdir(parents=True, exist_ok=True)
        run(options)


if __name__ == "__main__":
    main()
