"""The body under a bust: its mesh, its bones and its pictures."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from visavis.models.motion.ik import Stance
from visavis.runtime import Stage, View, VisavisError, open_avatar
from visavis.runtime.drawing.framing import Framing
from visavis.runtime.moment import at_rest
from visavis.scene.body.figure import FINGER_BONES, Skin
from visavis.scene.body.hand import MOST
from visavis.scene.body.joints import ANKLES, WRISTS
from visavis.scene.body.skeleton import BodyPose, pose_bust, resting_body
from visavis.scene.camera import Camera
from visavis.scene.mesh import split_seams, welded
from visavis.scene.pose import RigidPose, from_vectors
from visavis.scene.storage.avatar_file import look_from_bytes, look_to_bytes
from visavis.scene.storage.recording import Person
from visavis.training.common.template import HEAD_JOINT_M, Garment, load_template
from visavis.training.enrolment.frames.keyframe import Keyframe
from visavis.training.enrolment.geometry.body import sized_figure, trousers_colour


@pytest.fixture(scope="module")
def look():
    return open_avatar("valid").look


@pytest.fixture(scope="module")
def stage():
    stage = Stage.headless()
    yield stage
    stage.close()


def posed(look, head, body):
    return Skin(look.figure).posed(look.figure.bone_moves(body, head))[0]


def test_the_bind_pose_moves_nothing(look):
    assert np.abs(posed(look, RigidPose.identity(), look.figure.bind) - look.figure.vertices).max() < 1e-4


def test_the_bust_and_the_body_share_every_edge_between_them(look):
    point = welded(look.figure.vertices)

    def open_edges(faces):
        sides = {(a, b) for face in point[faces].tolist() for a, b in zip(face, face[1:] + face[:1], strict=True)}
        return {side for side in sides if side[::-1] not in sides and -0.45 < look.figure.vertices[side[0], 1] < -0.3}

    assert len(open_edges(look.faces)) > 50
    assert not open_edges(np.r_[look.faces, look.figure.faces])


def test_a_resting_body_holds_the_head_and_neck_as_enrolment_saw_them(look):
    template, head = (
        load_template(),
        RigidPose(from_vectors(np.array([0.3, -0.5, 0.1])), np.array([0, 0, -0.7])),
    )
    order = split_seams(template.faces, template.face_uvs)[1]
    look = replace(look, figure=sized_figure(template, look.decoder["mesh_rest"][np.unique(order, True)[1]]))
    bust = pose_bust(look.decoder["mesh_rest"], template.head_share[order], HEAD_JOINT_M, head)
    misses = np.linalg.norm(posed(look, head, resting_body(head, 0))[: len(bust)] - bust, axis=1)
    assert misses[template.vertices[order, 1] > -0.15].max() < 0.002


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_the_drawn_hands_are_at_the_skeletons_wrists(look, seed):
    body, figure = BodyPose(from_vectors(np.random.default_rng(seed).normal(0, 0.6, (19, 3)))), look.figure
    vertices, wrists = posed(look, at_rest(0).head, body), figure.skeleton.hung(body, at_rest(0).head)[1][WRISTS, :]
    for wrist, place in zip(WRISTS, wrists, strict=True):
        palm = (figure.bones[:, 0] == wrist) & (figure.weights[:, 0] > 0.995)
        reach = np.linalg.norm(figure.vertices[palm] - figure.joints[wrist], axis=1)
        assert palm.sum() > 10 and np.abs(np.linalg.norm(vertices[palm] - place, axis=1) - reach).max() < 0.002


def test_a_fist_brings_the_fingertips_under_the_palm(look):
    tips, t_pose = np.isin(look.figure.bones[:, 0], FINGER_BONES[:, 1:, 2]), np.tile(np.eye(3), (19, 1, 1))
    bends = (0, 0.6 * MOST * (0, 1, 1, 1))
    flat, fist = (posed(look, RigidPose.identity(), BodyPose(t_pose, np.zeros((2, 5, 4)) + b))[tips] for b in bends)
    assert (np.abs(fist[:, 0]) < np.abs(flat[:, 0]) - 0.025).all() and fist[:, 1].mean() < flat[:, 1].mean() - 0.015


@pytest.mark.parametrize("height_m", [1.5, 1.95])
def test_a_stated_height_is_the_figures(height_m):
    figure = sized_figure(load_template(), load_template().vertices, height_m)
    assert np.ptp(figure.vertices[:, 1]) == pytest.approx(height_m, abs=0.01)


def test_the_body_is_clothed_but_for_hands_in_the_faces_tone(look):
    garments = load_template().body_garment[len(load_template().vertices) :]
    colours = look.figure.colours[len(look.uvs) :, :3].astype(int)
    cheeks = look.texture[330:400, 400:440].reshape(-1, 3).mean(0)
    assert np.abs(colours[garments == Garment.HANDS] - cheeks).max() < 30
    assert np.abs(colours[garments != Garment.HANDS] - cheeks).max(1).min() > 30


def test_trousers_take_their_colour_from_a_video_that_shows_them(data, look, stage):
    colours = look.figure.colours.copy()
    colours[len(look.uvs) :][load_template().body_garment[len(load_template().vertices) :] == Garment.TROUSERS, :3] = (
        150,
        40,
        40,
    )
    person = Person("", replace(look, figure=replace(look.figure, colours=colours)), (256, 256))

    def seen(place):
        presence, camera = replace(at_rest(0), head=RigidPose(np.eye(3), np.array(place))), Camera.of_source(256, 256)
        picture = stage.picture({person: presence}, View(source=True))
        return trousers_colour(
            look.figure, [Keyframe(0, picture, camera, np.zeros(0), camera, picture)], [presence.head]
        )

    assert seen([0, 0.5, -1.9]) == pytest.approx((150, 40, 40), abs=20)
    assert seen([0, 0, -0.7]) is None


def test_resting_feet_stay_planted_while_the_head_sways(look):
    skeleton, stance, ankles = look.figure.skeleton, Stance(look.figure.skeleton), []
    for time_s in np.arange(0, 3, 1 / 30):
        sway = np.sin(3 * time_s)
        head = RigidPose(from_vectors(np.array([0, 0.5 * sway, 0])), np.array([0.06 * sway, -0.02 * abs(sway), -0.7]))
        ankles.append(skeleton.hung(stance.body(replace(at_rest(time_s), head=head)), head)[1][ANKLES, :])
    # With no floor known, the feet settle to the height at which the head usually is.
    assert (np.ptp(ankles, axis=0) < (0.001, 0.012, 0.001)).all()


def test_the_frame_opens_while_a_body_is_tracked_and_closes_later():
    framing, spans = Framing(), {}
    for step in range(200):
        presence = at_rest(step / 10)
        camera = framing.camera(
            replace(presence, body=presence.whole_body() if 10 <= step < 30 else None), (64, 64), View(), (64, 64)
        )
        spans[step] = 64 * np.linalg.norm(camera.pose.position - presence.head.position) / camera.focal_px
    assert spans[9] == pytest.approx(spans[199]) and spans[9] < 0.45 and min(spans[20], spans[100]) > 0.85


@pytest.mark.parametrize("size", [(200, 120), (120, 200)])
def test_the_whole_frame_holds_all_of_the_body(look, stage, size):
    picture = stage.picture({Person("", look, (64, 64)): at_rest(0)}, View(frame="whole"), size).astype(int)
    rows = np.flatnonzero((np.abs(picture - picture[0, 0]).max(2) > 12).any(1))
    assert 0 < rows[0] < 0.2 * size[1] and 0.8 * size[1] < rows[-1] < size[1] - 1


@pytest.mark.slow
@pytest.mark.parametrize("damage", [{"bones": 200}, {"faces": 10**6}, {"weights": 0.9}, {"joints": 0}, {"vertices": 9}])
def test_a_damaged_figure_is_refused(look, damage):
    figure = replace(
        look.figure, **{name: np.full_like(getattr(look.figure, name), value) for name, value in damage.items()}
    )
    with pytest.raises(VisavisError, match="do not fit together"):
        look_from_bytes(look_to_bytes(replace(look, figure=figure, texture=look.texture[:4, :4])), "peer")
