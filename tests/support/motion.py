"""A made-up walk, and the same walk on the skeletons of other programs."""

import numpy as np
from scipy.spatial.transform import Rotation
from visavis.scene.body.bvh import Clip, Node
from visavis.scene.body.joints import ANKLES, ELBOWS, KNEES, SHOULDERS, THIGHS, WRISTS
from visavis.scene.body.skeleton import USUAL_SKELETON, Motion, grounded, in_room
from visavis.scene.pose import about_up, between, from_vectors

# Trunk, arm, leg, and the sides' marks. "*" is a node that is none of our joints, "-" a missing joint, "~" a space.
RIGS = {
    "mixamo": (
        "rig:Hips rig:Spine *rig:Spine1 rig:Spine2 rig:Neck rig:Head *rig:HeadTop_End",
        "rig:{}Shoulder rig:{}Arm rig:{}ForeArm rig:{}Hand",
        "rig:{}UpLeg rig:{}Leg rig:{}Foot *rig:{}ToeBase",
        "Left Right",
    ),
    "biped": (
        "*Bip01 Bip01~Pelvis Bip01~Spine Bip01~Spine1 Bip01~Neck Bip01~Head",
        "Bip01~{}~Clavicle Bip01~{}~UpperArm Bip01~{}~Forearm Bip01~{}~Hand",
        "Bip01~{}~Thigh Bip01~{}~Calf Bip01~{}~Foot *Bip01~{}~Toe0",
        "L R",
    ),
    "unreal": (
        "*root pelvis spine_01 *spine_02 spine_03 neck_01 *neck_02 head",
        "clavicle_{} upperarm_{} lowerarm_{} hand_{}",
        "thigh_{} calf_{} foot_{} *ball_{}",
        "l r",
    ),
    "rigify": (
        "DEF-spine DEF-spine.001 *DEF-spine.002 DEF-spine.003 DEF-spine.004 *DEF-spine.005 DEF-spine.006",
        "DEF-shoulder.{} DEF-upper_arm.{} *DEF-upper_arm.{}.001 DEF-forearm.{} *DEF-forearm.{}.001 DEF-hand.{}",
        "DEF-thigh.{} *DEF-thigh.{}.001 DEF-shin.{} *DEF-shin.{}.001 DEF-foot.{} *DEF-toe.{}",
        "L R",
    ),
    "genesis": (
        "hip abdomenLower *abdomenUpper chestLower *chestUpper neckLower *neckUpper head",
        "{}Collar {}ShldrBend *{}ShldrTwist {}ForearmBend *{}ForearmTwist {}Hand",
        "{}ThighBend *{}ThighTwist {}Shin {}Foot *{}Toe",
        "l r",
    ),
    "smpl": (
        "m_avg_Pelvis m_avg_Spine1 m_avg_Spine2 *m_avg_Spine3 m_avg_Neck m_avg_Head",
        "m_avg_{}_Collar m_avg_{}_Shoulder m_avg_{}_Elbow m_avg_{}_Wrist *m_avg_{}_Hand",
        "m_avg_{}_Hip m_avg_{}_Knee m_avg_{}_Ankle *m_avg_{}_Foot",
        "L R",
    ),
    "kinect": (
        "SpineBase - SpineMid *SpineShoulder Neck Head",
        "- Shoulder{} Elbow{} Wrist{} *Hand{}",
        "Hip{} Knee{} Ankle{} *Foot{}",
        "Left Right",
    ),
    "bandai": (
        "*joint_Root Hips Spine Chest Neck Head",
        "Shoulder_{} UpperArm_{} LowerArm_{} Hand_{}",
        "UpperLeg_{} LowerLeg_{} Foot_{} *Toes_{}",
        "L R",
    ),
    "acclaim": (
        "root lowerback upperback *thorax lowerneck *upperneck head",
        "{}clavicle {}humerus {}radius {}wrist *{}hand",
        "*{}hipjoint {}femur {}tibia {}foot *{}toes",
        "l r",
    ),
    "biovision": ("Hips - Chest - Head", "{}Collar {}UpArm {}LowArm {}Hand", "{}UpLeg {}LowLeg {}Foot", "Left Right"),
    "rolls": (
        "Troll_Hips Troll_Spine Troll_Spine1 Troll_Neck Troll_Head",
        "Troll_{}Shoulder Troll_{}Arm *Troll_{}ArmRoll Troll_{}ForeArm *Troll_{}ForeArmRoll Troll_{}Hand",
        "Troll_{}UpLeg *Troll_{}UpLegRoll Troll_{}Leg Troll_{}Foot *Troll_{}ToeBase",
        "Left Right",
    ),
    "mmd": (
        "センター 上半身 上半身2 首 頭",
        "{}肩 {}腕 *{}腕捩 {}ひじ {}手首",
        "{}足 {}ひざ {}足首 *{}つま先",
        "左 右",
    ),
    "nameless": ("b0 b1 b2 b3 b4", "c{} d{} e{} f{}", "g{} h{} i{} *j{}", "7 8"),
}
ZERO_POSES = ("T", "A", "arms down", "along X", "along Y", "rolled")
_MIRROR = np.array([[1, 1, 1], [1, -1, -1]])


def walk(seconds: float = 2.0, fps: float = 30.0, turn_rad_s: float = 0.3) -> Motion:
    time_s = np.arange(round(seconds * fps)) / fps
    vectors, zero = np.zeros((len(time_s), 19, 3)), 0 * time_s
    for side in (0, 1):
        phase = 2 * np.pi * (0.9 * time_s + side / 2)
        swing = np.sin(phase)
        for joints, vector in (
            (THIGHS, (-0.12 - 0.35 * swing, zero, zero)),
            (KNEES, (0.1 + 0.9 * np.maximum(np.cos(phase + 0.5), 0) ** 2, zero, zero)),
            (ANKLES, (0.15 * swing, zero, zero)),
            (SHOULDERS, (0.25 * swing, 0.25 * swing, zero - 1.3)),
            (ELBOWS, (zero, 0.25 * swing - 0.55, zero)),
            (WRISTS, (0.2 * swing, zero, 0.1 * swing)),
        ):
            vectors[:, joints[side]] = np.stack(vector, -1) * _MIRROR[side]
    vectors[:, 0, 1], vectors[:, 2, 1], vectors[:, 4, 1] = turn_rad_s * time_s, -0.1 * swing, 0.2 * np.sin(time_s)
    rotations = from_vectors(vectors)
    return grounded(Motion(USUAL_SKELETON, fps, rotations, np.cumsum(rotations[:, 0, :, 2], 0) * 1.1 / fps))


def on_rig(motion, rig="mixamo", zero_pose="T", unit_m=0.01, world=None, order="ZXY", shifting=False) -> Clip:
    """`world` turns our room into the file's. With `shifting`, every joint has position channels."""
    world = np.eye(3) if world is None else world
    *chains, sides = (part.split() for part in RIGS[rig])
    turned, joints = motion.skeleton.posed(motion.rotations, motion.hips)
    bones = []  # name, parent, the joint that it is rigid with, and its place from that joint

    def add_chain(names, first, parent, tip):
        joint = first - 1
        last = joint + sum(name[0] != "*" for name in names)
        for name in names:
            if name[0] != "*":
                joint += 1
                place = 0, 0, 0
            elif joint < first:
                place = (0, 0, 0) if first else (0, -0.9, 0)
            else:
                place = np.multiply(tip, 0.7) if joint == last else motion.skeleton.offsets[joint + 1] / 2
            if name != "-":
                bones.append(
                    (name.lstrip("*").replace("~", " "), parent, joint if joint >= first else 0, np.array(place))
                )
                parent = len(bones) - 1
        bones.append((None, parent, joint, np.array(tip)))

    add_chain(chains[0], 0, -1, (0, 0.2, 0))
    pelvis, chest = (max(i for i, bone in enumerate(bones) if bone[2] == joint) for joint in (0, 2))
    for chain, firsts, parent, tip in ((1, (5, 9), chest, (0.15, 0, 0)), (2, THIGHS, pelvis, (0, -0.09, 0.18))):
        for side, first in enumerate(firsts):
            add_chain(
                [name.format(sides[side]) for name in chains[chain]],
                first,
                parent,
                np.multiply(tip, (1 - 2 * side, 1, 1)),
            )

    rest = np.zeros((19, 3))
    rest[SHOULDERS, 2] = np.array([-1, 1]) * {"A": 0.8, "arms down": np.pi / 2}.get(zero_pose, 0)
    rest[SHOULDERS[1], 0] = np.pi * (zero_pose == "rolled")  # a T-pose, but for the right arm's twist
    axes = in_room(from_vectors(rest))  # from our frames to the rig's own
    if zero_pose.startswith("along"):
        along = np.eye(3)["XY".index(zero_pose[-1])]
        points = np.array([(0, 1, 0)] * 5 + [(1, 0, 0)] * 4 + [(-1, 0, 0)] * 4 + [(0, -1, 0)] * 6, float)
        axes = (
            from_vectors(np.outer(np.repeat([0, 1, 2, 3, 1], [5, 4, 4, 3, 3]) * np.pi / 2, along))
            @ between(points, np.tile(along, (19, 1))).round()
        )
    frames = [world @ turned[:, joint] @ axes[joint].T for _, _, joint, _ in bones]
    places = [(joints[:, joint] + turned[:, joint] @ place) @ world.T / unit_m for _, _, joint, place in bones]

    nodes, columns, numbers = [], [], {-1: -1}

    def add_node(index):
        name, parent = bones[index][:2]
        above = frames[parent] if parent >= 0 else np.eye(3)
        shift = ((places[index] - (places[parent] if parent >= 0 else 0))[:, None] @ above)[:, 0]
        channels = ["Xposition", "Yposition", "Zposition"] * (parent < 0 or shifting) + [f"{a}rotation" for a in order]
        numbers[index] = len(nodes)
        nodes.append(Node(name, numbers[parent], tuple(shift[0]), tuple(channels) * bool(name), 3 * len(columns)))
        if name:
            angles = Rotation.from_matrix(above.mT @ frames[index]).as_euler(order, True, suppress_warnings=True)
            columns.extend([shift, angles][-len(channels) // 3 :])
        for child, bone in enumerate(bones):
            if bone[1] == index:
                add_node(child)

    add_node(0)
    return Clip(tuple(nodes), round(1 / motion.fps, 6), np.hstack(columns))


Z_UP = from_vectors(np.array([np.pi / 2, 0, 0])).round()
FACING_AWAY = about_up(np.pi).round()
