"""From a headset's pictures or weights to a face: the encoder, the fit, the calibration and the commands."""

import json
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.devices import ava_recording
from visavis.capture.headset.cameras import HeadsetCameras
from visavis.capture.headset.pictures import Crop
from visavis.capture.video.live import Source
from visavis.models.face.arkit import from_arkit, gaze_weights, gazes
from visavis.models.face.calibration import openings
from visavis.models.face.weights import WeightsEncoder
from visavis.models.headset.fit import HeadsetFit, landmark_moves, shape_latents, shipped_prior
from visavis.models.headset.reader import GuidedCalibration, HeadsetReader
from visavis.runtime import Drive
from visavis.runtime.cli import main
from visavis.runtime.inputs.base import SourceClock
from visavis.runtime.inputs.headset import (
    DEMO_FILES,
    CameraSettings,
    Headset,
    HeadsetDemo,
    HeadsetInput,
    adapted_path,
    recall,
    remember,
)
from visavis.runtime.library import open_avatar
from visavis.runtime.paths import make_folder
from visavis.runtime.stats import Stats
from visavis.scene.errors import VisavisError
from visavis.scene.face.arkit import ARKIT_NAMES
from visavis.scene.observation import Frame
from visavis.scene.presence import SHAPE_SIZE
from visavis.scene.storage.containers import save_arrays
from visavis.training.common.template import weights_of
from visavis.training.headset.adapt import AvatarHead, fit_likeness
from visavis.training.headset.filming import film_headset
from visavis.training.studio import TAKES
from visavis.training.studio.takes import looking

# The calibration's poses, in the order of its prompts.
POSES = np.array([
    weights_of(), *looking(np.array([[26, 0], [0, 20], [-26, 0], [0, -20]])), weights_of(jawOpen=0.7),
    weights_of(mouthSmile=0.7), weights_of(eyeBlink=1),
])  # fmt: skip


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    for kind in ("config", "data"):
        monkeypatch.setattr(f"platformdirs.user_{kind}_path", lambda *_, folder=tmp_path / kind, **__: folder)


@pytest.fixture(scope="module")
def avatar():
    return open_avatar()


@pytest.fixture(scope="module")
def posed(avatar):
    """The avatar's latents for POSES, and for each the three cameras' pictures."""
    latents = POSES @ shape_latents(avatar, shipped_prior(avatar)["moves"])
    films = film_headset(AvatarHead(avatar).of(latents, True, np.random.default_rng(0)), seed=7)
    return latents, list(zip(*films, strict=True))


def gaps_m(avatar, latents):
    return openings(avatar.landmarks["rest"] + np.tensordot(latents, avatar.landmarks["basis"][:32], 1))


def faces(drive, seconds=None):
    with drive:
        return np.array([each.face for moment in drive.moments(seconds) for each in moment.presences.values()])


@pytest.mark.slow
def test_the_demo_blinks_looks_and_speaks_with_its_wearer(avatar):
    truth, found = from_arkit(avatar, TAKES["demo"](Path()).weights), faces(Drive(avatar, source=HeadsetDemo))
    for measure in (lambda each: gaps_m(avatar, each), lambda each: gazes(avatar, each)[:, :, 0]):
        assert all(np.corrcoef(a, b)[0, 1] > 0.9 for a, b in zip(measure(truth).T, measure(found).T, strict=True))


@pytest.mark.slow
def test_one_eye_alone_blinks_both(avatar):
    found = gaps_m(avatar, faces(Drive(avatar, source=Headset(right_eye=DEMO_FILES[1])), 2.6))
    assert found[3, :2].min() > 0.005
    assert found[65:75, :2].min(0).max() < 0.003


@pytest.mark.slow
@pytest.mark.parametrize(("adapted", "left_over"), [(False, 0.96), (True, 0.88)])
def test_the_pictures_mend_a_timid_reading(avatar, posed, adapted, left_over):
    latents, moves, prior = posed[0], landmark_moves(avatar), shipped_prior(avatar)
    sitters, rng, errors = AvatarHead(avatar), np.random.default_rng(0), []
    recognised = False
    if adapted:
        prior |= fit_likeness(avatar, sitters, (rng.dirichlet([0.2] * 8, 40) @ latents).astype(np.float32))
    for seed in (3, 7, 8, 9):  # the gain depends much on where the cameras sit
        pictures = list(zip(*film_headset(sitters.of(latents, not adapted, rng), seed=seed), strict=True))
        for pose in range(1, len(POSES)) if adapted else (6,):
            (reader := HeadsetReader()).read(0, pictures[0])
            timid = [replace(each, values=0.6 * each.values) for each in reader.read(0, pictures[pose])]
            fit = HeadsetFit(avatar, prior)
            errors.append([np.linalg.norm((fit.fit(timid, steps) - latents[pose]) @ moves) for steps in (0, 3)])
            recognised |= any(term._model for term in fit._terms)
    before, after = np.mean(errors, axis=0)
    assert after < left_over * before and recognised == adapted


def test_a_blank_picture_counts_as_none(posed):
    readings = HeadsetReader().read(0, [np.full((96, 96), 9, np.uint8), *posed[1][0][1:]])
    assert [each is not None for each in readings] == [False, True, True]


class Acted(Source):
    """One camera of a wearer who follows the prompts."""

    live, fps = False, 5.0

    def __init__(self, pictures, camera):
        self.name, self._pictures = f"camera {camera}", [each[camera] for each in pictures]

    def frames(self):
        counts = [round(prompt.seconds * self.fps + 0.01) for prompt in GuidedCalibration([0, 1, 2]).prompts]
        for index, picture in enumerate([*np.repeat(self._pictures, counts, 0), *self._pictures[-1:] * 3]):
            yield Frame(index * 1.0001 / self.fps, picture)

    def close(self):
        pass


def wearing(pictures, path):
    return HeadsetInput(HeadsetCameras([Acted(pictures, camera) for camera in range(3)], []), SourceClock(False), path)


def said(cameras):
    return np.array([np.concatenate([r.values for r in each.seen[1]]) for each in cameras.samples(0, Stats())])


@pytest.mark.slow
def test_calibration_rights_a_turned_camera_and_is_remembered(posed, tmp_path):
    turned = [(Crop(degrees=-25).cut(left, 96), *others) for left, *others in posed[1]]
    cameras = wearing(turned, path := tmp_path / "new/headset.json")
    cameras.calibrate()
    before, after = said(cameras), said(wearing(turned, path))
    assert (cameras.note, cameras.calibration) == ("", None)
    assert (after == said(cameras)).all()
    left, shut = 20, -1
    slant_before, slant_after = (abs(each[left, 2] / each[left, 1]) for each in (before, after))
    assert slant_before > 0.3 and slant_after < 0.5 * slant_before
    assert after[shut, 0] == pytest.approx(4, abs=0.2)
    assert np.abs(after[0]).max() < 0.25


def test_a_cancelled_calibration_changes_nothing(posed, tmp_path):
    cameras, plain = (wearing(posed[1], tmp_path / "headset.json") for _ in range(2))
    cameras.calibrate()
    for ours, theirs in zip(cameras.samples(0, Stats()), plain.samples(0, Stats()), strict=True):
        if cameras.calibration and cameras.calibration.prompt is cameras.calibration.prompts[-1]:
            assert cameras.cancel_calibration()
        assert all((a.values == b.values).all() for a, b in zip(ours.seen[1], theirs.seen[1], strict=True))
    assert cameras.settings == plain.settings
    assert not list(tmp_path.iterdir())


def test_calibration_names_a_mirrored_or_idle_camera_and_keeps_the_good_one(posed, tmp_path):
    cameras = wearing([(left[:, ::-1].copy(), right, posed[1][0][2]) for left, right, _ in posed[1]], tmp_path / "s")
    cameras.calibrate()
    said(cameras)
    assert "left eye camera is mirrored" in cameras.note
    assert "mouth camera did not show" in cameras.note
    assert [bool(each.rest) for each in cameras.settings.values()] == [False, True, False]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_crop_is_remembered_for_its_source_however_the_file_was_saved(tmp_path, encoding):
    remember(path := tmp_path / "headset.json", 0, "COM3", CameraSettings(Crop(0.4, degrees=-90, flip=True)))
    remember(path, 2, "COM4", CameraSettings(Crop(size=0.5)))
    path.write_text(path.read_text(), encoding, newline="\r\n")
    found = [recall(path, *each).crop for each in ((0, "COM3"), (2, "COM4"), (1, "COM3"))]
    assert found == [Crop(0.4, degrees=-90, flip=True), Crop(size=0.5), Crop()]


@pytest.mark.parametrize("text", ["", "{", "[" * 99999, '{"mouth": {"a": {"rest": "AAAA"}}}', '{"Mouth": {}}'], ids=len)
def test_damaged_settings_are_reported_and_kept(posed, tmp_path, text):
    cameras = wearing(posed[1], path := tmp_path / "headset.json")
    path.write_text(text)
    cameras.recrop(0, Crop(0.3))
    cameras.save(0)
    assert "headset.json: damaged" in cameras.note
    with pytest.raises(VisavisError, match="damaged"):
        wearing(posed[1], path)
    assert path.read_text() == text


KEYS = st.sampled_from(["crop", "rest", "correction", "x", "size", "degrees", "flip"])
VALUES = st.recursive(
    st.floats() | st.booleans() | st.text(max_size=4), lambda v: st.lists(v) | st.dictionaries(KEYS, v)
)


@pytest.mark.slow
@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_fuzzed_settings_are_usable_or_refused(tmp_path_factory, settings):
    (path := tmp_path_factory.getbasetemp() / "fuzzed.json").write_text(json.dumps({"mouth": {"a": settings}}))
    with suppress(VisavisError):
        assert recall(path, 2, "a").crop.cut(np.zeros((9, 9), np.uint8), 4).shape == (4, 4)


def test_given_weights_pass_through_and_the_prior_fills_in_the_rest(avatar):
    encoder, at = WeightsEncoder(avatar), ARKIT_NAMES.index
    smile = weights_of(mouthSmile=0.8, eyeBlink=0.9)
    assert (encoder.latent(smile) == from_arkit(avatar, smile)).all()
    left = np.array(["Left" in name for name in ARKIT_NAMES])
    whole = encoder.completed(np.where(left, smile, np.nan))
    assert (whole[left] == smile[left]).all()
    assert min(whole[at("mouthSmileRight")], whole[at("eyeBlinkRight")]) > 0.3
    for resting in (np.full(52, np.nan), gaze_weights(0, 0)):
        assert not encoder.latent(resting).any()
    assert (gazes(avatar, encoder.latent(gaze_weights(0.3, 0.2))) - gazes(avatar, np.zeros(32)) > 0.1).all()


@pytest.mark.slow
@given(st.lists(st.floats(width=32), min_size=52, max_size=52))
def test_any_weights_give_a_face(avatar, weights):
    assert np.abs(WeightsEncoder(avatar).latent(np.array(weights))).max() <= 4


@pytest.mark.slow
def test_the_demo_shows_its_cameras_beside_the_avatar_without_torch(tmp_path):
    code = "import sys; from visavis.runtime.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    options = ["demo", "--headset", "--headless", "--seconds", "0.1", "--size", "301x200", "--out", tmp_path / "a.png"]
    subprocess.run([sys.executable, "-c", code, *options], check=True)
    picture = cv2.imread(str(tmp_path / "a.png")).astype(int)
    cameras, face = picture[:, :120], picture[80:120, 190:230]
    assert picture.shape == (200, 301, 3)
    assert (np.ptp(cameras, axis=2).max(), cameras.std() > 15) == (0, True)
    assert (face[..., 2] - face[..., 0]).mean() > 20


@pytest.mark.slow
def test_drive_takes_cameras_or_a_recording_and_refuses_a_muddle(tmp_path, capsys):
    eye, stats = tmp_path / "eye.mp4", tmp_path / "stats.json"
    eye.write_bytes(DEMO_FILES[0].read_bytes())
    assert main(["drive", "--headless", "--left-eye", str(eye), "--seconds", "0.2", "--stats", str(stats)]) == 0
    assert json.loads(stats.read_text())["tracked_frames"] == 6
    for options, cause in (
        (["--left-eye", eye, "--out", eye], "would be overwritten"),
        (["--mouth", eye, "--source", eye], "not both"),
        (["--mouth", tmp_path / "none.mp4"], "none.mp4: cannot read"),
        (["--source", tmp_path], "not an ava-256 recording"),
        (["--source", ava_recording(tmp_path / "blank")], "no face found"),
    ):
        assert main(["drive", "--headless", *map(str, options)]) == 1
        assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_driving_uses_an_adaptation_and_names_a_damaged_one(avatar):
    from visavis.training.headset.adapt import Adaptation

    def driven():
        return faces(Drive(avatar, source=HeadsetDemo), 1.2)

    before, path = driven(), adapted_path(avatar, None)
    make_folder(path)
    save_arrays(Adaptation(avatar, sessions=12).adapted(shipped_prior(avatar)), path)
    after = driven()
    assert np.abs(after - before).max() > 0.1 and not after[:, SHAPE_SIZE:].any()
    assert np.corrcoef(*(gaps_m(avatar, each)[:, 2] for each in (before, after)))[0, 1] > 0.8
    for damage in (lambda: save_arrays({"summary": np.eye(2)}, path), lambda: path.write_bytes(b"PK")):
        damage()
        with pytest.raises(VisavisError, match=f"{path.name}.*damaged"):
            driven()


@pytest.mark.slow
def test_training_writes_a_folder_that_drives(data, tmp_path, avatar):
    from visavis.training.headset.pretrain import train_headset

    train_headset(data, tmp_path, 1.0, lambda *_: None)
    with closing(Drive(avatar, source=Headset(*DEMO_FILES, weights=tmp_path))) as drive:
        ours = faces(drive, 0.5)
    assert np.isfinite(ours).all()
    assert np.abs(ours - faces(Drive(avatar, source=Headset(*DEMO_FILES)), 0.5)).max() > 0.1
