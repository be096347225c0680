import numpy as np
import pytest
from visavis.scene.face.landmarks import EYE_CORNERS, IRISES
from visavis.scene.pose import RigidPose
from visavis.training.common.template import load_template, weights_of
from visavis.training.enrolment.geometry.shapes import TrackedFrame, fit_shapes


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
