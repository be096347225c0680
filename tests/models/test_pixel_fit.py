"""The fit to pixels, on pictures that OpenGL draws of the shipped avatars."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.face import CAMERA, HEAD, LEE, drawn, face, filmed, weights
from visavis.capture.tracking.face_tracker import FaceTracker
from visavis.models.face.arkit import from_arkit
from visavis.models.face.pixel_fit import ContrastImage
from visavis.models.face.solver import FaceSolver
from visavis.scene.face.crops import CROP_SIZE, FaceCrop
from visavis.scene.face.landmarks import LIP_RIM
from visavis.scene.observation import Frame
from visavis.scene.pose import RigidPose, from_vectors
from visavis.scene.presence import SHAPE_SIZE
from visavis.scene.progress import Stages
from visavis.scene.storage.avatar_file import avatar_from_bytes, avatar_to_bytes, load_avatar, look_to_bytes
from visavis.scene.storage.files import asset
from visavis.training.enrolment.build import build_avatar
from visavis.training.enrolment.effort import Effort
from visavis.training.enrolment.frames.selection import Collector

SMILE = from_arkit(LEE, weights(mouthSmileLeft=0.3, mouthSmileRight=0.3))


def solved(avatar, observation, picture):
    solver, seen = FaceSolver(avatar), replace(observation, face=FaceCrop.of(picture, observation.landmarks))
    return [solver.solve(replace(seen, time_s=frame / 30)) for frame in range(4)][-1]


def in_picture(presence):
    return CAMERA.project(presence.head.apply(face(LEE, presence.face)))


def slipped():
    """Landmarks that are three pixels off, and miss some of the smile."""
    observation = filmed(face(LEE, 0.7 * SMILE))
    return replace(observation, landmarks=observation.landmarks + np.float32([2.5, -1.5, 0]))


@given(st.floats(40, 900), st.floats(0.35, 0.65), st.floats(0.4, 0.6))
def test_a_crop_says_where_its_pixels_came_from(width_px, across, down):
    landmarks = LEE.landmarks["neutral"] * (width_px / 0.15) + (1200 * across, 1000 * down, 0)
    spot, rows, columns = landmarks[4, :2], np.arange(0.5, 1000, dtype="f4")[:, None], np.arange(0.5, 1200, dtype="f4")
    near = np.exp(-(((columns - spot[0]) / (0.04 * width_px)) ** 2)) * np.exp(
        -(((rows - spot[1]) / (0.04 * width_px)) ** 2)
    )
    crop = FaceCrop.of(cv2.merge([np.rint(255 * near).astype(np.uint8)] * 3), landmarks)
    found = (crop.image * (np.mgrid[:CROP_SIZE, :CROP_SIZE][::-1] + 0.5)).sum((1, 2)) / crop.image.sum()
    assert found == pytest.approx((spot - (crop.left, crop.top)) * crop.zoom, abs=0.1)


def test_a_reliefs_slopes_match_finite_differences():
    picture = cv2.GaussianBlur(drawn(LEE, SMILE), (0, 0), 4)
    relief, points = ContrastImage(FaceCrop.of(picture, slipped().landmarks), CAMERA), LEE.probes["rest"]
    for step, slope in zip(np.eye(3, dtype=np.float32)[..., None] * 0.0008, relief.at(points, HEAD)[1], strict=True):
        change = (relief.at(points + step, HEAD)[0] - relief.at(points - step, HEAD)[0]) / 0.0016
        assert np.linalg.norm(slope - change) < 0.2 * np.linalg.norm(change)


def test_the_pixels_put_back_what_the_landmarks_missed():
    picture, truth = drawn(LEE, SMILE), CAMERA.project(HEAD.apply(face(LEE, SMILE)))
    misses = [
        np.linalg.norm(in_picture(solved(avatar, slipped(), picture)) - truth, axis=1).mean()
        for avatar in (replace(LEE, probes={}), LEE)
    ]
    assert misses[0] > 2.5 and misses[1] < 0.4 * misses[0]


@pytest.mark.slow
@pytest.mark.parametrize("gain, gamma, slant, blur_px", [(0.4, 1, 0, 0.1), (1, 0.6, 0, 0.1), (0.8, 1.2, 0.5, 1.5)])
def test_another_light_or_lens_gives_the_same_face(gain, gamma, slant, blur_px):
    picture = drawn(LEE, SMILE)
    light = gain * (1 + slant * np.tanh(np.linspace(-4, 3, CAMERA.width)))[:, None] * (1, 0.85, 0.7)
    relit = cv2.GaussianBlur((255 * (picture / 255) ** gamma * light).clip(0, 255).astype(np.uint8), (0, 0), blur_px)
    first, second = (solved(LEE, slipped(), each) for each in (picture, relit))
    assert 1000 * np.linalg.norm(face(LEE, first.face) - face(LEE, second.face), axis=1).mean() < 0.5
    assert np.linalg.norm(in_picture(first) - in_picture(second), axis=1).mean() < 1


def test_someone_elses_picture_or_none_leaves_the_landmarks_fit():
    other = load_avatar(asset("valid.avatar"))
    observation = filmed(face(other, np.zeros(32)))
    for picture in (drawn(other, np.zeros(32)), np.zeros((CAMERA.height, CAMERA.width, 3), np.uint8)):
        ours, plain = (solved(avatar, observation, picture) for avatar in (LEE, replace(LEE, probes={})))
        assert np.array_equal(ours.face, plain.face) and np.array_equal(ours.head.position, plain.head.position)


@pytest.mark.slow
def test_probes_are_kept_in_the_avatar_and_never_sent():
    again = avatar_from_bytes(avatar_to_bytes(LEE), "copy")
    assert LEE.probes and all(np.array_equal(again.probes[name], array) for name, array in LEE.probes.items())
    assert look_to_bytes(LEE.look) == look_to_bytes(replace(LEE, probes={}).look) and len(look_to_bytes(LEE.look)) < 8e6


@pytest.mark.slow
def test_a_tongue_that_no_landmark_shows_reaches_the_avatar(data):
    def filmed_mouth(index, tongue):
        head = RigidPose(from_vectors([0.02 * np.sin(index), 0.03 * np.cos(2 * index), 0]), HEAD.position)
        latent = from_arkit(LEE, weights(jawOpen=0.5 + 0.05 * np.sin(3 * index)))
        picture, centre = drawn(LEE, latent, head), CAMERA.project(head.apply(face(LEE, latent)[LIP_RIM].mean(0)))
        if tongue:
            cv2.ellipse(picture, centre.astype(int), (20, 11), 0, 0, 360, (200, 110, 115), -1, cv2.LINE_AA)
        return Frame(index / 30, picture), centre.astype(int)

    collector, effort = Collector(20, live=True), Effort(20, steps=40, alignments=0)  # with `CAMERA`'s lens
    sights = [collector.add(filmed_mouth(index, index % 2)[0]) for index in range(20)]
    stages = Stages(effort.costs(20), lambda *_: None)
    avatar = build_avatar("tongue", [sight.keyframe for sight in sights], effort, stages)

    # The landmarks are the same for both pictures, so only the pixels can tell them apart.
    (plain, (x, y)), (stuck_out, _) = filmed_mouth(25, False), filmed_mouth(25, True)
    observation = FaceTracker(every_frame=True).track(plain)
    without, shown = (solved(avatar, observation, frame.image) for frame in (plain, stuck_out))
    assert np.abs(shown.face - without.face)[SHAPE_SIZE:].max() > 0.5
    reds = [drawn(avatar, each.face, each.head)[y - 4 : y + 4, x - 8 : x + 8, 0].mean() for each in (without, shown)]
    assert reds[1] > reds[0] + 50
