"""Retargeting: a known walk must come back from any rig, and the sample files must stand as people do."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from support.motion import FACING_AWAY, RIGS, Z_UP, ZERO_POSES, on_rig, walk
from visavis.runtime.session.playback import MotionTrack, motion_of
from visavis.scene.body.bvh import Clip, Node, WorldPoses, load_bvh, save_bvh
from visavis.scene.body.hand import LEAST, MOST
from visavis.scene.body.humanoid import read_name
from visavis.scene.body.joints import ANKLES, ELBOWS, HEAD, HIPS, KNEES, SHOULDERS, THIGHS, WRISTS
from visavis.scene.body.retarget import Retargeting, load_motion, save_motion
from visavis.scene.body.skeleton import USUAL_SKELETON, in_room, on_skeleton, resampled
from visavis.scene.errors import VisavisError
from visavis.scene.pose import from_vectors, heading_rad, to_vectors
from visavis.scene.presence import pack, unpack

WALK = walk()
MAIN = [HEAD, *SHOULDERS, *ELBOWS, *WRISTS, *THIGHS, *KNEES, *ANKLES]
SAMPLES = "blender", "cmu_daz", "cmu_motionbuilder", "fair", "makehuman", "mocopi", "rokoko", "xsens"


def joints_of(motion):
    return motion.skeleton.posed(motion.rotations, motion.hips)[1]


def degrees_apart(first, second):
    return np.degrees(np.linalg.norm(to_vectors(in_room(first.rotations) @ in_room(second.rotations).mT), axis=-1))


def assert_is_the_walk(motion, degrees=6):
    assert np.abs(joints_of(motion) - joints_of(WALK))[:, MAIN].max() < 0.02
    assert degrees_apart(motion, WALK)[:, [HIPS, *MAIN[:-2]]].max() < degrees
    assert degrees_apart(motion, WALK)[:, ANKLES].max() < 2 * degrees


@pytest.mark.slow
@pytest.mark.parametrize(("index", "case"), [*enumerate(itertools.product(RIGS, ZERO_POSES))], ids=str)
def test_a_walk_comes_back_from_any_rig(index, case):
    order = "".join(list(itertools.permutations("XYZ"))[index % 6])
    unit_m, world = (0.01, 1, 0.0254, 0.001)[index % 4], Z_UP if index % 3 == 1 else None
    clip = on_rig(WALK, *case, unit_m, world, order, shifting=index % 7 == 0)
    assert_is_the_walk(Retargeting(clip).motion(clip))


@pytest.mark.parametrize("zero_pose", ZERO_POSES)
def test_one_frame_is_enough_to_calibrate(zero_pose):
    clip = on_rig(WALK, "unreal", zero_pose, world=Z_UP)
    assert degrees_apart(Retargeting(clip.frames([0])).motion(clip), WALK)[:, MAIN].max() < 20


def test_an_unknown_unit_gives_the_usual_height_and_a_floor_is_found_anywhere():
    clip = on_rig(replace(WALK, hips=WALK.hips - (0, 3, 0)), unit_m=0.0564)
    assert_is_the_walk(Retargeting(clip).motion(clip))


@pytest.mark.parametrize(("unit_m", "share"), [(1, 0.6), (0.01, 0.7), (0.001, 0.85)])
def test_a_child_is_read_at_their_own_size_and_given_to_the_models_as_an_adult(tmp_path, unit_m, share):
    save_bvh(tmp_path / "child.bvh", clip := on_rig(WALK, unit_m=unit_m / share))
    assert np.abs(joints_of(load_motion(tmp_path / "child.bvh")) - share * joints_of(WALK))[:, MAIN].max() < 0.02
    assert_is_the_walk(Retargeting(clip).motion(clip))


def test_a_mirrored_rig_is_read_by_its_shape():
    clip = on_rig(WALK, "bandai")
    swap = {"_L": "_R", "_R": "_L"}
    names = [node.name and node.name[:-2] + swap.get(node.name[-2:], node.name[-2:]) for node in clip.nodes]
    clip = replace(clip, nodes=tuple(replace(node, name=name) for node, name in zip(clip.nodes, names, strict=True)))
    assert_is_the_walk(Retargeting(clip).motion(clip))


def test_someone_who_lies_down_for_a_whole_take_is_not_stood_up():
    lying = walk(turn_rad_s=0)
    lying.rotations[:, HIPS] = from_vectors(np.array([np.pi / 2, 0, 0]))
    clip = on_rig(replace(lying, hips=0 * lying.hips + (0, 0.25, 0)))
    assert degrees_apart(Retargeting(clip).motion(clip), lying).max() < 6


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [("genesis", "A"), ("biped", "along X"), ("kinect", "along Y"), ("bandai", "T")], ids=str
)
def test_the_way_back_bends_the_files_own_joints(case):
    clip = on_rig(WALK, *case, world=Z_UP)
    back = Retargeting(clip).clip(Retargeting(clip).motion(clip), clip.frames([0] * len(clip.values)))
    placed = [index for index, node in enumerate(clip.nodes) if read_name(node.name).side is not None or not node.name]
    assert back.nodes == clip.nodes
    assert max(np.abs(WorldPoses(back).place(i) - WorldPoses(clip).place(i)).max() for i in placed) < 1  # cm


def test_our_own_file_keeps_pose_and_fingers(tmp_path):
    fingers = np.random.default_rng(0).uniform(0.7 * LEAST, 0.7 * MOST, (len(WALK.hips), 2, 5, 4))
    save_motion(tmp_path / "own.bvh", replace(WALK, fingers=fingers))
    motion = load_motion(tmp_path / "own.bvh")
    assert np.abs(joints_of(motion) - joints_of(WALK)).max() < 1e-5
    assert degrees_apart(motion, WALK).max() < 0.01
    assert np.abs(motion.fingers - fingers).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "part", "side"),
    [
        ("mixamorig:LeftHandIndex1", "index", 0),
        ("RightInHandRing", None, 1),
        ("Bip01 R Finger02", "finger", 1),
        ("f_pinky.03.L", "little", 0),
        ("index_metacarpal_l", None, 0),
        ("upperarm_twist_01_r", None, 1),
        ("ik_hand_l", None, 0),
        ("CC_Base_L_Upperarm", "upper arm", 0),
        ("J_Bip_R_LowerLeg", "lower leg", 1),
        ("LEFT_FOREARM", "lower arm", 0),
        ("lowerback", None, None),
        ("ring", "ring", None),
    ],
)
def test_names(name, part, side):
    assert read_name(name) == (part, side)


def without(clip, *words):
    kept = {-1: -1}
    for index, node in enumerate(clip.nodes):
        if node.parent in kept and not any(word in (node.name or "") for word in words):
            kept[index] = len(kept) - 1
    nodes = [replace(clip.nodes[i], parent=kept[clip.nodes[i].parent]) for i in kept if i >= 0]
    values, column = [], 0
    for index, node in enumerate(nodes):
        values.append(clip.values[:, node.column : node.column + len(node.channels)])
        nodes[index], column = replace(node, column=column), column + len(node.channels)
    return replace(clip, nodes=tuple(nodes), values=np.hstack(values))


@pytest.mark.parametrize(
    ("words", "missing"),
    [
        (["UpLeg"], "leftUpperLeg, leftLowerLeg, rightUpperLeg, rightLowerLeg"),
        (["LeftShoulder"], "leftUpperArm, leftLowerArm"),
        (["RightForeArm"], "rightLowerArm"),
        (["Neck"], "head"),
    ],
)
def test_missing_bones_are_named(tmp_path, words, missing):
    save_bvh(tmp_path / "part.bvh", without(on_rig(WALK), *words))
    with pytest.raises(VisavisError, match=rf"part\.bvh: not a humanoid skeleton; missing bones: {missing}$"):
        load_motion(tmp_path / "part.bvh")


@pytest.mark.parametrize("legs", [1, 4, 5, 8])
def test_a_snake_or_a_spider_is_refused(legs):
    nodes = [Node("body", -1, (0, 0, 0), ("Xrotation",))]
    for leg, link in itertools.product(range(legs), range(4)):
        nodes.append(Node(f"link{leg}{link}", len(nodes) - 1 if link else 0, (np.cos(leg), -1, np.sin(leg))))
    with pytest.raises(VisavisError, match=r"missing bones: leftUpperArm, .*, head"):
        Retargeting(Clip(tuple(nodes), 0.1, np.zeros((2, 1))))


@pytest.mark.parametrize("fps", [24, 100])
def test_resampling_keeps_the_motion(fps):
    motion, true = resampled(walk(fps=60, turn_rad_s=0), fps), walk(fps=fps, turn_rad_s=0)
    assert motion.fps == fps
    assert len(motion.hips) == int(119 / 60 * fps) + 1
    assert np.abs(motion.rotations - true.rotations[: len(motion.hips)]).max() < 0.01


def test_a_track_faces_the_viewer_and_a_long_journey_fits_in_packets():
    clip = on_rig(walk(40, 10, turn_rad_s=0), world=FACING_AWAY)
    track = MotionTrack(Retargeting(clip).motion(clip), USUAL_SKELETON)
    for presence in map(track.at, track.times_s[::21]):
        assert abs(heading_rad(presence.body.rotations[HIPS])) < 0.01
        assert unpack(pack(presence)).head.position == pytest.approx(presence.head.position, abs=1e-3)


def test_recorded_presences_become_the_motion_again():
    track = MotionTrack(straight := walk(turn_rad_s=0), USUAL_SKELETON)
    motion = motion_of((unpack(pack(track.at(frame / 30))) for frame in range(60)), USUAL_SKELETON, 30)
    apart = joints_of(motion) - joints_of(straight)
    assert np.abs(apart - apart[0, 0] * (1, 0, 1)).max() < 0.005


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_the_sample_files_stand_upright_at_human_size_and_face_ahead(data, name):
    motion = load_motion(next(data.glob(f"motion/bvh/{name}*.bvh")))
    low_m, high_m = (1.29, 1.33) if name == "blender" else (1.35, 1.7)  # that rig is in metres, and short
    assert low_m < motion.skeleton.hips_height_m + motion.skeleton.rest[HEAD, 1] < high_m
    usual = on_skeleton(motion, USUAL_SKELETON)
    turned, joints = USUAL_SKELETON.posed(usual.rotations, usual.hips)
    assert 1.35 < np.median(joints[:, HEAD, 1]) < 1.75
    assert 0.03 < np.percentile(joints[:, ANKLES, 1].min(1), 10) < 0.12
    assert np.median(turned[:, ANKLES, 1, 1].max(1)) > 0.9  # a foot is flat
    ahead = turned[:, HIPS, :, 2]
    assert np.median((turned[:, HEAD, :, 2] * ahead).sum(1)) > 0.6
    assert np.median(((joints[:, KNEES] - (joints[:, THIGHS] + joints[:, ANKLES]) / 2).sum(1) * ahead).sum(1)) > -0.04
    assert np.degrees(np.median(np.linalg.norm(to_vectors(motion.rotations[:, WRISTS]), axis=-1))) < 45


def test_a_daz_file_gives_the_joints_of_the_same_take_in_the_training_set(data):
    motion = resampled(
        Retargeting(clip := load_bvh(data / "motion/bvh/cmu_daz_02_01.bvh")).motion(clip.frames(slice(8, None))), 30
    )
    with np.load(data / "motion/cmu/test/s002.npz") as take:
        rotations = from_vectors(take["rot_delta"].cumsum(-1).transpose(2, 0, 1)[:60] / 1000)
        true = replace(USUAL_SKELETON, offsets=take["offsets"]).posed(rotations)[1]
    assert np.abs(motion.skeleton.posed(motion.rotations[:60])[1] - true).max() < 0.005
