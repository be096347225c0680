"""True shape and side views of studio subjects that are enrolled from one camera. See docs/benchmarks.md."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from likeness import SHARED, row
from visavis.capture.tracking.face_tracker import FaceTracker
from visavis.models.face.decoder import FaceDecoder
from visavis.models.face.solver import FaceSolver
from visavis.render.avatars.avatar import BACKGROUND, AvatarRenderer
from visavis.render.gl.objects import Target
from visavis.scene.camera import Camera, view_direction
from visavis.scene.face.landmarks import OVAL
from visavis.scene.observation import Frame
from visavis.scene.pose import RigidPose, fit_similarity, from_vectors
from visavis.scene.storage.avatar_file import load_avatar
from visavis.training import demo_assets
from visavis.training.common.meshes import nearest_places
from visavis.training.common.rig_formats import LAYOUTS
from visavis.training.common.template import load_template
from visavis.training.enrolment import build
from visavis.training.enrolment.enroll import enroll
from visavis.training.enrolment.multiview import enroll as rigs
from visavis.training.studio import CAMERAS, FPS, LIGHTS, TAKES, Studio, film
from visavis.training.studio.rig_capture import write_capture
from visavis.training.studio.takes import head_pose

DATA = SHARED / "data"
SETUPS = {
    "lps": ("webcam", "daylight"),
    "Black_F_1": ("webcam", "daylight"),
    "Asian_F_1": ("laptop", "lamp"),
    "MENA_M_1": ("portrait", "office"),
    "Black_M_1": ("laptop", "office"),
    "Hispanic_F_1": ("portrait", "lamp"),
}
ANOTHER = {"webcam": "laptop", "laptop": "portrait", "portrait": "webcam"}
ANOTHER |= {"daylight": "lamp", "lamp": "office", "office": "daylight"}
COLUMNS = ("shape mm", "frontal dB", "45 deg dB", "source dB", "turned dB", "moved mm", "no pixels mm")
SAMPLES, ICP_STEPS = 1500, 4
DRIVEN_EVERY, SCORED_EVERY, HELD_FRAMES, RIG_EVERY = 25, 50, 4, 22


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


class FaceRegion:
    """The skin inside the tracker's outline of the face: forehead to chin, and cheek to cheek."""

    def __init__(self, head) -> None:
        self.landmarks = head.at_landmarks
        faces, outline = head.faces[head.part("face")], self.landmarks(head.rest)[OVAL].astype(np.float32)
        a, b, c = head.rest[faces.T]
        middles, flat = (a + b + c) / 3, np.ascontiguousarray(outline[:, :2])
        inside = np.array([cv2.pointPolygonTest(flat, point, False) > 0 for point in middles[:, :2].tolist()])
        inside &= middles[:, 2] > outline[:, 2].min()
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)[inside].astype(np.float64)
        self._faces = faces[inside]
        self._samples = np.random.default_rng(0).choice(self._faces, SAMPLES, p=areas / areas.sum())

    def mask(self, truth: np.ndarray, camera: Camera) -> np.ndarray:
        """The pixels, (height, width) bool, of the region of the mesh `truth`, with the eyes and mouth inside it."""
        mask = np.zeros((camera.height, camera.width), np.uint8)
        for triangle in (16 * camera.project(truth[self._faces]) - 8).round().astype(np.int32):
            cv2.fillConvexPoly(mask, triangle, 1, shift=4)
        outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        return cv2.drawContours(mask, outlines, -1, 1, cv2.FILLED) > 0

    def aligned(
        self, vertices: np.ndarray, faces: np.ndarray, landmarks: np.ndarray, truth: np.ndarray
    ) -> tuple[RigidPose, float, np.ndarray]:
        """The pose and scale that bring a mesh nearest `truth`, starting from its `landmarks`; and the distances left.

        Those are in metres, from points spread evenly over the true region to the nearest point of the mesh.
        """
        points = truth[self._samples].mean(1)
        pose, scale = fit_similarity(landmarks.astype(np.float64), self.landmarks(truth), np.ones(len(landmarks)))
        for _ in range(ICP_STEPS):
            moved = pose.apply(scale * vertices)
            places = nearest_places(moved, faces, points)
            near, (a, b, c) = places.read(moved), moved[places.corners.T]
            normals = np.cross(b - a, c - a)
            normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20
            rows = np.c_[np.cross(near, normals), normals, (near * normals).sum(1)]
            step = np.linalg.lstsq(rows, ((points - near) * normals).sum(1))[0]
            grown = RigidPose(pose.rotation, (1 + step[6]) * pose.position)
            pose, scale = RigidPose(from_vectors(step[:3]), step[3:6]) @ grown, (1 + step[6]) * scale
        moved = pose.apply(scale * vertices)
        return pose, scale, np.linalg.norm(nearest_places(moved, faces, points).read(moved) - points, axis=1)


class Sitting:
    """One subject's test take, in pictures that are drawn once and serve every avatar."""

    def __init__(self, subject, styled=False):
        (camera, light), self.studio = SETUPS[subject], Studio(DATA / "studio", subject, styled)
        self.camera, self.light = (
            (demo_assets.CAMERA, demo_assets.LIGHT) if styled else (CAMERAS[camera], LIGHTS[light])
        )
        self._observations = {}
        self._elsewhere = CAMERAS[ANOTHER[camera]], LIGHTS[ANOTHER[light]]
        self.region = FaceRegion(self.studio.head)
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

    def picture(self, index, turn_deg=0, yaw_deg=0, elsewhere=False):
        if (key := (index, turn_deg, yaw_deg, elsewhere)) not in self._pictures:
            camera, light = self._elsewhere if elsewhere else (self.camera_at(yaw_deg), self.light)
            self._pictures[key] = self.studio.render(
                self.take.weights[index], self.head(index, turn_deg), camera, light
            )
        return self._pictures[key]

    def drive(self, avatar, turned=False, elsewhere=False):
        """Each scored frame's index, side and presence. Frames are far apart, so each is held until it has settled."""
        solver, clock = FaceSolver(avatar), count()
        for index in range(0, len(self.take.heads), DRIVEN_EVERY):
            scored, side_deg = index % SCORED_EVERY == DRIVEN_EVERY, 45 * (-1) ** (index // SCORED_EVERY)
            if (key := (index, side_deg * (turned and scored), 0, elsewhere)) not in self._observations:
                tracker, frame = FaceTracker(smooth=False, every_frame=True), Frame(0, self.picture(*key))
                tracker.track(frame)  # finds the face, as the frame before would have
                self._observations[key] = tracker.track(frame)
            for _ in range(HELD_FRAMES if index else FPS):
                presence = solver.solve(replace(self._observations[key], time_s=next(clock) / FPS))
            if scored:
                yield index, side_deg, presence

    def placed(self, avatar, decoder, presence, index, yaws_deg):
        """The face's distances from the truth, and cameras that see the avatar as those at `yaws_deg` see the truth."""
        vertices = decoder.decode(presence.face, view_direction(presence.head)).vertices
        marks, truth = landmarks_of(avatar, presence), self.studio.head.vertices(self.take.weights[index])
        pose, scale, distances_m = self.region.aligned(vertices, avatar.look.faces, marks, truth)
        eyes = (self.camera_at(yaw_deg).within(self.head(index) @ pose) for yaw_deg in yaws_deg)
        return distances_m, [
            replace(eye, pose=presence.head @ RigidPose(eye.pose.rotation, eye.pose.position / scale)) for eye in eyes
        ]

    def psnr(self, drawn, index, turn_deg=0, yaw_deg=0, align=False):
        vertices = self.head(index, turn_deg).apply(self.studio.head.vertices(self.take.weights[index]))
        face, truth = self.region.mask(vertices, self.camera_at(yaw_deg)), self.picture(index, turn_deg, yaw_deg)
        return cv2.PSNR((laid_over(drawn, truth, face) if align else drawn)[face], truth[face])


def landmarks_of(avatar, presence):
    return avatar.landmarks["rest"] + np.tensordot(presence.face, avatar.landmarks["basis"][: len(presence.face)], 1)


def moved_mm(avatar, sitting):
    """How far the driven face is from itself, when the same take is filmed in another light by another camera."""
    here, there = (
        np.array([landmarks_of(avatar, presence) for *_, presence in sitting.drive(avatar, elsewhere=elsewhere)])
        for elsewhere in (False, True)
    )
    return 1000 * np.linalg.norm(here - there, axis=-1).mean()


def score(avatar, sitting):
    """The means of COLUMNS over the scored frames."""
    source, rows = Camera.of_source(sitting.camera.width, sitting.camera.height), []
    decoder, renderer = FaceDecoder(avatar.look), AvatarRenderer(avatar.look)
    target = Target((source.width, source.height), samples=4)

    def drawn(presence, eye):
        surface = decoder.decode(
            presence.face, view_direction(presence.head, eye), view_direction(presence.head), presence.appearance
        )
        target.begin(BACKGROUND)
        renderer.draw(surface, presence.head, eye)
        return np.ascontiguousarray(target.read()[..., :3])

    for (index, side_deg, presence), (*_, turned) in zip(
        sitting.drive(avatar), sitting.drive(avatar, True), strict=True
    ):
        distances_m, eyes = sitting.placed(avatar, decoder, presence, index, (0, side_deg))
        rows.append([1000 * distances_m.mean()])
        for yaw_deg, eye in zip((0, side_deg), eyes, strict=True):
            rows[-1].append(sitting.psnr(drawn(presence, eye), index, yaw_deg=yaw_deg, align=True))
        rows[-1] += [sitting.psnr(drawn(presence, source), index), sitting.psnr(drawn(turned, source), index, side_deg)]
    renderer.release()
    target.release()
    return [*np.mean(rows, axis=0), moved_mm(avatar, sitting), moved_mm(replace(avatar, probes={}), sitting)]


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
    print(f"shape: {views[0]:.2f} mm from the truth (2 or less)")
    print(f"45 degrees off axis: {views[1] - views[2]:.2f} dB under the frontal score (3 or less)")
    print(f"turned 45 degrees: {views[3] - views[4]:.2f} dB under the source's own view")


if __name__ == "__main__":
    main()
