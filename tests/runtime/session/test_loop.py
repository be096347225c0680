"""Real footage through the tracker, the fit, the packet, the decoder and OpenGL."""

import json
import re
import shutil
import threading
import time
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from support import ROOT
from support.commands import PLAIN, SMALL, covered, frames_of, refusal, write_clip
from visavis.capture import sources
from visavis.capture.trackers import open_tracker
from visavis.capture.video.live import CameraDevice, open_camera
from visavis.runtime import Drive, Options, Playback, Stage, View, run
from visavis.runtime.cli import main
from visavis.runtime.moment import TrackingStatus
from visavis.runtime.outputs.pictures import pictures_to, save_screenshot
from visavis.runtime.outputs.video import video_to
from visavis.scene.observation import Frame

pytestmark = pytest.mark.usefixtures("in_a_folder_of_its_own")

NOSE, LIDS = 1, np.array([[386, 374], [159, 145]])  # the subject's left eye, then the right
WINKS = (13, 43)  # in liveportrait_d19: the left eye, then the right


def times_ms_of(name):
    with av.open(name) as container:
        return [round(1000 * frame.time) for frame in container.decode(video=0)]


def drive(source, *options):
    assert main(["drive", "--source", str(source), "--headless", *map(str, options)]) == 0


def landmarks_in(picture):
    return open_tracker(smooth=False).track(Frame(0, np.ascontiguousarray(picture))).landmarks[:, :2]


@pytest.fixture(scope="module")
def webcam(data):
    return frames_of(data / "faces/pyfeat_webcam.mp4")


@pytest.fixture(scope="module")
def still():
    stage, presences = Stage.headless(), Playback(["lee"]).at(0)
    yield lambda smooth=True, **view: stage.picture(presences, View(**view), (200, 200), smooth).astype(int)
    stage.close()


@pytest.mark.slow
def test_the_source_view_has_each_frame_at_its_time_and_a_recording_draws_the_same(webcam):
    blank = np.full((359, 401, 3), (255, 0, 255), np.uint8)
    images = [blank] * 2 + [image[:359, 120:521] for image in webcam[:8]]
    times_ms = [0, 30, 70, 100, 250, 260, 300, 340, 500, 533]
    source = write_clip("in.mkv", images, times_ms)
    drive(source, "--view", "source", "--out", "a.mkv", "--record", "a.rec", "--stats", "a.json")
    drawn, stats = np.array(frames_of("a.mkv")), json.loads(Path("a.json").read_text())
    assert drawn.shape == (10, 359, 401, 3) and times_ms_of("a.mkv") == times_ms
    assert not covered(drawn[0])[:20].any() and not covered(drawn[-1])[:20, :20].any()
    assert np.abs(landmarks_in(drawn[-1]) - landmarks_in(images[-1])).mean() < 5
    assert (stats["frames"], stats["tracked_frames"], stats["packet_bytes"]) == (10, 8, 48)
    assert all(0 < stats["stages_ms"][stage]["p50"] <= stats["stages_ms"][stage]["p99"] for stage in ("track", "draw"))

    drive(source, "--view", "source", "--out", "a.png")
    assert np.array_equal(cv2.imread("a.png")[..., ::-1], drawn[-1])
    Path(source).unlink()
    for name in ("b.mkv", "b.mp4"):
        assert main(["view", "a.rec", "--headless", "--view", "source", "--out", name]) == 0
        assert times_ms_of(name) == times_ms
    assert np.array_equal(frames_of("b.mkv"), drawn)
    even = np.array(frames_of("b.mp4"), int)
    assert even.shape == (10, 360, 402, 3) and np.abs(even[:, :359, :401] - drawn).mean() < 2.5


def test_mkv_is_lossless_and_screenshots_never_overwrite():
    noise = np.random.default_rng(0).integers(0, 256, (3, 33, 47, 3), np.uint8)
    with pictures_to(Path("a.mkv"), ".mkv", 25) as write:
        for index, picture in enumerate(noise):
            write(index / 25, picture)
    assert np.array_equal(frames_of("a.mkv"), noise) and cv2.VideoCapture("a.mkv").get(cv2.CAP_PROP_FPS) == 25
    paths = [save_screenshot(picture, Path()) for picture in noise]
    assert np.array_equal([cv2.imread(str(path))[..., ::-1] for path in paths], noise)


@pytest.mark.slow
@pytest.mark.parametrize("flipped", [False, True])
def test_left_stays_left_from_camera_to_screen(data, flipped):
    clip = [np.pad(image, ((0, 0), (200, 0), (0, 0))) for image in frames_of(data / "faces/liveportrait_d19.mp4")[:55]]
    clip = [image[:, ::-1] for image in clip] if flipped else clip
    with Drive(source=write_clip("in.mkv", clip, codec="libx264", pix_fmt="yuv420p")) as performance:
        moments = list(performance.moments())
    stage = Stage.headless()

    def seen(index, **view):
        return landmarks_in(stage.picture(moments[index].presences, View(**view)))

    def wink(points):
        left, right = np.linalg.norm(points[LIDS[:, 0]] - points[LIDS[:, 1]], axis=1)
        return right - left

    side = -1 if flipped else 1
    assert side * (seen(0, source=True)[NOSE, 0] - 340) > 50
    assert side * (wink(landmarks_in(clip[WINKS[0]])) - wink(landmarks_in(clip[WINKS[1]]))) > 0
    for view, sign in (({"source": True}, side), ({}, side), ({"mirror": True}, -side)):
        assert sign * (wink(seen(WINKS[0], **view)) - wink(seen(WINKS[1], **view))) > 0.5
    stage.close()


@pytest.mark.slow
def test_the_views(data, still):
    plain = still(yaw_deg=40)
    assert np.abs(still(yaw_deg=40, mirror=True)[:, ::-1] - plain).mean() < 0.5
    points = landmarks_in(cv2.resize(plain.astype(np.uint8), (400, 400)))
    assert points[NOSE, 0] < points[[234, 454], 0].mean() - 10  # from their left, they face the picture's left
    assert 0.2 < covered(still()).mean() < covered(still(zoom=2)).mean() < covered(still(show="texture")).mean()
    assert (still(show="wireframe") - still())[covered(still()), 2].mean() > 10


def test_both_kinds_of_anti_aliasing_soften_the_silhouette_in_any_order(still):
    def soft_share(picture):
        away = np.abs(picture - PLAIN).max(axis=2)[:60]
        rows = np.flatnonzero((away > 2).sum(axis=1) > 20)
        first = (away[rows] > 2).argmax(axis=1)
        return (away[rows, first] < 0.7 * away[rows, first + 2]).mean()

    multisampled, outlined = still(), still(smooth=False)
    assert soft_share(multisampled) > 0.3 and soft_share(outlined) > 0.3
    assert np.abs(multisampled - outlined).mean() < 1.5
    assert np.array_equal(still(), multisampled)
    assert np.abs(still(smooth=False, mirror=True)[:, ::-1] - outlined).mean() < 0.5


@pytest.mark.slow
def test_leaving_and_coming_back(webcam):
    images = webcam[:10] + [np.zeros_like(webcam[0])] * 30 + webcam[10:14]
    with Drive(source=write_clip("in.mkv", images)) as performance:
        moments = list(performance.moments())
    faces = [next(iter(moment.presences.values())).face for moment in moments]
    assert [moment.sight is TrackingStatus.FACE for moment in moments] == [True] * 10 + [False] * 30 + [True] * 4
    assert faces[9].any() and np.array_equal(faces[10], faces[9]) and not faces[39].any() and faces[42].any()


@pytest.mark.slow
def test_a_second_person_does_not_take_over(data, webcam):
    other = cv2.resize(frames_of(data / "faces/liveportrait_d20.mp4")[0], (360, 360))
    images = [np.hstack([image[:, 140:500], other * (index > 3)]) for index, image in enumerate(webcam[:20])]
    with Drive(source=write_clip("in.mkv", images)) as performance:
        places = [seen.head.position[0] for moment in performance.moments() for seen in moment.presences.values()]
    assert max(places) < 0 and np.ptp(places) < 0.03


@pytest.mark.slow
def test_someone_far_off_in_a_turned_ten_bit_4k_video_is_framed_like_someone_near(webcam):
    room = np.zeros((3840, 2160, 3), np.uint8)
    room[300:1380, 100:2020] = cv2.resize(webcam[0], (1920, 1080))
    far = write_clip("far.mp4", [np.rot90(room, -1)] * 2, codec="libx264", pix_fmt="yuv420p10le", turn=90)
    drive(far, "--size", "256x256", "--out", "far.png")
    drive(write_clip("near.mkv", webcam[:2]), "--size", "256x256", "--out", "near.png")
    far, near = (landmarks_in(cv2.imread(name)[..., ::-1]) for name in ("far.png", "near.png"))
    assert np.abs(far - near).mean() < 5


@pytest.mark.slow
def test_a_video_with_no_face_or_cut_short_fails_and_loses_no_file(capfd, webcam):
    earlier = [Path(name) for name in ("a.mp4", "a.rec", "a.json")]
    for path in earlier:
        path.write_text("earlier")
    cut = Path(write_clip("cut.mkv", webcam[:60], codec="libx264", pix_fmt="yuv420p"))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    for source, cause in ((write_clip("wall.mkv", [webcam[0][:80, :80]] * 3), "no face"), (cut, "cut short")):
        outputs = "--out", "a.mp4", "--record", "a.rec", "--stats", "a.json"
        assert re.search(f"{source}: .*{cause}", refusal(capfd, "drive", "--source", source, *SMALL, *outputs))
        assert [path.read_text() for path in earlier] == ["earlier"] * 3 and not list(Path().glob(".*"))


@pytest.mark.slow
def test_an_unplugged_camera_eases_to_rest_and_is_picked_up_at_another_index(webcam, monkeypatch):
    plugged, stop, sights = [0], threading.Event(), []

    def feed(camera):
        while camera.index in plugged:
            yield np.ascontiguousarray(webcam[0])
            time.sleep(0.03)

    class Watched(Drive):
        def moments(self, *arguments):
            for moment in super().moments(*arguments):
                sights.append(moment.sight)
                yield moment
                outage = sights.count(TrackingStatus.NO_PICTURE)
                plugged[:] = [0] if sights.count(TrackingStatus.FACE) < 3 else [2] if outage >= 10 else []
                if outage >= 10 and sights[-8:] == [TrackingStatus.FACE] * 8:
                    stop.set()

    camera = open_camera(None, lambda: [CameraDevice(index, "Webcam", str(index)) for index in plugged], feed)
    monkeypatch.setattr(sources, "open_source", lambda _: camera)
    with Watched() as performance:
        stats = run(performance, Options(headless=True, out="a.mkv", record="a.rec", size=(64, 64), seconds=60), stop)
    moving = [seen.face.any() for moment in Playback(["a.rec"]).moments() for seen in moment.presences.values()]
    assert stop.is_set() and moving[2] and not all(moving[3:]) and moving[-1]
    assert stats["frames"] == stats["tracked_frames"] < len(moving) and frames_of("a.mkv")


@pytest.mark.slow
def test_the_demo_loops_to_fill_its_seconds_and_people_stand_side_by_side():
    with Drive(source=None) as demo:
        assert run(demo, Options(headless=True, seconds=13, record="a.rec"))["frames"] == round(13 * demo.fps)
    assert main(["view", "lee", "a.rec", "--headless", "--size", "256x128", "--seconds", "0.1", "--out", "a.png"]) == 0
    columns = covered(cv2.imread("a.png")[..., ::-1])[30:50].any(axis=0)
    assert columns[64] and columns[192] and not columns[120:136].any()


@pytest.mark.slow
def test_the_examples_in_the_api_page_run(data):
    shutil.copyfile(data / "faces/pyfeat_webcam.mp4", "talk.mp4")
    page, names = (ROOT / "docs/api.md").read_text(encoding="utf-8").partition("## Calls")[0], {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["stats"]["tracked_frames"] == len(frames_of("avatar.mp4")) == 30
    assert names["picture"].shape == (256, 256, 3) and covered(names["picture"]).any()


def test_an_mp4_of_odd_sides_is_padded_to_what_every_player_takes(tmp_path):
    with video_to(tmp_path / "a.mp4", ".mp4", 30, None) as write:
        write(0.0, np.full((47, 65, 3), 200, np.uint8))
    with av.open(tmp_path / "a.mp4") as container:
        frame = next(container.decode(video=0))
    assert frame.format.name == "yuv420p" and frame.to_ndarray(format="rgb24").shape == (48, 66, 3)
    assert frame.to_ndarray(format="rgb24").min() > 195
