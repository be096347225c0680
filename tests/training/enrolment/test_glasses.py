"""Glasses, on a frame that is drawn by rule in front of a real face, and on real faces with and without them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from visavis.capture.sources import open_source
from visavis.scene.face.landmarks import EYE_RIMS
from visavis.training.common.template import load_template
from visavis.training.enrolment.appearance.atlas import PosedFrame
from visavis.training.enrolment.frames.photos import PhotoReader
from visavis.training.enrolment.frames.selection import Collector
from visavis.training.enrolment.shells.glasses import Glasses

TEMPLATE = load_template()
pytestmark = pytest.mark.slow


def posed(sample):
    return PosedFrame(sample.keyframe, np.ones((1, 1)), TEMPLATE.vertices, sample.head)


def glasses_of(frame):
    return Glasses.of(TEMPLATE, TEMPLATE.vertices, [frame], 0)


@pytest.mark.parametrize(("colour", "width_m"), [((20, 20, 25), 0.004), ((235, 235, 240), 0.0015)])
def test_a_frame_is_lifted_off_the_face_where_it_was_and_gets_arms_to_the_ears(data, colour, width_m):
    bare = posed(PhotoReader().read(data / "portraits/london_024_neutral.jpg"))
    angles, drawn = np.linspace(0, 2 * np.pi, 60), np.zeros(bare.keyframe.image.shape[:2], np.uint8)
    rim = np.c_[0.032 + 0.025 * np.cos(angles), -0.005 + 0.019 * np.sin(angles), np.full(60, 0.012)]
    for line in (rim, rim * (-1, 1, 1), np.array([[-0.008, 0.002, 0.012], [0.008, 0.002, 0.012]])):
        pixels = bare.keyframe.camera.project(bare.head.apply(line)).astype(np.int32)
        cv2.polylines(drawn, [pixels], False, 1, round(width_m * bare.px_per_m()))
    worn = replace(
        bare, keyframe=replace(bare.keyframe, image=np.where(drawn[..., None], np.uint8(colour), bare.keyframe.image))
    )
    glasses = glasses_of(worn)

    solid = glasses.picture[..., 3] > 0.6
    x, y = bare.keyframe.camera.project(bare.head.apply(glasses.front[solid])).astype(int).T
    assert cv2.dilate(drawn, np.ones((7, 7)))[y, x].mean() > 0.9
    assert np.median(glasses.picture[solid, :3], axis=0) == pytest.approx(colour, abs=45)
    assert np.median(glasses.front[solid, 2]) > TEMPLATE.landmarks[EYE_RIMS, 2].max() + 0.003
    assert (glasses.arms[:, -1, 2] < -0.09).all() and np.sort(glasses.arms[:, 5, 0]) == pytest.approx(
        (-0.078, 0.078), abs=0.01
    )
    before, after = (
        np.abs(each.keyframe.image - 1.0 * bare.keyframe.image)[drawn > 0].mean()
        for each in (worn, glasses.erased(worn))
    )
    assert after < 0.3 * before


def test_nobody_in_the_portraits_wears_glasses(data):
    reader = PhotoReader()
    assert [path.name for path in data.glob("portraits/*.jpg") if glasses_of(posed(reader.read(path)))] == []


@pytest.mark.parametrize("clip", ["people/glasses", "turns/glasses", "faces/liveportrait_d9"])
def test_real_glasses_are_found(data, clip):
    with open_source(str(data / f"{clip}.mp4")) as source:
        glasses = glasses_of(posed(Collector(4).add(next(source.frames()))))
    assert 0.09 < np.ptp(glasses.front[glasses.picture[..., 3] > 0.5, 0]) < 0.15
