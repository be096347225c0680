"""Enrolment on real footage, as a user runs it."""

import json
import re
import shutil
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest
from visavis.capture.sources import open_source
from visavis.models.face.decoder import FaceDecoder
from visavis.runtime import enroll
from visavis.scene.camera import Camera
from visavis.scene.errors import VisavisError
from visavis.scene.face.arkit import ARKIT_NAMES
from visavis.scene.storage.avatar_file import load_avatar
from visavis.scene.storage.files import asset
from visavis.training.common.template import EYES, TEETH, Part, load_template, sample_expressions
from visavis.training.enrolment.frames.selection import Collector

VISAVIS = [sys.executable, "-m", "visavis.runtime"]
TEMPLATE = load_template()


@pytest.mark.slow
@pytest.mark.newest
def test_an_avatar_from_70_percent_of_a_clip_beats_a_still_texture_on_the_eyes_and_mouth_of_the_rest(data, tmp_path):
    clip = data / "faces/grid_bbaf2n.mp4"
    made = subprocess.run(
        [*VISAVIS, "enroll", clip, "--seconds", "2.07", "-o", "é me.avatar"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert made.returncode == 0, made.stderr
    assert "left" in made.stderr and "turn to each side" in made.stdout + made.stderr
    assert "A first avatar is in é me-draft.avatar" in made.stderr
    assert {path.name for path in tmp_path.iterdir()} == {f"é me.avatar{more}" for more in ("", ".png", ".html")}
    held_out_db = re.search(r"never learnt from.* face ([\d.]+) dB", made.stderr)[1]
    assert float(held_out_db) > 30 and f"face {held_out_db} dB" in (tmp_path / "é me.avatar.html").read_text("utf-8")
    assert cv2.imdecode(np.fromfile(tmp_path / "é me.avatar.png", np.uint8), cv2.IMREAD_COLOR).std() > 20
    drive = ["drive", "é me.avatar", "--source", clip, "--headless", "--view", "source", "--out", "out.mkv"]
    subprocess.run([*VISAVIS, *drive], cwd=tmp_path, check=True)
    scorer = [sys.executable, data.parent / "tools/score_face.py", clip, tmp_path / "out.mkv"]
    score = json.loads(subprocess.check_output(scorer))["render"]
    still = json.loads((data / "faces/baselines.json").read_text())[clip.name]["still"]
    assert score["psnr"] > 31.2 and score["psnr_eyes_mouth"] > still["psnr_eyes_mouth"] + 1
    assert score["sharpness"] > 0.8 and score["flicker"] < 4


@pytest.mark.slow
def test_the_shortest_video_allowed_gives_a_sound_avatar_with_steady_progress(data, tmp_path):
    shares = []
    clip, out = data / "faces/intel_turn_man.mp4", tmp_path / "a.avatar"
    result = enroll(clip, out, seconds=9.5 / 12, progress=lambda stage, share: shares.append(share))
    assert shares == sorted(shares) and shares[-1] == 1 and any("sit closer" in note for note in result.notes)
    assert result.score is None and "no scores" in result.verdict
    decoder = FaceDecoder(load_avatar(out).look)
    for latent in np.random.default_rng(0).uniform(-1, 1, (5, 32)):
        assert np.abs(decoder.decode(latent, np.array([0, 0, 1])).vertices).max() < 0.5


@pytest.mark.slow
def test_a_close_crop_gets_a_long_lens_and_a_live_camera_keeps_the_usual_one(data):
    with open_source(str(data / "people/glasses.mp4")) as source:
        frame = next(source.frames())
    cropped, live = (Collector(4, live).add(frame) for live in (False, True))
    assert 0.65 < -cropped.head.position[2] < 0.75
    usual_px = Camera.of_source(*frame.image.shape[1::-1]).focal_px
    assert live.keyframe.source_camera.focal_px == pytest.approx(usual_px)
    assert cropped.keyframe.source_camera.focal_px > 2 * usual_px


@pytest.mark.slow
def test_keyframes_are_bounded_and_keep_the_rare_frames(data):
    def kept(most):
        collector = Collector(most)
        with open_source(str(data / "faces/grid_bbaf2n.mp4")) as source:
            for frame in source.frames():
                collector.add(frame)
        return collector.chosen(source.name).keyframes

    def narrowest_eye(keyframes):
        return min(each.landmarks[374, 1] - each.landmarks[386, 1] for each in keyframes)

    few, every = kept(12), kept(100)
    assert (len(few), len(every), sum(each.stands_for for each in few)) == (12, 75, 75)
    assert narrowest_eye(few) < narrowest_eye(every) + 0.7
    assert [each.time_s for each in few] == sorted({each.time_s for each in few})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "cause"), [("no face", "no face was found"), ("too short", "enrolment needs 10"), ("truncated", "")]
)
def test_bad_footage_is_explained_and_the_earlier_avatar_stays(data, tmp_path, case, cause):
    out, clip = tmp_path / "me.avatar", (data / "faces/grid_bbaf2n.mp4").read_bytes()
    shutil.copy(asset("lee.avatar"), out)
    video = tmp_path / "in.mp4"
    if case == "no face":
        writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"mp4v"), 30, (160, 120))
        for level in range(20):
            writer.write(np.full((120, 160, 3), 10 * level, np.uint8))
        writer.release()
    else:
        video.write_bytes(clip[: len(clip) // 2] if case == "truncated" else clip)
    with pytest.raises(VisavisError, match=rf"in\.mp4.*{cause}"):
        enroll(video, out, seconds=0.2 if case == "too short" else None, force=True)
    assert out.read_bytes() == asset("lee.avatar").read_bytes() and len(list(tmp_path.iterdir())) == 2


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_during_training_leaves_the_earlier_avatar(data, tmp_path):
    shutil.copy(asset("lee.avatar"), tmp_path / "me.avatar")
    command = [*VISAVIS, "enroll", data / "faces/grid_bbaf2n.mp4", "-o", "me.avatar", "--force"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert any("Training" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert process.returncode == 130 and "interrupted" in rest and "Traceback" not in rest
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [asset("lee.avatar").read_bytes()]


def test_the_template_has_every_part_and_a_rigged_body_that_the_bust_is_cut_from():
    assert set(TEMPLATE.face_part) == set(Part)
    left, right = (TEMPLATE.vertices[TEMPLATE.vertices_of(eye)].mean(0) for eye in EYES)
    assert left[0] == pytest.approx(0.031, abs=0.001) and right[0] == pytest.approx(-0.031, abs=0.001)
    upper, lower = (TEMPLATE.expression[ARKIT_NAMES.index("jawOpen"), TEMPLATE.vertices_of(part)] for part in TEETH)
    assert not upper.any() and lower[:, 1].max() < -0.005
    skin = TEMPLATE.vertices_of(Part.SKIN)
    assert TEMPLATE.body_vertices[: len(skin)][skin] == pytest.approx(TEMPLATE.vertices[skin], abs=1e-3)
    assert 1.6 < np.ptp(TEMPLATE.body_vertices[:, 1]) < 1.9
    assert TEMPLATE.body_weights.sum(1) == pytest.approx(1, abs=0.002)


def test_made_up_expressions_use_every_shape_and_stay_in_range():
    weights = sample_expressions(TEMPLATE, 5000, np.random.default_rng(0))
    assert weights.min() == 0 and weights.max() == 1 and (weights.max(0) > 0.3).all()
