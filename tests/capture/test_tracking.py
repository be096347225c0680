"""The tracker and the person mask on real footage."""

import importlib.util
import itertools
import shutil
import subprocess
import sys
from zipfile import ZipFile

import cv2
import numpy as np
import pytest
from visavis.capture.sources import open_source
from visavis.capture.trackers import open_tracker
from visavis.capture.tracking.face_tracker import NEAR_GRIDS, FaceTracker, PersonMask
from visavis.capture.tracking.network import Network
from visavis.capture.tracking.region import Detector, Region
from visavis.scene.errors import VisavisError
from visavis.scene.observation import Frame

NOSE = 4


def images_of(path, count=None):
    with open_source(str(path)) as source:
        return [frame.image for frame in itertools.islice(source.frames(), count)]


def follow(images, fps=30, every_frame=False):
    tracker = FaceTracker(smooth=False, every_frame=every_frame)
    return [tracker.track(Frame(index / fps, image)).landmarks for index, image in enumerate(images)]


def error_px(landmarks, expected):
    return np.linalg.norm((np.asarray(landmarks) - expected)[..., :2], axis=-1).mean()


def placed(image, left, top, size):
    canvas = np.full((size[1], size[0], 3), 120, np.uint8)
    canvas[top : top + image.shape[0], left : left + image.shape[1]] = image
    return canvas


@pytest.fixture(scope="module")
def webcam(data):
    return images_of(data / "faces/pyfeat_webcam.mp4", 1)[0]


@pytest.mark.slow
@pytest.mark.parametrize("clip", ["grid_bbaf2n", "grid_swiz3n", "liveportrait_d20", "pyfeat_webcam"])
def test_landmarks_agree_with_mediapipes(data, clip):
    """The stored landmarks come from a fresh detection in each frame, so that path is held tightly.

    Tracking crops by the last landmarks instead, which moves them, in the package as here.
    """
    images, expected = images_of(data / f"faces/{clip}.mp4", 10), np.load(data / f"faces/{clip}.npy")[:10]
    with ZipFile(data / "models/face_landmarker.task") as bundle:
        detector = Detector(bundle.read("face_detector.tflite"), NEAR_GRIDS)
        mesh = Network(bundle.read("face_landmarks_detector.tflite"))
    height, width = images[0].shape[:2]
    boxes = [Region.of_face(detector.find(image, Region(width / 2, height / 2, width))[0]) for image in images]
    detected = [
        box.to_picture(mesh.run(box.crop(image, 256))[0].reshape(-1, 3), 256)
        for box, image in zip(boxes, images, strict=True)
    ]
    assert error_px(detected, expected) < 0.3
    tracked = np.array(follow(images, every_frame=True))
    assert (tracked.shape, tracked.dtype) == (expected.shape, np.float32)
    assert error_px(tracked, expected) < 0.01 * np.ptp(expected[0, :, 1])
    assert np.abs((tracked - expected).mean(axis=(0, 1))).max() < 0.75
    assert np.abs(tracked - expected)[..., 2].mean() < 1


def test_the_first_frame_is_as_good_as_the_rest(webcam):
    first, *_, settled = follow([webcam] * 6, every_frame=True)
    assert error_px(first, settled) < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("clip", ["asl_no.mkv", "asl_walk.mkv", "mediapipe_gesture.mp4"])
def test_a_face_across_the_room_is_followed(data, clip):
    noses = np.array([face[NOSE] for face in follow(images_of(data / "bodies" / clip, 25))])
    assert np.abs(np.diff(noses, axis=0)).max() < 15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shrink", "left", "top"), [(3, 0, 0), (3, 1067, 600), (4, 0, 0), (4, 590, 330), (4, 1000, 100)]
)
def test_a_face_of_50_to_66_pixels_is_found_in_720p_within_three_frames(webcam, shrink, left, top):
    small = cv2.resize(webcam, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    found = follow([placed(small, left, top, (1280, 720))] * 3)[-1]
    assert error_px(found, follow([webcam])[0] / shrink + (left, top, 0)) < 1.5


def test_every_face_in_a_picture_is_given_at_once(webcam):
    small = cv2.resize(webcam, None, fx=1 / 3, fy=1 / 3, interpolation=cv2.INTER_AREA)
    picture = placed(small, 0, 0, (1280, 720))
    picture[-len(small) :, -small.shape[1] :] = small
    assert sorted(face[NOSE, 0] > 640 for face in FaceTracker().faces(picture)) == [False, True]


@pytest.mark.slow
def test_a_cartoons_titles_are_not_a_face(data):
    faces = follow(images_of(data / "faces/pyfeat_face_then_none.mp4")[68:])
    assert [face is not None for face in faces] == [True] * 4 + [False] * 97


@pytest.mark.slow
def test_a_face_is_none_while_away_and_resumes_at_once_wherever_it_returns(data, webcam):
    empty = cv2.resize(images_of(data / "faces/pyfeat_face_then_none.mp4")[-1], (1280, 720))
    here, there = placed(webcam, 0, 0, (1280, 720)), placed(webcam[:, ::-1] // 2, 640, 300, (1280, 720))
    faces = follow([here] * 2 + [empty] * 8 + [there] * 2 + [here], fps=12)
    assert [face is not None for face in faces] == [True] * 2 + [False] * 8 + [True] * 3
    assert faces[10][NOSE, 0] > 640 > faces[12][NOSE, 0]


@pytest.mark.slow
@pytest.mark.parametrize("first", ["left", "right"])
def test_the_first_person_is_kept_when_a_second_comes_and_while_briefly_hidden(data, first):
    def only(side, image):
        image = image.copy()
        image[:, slice(220, None) if side == "left" else slice(220)] = 150
        return image

    second = "right" if first == "left" else "left"
    both = images_of(data / "faces/intel_two_people.mp4", 44)
    script = [first] * 6 + ["both"] * 10 + [second] * 20 + ["both"] * 8
    faces = follow([i if who == "both" else only(who, i) for who, i in zip(script, both, strict=True)], fps=12)
    seen = [None if face is None else "left" if face[NOSE, 0] < 220 else "right" for face in faces]
    assert seen == [first] * 16 + [None] * 20 + [first] * 8


@pytest.mark.slow
def test_a_bystander_stands_in_after_a_long_absence_until_the_first_person_is_back(data):
    both = images_of(data / "faces/intel_two_people.mp4", 1)[0]
    left, right = both.copy(), both.copy()
    left[:, 220:] = right[:, :220] = 150
    faces = follow([left] * 2 + [right] * 24 + [both] * 4, fps=4)
    assert all(face is None for face in faces[2:20])
    assert faces[25][NOSE, 0] > 220 > faces[-1][NOSE, 0]


def test_4k_with_sensor_noise_and_a_change_of_size_give_the_same_face(webcam):
    large = cv2.resize(webcam, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
    large[::2] = cv2.add(large[::2], (30, 30, 30, 0))
    large[1::2] = cv2.subtract(large[1::2], (30, 30, 30, 0))
    tracker = FaceTracker()
    seen = [tracker.track(Frame(index / 30, image)) for index, image in enumerate([webcam, large, webcam])]
    assert [observation.size for observation in seen] == [(640, 360), (3840, 2160), (640, 360)]
    assert error_px(seen[1].landmarks / 6, seen[0].landmarks) < 1
    assert error_px(seen[2].landmarks, seen[0].landmarks) < 0.5


@pytest.mark.parametrize(("side", "share_left"), [(700, 0.36), (1100, 0.24), (1900, 0.18)])
def test_a_large_crop_averages_fine_detail(side, share_left):
    grain = np.random.default_rng(0).integers(0, 256, (2160, 2160, 3), np.uint8)
    # One bilinear sample for each pixel would leave two thirds of the grain.
    assert Region(1080, 1080, side, 0.1).crop(grain, 256).std() < share_left * grain.std()


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 3), (240, 320)])
def test_a_picture_of_any_shape_with_no_face_gives_none(data, shape):
    assert follow([np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)] * 3) == [None] * 3


def test_the_person_mask_holds_the_face_and_not_the_wall(webcam):
    mask = PersonMask().of(webcam[:, 140:500])
    x, y = (follow([webcam])[0][:, :2] - (140, 0)).astype(int).T
    assert (mask.shape, mask.dtype) == ((360, 360), np.float32)
    assert 0 <= mask.min() <= mask.max() <= 1
    assert mask[y, x].mean() > 0.95
    assert mask[:30, :30].max() < 0.05


@pytest.mark.slow
def test_the_default_tracker_is_silent_and_leaves_the_mediapipe_package_alone(data):
    program = "import sys, visavis.capture.trackers as t; t.open_tracker().close(); print('mediapipe' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("False\n", "")


def test_a_missing_or_unknown_tracker_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "mediapipe", None)
    with pytest.raises(VisavisError, match=r"visavis\[mediapipe\]"):
        open_tracker("mediapipe")
    with pytest.raises(VisavisError, match="litert, exact, mediapipe"):
        open_tracker("dlib")


PACKAGE_RUN = """
import sys, numpy
from visavis.capture.trackers import open_tracker
from visavis.scene.observation import Frame
image, found = numpy.load(sys.argv[1]), []
for smooth in (False, True):
    tracker = open_tracker("mediapipe", smooth)
    found.append([tracker.track(Frame(index // 2, image)).landmarks for index in range(12)][-1])
    assert tracker.track(Frame(9, image * 0)).landmarks is None
    tracker.close()
numpy.save(sys.argv[1], found)
"""


@pytest.mark.slow
def test_the_mediapipe_package_gives_the_same_landmarks_and_says_that_it_reports(data, webcam, tmp_path):
    offline = [["unshare", "-n"], ["unshare", "-rn"]] if shutil.which("unshare") else []
    offline = [command for command in offline if not subprocess.run([*command, "true"], capture_output=True).returncode]
    if not (offline and importlib.util.find_spec("mediapipe")):
        pytest.skip("needs the mediapipe package, and unshare to cut it off from the network")
    np.save(tmp_path / "io.npy", webcam)
    done = subprocess.run([*offline[0], sys.executable, "-c", PACKAGE_RUN, tmp_path / "io.npy"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"reports usage to Google" in done.stderr
    detected, tracked = np.load(tmp_path / "io.npy")
    assert error_px(detected, np.load(data / "faces/pyfeat_webcam.npy")[0]) < 0.05
    assert error_px(follow([webcam] * 12, every_frame=True)[-1], tracked) < 0.2
