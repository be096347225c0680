import numpy as np
import pytest
from visavis.models.face.calibration import openings
from visavis.scene.face.arkit import ARKIT_NAMES
from visavis.scene.face.landmarks import EYE_CORNERS, IRISES, MOUTH_CORNERS
from visavis.scene.pose import RigidPose
from visavis.training.common.template import load_template, weights_of
from visavis.training.enrolment.geometry.resting import resting_weights
from visavis.training.enrolment.geometry.shapes import TrackedFrame, fit_shapes, lips_shut


@pytest.mark.slow
def test_one_frame_of_converging_eyes_is_followed_but_rests_parallel():
    template, head = load_template(), RigidPose(np.eye(3), np.array([0, 0, -0.5]))

    def convergence_mm(vertices):
        x = template.at_landmarks(vertices)[:, 0]
        return 1000 * np.diff(x[IRISES[:, 0]] - x[EYE_CORNERS].mean(1))[0]

    filmed = template.vertices + np.tensordot(weights_of(eyeLookIn=0.4), template.expression, 1)
    seen = head.apply(template.at_landmarks(filmed)) + np.outer(template.anchor_depth_bias, (0, 0, 1))
    space = fit_shapes(template, [TrackedFrame(seen, head, np.zeros(52))], np.ones(1))
    usual, crossed = convergence_mm(template.vertices), convergence_mm(filmed)
    assert crossed > usual + 3
    assert convergence_mm(space.mesh(0)) == pytest.approx(crossed, abs=0.7)
    assert convergence_mm(space.rest) == pytest.approx(usual, abs=0.7)


@pytest.mark.parametrize(
    "shapes",
    [
        {},
        {"mouthFrown": 0.7, "browDown": 0.8, "eyeSquint": 0.6, "eyeBlink": 0.3},
        {"mouthSmile": 0.9, "jawOpen": 0.2, "eyeSquint": 0.9},
    ],
    ids=["calm", "frown", "grin"],
)
def test_whatever_every_frame_shows_the_face_rests_with_open_eyes_and_level_lips(shapes):
    template = load_template()
    moves, filmed = template.at_landmarks(template.expression), weights_of(**shapes)
    rest = template.landmarks + lips_shut(template.landmarks, template.landmarks)
    resting = resting_weights(rest, moves, np.tile(filmed, (4, 1)), np.full(4, 0.25))
    points_mm, named = 1000 * (rest + np.tensordot(resting, moves, 1)), dict(zip(ARKIT_NAMES, resting, strict=True))
    assert openings(points_mm)[:2].min() > 6.4 and openings(points_mm)[2] < 1.5
    assert -0.4 < points_mm[MOUTH_CORNERS, 1].mean() - points_mm[[13, 14], 1].mean() < 3
    assert named["browDownLeft"] < 0.3 and (shapes or np.abs(resting).max() < 0.02)
