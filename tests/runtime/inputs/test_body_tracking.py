"""Body and hands from real footage, through to the avatar."""

import threading
from dataclasses import replace
from itertools import islice

import body_tracking as measure
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from visavis.capture.sources import open_source
from visavis.capture.tracking.body_tracker import BodyTracker, PersonTracker
from visavis.capture.tracking.face_tracker import FaceTracker
from visavis.capture.tracking.network import Network
from visavis.capture.tracking.region import Region
from visavis.models.motion.hand_lifting import HandFit
from visavis.runtime import Drive, open_avatar
from visavis.runtime.inputs.webcam import WebcamSolver
from visavis.scene.body.figure import FINGER_BONES
from visavis.scene.body.hand import RELAXED
from visavis.scene.body.joints import ELBOW_POINTS, WRISTS
from visavis.scene.body.skeleton import BodyPose, resting_body
from visavis.scene.camera import Camera
from visavis.scene.observation import Frame
from visavis.scene.pose import RigidPose, from_vectors
from visavis.scene.presence import BODY_PACKET_BYTES, FACE_PACKET_BYTES
from visavis.scene.smoothing import AdaptiveSmoother

AVATAR = open_avatar()
FIGURE = AVATAR.look.figure
LEFT, RIGHT, HEAD = 4, 5, 16  # rows of `measure.follow`
FIST = np.array([[0.3, 0.7, 0.6, 0.7]] + 4 * [[0, 1.4, 1.6, 1.0]])
POINTING = np.where(np.arange(5)[:, None] == 1, 0, FIST)


def timed(images):
    return [Frame(index / 30, np.ascontiguousarray(image)) for index, image in enumerate(images)]


def steps(points):
    return np.linalg.norm(np.diff(points, axis=0), axis=-1)


@pytest.fixture(scope="module")
def signing(data):
    """A man raises his right fist to his chest, and circles it."""
    return measure.read(data / "bodies/asl_sorry.mkv")[:36]


@pytest.fixture(scope="module")
def seen(signing):
    return measure.observe(signing)


@pytest.mark.slow
def test_the_avatar_covers_the_person_with_a_fist_in_front_of_its_chest(signing, seen):
    misses_mm = measure.misses(AVATAR, seen, measure.label(signing, seen))[1]
    assert all(np.nanmean(misses_mm[:, part]) < 40 for part in measure.PARTS.values())
    points = measure.follow(AVATAR, seen)[-1]
    assert points[RIGHT, 1] > points[LEFT, 1] + 0.25
    assert 0.12 < points[RIGHT, 2] - points[:2, 2].mean() < 0.35
    assert np.linalg.norm(points[12:16] - points[RIGHT], axis=1).max() < 0.14


@pytest.mark.slow
def test_in_a_mirror_it_is_the_left_hand(signing):
    points = measure.follow(AVATAR, measure.observe(timed(frame.image[:, ::-1] for frame in signing[28:])))[-1]
    assert points[LEFT, 1] > points[RIGHT, 1] + 0.25


@pytest.mark.slow
def test_someone_who_holds_still_does_not_shake(signing):
    noise = np.random.default_rng(0).integers(0, 10, (30, *signing[0].image.shape), np.uint8)
    held = measure.observe(timed(cv2.add(signing[30].image, each) for each in noise))
    assert measure.shake_mm(AVATAR, held).mean() < 1.5


@pytest.mark.slow
def test_a_covered_face_drops_neither_body_nor_head(signing, seen):
    face, images = measure.face_region(seen[28]), [frame.image.copy() for frame in signing[22:]]
    for image in images[4:10]:
        cv2.rectangle(image, *(face.centre + face.side * np.c_[[-0.5, 0.45]]).astype(int), (30, 90, 40), -1)
    covered = measure.observe(timed(images))
    points = measure.follow(AVATAR, covered)
    assert covered[7].landmarks is None and covered[-1].landmarks is not None
    assert (points[:, RIGHT, 1] > points[:, LEFT, 1] + 0.25).all() and steps(points[:, HEAD]).max() < 0.03


@pytest.mark.slow
def test_a_body_is_found_when_the_face_is_too_small(signing):
    picture = np.full((720, 1280, 3), 150, np.uint8)
    picture[528:, 500:756] = cv2.resize(signing[30].image, (256, 192), interpolation=cv2.INTER_AREA)
    (observation,) = measure.observe([Frame(0, picture)])
    presence = WebcamSolver(AVATAR).solve(observation)
    assert observation.landmarks is None
    joints = FIGURE.skeleton.hung(presence.body, presence.head)[1]
    assert np.linalg.norm(Camera.of_source(1280, 720).project(presence.head.position) - (627, 556)) < 10
    assert joints[WRISTS[1], 1] > joints[WRISTS[0], 1] + 0.2


@pytest.mark.slow
def test_a_neighbours_hands_are_not_taken(signing, seen):
    picture = np.hstack([signing[0].image[:, :500], signing[30].image[:, 160:]])
    tracker, face = BodyTracker(), measure.face_region(seen[0])
    for frame in timed([picture] * 6):
        body, hands = tracker.track(frame, face)
        assert body.pixels[:, 0].max() < 500 and all(hand.pixels[:, 0].max() < 500 for hand in hands if hand)


@pytest.mark.slow
def test_a_cheek_is_no_hand_whenever_palms_are_looked_for(data):
    frames = measure.read(data / "people/earrings.mp4")[274:288]
    for frame, observation in zip(frames, measure.observe(frames), strict=True):
        assert not any(BodyTracker().track(frame, measure.face_region(observation))[1])


@pytest.mark.slow
def test_cuts_and_the_edge_of_the_picture_invent_no_hand_or_arm(data):
    shots = []
    for name in ("people/webcam", "faces/intel_two_people", "people/earrings", "people/glasses"):
        with open_source(str(data / f"{name}.mp4")) as source:
            frames = list(islice(source.frames(), 0, 12, 2))
        face = measure.face_region(FaceTracker().track(frames[0]))
        for zoom, right, down, mirror in ((2, -0.8, -0.7, -1), (2.2, 0.95, 0, 1), (1.3, 0, 0, 1)):
            view = Region(face.x + right * face.side, face.y + down * face.side, zoom * face.side)
            shots += [view.crop(frame.image, 480)[:, ::mirror].copy() for frame in frames]
    for seen in measure.observe([Frame(index / 3, image) for index, image in enumerate(shots)]):
        assert not any(seen.hands) and not (seen.body and seen.body.seen[ELBOW_POINTS].max() > 0.8)


@pytest.mark.slow
def test_the_body_comes_from_rest_and_goes_back_to_it_with_no_pop(seen):
    bare = replace(seen[30], body=None, hands=(None, None))
    script = [bare] * 3 + [seen[30]] * 15 + [bare] * 40
    script = [replace(each, time_s=index / 30) for index, each in enumerate(script)]
    solver = WebcamSolver(AVATAR)
    bodies = [solver.solve(each).body for each in script]
    assert bodies[2] is None and all(bodies[3:40]) and bodies[-1] is None
    assert steps(measure.follow(AVATAR, script)[:, :6]).max() < 0.14


@pytest.mark.slow
def test_a_shrug_is_sent_and_shoulders_at_rest_are_not(seen):
    solver, shown, shoulders = WebcamSolver(AVATAR), [], np.isin(np.arange(33), [11, 12])
    for index, rise_px in enumerate([0, 0, 0, 25]):
        body = seen[0].body
        body = replace(
            body, time_s=index / 4, pixels=body.pixels - np.outer(shoulders, (0, rise_px)), seen=shoulders * 1.0
        )
        shown.append(solver.solve(replace(seen[0], time_s=index / 4, body=body, hands=(None, None))).body is not None)
    assert shown == [False, False, False, True]


@pytest.mark.slow
def test_a_face_alone_costs_few_runs_and_sends_no_body(data, monkeypatch):
    runs, run = [], Network.run
    with Drive(source=data / "faces/grid_bbaf2n.mp4") as drive:
        monkeypatch.setattr(Network, "run", lambda self, image: runs.append(self) or run(self, image))
        sizes = [len(packet) for moment in drive.moments(2) for packet in moment.packets.values()]
    assert set(sizes) == {FACE_PACKET_BYTES} and len(runs) < 0.6 * len(sizes)


@pytest.mark.slow
@pytest.mark.newest
def test_a_file_gives_the_same_bodies_each_time_unless_they_are_turned_off(data):
    def packets(body):
        with Drive(source=data / "bodies/asl_sorry.mkv", body=body) as drive:
            return [packet for moment in drive.moments(0.2) for packet in moment.packets.values()]

    first = packets(True)
    assert first == packets(True) and {len(packet) for packet in first} == {BODY_PACKET_BYTES}
    assert {len(packet) for packet in packets(False)} == {FACE_PACKET_BYTES}


@pytest.mark.slow
def test_a_live_face_never_waits_for_the_body(signing, monkeypatch):
    go, tracked, track = threading.Event(), [], BodyTracker.track

    def slow(self, frame, face):
        go.wait(60)
        tracked.append(frame.time_s)
        return track(self, frame, face)

    monkeypatch.setattr(BodyTracker, "track", slow)
    tracker = PersonTracker(FaceTracker(), live=True)
    meanwhile = [tracker.track(frame) for frame in signing[:4]]
    go.set()
    while (after := tracker.track(signing[4])).body is None:
        assert len(tracked) < 3
    tracker.close()
    assert all(each.landmarks is not None and each.body is None for each in meanwhile)
    assert after.body.time_s == 0 and tracked == [0, signing[4].time_s]


@given(st.sampled_from([0, 1]), st.sampled_from([0 * FIST, RELAXED, FIST, POINTING]), st.integers(0, 999))
def test_the_hand_fit_finds_a_shape_from_any_side_despite_poor_depths(side, fingers, seed):
    random, fit = np.random.default_rng(seed), HandFit(FIGURE, side)
    true = fit.points(fingers[None])[0] @ from_vectors(random.normal(size=3)).T
    fitted = fit.fit(7 * (true + random.normal(size=true.shape) * (0.001, 0.001, 0.005)) + 3)
    misses = fitted.points @ fitted.rotation.T - true
    assert np.linalg.norm(misses - misses.mean(0), axis=1).mean() < 0.01 and abs(7 * fitted.scale - 1) < 0.12


@pytest.mark.parametrize("side", [0, 1])
def test_the_fitted_hand_is_the_one_that_is_drawn(side):
    head = RigidPose.identity()
    body = BodyPose(resting_body(head, 0).rotations, np.array([POINTING, POINTING]))
    turned, joints = FIGURE.skeleton.hung(body, head)
    moves, bones = FIGURE.bone_moves(body, head), FINGER_BONES[side]
    drawn = (moves[bones, :, :3] @ FIGURE.joints[bones, :, None])[..., 0] + moves[bones, :, 3]
    fitted = HandFit(FIGURE, side).points(POINTING[None])[0] @ turned[WRISTS[side]].T + joints[WRISTS[side]]
    assert np.linalg.norm(fitted[1:].reshape(5, 4, 3)[:, :3] - drawn, axis=-1).max() < 0.001


def test_a_point_seen_at_half_the_rate_moves_at_every_frame_and_rests_still():
    steadied, noise = AdaptiveSmoother(), np.random.default_rng(0).normal(0, 0.3, (30, 2))
    true = np.outer(np.minimum(np.arange(60), 20), (10.0, 0))
    shown = np.array([steadied.step(i / 30, i // 2 / 15, true[i - i % 2] + noise[i // 2], 1.0) for i in range(60)])
    assert steps(shown[2:20]).min() > 5 and np.abs(shown - true)[2:20].max() < 4
    assert steps(shown[30:]).mean() < 0.2 * steps(noise).mean()
