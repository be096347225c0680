"""True shape and side views of studio subjects that are enrolled from one camera. docs/studio.md has the method."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from likeness import SHARED, row
from visavis.capture.face_tracker import FaceTracker
from visavis.models.face.decoder import FaceDecoder
from visavis.models.face.fit import view_from_origin
from visavis.models.face.solver import FaceSolver
from visavis.render.avatar import BACKGROUND, AvatarRenderer
from visavis.render.gl import Target
from visavis.scene.avatar_file import load_avatar
from visavis.scene.bust import view_direction
from visavis.scene.camera import Camera
from visavis.scene.observation import Frame
from visavis.scene.pose import RigidPose
from visavis.training import build
from visavis.training.enroll import enroll
from visavis.training.rigs import enrolment as rigs
from visavis.training.rigs.layouts import LAYOUTS
from visavis.training.studio import CAMERAS, FPS, LIGHTS, TAKES, Studio, film
from visavis.training.studio.region import FaceRegion
from visavis.training.studio.rig_capture import write_capture
from visavis.training.studio.takes import head_pose
from visavis.training.template.value import load_template

DATA = SHARED / "data"
SETUPS = {
    "lps": ("webcam", "daylight"),
    "Black_F_1": ("webcam", "daylight"),
    "Asian_F_1": ("laptop", "lamp"),
    "MENA_M_1": ("portrait", "office"),
    "Black_M_1": ("laptop", "office"),
    "Hispanic_F_1": ("portrait", "lamp"),
}
COLUMNS = ("shape mm", "source dB", "frontal dB", "45 deg dB", "turned dB")
DRIVEN_EVERY, SCORED_EVERY, RIG_EVERY = 25, 50, 22


def learn_without_views(name, template, space, *rest, learn=build.learn_avatar, **options):
    """Every view is held to the usual one, in training and in drawing."""
    space = replace(space, view_shapes=0 * space.view_shapes, view_range=space.view_range[[1, 1, 1]])
    return learn(name, template, space, *rest, **options)


def laid_over(drawn, truth, face):
    """`drawn`, moved by the one shift, turn and zoom that best follows its optical flow to `truth`."""
    greys = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (truth, np.where(face[..., None], drawn, truth)))
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*greys, None)
    pixels = np.argwhere(face)[:, ::-1].astype(np.float32)
    found, wanted = (np.ascontiguousarray(places[::20]) for places in (pixels + flow[face], pixels))
    similarity = cv2.estimateAffinePartial2D(found, wanted, method=cv2.LMEDS)[0]
    return cv2.warpAffine(drawn, similarity, drawn.shape[1::-1], flags=cv2.INTER_LANCZOS4)


class Sitting:
    """One subject's test take, in pictures that are drawn once and serve every avatar."""

    def __init__(self, subject):
        self.studio, self.camera, self.light = Studio(DATA / "studio", subject), *setup_of(subject)
        self.region = FaceRegion(self.studio.head, DATA / "studio")
        self.take, self._pictures = TAKES["test"](DATA / "performances/livelinkface_rom"), {}

    def head(self, index, turn_deg=0):
        return head_pose(turn_deg) @ self.take.heads[index]

    def camera_at(self, yaw_deg):
        return replace(self.camera, pose=head_pose(yaw_deg) @ self.camera.pose)

    def stock_mm(self):
        """How near the template already is, before it is fitted to anyone."""
        stock = load_template()
        marks = stock.at_landmarks(stock.vertices)
        return 1000 * self.region.aligned(stock.vertices, stock.faces, marks, self.studio.head.rest)[2].mean()

    def picture(self, index, turn_deg=0, yaw_deg=0):
        if (key := (index, turn_deg, yaw_deg)) not in self._pictures:
            weights, head = self.take.weights[index], self.head(index, turn_deg)
            self._pictures[key] = self.studio.render(weights, head, self.camera_at(yaw_deg), self.light)
        return self._pictures[key]

    def psnr(self, drawn, index, turn_deg=0, yaw_deg=0, align=False):
        vertices = self.head(index, turn_deg).apply(self.studio.vertices(self.take.weights[index]))
        face, truth = self.region.mask(vertices, self.camera_at(yaw_deg)), self.picture(index, turn_deg, yaw_deg)
        return cv2.PSNR((laid_over(drawn, truth, face) if align else drawn)[face], truth[face])


def setup_of(subject):
    return CAMERAS[SETUPS[subject][0]], LIGHTS[SETUPS[subject][1]]


def score(avatar, sitting):
    """The means of COLUMNS over the scored frames."""
    camera, source = sitting.camera, Camera.of_source(sitting.camera.width, sitting.camera.height)
    decoder, renderer = FaceDecoder(avatar.look), AvatarRenderer(avatar.look)
    solver, target, rows = FaceSolver(avatar), Target((camera.width, camera.height), samples=4), []

    def seen(index, turn_deg=0):
        tracker, frame = (
            FaceTracker(smooth=False, every_frame=True),
            Frame(index / FPS, sitting.picture(index, turn_deg)),
        )
        tracker.track(frame)  # finds the face, as the frame before would have
        return tracker.track(frame)

    def drawn(presence, eye):
        surface = decoder.decode(presence.face, view_direction(presence.head, eye), view_from_origin(presence.head))
        target.begin(BACKGROUND)
        renderer.draw(surface, presence.head, eye)
        return target.read()[..., :3]

    first = seen(0)
    for index in range(-FPS, 0):  # calibration settles in the first second, which the thinned take would skip
        solver.solve(replace(first, time_s=index / FPS))
    for index in range(0, len(sitting.take.heads), DRIVEN_EVERY):
        presence = solver.solve(seen(index))
        if index % SCORED_EVERY != DRIVEN_EVERY:
            continue
        side_deg = 45 * (-1) ** len(rows)
        vertices = decoder.decode(presence.face, view_from_origin(presence.head)).vertices
        truth = sitting.studio.vertices(sitting.take.weights[index])
        marks = avatar.landmarks["rest"] + np.tensordot(
            presence.face, avatar.landmarks["basis"][: len(presence.face)], 1
        )
        pose, scale, distances_m = sitting.region.aligned(vertices, avatar.look.faces, marks, truth)
        aligned = []
        for yaw_deg in (0, side_deg):
            eye = sitting.camera_at(yaw_deg).within(sitting.head(index) @ pose)
            eye = replace(eye, pose=presence.head @ RigidPose(eye.pose.rotation, eye.pose.position / scale))
            aligned.append(sitting.psnr(drawn(presence, eye), index, yaw_deg=yaw_deg, align=True))
        turned = sitting.psnr(drawn(solver.solve(seen(index, side_deg)), source), index, side_deg)
        rows.append([1000 * distances_m.mean(), sitting.psnr(drawn(presence, source), index), *aligned, turned])
    renderer.release()
    target.release()
    return np.mean(rows, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", default=SETUPS, help=f"any of {', '.join(SETUPS)}; all by default")
    parser.add_argument("--quality", default="default")
    parser.add_argument("--every", type=int, help="enrol from one frame in so many, for a quick look")
    parser.add_argument("--rig", choices=LAYOUTS, help="enrol from a capture in this layout, not from one camera")
    parser.add_argument("--keep", type=Path, help="a folder for the films and avatars; films in it are used again")
    options = parser.parse_args()
    os.environ.setdefault("VISAVIS_MODELS", str(DATA / "models"))
    take, results = TAKES["enrolment"](DATA / "performances/livelinkface_rom"), {"views": [], "none": []}
    take = take.thinned(options.every or (RIG_EVERY if options.rig else 1))
    row("subject", COLUMNS)
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        for subject in options.subjects:
            sitting, source = Sitting(subject), folder / f"{subject}_{len(take.heads)}.{options.rig or 'mp4'}"
            if options.rig and not source.exists():
                write_capture(sitting.studio, take, sitting.light, LAYOUTS[options.rig], source)
            if not source.exists():
                film(sitting.studio, take, sitting.camera, sitting.light, source)
            for kind, learn in (("views", build.learn_avatar), ("none", learn_without_views)):
                with patch.object(rigs if options.rig else build, "learn_avatar", learn):
                    enroll(
                        source if options.rig else str(source),
                        path := folder / f"{subject}_{kind}.avatar",
                        options.quality,
                    )
                results[kind].append(score(load_avatar(path), sitting))
                row(f"{subject} {kind}", results[kind][-1])
            row(f"{subject} stock", [sitting.stock_mm()])
            sitting.studio.release()
    views, none = (np.mean(rows, axis=0) for rows in results.values())
    for name, values in {"mean": views, "mean, none": none, "views less none": views - none}.items():
        row(name, values)
    print(f"shape: {views[0]:.2f} mm (2 or less); 45 degrees off axis: {views[2] - views[3]:.2f} dB down (3 or less)")


if __name__ == "__main__":
    main()
