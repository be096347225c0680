"""The body solver, with the shipped completion network."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from visavis.models.motion.completer import Completer
from visavis.models.motion.ik import Limb
from visavis.models.motion.solver import BodySolver, complete_motion, headset_targets
from visavis.scene.body.hand import MOST, RELAXED
from visavis.scene.body.joints import ANKLES, ELBOWS, HIPS, KNEES, SHOULDERS, THIGHS, WRISTS
from visavis.scene.body.skeleton import USUAL_SKELETON, BodyPose, resting_body
from visavis.scene.pose import RigidPose, about_up, from_vectors, heading_rad, to_vectors
from visavis.scene.targets import BodyTargets, HandTarget
from visavis.training.motion.data import read_clips

SKELETON = USUAL_SKELETON
STANDING = SKELETON.head(np.tile(np.eye(3), (19, 1, 1)), np.array([0, SKELETON.hips_height_m - 0.01, 0]))
REST = SKELETON.hung(resting_body(STANDING, 0), STANDING)[1]
RAISED = HandTarget(RigidPose(from_vectors(np.array([0, -1.2, 1.0])), REST[SHOULDERS[0]] + (0.05, 0.05, 0.3)), MOST)


def vectors(limit):
    return arrays(float, 3, elements=st.floats(-limit, limit))


def moved(by, yaw_rad=0.0):
    return RigidPose(about_up(yaw_rad), STANDING.position + by)


def solve(targets):
    """The poses, and each one's rotations and joints in the room."""
    solver = BodySolver(SKELETON)
    bodies = [solver.step(each) for each in targets]
    turned, joints = zip(*(SKELETON.hung(b, t.head) for b, t in zip(bodies, targets, strict=True)), strict=True)
    return bodies, np.array(turned), np.array(joints)


def distances(first, second):
    return np.linalg.norm(first - second, axis=-1)


@given(st.sampled_from([*SHOULDERS, *THIGHS]), vectors(1), vectors(1))
def test_a_limb_reaches_what_it_can_by_its_hinge_alone(socket, span, bulge):
    limb = Limb(SKELETON, socket)
    upper, lower = limb.bent(span, bulge)
    assert np.allclose(upper @ upper.T, np.eye(3), atol=1e-5) and np.linalg.det(upper) > 0
    if 0.2 < np.linalg.norm(span) < limb.reach_m:
        assert np.allclose(upper @ limb.upper + lower @ limb.lower, span, atol=1e-5)
    bend, hinge = to_vectors(upper.T @ lower), {6: (0, -1, 0), 10: (0, 1, 0)}.get(socket, (1, 0, 0))
    assert np.allclose(np.cross(bend, hinge), 0, atol=1e-5) and bend @ hinge > -1e-6


@given(vectors(1), vectors(3), st.floats(0.2, 0.56), st.sampled_from([None, 0.0]))
def test_a_tracked_hand_lands_where_it_was_tracked_even_past_the_arms_own_reach(way, turn, far_m, floor_y):
    way = np.abs(way) * (1, np.sign(way[1]), 1) + (0, 0, 0.3)
    wrist = RigidPose(from_vectors(turn), REST[SHOULDERS[0]] + way * far_m / np.linalg.norm(way))
    (body,), turned, joints = solve([BodyTargets(0, STANDING, (HandTarget(wrist, MOST), None), floor_y=floor_y)])
    assert distances(joints[0, WRISTS[0]], wrist.position) < 0.002
    assert np.allclose(turned[0, WRISTS[0]], wrist.rotation, atol=1e-4)
    assert np.allclose(body.rotations @ body.rotations.mT, np.eye(3), atol=1e-4)
    assert np.array_equal(body.fingers, [MOST, RELAXED])


def test_a_hand_far_out_of_reach_is_pointed_at_and_does_not_pull_the_body_over():
    far = HandTarget(RigidPose(np.eye(3), REST[SHOULDERS[0]] + (0, 0, 5)))
    joints = solve([BodyTargets(0, STANDING, (far, None))])[2][0]
    assert joints[WRISTS[0], 2] > REST[SHOULDERS[0], 2] + 0.55 and distances(joints[HIPS], REST[HIPS]) < 0.25


@pytest.mark.parametrize("yaw_rad", [0, 1.0, -2.5])
def test_seen_joints_are_honoured(yaw_rad):
    bent = to_vectors(resting_body(STANDING, 0).rotations)
    bent[1], bent[6], bent[7], bent[13], bent[14] = (
        (0.15, 0.2, 0.1),
        (0, -0.5, -0.3),
        (0, -1.4, 0),
        (-1, 0, 0),
        (1, 0, 0),
    )
    rotations, head = from_vectors(bent), moved(0, yaw_rad)
    rotations[HIPS] = head.rotation
    true = SKELETON.hung(BodyPose(rotations), head)[1]
    seen = [*SHOULDERS, *ELBOWS, *WRISTS, *THIGHS, *KNEES, *ANKLES]
    joints = solve([BodyTargets(0, head, joints={joint: true[joint] for joint in seen})])[2][0]
    assert distances(joints, true)[seen].max() < 0.04 and distances(joints, true)[seen].mean() < 0.012


@pytest.mark.slow
@pytest.mark.parametrize("fps", [12, 30, 90])
def test_a_hand_comes_and_goes_with_no_pop_at_any_rate(fps):
    times_s = np.arange(0, 2.6, 1 / fps)
    shown = ((times_s > 0.2) & (times_s < 0.8)) | ((times_s > 1) & (times_s < 1.6))
    hands = [(RAISED if each else None, None) for each in shown]
    bodies, turned, joints = solve([BodyTargets(t, STANDING, both) for t, both in zip(times_s, hands, strict=True)])
    assert distances(joints[1:], joints[:-1]).max() * fps < 4
    assert np.linalg.norm(to_vectors(turned[1:] @ turned[:-1].mT), axis=-1).max() * fps < 30
    assert np.abs(np.diff([body.fingers for body in bodies], axis=0)).max() * fps < 10
    assert distances(joints[np.flatnonzero(shown)[-1], WRISTS[0]], RAISED.wrist.position) < 0.001
    assert distances(joints[-1], REST).max() < 0.02


def test_someone_who_leans_about_at_a_desk_keeps_still_feet_and_hanging_arms():
    times_s = np.arange(0, 4, 1 / 30)
    heads = [moved(np.array([0.08 * np.sin(2 * t), 0, 0.05 * np.sin(3 * t)]), 0.6 * np.sin(t)) for t in times_s]
    joints = solve([BodyTargets(t, head, (RAISED, None)) for t, head in zip(times_s, heads, strict=True)])[2]
    assert np.ptp(joints[:, ANKLES][..., ::2], axis=0).max() < 0.002
    assert np.ptp(joints[:, WRISTS[1]] - joints[:, SHOULDERS[1]], axis=0).max() < 0.04


def test_a_wearer_who_turns_round_and_crouches_is_followed_with_feet_on_the_floor():
    targets = []
    for time_s in np.arange(0, 5, 1 / 72):
        head = moved(np.array([0, -0.35 * np.clip(time_s - 3.5, 0, 1), 0]), np.pi * min(time_s / 2.5, 1))
        left, right = (HandTarget(RigidPose(head.rotation, head.apply(np.array([x, -0.5, 0.2])))) for x in (0.2, -0.2))
        targets.append(BodyTargets(time_s, head, (left, right), floor_y=0.0))
    _, turned, joints = solve(targets)
    assert np.cos(heading_rad(turned[-1, [HIPS, *ANKLES]])).max() < -0.5
    assert joints[:, ANKLES, 1].min() > SKELETON.ankle_m - 1e-3
    assert joints[-1, ANKLES, 1].min() < SKELETON.ankle_m + 0.03


def test_a_jump_in_time_or_place_leaves_no_foot_behind():
    away = np.array([5.0, 0, 0])
    joints = solve([BodyTargets(9, STANDING), BodyTargets(9, STANDING), BodyTargets(0, moved(away))])[2]
    assert distances(joints[-1], REST + away).max() < 0.03


def test_on_a_real_walk_it_is_as_near_as_the_network_and_its_feet_slide_less(data, tmp_path):
    source = data / "motion/cmu/train/s012.npz"
    (tmp_path / source.name).symlink_to(source)
    motion = next(clip.motion for clip in read_clips(tmp_path) if "walk" in clip.description)
    skeleton, completer, solved = motion.skeleton, Completer(motion.skeleton), complete_motion(motion)
    true, ours = (skeleton.posed(each.rotations, each.hips)[1] for each in (motion, solved))
    alone = np.array([skeleton.hung(BodyPose(completer.step(t).rotations), t.head)[1] for t in headset_targets(motion)])
    planted = distances(true[1:, ANKLES], true[:-1, ANKLES]) < 0.005
    slide, slide_alone = (distances(each[1:, ANKLES], each[:-1, ANKLES])[planted].mean() for each in (ours, alone))
    assert distances(ours, true)[:, WRISTS].max() < 0.003
    assert distances(ours, true).mean() < distances(alone, true).mean() + 0.003 and slide < 0.7 * slide_alone
