from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from visavis.scene.body.hand import FINGER_FRAMES, LEAST, MOST, finger_angles, finger_rotations
from visavis.scene.body.skeleton import USUAL_SKELETON, BodyPose, in_room, pose_bust
from visavis.scene.camera import Camera, view_direction
from visavis.scene.errors import VisavisError
from visavis.scene.pose import RigidPose, between, fit_similarity, from_vectors
from visavis.scene.presence import (
    APPEARANCE_SIZE,
    BODY_PACKET_BYTES,
    FACE_PACKET_BYTES,
    LATENT_LIMIT,
    LATENT_SIZE,
    Presence,
    face_and_body,
    pack,
    unpack,
)
from visavis.scene.storage.files import written_whole


def vectors(size, limit):
    return arrays(np.float64, size, elements=st.floats(-limit, limit))


poses = st.builds(lambda turn, position: RigidPose(from_vectors(turn), position), vectors(3, 1.7), vectors(3, 2))


@given(st.floats(0, 1e6), vectors(LATENT_SIZE, LATENT_LIMIT), poses)
def test_a_packet_is_48_bytes_and_keeps_the_presence(time_s, face, head):
    packet = pack(Presence(time_s, face, head))
    back = unpack(packet)
    assert len(packet) == FACE_PACKET_BYTES == 48
    assert back.time_s == pytest.approx(time_s, abs=0.00051)
    assert np.abs(back.face - face).max() <= LATENT_LIMIT / 253
    assert np.abs(back.head.position - head.position).max() < 0.00013
    assert np.abs(back.head.rotation - head.rotation).max() < 0.0002


@given(st.binary(min_size=FACE_PACKET_BYTES, max_size=FACE_PACKET_BYTES))
def test_any_48_bytes_are_a_finite_presence(packet):
    presence = unpack(packet)
    assert np.isfinite(presence.face).all() and np.abs(presence.head.position).max() < 8.01
    assert presence.head.rotation @ presence.head.rotation.T == pytest.approx(np.eye(3))


@given(st.integers(0, 2**31), st.floats(0.01, 3), st.booleans())
def test_an_appearance_code_takes_56_bytes_and_comes_back_nearly_whole(seed, size, bodied):
    code = np.random.default_rng(seed).normal(0, size, APPEARANCE_SIZE) * np.repeat([4, 1, 0, 0.5], 32)
    plain = Presence(0, np.zeros(LATENT_SIZE), RigidPose.identity())
    plain = replace(plain, body=plain.whole_body() if bodied else None)
    face, body = face_and_body(packet := pack(replace(plain, appearance=code)))
    assert (face[:48], body) == face_and_body(pack(plain)) and len(face) == 48 + 56
    back = unpack(packet).appearance
    assert np.linalg.norm(back - code) < 0.2 * np.linalg.norm(code) and not back[64:96].any()


@given(st.binary(min_size=104, max_size=104), st.floats(1, 3))
def test_an_appearance_code_is_finite_and_is_blended_but_never_extrapolated(packet, share):
    before, after = unpack(packet[:48]), unpack(packet)
    assert np.isfinite(after.appearance).all() and not before.appearance.any()
    assert before.toward(after, 0.5).appearance == pytest.approx(after.appearance / 2)
    assert before.toward(after, share).moved(before.head).appearance == pytest.approx(after.appearance)


def test_a_packet_clamps_what_is_out_of_range_and_refuses_another_length():
    back = unpack(pack(Presence(0, np.full(LATENT_SIZE, 99.0), RigidPose(np.eye(3), np.array([-50.0, 0, 50])))))
    assert back.face == pytest.approx(LATENT_LIMIT) and back.head.position == pytest.approx([-8, 0, 8])
    with pytest.raises(VisavisError, match="48 or 104 or 160 or 216 bytes, not 47"):
        unpack(bytes(47))


@given(poses, st.floats(0.1, 10))
def test_a_similarity_is_recovered(pose, scale):
    points = np.random.default_rng(0).normal(size=(20, 3))
    found, found_scale = fit_similarity(points, pose.apply(scale * points), np.linspace(1, 2, 20))
    assert found.matrix() == pytest.approx(pose.matrix(), abs=1e-8) and found_scale == pytest.approx(scale)


def test_a_mirror_image_is_not_a_rotation():
    points = np.random.default_rng(0).normal(size=(20, 3))
    assert np.linalg.det(fit_similarity(points, points * (-1, 1, 1), np.ones(20))[0].rotation) == pytest.approx(1)


@given(st.floats(-180, 180), st.floats(-80, 80), vectors(3, 0.2))
def test_opengl_and_the_camera_agree_on_every_pixel(yaw, pitch, point):
    camera = Camera.orbiting((640, 360), RigidPose.identity(), yaw, pitch, 1, 0.5).cropped(30, 20, 500, 300, 1.5)
    x, y, _, w = camera.clip_matrix() @ np.append(point, 1)
    assert camera.project(point) == pytest.approx([(1 + x / w) * 250, (1 - y / w) * 150])


def test_the_subjects_left_is_on_the_right_of_the_picture_and_positive_yaw_goes_there():
    assert Camera.of_source(640, 480).project(np.array([0.1, 0.1, -1])) == pytest.approx([396.8, 163.2])
    camera = Camera.orbiting((64, 64), RigidPose.identity(), 90, 0, 1, 1)
    assert view_direction(RigidPose.identity(), camera) == pytest.approx([1, 0, 0])


def test_the_head_turns_whole_and_the_torso_a_little():
    head, neck = RigidPose(from_vectors([0, 1, 0]), np.array([0.0, 0, -1])), np.array([0, -0.1, -0.1])
    points = np.array([[0, 0, 0.05], [0.2, -0.3, -0.1]])
    nose, shoulder = pose_bust(points, np.array([1.0, 0.0]), neck, head)
    assert nose == pytest.approx(head.apply(points[0]))
    assert shoulder - head.apply(neck) == pytest.approx([0.2 * np.cos(0.2), -0.2, -0.2 * np.sin(0.2)])


def test_an_interrupted_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    path = tmp_path / "é 文.txt"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), written_whole(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]
    with pytest.raises(VisavisError, match="cannot write"), written_whole(tmp_path / "no/folder.txt"):
        pass


def random_body(seed):
    rng = np.random.default_rng(seed)
    return BodyPose(from_vectors(rng.normal(0, 1.2, (19, 3))), rng.uniform(LEAST, MOST, (2, 5, 4)))


@given(st.integers(0, 2**32))
def test_a_body_packet_keeps_every_joint_within_millimetres(seed):
    body = random_body(seed)
    head = USUAL_SKELETON.head(body.rotations, np.array([0.1, 0.9, -2]))
    packet = pack(Presence(1.0, np.zeros(32, np.float32), head, body))
    back = unpack(packet)
    assert len(packet) == BODY_PACKET_BYTES == 160
    turned, joints = USUAL_SKELETON.posed(body.rotations, np.array([0.1, 0.9, -2]))
    assert np.abs(USUAL_SKELETON.hung(back.body, back.head)[1] - joints).max() < 0.004
    assert np.abs(in_room(back.body.rotations) - turned).max() < 0.01
    assert np.abs(back.body.fingers - body.fingers).max() < 0.015


@given(st.binary(min_size=BODY_PACKET_BYTES, max_size=BODY_PACKET_BYTES))
def test_any_body_packet_is_a_pose(packet):
    body = unpack(packet).body
    assert np.allclose(body.rotations @ body.rotations.mT, np.eye(3))
    assert ((body.fingers >= LEAST - 1e-9) & (body.fingers <= MOST + 1e-9)).all()


@given(st.integers(0, 2**32), st.integers(0, 1))
def test_finger_angles_undo_finger_rotations(seed, side):
    fingers = random_body(seed).fingers
    turned, points = np.tile(np.eye(3), (5, 1, 1)), np.zeros((5, 4, 3))
    for joint in range(3):
        turned = turned @ finger_rotations(fingers)[side, :, joint]
        points[:, joint + 1] = (
            points[:, joint] + (turned @ (FINGER_FRAMES[..., :1] * [[1 - 2 * side], [1], [1]]))[..., 0]
        )
    assert np.allclose(finger_angles(np.r_[np.zeros((1, 3)), points.reshape(-1, 3)], side), fingers[side])


def test_the_least_turn_between_directions_holds_for_opposite_and_equal_ones():
    start = np.array([[0.0, 2, 0], [1, 0, 0], [1, 2, 3]])
    end = np.array([[0.0, -2, 0], [1, 0, 0], [3, -1, 2]])
    assert np.allclose((between(start, end) @ start[..., None])[..., 0], end)
