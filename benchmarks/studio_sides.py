"""Hair, glasses and clothes from the front and from 35 degrees off, against the studio's truth.

Each styled subject is enrolled from their video, and driven from the front by the test take. A second camera sees both
them and the avatar, from each side in turn. It needs the packages that `likeness.py --people` needs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from likeness import SHARED, row
from studio_likeness import DATA, Sitting
from visavis.models.face.decoder import FaceDecoder
from visavis.render.avatars.avatar import AvatarRenderer
from visavis.render.gl.objects import Target
from visavis.scene.camera import view_direction
from visavis.scene.storage.avatar_file import load_avatar
from visavis.training.demo_assets import enrolment_film
from visavis.training.enrolment.enroll import enroll

SUBJECTS = ("lps", "Black_F_1", "Asian_F_1")  # short hair and glasses, curls, and long hair
SIDE_DEG = 35


def pairs(avatar, sitting):
    """For each scored frame, and for the front and the side: the true picture, its landmarks, and the avatar's RGBA."""
    decoder, renderer, head = FaceDecoder(avatar.look), AvatarRenderer(avatar.look), sitting.studio.head
    target = Target((sitting.camera.width, sitting.camera.height), samples=4)
    for index, side_deg, presence in sitting.drive(avatar):
        yaws_deg, views = (0, np.sign(side_deg) * SIDE_DEG), []
        marks = sitting.head(index).apply(head.at_landmarks(head.vertices(sitting.take.weights[index])))
        for yaw_deg, eye in zip(yaws_deg, sitting.placed(avatar, decoder, presence, index, yaws_deg)[1], strict=True):
            surface = decoder.decode(
                presence.face, view_direction(presence.head, eye), view_direction(presence.head), presence.appearance
            )
            target.begin()
            renderer.draw(surface, presence.head, eye)
            drawn = target.read().copy()
            drawn[..., :3] = np.minimum(drawn[..., :3] * (255 / np.maximum(drawn[..., 3:], 1)) + 0.5, 255)
            views.append((sitting.picture(index, yaw_deg=yaw_deg), sitting.camera_at(yaw_deg).project(marks), drawn))
        yield views
    renderer.release()
    target.release()


def write_lossless(path, pictures, blank):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("png", 30, options={"compression_level": "1"})
        context, layout = stream.codec_context, "rgba" if pictures[0].shape[2] == 4 else "rgb24"
        (context.height, context.width), context.pix_fmt = pictures[0].shape[:2], layout
        for picture in [0 * pictures[0]] * blank + list(pictures):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format=layout)))
        file.mux(stream.encode())


def scored(frames, stem, python):
    """The yardstick's figures. It scores a clip's last 30%, so `frames` are put there.

    Blank frames and a copy come first. The copy is only for its cut-out, which is not reported.
    """
    truths, marks, drawn = zip(*frames, strict=True)
    blank = round(len(frames) * (0.7 / 0.3 - 1))
    write_lossless(truth := stem.with_suffix(".mov"), truths * 2, blank)
    write_lossless(render := stem.with_suffix(".alpha.mov"), drawn, blank + len(frames))
    np.save(stem.with_suffix(".npy"), [np.nan * marks[0]] * blank + [*marks, *marks])
    scorer = [python, SHARED / "tools/score_person.py", truth, render, stem.with_suffix(".sheet.png")]
    return json.loads(subprocess.check_output(scorer, stderr=subprocess.DEVNULL))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", default=SUBJECTS)
    parser.add_argument("--quality", default="default")
    parser.add_argument("--every", type=int, default=2, help="enrol from one frame in so many")
    parser.add_argument("--keep", type=Path, help="a folder for the results; films and avatars in it are used again")
    parser.add_argument("--python", default=sys.executable)
    options, rows = parser.parse_args(), []
    os.environ.setdefault("VISAVIS_MODELS", str(DATA / "models"))
    row("subject", ["front", f"{SIDE_DEG} degrees", "ratio", "sharpness", "from the side"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        for subject in options.subjects:
            if not (path := folder / f"{subject}.avatar").exists():
                enroll(str(enrolment_film(DATA, subject, folder, options.every)), path, options.quality)
            sitting = Sitting(subject, styled=True)
            views = zip(("front", "side"), zip(*pairs(load_avatar(path), sitting), strict=True), strict=True)
            sitting.studio.release()
            front, side = (scored(frames, folder / f"{subject}_{name}", options.python) for name, frames in views)
            distances = front["distance"], side["distance"]
            rows.append([*distances, distances[1] / distances[0], front["sharpness"], side["sharpness"]])
            row(subject, rows[-1])
    row("mean", np.mean(rows, axis=0), "(the aim is a ratio of 1.5 or less)")


if __name__ == "__main__":
    main()
