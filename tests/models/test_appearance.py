"""The appearance code, on an avatar that is enrolled from pictures that OpenGL draws."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.face import CAMERA, HEAD, LEE, drawn, face, weights
from visavis.capture.tracking.face_tracker import FaceTracker
from visavis.models.face.arkit import from_arkit
from visavis.models.face.fit import LatentFit, align
from visavis.models.face.solver import FaceSolver
from visavis.scene.face.crops import FaceCrop
from visavis.scene.face.landmarks import OUTER_LIPS, OVAL
from visavis.scene.observation import Frame
from visavis.scene.pose import RigidPose, from_vectors
from visavis.scene.presence import pack, unpack
from visavis.scene.progress import Stages
from visavis.scene.storage.avatar_file import (
    avatar_from_bytes,
    avatar_to_bytes,
    load_avatar,
    look_from_bytes,
    look_to_bytes,
)
from visavis.scene.storage.files import asset
from visavis.training.enrolment import build
from visavis.training.enrolment.effort import Effort
from visavis.training.enrolment.frames.selection import Collector

pytestmark = pytest.mark.slow
AJAR = from_arkit(LEE, weights(jawOpen=0.15))


@pytest.fixture(scope="module")
def enrolled(data):
    """The avatar, and the sizes that its look went through under a limit that it could not meet."""
    collector, effort, sizes = Collector(16, live=True), Effort(16, steps=200, alignments=0, paintings=2), []
    sights = []
    for index in range(16):
        head = RigidPose(from_vectors([0.02 * np.sin(index), 0.03 * np.cos(2 * index), 0]), HEAD.position)
        latent = from_arkit(LEE, weights(jawOpen=0.15 + 0.1 * np.sin(3 * index)))
        sights.append(collector.add(Frame(index / 30, drawn(LEE, latent, head))))

    def over_the_limit_once(look):
        sizes.append(len(look_to_bytes(look)))
        return bytes(10**7 * (len(sizes) == 1))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "look_to_bytes", over_the_limit_once)
        stages = Stages(effort.costs(16), lambda *_: None)
        return build.build_avatar("owner", [sight.keyframe for sight in sights], effort, stages), sizes


def sent(avatar, picture, tracked=None):
    """The presence that a peer gets for `picture`, with the landmarks of the picture `tracked`."""
    observation = FaceTracker(every_frame=True).track(Frame(0, picture if tracked is None else tracked))
    solver, seen = FaceSolver(avatar), replace(observation, face=FaceCrop.of(picture, observation.landmarks))
    return unpack(pack([solver.solve(replace(seen, time_s=frame / 30)) for frame in range(6)][-1]))


def redrawn(avatar, presence):
    return drawn(avatar, presence.face, presence.head, presence.appearance).astype(float)


def mask_of(landmarks):
    outline = cv2.convexHull(CAMERA.project(HEAD.apply(face(LEE, AJAR)[landmarks])).astype(np.int32))
    return cv2.fillConvexPoly(np.zeros((CAMERA.height, CAMERA.width), np.float32), outline, 1)


def test_lips_that_were_never_filmed_so_dark_reach_the_avatar(enrolled):
    (avatar, _), plain, lips = enrolled, drawn(LEE, AJAR), mask_of(OUTER_LIPS)
    picture = (plain * (1 - 0.25 * cv2.GaussianBlur(lips, (0, 0), 3))[..., None]).astype(np.uint8)
    without, coded = (
        np.abs(redrawn(each, sent(each, picture, plain)) - picture)[lips > 0].mean()
        for each in (replace(avatar, appearance={}), avatar)
    )
    assert without > 10 and coded < 0.6 * without


@pytest.mark.parametrize(("gain", "slant", "edge"), [(0.5, 0, 0), (0.9, 0.5, 0.5), (0.75, 0.33, 0.25)])
def test_another_rooms_light_is_not_painted_on_the_face(enrolled, gain, slant, edge):
    (avatar, _), plain, skin = enrolled, drawn(LEE, AJAR), mask_of(OVAL) > 0
    left, right = np.flatnonzero(skin.any(0))[[0, -1]]
    across = (np.arange(CAMERA.width) - left) / (right - left)
    light = gain * (1 + slant * np.tanh(12 * (across - edge)))
    relit = sent(avatar, (plain * light[:, None]).clip(0, 255).astype(np.uint8), plain)
    change = redrawn(avatar, relit) - redrawn(avatar, replace(relit, appearance=0 * relit.appearance))
    assert relit.appearance.any() and np.abs(change)[skin & (light < 0.7)].mean() < 3


def test_nothing_of_a_strangers_picture_is_sent(enrolled):
    assert not sent(enrolled[0], drawn(load_avatar(asset("valid.avatar")), np.zeros(32))).appearance.any()


def test_the_file_keeps_the_encoder_and_a_peer_gets_the_same_picture_without_it(enrolled):
    avatar, picture = enrolled[0], drawn(LEE, AJAR)
    again = avatar_from_bytes(avatar_to_bytes(avatar), "copy")
    presence, theirs = sent(again, picture), replace(LEE, look=look_from_bytes(look_to_bytes(again.look), "peer"))
    assert np.abs(redrawn(avatar, sent(avatar, picture)) - redrawn(again, presence)).mean() < 0.2
    assert presence.appearance.any() and np.array_equal(redrawn(theirs, presence), redrawn(again, presence))


def test_a_look_over_the_limit_of_size_is_stored_more_coarsely(enrolled):
    avatar, sizes = enrolled
    assert len(look_to_bytes(avatar.look)) == sizes[-1] < sizes[0]


@pytest.mark.parametrize(("shape", "hidden"), [("jawOpen", (0, 0, 1)), ("eyeBlinkLeft", (1, 1, 0))])
def test_the_landmarks_of_a_hidden_part_do_not_move_the_face(enrolled, shape, hidden):
    avatar = enrolled[0]
    observation = FaceTracker(every_frame=True).track(Frame(0, drawn(LEE, AJAR)))
    aligned, head = align(observation.landmarks, CAMERA, avatar.landmarks["neutral"])
    made_up = aligned + face(avatar, from_arkit(avatar, weights(**{shape: 0.6}))) - face(avatar, np.zeros(32))
    fit = LatentFit(avatar)
    moved, unmoved = (
        np.abs(np.subtract(*(face(avatar, fit.fit(each, head, 1, told).latent) for each in (made_up, aligned)))).max()
        for told in ((0, 0, 0), hidden)
    )
    assert unmoved < 0.25 * moved
