"""How closely an avatar follows the people in real clips: python benchmarks/body_tracking.py [--speed] [CLIP ...]

The reference is model-labelled: the pose network, and the palm detector with the hand network, run afresh on every
frame with no smoothing. The avatar is the default one, as a peer gets it. Millimetres are at the depth of its head.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from loop import DATA, report
from tracking import SENSOR_NOISE
from visavis.capture.sources import open_source
from visavis.capture.tracking.body_tracker import PersonTracker, PoseTracker
from visavis.capture.tracking.face_tracker import FaceTracker
from visavis.capture.tracking.hand_tracker import HandReader
from visavis.capture.tracking.region import Region
from visavis.models.motion.hand_lifting import HandFit
from visavis.runtime import open_avatar
from visavis.runtime.inputs.webcam import WebcamSolver
from visavis.scene.avatar import Avatar
from visavis.scene.body.joints import ELBOWS, LANDMARK_OF, SHOULDERS, WRISTS
from visavis.scene.camera import Camera
from visavis.scene.observation import Frame, Observation
from visavis.scene.presence import pack, unpack

JOINTS, TIPS = [*SHOULDERS, *ELBOWS, *WRISTS], [4, 8, 12, 16, 20]
PARTS = {"shoulders": slice(0, 2), "elbows": slice(2, 4), "wrists": slice(4, 6), "fingertips": slice(6, 16)}
POSE_ROWS = [LANDMARK_OF[joint] for joint in JOINTS]
SURE = 0.9
SETTLED = 15  # frames


def read(clip: Path) -> list[Frame]:
    with open_source(str(clip)) as source:
        return list(source.frames())


def observe(frames: list[Frame]) -> list[Observation]:
    tracker = PersonTracker(FaceTracker(), live=False)
    return [tracker.track(frame) for frame in frames]


def face_region(observation: Observation) -> Region | None:
    return None if observation.landmarks is None else Region.around(observation.landmarks)


def label(frames: list[Frame], observations: list[Observation]) -> np.ndarray:
    """The reference's pixels, (T, 16, 2), in the order of PARTS. They are NaN where it is unsure."""
    pose, reader, labels = PoseTracker(), HandReader(exact=True), np.full((len(frames), 16, 2), np.nan)
    for frame, observation, row in zip(frames, observations, labels, strict=True):
        if body := pose.track(frame, face_region(observation)):
            row[:6] = np.where(body.seen[POSE_ROWS, None] > SURE, body.pixels[POSE_ROWS], np.nan)
        for region in reader.find(frame.image, Region.whole(frame.image)):
            if (reading := reader.read(frame, region, 0.5)) and abs(reading.rightness) > 2 * SURE - 1:
                side, pixels = int(reading.rightness > 0), reading.hand.pixels[:, :2]
                row[4 + side], row[6 + 5 * side : 11 + 5 * side] = pixels[0], pixels[TIPS]
    labels[~((labels >= 0) & (labels < observations[0].size)).all(-1)] = np.nan
    return labels


def follow(avatar: Avatar, observations: list[Observation]) -> np.ndarray:
    """The avatar's points in the room, (T, 17, 3): those of PARTS, then its head."""
    figure, solver, points = avatar.look.figure, WebcamSolver(avatar), []
    hands = [HandFit(figure, side) for side in (0, 1)]
    for observation in observations:
        if (presence := solver.solve(observation)) is None:
            points.append(np.full((17, 3), np.nan))
            continue
        presence = unpack(pack(presence))
        body = presence.whole_body()
        turned, joints = figure.skeleton.hung(body, presence.head)
        tips = [
            hand.points(fingers[None])[0, TIPS] @ turned[wrist].T + joints[wrist]
            for hand, fingers, wrist in zip(hands, body.fingers, WRISTS, strict=True)
        ]
        points.append(np.concatenate([joints[JOINTS], *tips, presence.head.position[None]]))
    return np.array(points)


def misses(avatar: Avatar, observations: list[Observation], labels: np.ndarray) -> np.ndarray:
    """The reprojection errors, (2, T, 16), in pixels and in millimetres."""
    camera, points = Camera.of_source(*observations[0].size), follow(avatar, observations)
    pixels = np.linalg.norm(camera.project(points[:, :16]) - labels, axis=-1)
    return np.array([pixels, pixels * -1000 * points[:, 16:, 2] / camera.focal_px])


def a_frame_late(observations: list[Observation]) -> list[Observation]:
    """As from a camera, where the face does not wait for the body."""
    before = [replace(observations[0], body=None, hands=(None, None)), *observations]
    return [replace(now, body=last.body, hands=last.hands) for now, last in zip(observations, before, strict=False)]


def held(frames: list[Frame], labels: np.ndarray) -> list[Frame]:
    """The picture in which the fingertips are highest, held, with a sensor's noise."""
    picture = frames[np.nan_to_num(labels[:, 6:, 1], nan=np.inf).min(1).argmin()].image
    noises = np.random.default_rng(0).standard_normal
    noisy = (picture + SENSOR_NOISE * noises(picture.shape, np.float32) for _ in range(3 * SETTLED))
    return [Frame(index / 30, image.clip(0, 255).astype(np.uint8)) for index, image in enumerate(noisy)]


def shake_mm(avatar: Avatar, observations: list[Observation]) -> np.ndarray:
    """Each point's steps between frames, (T, 16), in three dimensions."""
    return 1000 * np.linalg.norm(np.diff(follow(avatar, observations)[SETTLED:, :16], axis=0), axis=-1)


def show(name: str, values: np.ndarray) -> None:
    known = [values[:, part][~np.isnan(values[:, part])] for part in PARTS.values()]
    cells = [f"{part.mean():.1f} / {np.median(part):.1f}" if len(part) else "-" for part in known]
    print(f"{name:34}" + "".join(f"{cell:>16}" for cell in cells))


def accuracy(clips: list[Path]) -> None:
    avatar, rows = open_avatar(), {name: [] for name in ("file", "camera", "face only")}
    shakes = []
    print(f"{'mean / median':34}" + "".join(f"{part:>16}" for part in PARTS))
    for clip in clips:
        observations = observe(frames := read(clip))
        labels, faces = label(frames, observations), [replace(o, body=None, hands=(None, None)) for o in observations]
        for row, seen in zip(rows.values(), (observations, a_frame_late(observations), faces), strict=True):
            row.append(misses(avatar, seen, labels))
        shakes.append(shake_mm(avatar, observe(held(frames, labels))))
        show(f"{clip.stem}, mm", rows["file"][-1][1])
    for name, row in rows.items():
        for unit, values in zip(("px", "mm"), np.concatenate(row, axis=1), strict=True):
            show(f"all, {name}, {unit}", values)
    show("held picture, mm a frame", np.concatenate(shakes))


def speed(clips: list[Path]) -> None:
    print(f"{'drawn at 512x512':22}{'frames/s':>10}{'CPU ms/frame':>14}{'peak MB':>10}{'first frame s':>15}")
    for clip in clips:
        report(clip.stem, ["drive", "--source", str(clip.resolve()), "--out", "out.mp4"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="*", type=Path)
    parser.add_argument("--speed", action="store_true", help="time the whole loop instead")
    given = parser.parse_args()
    cv2.setNumThreads(1)
    if given.speed:
        usual = ("bodies/asl_walk.mkv", "bodies/mediapipe_gesture.mp4", "faces/liveportrait_d19.mp4")
        speed(given.clips or [DATA / name for name in usual])
    else:
        accuracy(given.clips or sorted((DATA / "bodies").iterdir()))


if __name__ == "__main__":
    main()
