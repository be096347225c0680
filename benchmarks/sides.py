"""Likeness from the side: enrols each portrait, and scores the avatar against the real side views that were left out.

The measure is the `distance` of shared/tools/score_person.py, so this needs the packages transformers and pymatting.
The tracker finds few profiles, so each avatar is turned, scaled and moved until its face best matches the photo's.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from likeness import SHARED, VISAVIS, row
from visavis.models.face.decoder import FaceDecoder
from visavis.render.avatars.avatar import AvatarRenderer
from visavis.render.gl.context import make_headless_current
from visavis.render.gl.objects import Target
from visavis.runtime import open_avatar
from visavis.scene.camera import Camera, view_direction
from visavis.scene.pose import RigidPose
from visavis.training.enrolment.frames.photos import PhotoReader

sys.path.append(str(SHARED / "tools"))
import score_person as scorer

RELEASED, TUNED_ON = "e0a3bba", ("006", "024", "030", "037", "038")
YAWS = {"left_3quarter": 40, "right_3quarter": -40, "left_profile": 82, "right_profile": -82}
ENROLLED_WITH = {"front": [], "three views": ["left_3quarter", "right_3quarter"]}
SIDE, PATCHES, HEAD, ROOM = scorer.SIDE, scorer.PATCHES, RigidPose.identity(), 40
_ROUND = (ROOM, ROOM), (ROOM, ROOM), (0, 0)


def photo(person, view=None):
    return SHARED / "data" / ("turns" if view else "portraits") / f"london_{person}_{view or 'neutral'}.jpg"


def truths(person):
    """Each side view, matted, in the square that the yardstick would cut from the front; and what of that is known."""
    segmenter, sample = scorer.Interpreter(str(scorer.SEGMENTER)), PhotoReader().read(photo(person))
    segmenter.allocate_tensors()
    to_square, found = scorer.square(sample.landmarks[:, :2].astype(float)), {}
    for view in YAWS:
        image = cv2.imread(photo(person, view))[..., ::-1].astype(np.float32) / 255
        scaled = to_square * [[sample.observation.size[0] / len(image)] * 2 + [1]]
        found[view] = scorer.matted(segmenter, scorer.cut(image, scaled)), scorer.inside(image, scaled)
    return found


class Sitter:
    """An avatar that can be drawn as a photo shows the person."""

    def __init__(self, path):
        make_headless_current()
        avatar = open_avatar(path)
        self.marks, self.decoder = avatar.landmarks["rest"], FaceDecoder(avatar.look)
        self.renderer, self.target = AvatarRenderer(avatar.look), Target((SIDE + 2 * ROOM,) * 2, samples=4)

    def drawn(self, yaw_deg, pitch_deg, zoom):
        """A premultiplied picture with `ROOM` round the scored square, and the face's outline in it."""
        span_m = scorer.FACES_ACROSS * np.ptp(self.marks[:, 1]) * self.target.size[0] / SIDE / zoom
        aim = RigidPose(np.eye(3), np.array([0, -0.03, -0.06]))
        camera = Camera.orbiting(self.target.size, aim, yaw_deg, pitch_deg, 1.5, span_m)
        self.target.begin()
        self.renderer.draw(self.decoder.decode(np.zeros(32), view_direction(HEAD, camera)), HEAD, camera)
        outline = cv2.convexHull(camera.project(self.marks).astype(np.int32))
        return self.target.read() / np.float32(255), cv2.fillConvexPoly(np.zeros(self.target.size, "f4"), outline, 1)

    def like(self, truth, yaw_deg):
        """The picture and face outline whose face is most like the `truth`'s."""
        tried = []
        for turn, pitch_deg, zoom in itertools.product((-6, 0, 6), (-6, 0), (0.86, 0.92, 0.98)):
            picture, face = self.drawn(yaw_deg + turn, pitch_deg, zoom)
            left, top, width, height = cv2.boundingRect(near := cv2.dilate(face, np.ones((15, 15))).astype("u1"))
            box, pictures = np.s_[top : top + height, left : left + width], (np.pad(truth, _ROUND), picture)
            whole, part = (scorer.on_grey(each).mean(2) + 0.6 * each[..., 3] for each in pictures)
            fits = np.nan_to_num(cv2.matchTemplate(whole, part[box], cv2.TM_CCOEFF_NORMED, mask=near[box]), posinf=0)
            _, best, _, (x, y) = cv2.minMaxLoc(fits)
            tried.append((best, np.array([[1.0, 0, x - ROOM - left], [0, 1, y - ROOM - top]]), picture, face))
        _, move, picture, face = max(tried, key=lambda each: each[0])
        return (cv2.warpAffine(each, move, (SIDE, SIDE)) for each in (picture, face))

    def close(self):
        self.renderer.release()


def distance(network, truth, known, render, face):
    """As the yardstick has it for one frame; and the picture that was scored."""
    blend = cv2.GaussianBlur(face, (0, 0), 1.5)[..., None]
    truth, render = (known[..., None] * (truth * blend + each * (1 - blend)) for each in (truth, render))
    covered = np.maximum(truth[..., 3], render[..., 3]) * (1 - face)
    weights, shown = cv2.resize(covered, (PATCHES, PATCHES), interpolation=cv2.INTER_AREA), scorer.on_grey(render)
    return np.average(scorer.distances(network, [scorer.on_grey(truth), shown])[0], weights=weights), shown


def enrolled(photos, avatar, code=None):
    """`code` is a folder that holds another version of the package."""
    if not avatar.exists():
        environment = os.environ | ({"PYTHONPATH": str(code)} if code else {})
        subprocess.run(
            [*VISAVIS, "enroll", *photos, "-o", avatar], check=not code, capture_output=True, env=environment
        )
    return avatar


def measure(people, folder):
    (code := folder / "released/visavis").mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", RELEASED], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "x"], input=archive, cwd=code, check=True)
    network, rows = scorer.AutoModel.from_pretrained("facebook/dinov2-small"), {}
    row("person", [name for kind in ENROLLED_WITH for name in (kind, "released")])
    for person in people:
        real, rows[person], sheet = truths(person), [], []
        for (kind, used), version in itertools.product(ENROLLED_WITH.items(), (None, code.parent)):
            name = f"{person} {kind}{' released' * bool(version)}.avatar"
            avatar = enrolled([photo(person, view) for view in (None, *used)], folder / name, version)
            if version and not avatar.exists():  # it fails on some sets of photos, and then has the front one alone
                avatar = folder / f"{person} front released.avatar"
            with closing(Sitter(avatar)) as sitter:
                scored = [distance(network, *real[v], *sitter.like(real[v][0], YAWS[v])) for v in YAWS if v not in used]
            rows[person].append(np.mean([value for value, _ in scored]))
            sheet.append([np.zeros((SIDE, SIDE, 3))] * len(used) + [shown for _, shown in scored])
        pictures = np.vstack([np.hstack(each) for each in ([scorer.on_grey(t) for t, _ in real.values()], *sheet)])
        cv2.imwrite(folder / f"{person}.png", (255 * pictures[..., ::-1]).clip(0, 255).astype(np.uint8))
        row(person, rows[person])
    for title, tuned in (("mean, tuned on", True), ("mean, the others", False)):
        if some := [values for person, values in rows.items() if (person in TUNED_ON) == tuned]:
            means = np.mean(some, axis=0)
            row(title, means, "closer by {:.0%} and {:.0%}; the aim is a third".format(*1 - means[::2] / means[1::2]))


def main():
    everyone = sorted(path.name.split("_")[1] for path in SHARED.glob("data/portraits/*_neutral.jpg"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", nargs="*", default=everyone, help="such as 006")
    parser.add_argument("--keep", type=Path, help="a folder for the avatars and pictures; avatars in it are used again")
    options = parser.parse_args()
    os.environ.setdefault("VISAVIS_MODELS", str(SHARED / "data/models"))
    with tempfile.TemporaryDirectory() as scratch:
        measure(options.people, options.keep or Path(scratch))


if __name__ == "__main__":
    main()
