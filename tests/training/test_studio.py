from dataclasses import astuple

import av
import numpy as np
import pytest
from visavis.capture.tracking.face_tracker import FaceTracker
from visavis.scene.observation import Frame
from visavis.training.common.template import weights_of
from visavis.training.studio import film, frames
from visavis.training.studio.__main__ import main
from visavis.training.studio.head import GAZE_PITCH_DEG, GAZE_YAW_DEG
from visavis.training.studio.renderer import Studio
from visavis.training.studio.takes import CAMERAS, LIGHTS, TAKES, Take, head_pose

CAMERA, LIGHT = CAMERAS["webcam"].cropped(160, 40, 320, 320, zoom=0.5), LIGHTS["daylight"]


@pytest.fixture(scope="module")
def studio(data):
    studio = Studio(data / "studio", "lps")
    yield studio
    studio.release()


def picture(studio, **amounts):
    return studio.render(weights_of(**amounts), head_pose(0), CAMERA, LIGHT)


@pytest.mark.slow
def test_the_subjects_left_eye_is_on_the_right_of_the_picture(studio):
    changed = np.abs(picture(studio, eyeBlinkLeft=1).astype(int) - picture(studio)).max(axis=2) > 30
    assert changed.sum() > 30
    assert changed.nonzero()[1].min() > CAMERA.width / 2


@pytest.mark.slow
def test_truth_follows_the_weights(studio):
    rest, wink = studio.truth(weights_of()), studio.truth(weights_of(eyeBlinkLeft=1))
    assert astuple(rest) == pytest.approx((0, 0.0086, 0.0086, 0, 0), abs=5e-4)
    assert (wink.left_lid_m, wink.right_lid_m) == pytest.approx((0, rest.right_lid_m), abs=1e-4)
    assert studio.truth(weights_of(jawOpen=1)).mouth_m > studio.truth(weights_of(jawOpen=0.5)).mouth_m > 0.01
    glance = studio.truth(weights_of(eyeLookOutLeft=0.5, eyeLookInRight=0.5, eyeLookUp=0.4))
    assert np.degrees(astuple(glance)[3:]) == pytest.approx((0.5 * GAZE_YAW_DEG, 0.4 * GAZE_PITCH_DEG), abs=0.1)


@pytest.mark.slow
def test_the_tracker_sees_the_face_and_its_gaze(studio):
    def landmarks(**amounts):
        return FaceTracker(smooth=False).track(Frame(0, picture(studio, **amounts))).landmarks

    ahead, leftwards = landmarks(), landmarks(eyeLookOutLeft=0.7, eyeLookInRight=0.7)
    nose_tip = CAMERA.project(studio.head.vertices(weights_of())[studio.head.landmarks[30]])
    assert np.linalg.norm(ahead[4, :2] - nose_tip) < 5
    assert ((leftwards - ahead)[[468, 473], 0] > 2).all()


def test_the_demo_take_loops_and_the_test_take_varies(studio, data):
    recordings = data / "performances/livelinkface_rom"
    demo = TAKES["demo"](recordings)
    assert demo.weights[[0, -1]].max() < 1e-3
    assert demo.heads[-1].matrix() == pytest.approx(demo.heads[0].matrix())
    truths = [astuple(studio.truth(weights)) for weights in TAKES["test"](recordings).weights[::6]]
    assert (np.std(truths, axis=0) > (0.005, 0.002, 0.002, 0.1, 0.1)).all()


@pytest.mark.slow
def test_a_film_holds_the_frames_that_its_seed_gives(studio, tmp_path):
    take = Take(np.stack([weights_of(), weights_of(jawOpen=1)]), (head_pose(0), head_pose(30)))
    film(studio, take, CAMERA, LIGHT, tmp_path / "take.mp4", noise=1, seed=3)
    with av.open(tmp_path / "take.mp4") as container:
        decoded = np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)], int)
    drawn, again = ([frame.image for frame in frames(studio, take, CAMERA, LIGHT, 1, 3)] for _ in range(2))
    assert np.array_equal(drawn, again)
    assert len(decoded) == 2
    assert np.abs(decoded - drawn).mean() < 3


def test_the_command_names_missing_data(tmp_path):
    with pytest.raises(SystemExit, match=r"ict_head\.npz: cannot read"):
        main([str(tmp_path), "lps", "--take", "demo", "-o", str(tmp_path / "out.mp4")])


@pytest.mark.slow
def test_a_styled_subject_has_hair_glasses_and_a_collar_on_the_same_face(studio, data):
    styled, camera = Studio(data / "studio", "lps", styled=True), CAMERAS["desk"].cropped(0, 0, 600, 540, zoom=0.5)
    for head in (head_pose(0), head_pose(35)):
        plain, dressed = (each.render(weights_of(), head, camera, LIGHT).mean(axis=2) for each in (studio, styled))
        rest, marks = studio.head.rest, studio.head.landmarks
        crown, bridge = rest[rest[:, 1].argmax()] + (0, 0.006, 0), (0, 0.007, rest[marks[27], 2] + 0.008)
        x, y = camera.project(head.apply(np.array([crown, bridge, rest[marks[51]]]))).astype(int).T
        assert (dressed[y, x] < 0.7 * plain[y, x]).tolist() == [True, True, False]
    collar = styled.figure.rest[len(rest) :][styled.figure.head_share[len(rest) :] == 0]
    assert collar[:, 1].max() > studio.figure.rest[len(rest) :, 1].max() + 0.01
    styled.release()
