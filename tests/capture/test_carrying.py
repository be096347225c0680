"""What stands in for the large networks between their runs, and the edits that speed those up."""

from dataclasses import replace
from zipfile import ZipFile

import body_tracking
import cv2
import face_recall
import numpy as np
import platformdirs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from visavis.capture.tracking.face_tracker import FaceTracker
from visavis.capture.tracking.hand_tracker import HandFlow, HandReader, HandTracker
from visavis.capture.tracking.landmark_cache import InferenceScheduler, LandmarkCache
from visavis.capture.tracking.network import Network, edited, pruned, with_slopes_by_row
from visavis.capture.tracking.region import Region
from visavis.scene.observation import Frame


def moved(image, points, degrees, shift):
    """The picture and its points, (n, 2), turned about their middle and shifted."""
    matrix = cv2.getRotationMatrix2D(points.mean(0).tolist(), degrees, 1) + np.c_[np.zeros((2, 2)), shift]
    return cv2.warpAffine(image, matrix, image.shape[1::-1]), points @ matrix[:, :2].T + matrix[:, 2]


def error_px(found, expected):
    return np.linalg.norm(found[:, :2] - expected[:, :2], axis=1).mean()


@pytest.fixture(scope="module")
def speech(data):
    return body_tracking.read(data / "faces/grid_bbaf2n.mp4")


@pytest.fixture(scope="module")
def faces(speech):
    tracker = FaceTracker(smooth=False, every_frame=True)
    return [tracker.track(frame).landmarks for frame in speech[:45]]


@pytest.fixture(scope="module")
def fist(data):
    frame, reader = body_tracking.read(data / "bodies/asl_sorry.mkv")[35], HandReader(exact=True)
    highest = min(reader.find(frame.image, Region.whole(frame.image)), key=lambda region: region.y)
    return frame, reader.read(frame, reader.read(frame, highest, 0.5).region, 0.5)


@pytest.mark.slow
def test_speech_and_blinks_come_through_on_a_third_of_the_runs(speech):
    figures = face_recall.measure(speech, 25)
    assert figures["network %"] < 33 and figures["lips"] < 3 and abs(figures["mouth ms"]) < 8
    assert figures["kept"] == figures["blinks"] == 2
    assert figures["step"] < 1.1 * figures["exact step"]


def test_a_remembered_face_is_found_after_a_move_and_in_dimmer_light(speech, faces):
    image, expected = moved(speech[0].image, faces[0][:, :2], 2, (3, -2))
    found, doubt = LandmarkCache(speech[0].image, faces[0]).recall(image // 2)
    assert error_px(found, expected) < 0.25 and doubt < 0.2


def test_an_open_mouth_is_in_doubt_until_one_has_been_seen(speech, faces):
    widest = np.argmax([face[14, 1] - face[13, 1] for face in faces])
    memory, image = LandmarkCache(speech[0].image, faces[0]), speech[widest].image
    assert memory.recall(image)[1] > 0.2
    memory.learn(image, faces[widest])
    for index in (widest, 0):
        found, doubt = memory.recall(speech[index].image)
        assert error_px(found, faces[index]) < 0.1 and doubt < 0.1


@pytest.mark.parametrize("gone", [0, 128, 255])
def test_a_face_is_never_recalled_from_a_picture_that_has_none(speech, gone):
    tracker = FaceTracker()
    assert all(tracker.track(frame).landmarks is not None for frame in speech[:5])
    assert tracker.track(replace(speech[5], image=np.full_like(speech[5].image, gone))).landmarks is None


@pytest.mark.slow
def test_a_noisy_camera_does_not_call_for_the_network_on_every_frame(speech):
    noise = np.random.default_rng(0).normal(0, 8, (40, *speech[0].image.shape))
    images = (speech[0].image // 2 + noise).clip(0, 255).astype(np.uint8)
    with np.errstate(invalid="ignore"):
        figures = face_recall.measure([Frame(index / 30, image) for index, image in enumerate(images)], 30)
    assert figures["network %"] < 33 and figures["step"] < figures["exact step"]


@pytest.mark.parametrize("fps", [15, 30, 60])
def test_a_ration_goes_by_the_clock_and_never_bears_a_great_doubt(fps):
    def runs(doubt):
        ration, count = InferenceScheduler(least_error=1, most_error=4, usual_runs_per_s=8, longest_s=0.45), 0
        for time_s in np.arange(10 * fps) / fps:
            if ration.is_due(time_s) or not ration.accepts(time_s, doubt):
                ration.note_run(time_s)
                count += 1
        assert ration.is_due(0)
        return count / 10

    assert 2 <= runs(0.5) <= 2.3 and 8 <= runs(2) <= 10 and runs(4) == runs(np.nan) == fps


def test_a_hand_is_carried_as_a_whole_and_is_in_doubt_once_hidden(fist):
    frame, reading = fist
    flow, (image, expected) = HandFlow(frame.image, reading), moved(frame.image, reading.hand.pixels[:, :2], 5, (4, 3))
    carried, doubt = flow.carried(Frame(9, image), reading.region)
    assert error_px(carried.hand.pixels, expected) < 0.5 and doubt < 1.4 and carried.hand.time_s == 9
    assert np.degrees(reading.region.turn_rad - carried.region.turn_rad) == pytest.approx(5, abs=1.5)
    assert flow.carried(Frame(9, np.roll(frame.image, 200, 1)), reading.region)[1] > 4


def test_a_still_hand_is_read_five_times_a_second_and_an_opening_pinch_twice_running(fist, monkeypatch):
    def read(_, frame, *__):
        points = np.zeros((21, 3))
        points[8, 0] = 0.06 if frame.time_s > 0.3 else 0.01
        read_at.append(round(30 * frame.time_s))
        return replace(reading, hand=replace(reading.hand, time_s=frame.time_s, points=points))

    (frame, reading), read_at, tracker = fist, [], HandTracker()
    monkeypatch.setattr(HandReader, "find", lambda *_: [reading.region])
    monkeypatch.setattr(HandReader, "read", read)
    for index in range(21):
        tracker.track(replace(frame, time_s=index / 30), reading.region, None, search=index == 0)
        assert tracker.hands[1].time_s == index / 30
    assert read_at == [0, 1, 7, 13, 14, 20]


def test_the_rounded_hand_network_is_within_half_a_pixel(fist):
    frame, reading = fist
    exact, rounded = (HandReader(each).read(frame, reading.region, 0.5).hand.pixels for each in (True, False))
    assert 0 < error_px(rounded, exact) < 0.5


def test_the_face_and_pose_networks_answer_exactly_as_before_their_edits(data, speech):
    with ZipFile(data / "models/face_landmarker.task") as bundle:
        face = bundle.read("face_landmarks_detector.tflite")
    pose, image = (data / "models/pose_landmark_lite.tflite").read_bytes(), cv2.resize(speech[0].image, (256, 256))
    for graph, faster, kept in ((face, with_slopes_by_row(face), (0, 1, 2)), (pose, pruned(pose, (0, 3)), (0, 3))):
        before = Network(graph).run(image)
        for place, after in zip(kept, Network(faster).run(image), strict=True):
            np.testing.assert_allclose(after, before[place], rtol=1e-5, atol=1e-5)


def test_an_edit_is_made_once_and_again_only_if_the_cache_is_of_no_use(tmp_path, monkeypatch):
    def repeated(graph, count):
        made.append(count)
        return graph * count

    made = []
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_, **__: tmp_path)
    assert [edited(b"ab", repeated, 2) for _ in range(2)] == [b"abab"] * 2 and made == [2]
    (kept,) = tmp_path.glob("*/*")
    for damaged in (kept.read_bytes()[:-1], bytes(4), b""):
        kept.write_bytes(damaged)
        assert edited(b"ab", repeated, 2) == b"abab"
    assert (edited(b"ab", repeated, 1), edited(b"c", repeated, 2)) == (b"ab", b"cc")
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_, **__: kept)
    assert edited(b"ab", repeated, 2) == b"abab"


@pytest.mark.slow
@given(st.floats(20, 600), st.floats(-3.2, 3.2), st.floats(90, 160))
def test_a_crop_of_any_size_shows_each_place_where_its_matrix_says(side, turn_rad, x):
    ramps = np.indices((901, 901), np.float32)[::-1].transpose(1, 2, 0)
    region, points = Region(x + 330, 450, side, turn_rad), np.array([[12, 20, 0], [16, 9, 2]], np.float32)
    places = region.to_picture(points, 32)
    assert np.abs(region.crop(ramps, 32)[[20, 9], [12, 16]] - places[:, :2]).max() < 0.3
    assert np.abs(region.to_crop(places, 32) - points).max() < 1e-3
