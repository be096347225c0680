"""A covered face invents no expression, and a disturbance leaves no trace after two seconds. All on real footage."""

from dataclasses import replace
from itertools import islice

import body_tracking as measure
import cv2
import numpy as np
import pytest
from support.face import LEE, face
from visavis.capture.sources import open_source
from visavis.capture.tracking.face_tracker import FaceTracker
from visavis.models.face.calibration import openings
from visavis.models.face.solver import FaceSolver
from visavis.runtime.inputs.base import InputSample
from visavis.scene.face.landmarks import EYE_CORNERS, LIP_RIM, OUTER_LIPS
from visavis.scene.observation import Frame
from visavis.scene.progress import Stages
from visavis.scene.storage.avatar_file import load_avatar
from visavis.training.enrolment.build import build_avatar
from visavis.training.enrolment.effort import Effort
from visavis.training.enrolment.frames.selection import Collector

pytestmark = pytest.mark.slow

FPS = 12  # every other frame
SECOND = FPS


def read(clip, start, stop, step=2):
    with open_source(str(clip)) as source:
        return [frame.image for frame in islice(source.frames(), start, stop, step)]


def timed(images):
    return [Frame(index / FPS, image) for index, image in enumerate(images)]


def tracked(images):
    tracker = FaceTracker()
    return [tracker.track(frame) for frame in timed(images)]


def driven(avatar, observations):
    """The avatar's landmarks in millimetres, (frames, 2, 478, 3): in its head's frame, and in the room."""
    solver = FaceSolver(avatar)
    seen = [replace(each, time_s=index / FPS) for index, each in enumerate(observations) if each.landmarks is not None]
    presences = [solver.solve(each) for each in seen]
    return 1000 * np.array([(points := face(avatar, each.face), each.head.apply(points)) for each in presences])


def trace_mm(avatar, clean, disturbance, at):
    """How far the face's shape and its place are, from two seconds after it on, from what they are without it."""
    disturbed = driven(avatar, clean[:at] + disturbance + clean[at:])[-len(clean) :]
    return np.linalg.norm(disturbed - driven(avatar, clean), axis=-1)[at + 2 * SECOND :].mean((0, 2))


@pytest.fixture(scope="module")
def laugh(data):
    """A woman weeps, holds a hand to her face from frame 37 to 115, and then laughs."""
    return read(data / "people/laugh.mp4", 0, None)


@pytest.fixture(scope="module")
def laugh_seen(laugh):
    return measure.observe(timed(laugh))


@pytest.fixture(scope="module")
def her_avatar(laugh):
    collector, effort = Collector(50), Effort(50, steps=150, alignments=0)
    keyframes = [collector.add(frame).keyframe for frame in timed(laugh[118:165])]
    return build_avatar("her", keyframes, effort, Stages(effort.costs(50), lambda *_: None))


@pytest.fixture(scope="module")
def someone_else(data):
    return tracked(read(data / "people/collar.mp4", 0, 96))


@pytest.fixture(scope="module")
def covers(laugh, laugh_seen):
    """Each puts something over a picture's mouth or eyes, given its landmarks."""

    def in_mm(marks):
        return np.hypot(*np.subtract(*marks[EYE_CORNERS[:, 0], :2])) / 90

    def hand(image, marks):
        points = next(filter(None, laugh_seen[65].hands)).pixels[:, :2].astype(np.float32)
        mask = cv2.fillConvexPoly(np.zeros_like(laugh[65]), cv2.convexHull(points.astype(np.int32)), (1, 1, 1))
        middle, length = points[[6, 9, 10, 13, 14]].mean(0), np.hypot(*(points[12] - points[0]))
        place = cv2.getRotationMatrix2D(middle.tolist(), 0, float(170 * in_mm(marks) / length))
        place[:, 2] += marks[OUTER_LIPS, :2].mean(0) - middle
        skin, mask = (
            cv2.warpAffine(each, place, image.shape[1::-1]) for each in (laugh[65], cv2.dilate(mask, np.ones((13, 13))))
        )
        tint = image[tuple(marks[151, 1::-1].astype(int))] / np.median(skin[mask[..., 0] > 0], axis=0)
        return np.where(mask, (skin * tint).clip(0, 255).astype(np.uint8), image)

    def mask(image, marks):
        outline = cv2.convexHull(marks[[195, 116, 345, 132, 361, 172, 397, 152], :2].astype(np.int32))
        return cv2.fillConvexPoly(image.copy(), outline, (130, 175, 215))

    def striped_mask(image, marks):
        rows = (np.arange(len(image)) - marks[13, 1]) / in_mm(marks)
        masked = mask(image, marks)
        masked[(masked != image).any(2) & ((rows + 6) % 24 < 12)[:, None]] = (15, 25, 60)
        return masked

    def mug(image, marks):
        corners = marks[OUTER_LIPS, :2].mean(0) + in_mm(marks) * np.array([(-45, -16), (45, 80)])
        return cv2.rectangle(image.copy(), *corners.astype(int).tolist(), (225, 222, 210), -1)

    def sunglasses(image, marks):
        image = image.copy()
        for eye in marks[EYE_CORNERS, :2].mean(1).astype(int).tolist():
            cv2.circle(image, eye, int(24 * in_mm(marks)), (22, 20, 25), -1)
        return image

    return {cover.__name__: cover for cover in (hand, mask, striped_mask, mug, sunglasses)}


def covered(images, cover, start):
    marks = [each.landmarks for each in tracked(images)]
    return tracked(images[:start] + list(map(cover, images[start:], marks[start:])))


@pytest.mark.parametrize("at", [0, 3 * SECOND])
@pytest.mark.parametrize("case", ["grimace", "hands", "someone else"])
def test_the_owner_is_themselves_two_seconds_after(her_avatar, laugh_seen, someone_else, case, at):
    disturbance = {"grimace": laugh_seen[:30], "hands": laugh_seen[40:110], "someone else": someone_else}[case]
    assert (trace_mm(her_avatar, laugh_seen[120:], disturbance, at) < (0.1, 0.5)).all()


@pytest.mark.parametrize(
    "case, at", [("grimace", 0), ("hands", 0), ("hands", 3 * SECOND), ("someone else", 0), ("someone else", 3 * SECOND)]
)
def test_a_stranger_is_themselves_two_seconds_after(data, someone_else, covers, case, at):
    images = read(data / "people/earrings.mp4", 0, None)
    clean = tracked(images)
    grimace = clean[np.argmin([np.hypot(*np.subtract(*each.landmarks[[61, 291], :2])) for each in clean])]
    disturbance = {"grimace": [grimace] * 2 * SECOND, "someone else": someone_else}.get(case)
    disturbance = disturbance or covered(images[: 3 * SECOND], covers["hand"], 1)[1:]
    assert (trace_mm(LEE, clean[: at + 3 * SECOND], disturbance, at) < (0.5, 1.5)).all()


@pytest.mark.parametrize("cover", ["hand", "mask", "striped_mask", "mug", "sunglasses"])
@pytest.mark.parametrize("owner", [True, False])
def test_a_covered_part_comes_to_rest(data, covers, cover, owner):
    avatar = load_avatar(data / "released/v1.avatar") if owner else LEE
    seen = covered(read(data / "people/curly.mp4", 0, 64), covers[cover], SECOND)
    points, rest = driven(avatar, seen)[-SECOND // 2 :, 0], 1000 * avatar.landmarks["neutral"]
    if cover == "sunglasses":
        assert seen[-1].hidden == (True, True, False) and np.abs(openings(points) - openings(rest))[:, :2].max() < 1
    else:
        assert np.linalg.norm(points - rest, axis=-1)[:, LIP_RIM].max() < 1.5
    assert InputSample.of(seen[-1]).sees_mouth == (cover == "sunglasses")


def test_a_real_hand_hides_the_mouth_until_it_is_taken_away(laugh_seen):
    hidden = [each.hidden[2] for each in laugh_seen]
    assert all(hidden[50:110]) and not any(hidden[:33] + hidden[118:])


@pytest.mark.parametrize("name", ["people/beard", "people/glasses", "people/long_hair", "faces/liveportrait_d9"])
def test_beards_glasses_blinks_and_wide_mouths_are_not_covered(data, name):
    hidden = np.array([each.hidden for each in tracked(read(data / f"{name}.mp4", 0, None, 3))])
    assert hidden.sum() <= 1  # one frame alone is too few to bring a part to rest


@pytest.mark.parametrize("colour", [(190, 25, 35), (20, 50, 150)])
def test_a_cap_down_to_the_brows_hides_nothing(data, colour):
    def cap(image, marks):
        (left, top), (right, _), (_, brows) = marks[[10, 454, 9], :2].astype(int).tolist()
        return cv2.rectangle(image.copy(), (2 * left - right, 2 * top - brows), (right, brows), colour, -1)

    assert not any(any(each.hidden) for each in covered(read(data / "people/curly.mp4", 0, 48), cap, 1))
