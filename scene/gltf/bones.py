"""Finds the humanoid bones among a glTF document's nodes, and maps them to our skeleton."""

import re

import numpy as np

from ..body.figure import FINGER_BONES, JOINT_COUNT
from ..body.hand import FINGER_FRAMES, FINGER_NAMES
from ..body.humanoid import Humanoid, find_humanoid
from ..body.joints import ANKLES, CHEST, COLLARS, ELBOWS, HEAD, HIPS, NECK, SHOULDERS, SPINE, THIGHS, WRISTS
from ..body.skeleton import JOINTS, PARENTS, USUAL_SKELETON
from ..errors import VisavisError
from ..face.arkit import plain_name
from ..pose import between
from .document import Nodes

_HANDS = [side + name for side in ("left", "right") for names in FINGER_NAMES for name in names]
# VRM's names for a figure's joints, in order, and for three more that move with the face.
BONE_NAMES = (*JOINTS, *_HANDS, "leftEye", "rightEye", "jaw")
_NEEDED = [JOINTS[j] for j in (HIPS, HEAD, *SHOULDERS, *ELBOWS, *WRISTS, *range(THIGHS[0], len(JOINTS)))]
_FACE_BONES = {
    "leftEye": r"(left|l)eye|eye(left|l)|左目",
    "rightEye": r"(right|r)eye|eye(right|r)|右目",
    "jaw": r"jaw(root)?",
    "head": "head",
}
# Rigify's skin follows bones that do not hang from one another, so only their names tell them.
_RIGIFY = [
    "spine", "spine.001", "spine.003", "spine.004", "spine.006",
    *(f"{bone}.{side}" for side in "LR" for bone in ("shoulder", "upper_arm", "forearm", "hand")),
    *(f"{bone}.{side}" for side in "LR" for bone in ("thigh", "shin", "foot")),
    *(
        f"{finger}.0{joint}.{side}"
        for side in "LR" for finger in ("thumb", "f_index", "f_middle", "f_ring", "f_pinky") for joint in "123"
    ),
]  # fmt: skip
_RIGIFY_NAMES = {name: f"DEF-{bone}" for name, bone in zip(BONE_NAMES, _RIGIFY, strict=False)}
_HEAD_REACH_M = np.array([[0, 0.2, 0], [0, -0.02, 0.1]])  # from its joint to the crown and the mouth
_KNUCKLES_M = np.array(
    [[0.025, -0.01, 0.025], [0.09, 0, 0.025], [0.092, 0, 0.003], [0.087, 0, -0.017], [0.078, 0, -0.035]]
)


def named_bones(nodes: Nodes, joints: list[int], stated: dict[str, int]) -> tuple[dict[str, int], str]:
    """The node for each VRM bone name, with `stated` ones first; and a reason if the rig is not a humanoid."""
    found = {}
    for name, pattern in _FACE_BONES.items():
        keys = ((node, plain_name(nodes.names[node])) for node in joints)
        if nearest := [node for node, key in keys if re.search(f"(?:{pattern})$", key)]:
            found[name] = nearest[0]
    if stated.keys() >= set(_NEEDED):
        return stated, ""
    numbers = {nodes.names[node]: node for node in joints}
    rigify = {name: numbers[key] for name, key in _RIGIFY_NAMES.items() if key in numbers}
    if rigify.keys() >= set(_NEEDED):
        return found | rigify | stated, ""
    place = {node: index for index, node in enumerate(joints)}
    above = [int(nodes.parents[node]) for node in joints]
    offsets = nodes.places[joints] - nodes.places[[n if a < 0 else a for n, a in zip(joints, above, strict=True)]]
    try:
        humanoid = find_humanoid([nodes.names[node] for node in joints], [place.get(a, -1) for a in above], offsets)
    except VisavisError as error:
        return found | stated, str(error)
    humanoid = humanoid if humanoid.sided else _sided(humanoid, nodes.places[joints])
    found |= {name: joints[index] for name, index in zip(JOINTS, humanoid.joints, strict=True) if index is not None}
    for side, hand in enumerate(humanoid.fingers):
        for finger, chain in hand.items():
            for bone, index in zip(FINGER_BONES[side, finger], chain, strict=False):
                found[BONE_NAMES[bone]] = joints[index]
    return found | stated, ""


def nearest_bones(points: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """For each of `points`, (n, 3), the joint whose bone passes nearest."""
    owners = np.array([*WRISTS, *ANKLES, HEAD, HEAD, *PARENTS[1:]])
    ends = np.r_[joints[owners[:4]], joints[HEAD] + _HEAD_REACH_M, joints[1 : len(JOINTS)]]
    along, off = ends - joints[owners], points[:, None] - joints[owners]
    off -= along * ((off * along).sum(-1) / ((along**2).sum(-1) + 1e-12)).clip(0, 1)[..., None]
    return owners[(off**2).sum(-1).round(9).argmin(1)]


def upright(places: dict[str, np.ndarray]) -> np.ndarray:
    """The axis-aligned rotation that stands a humanoid upright, facing +Z."""
    across, up = places["leftUpperArm"] - places["rightUpperArm"], places["head"] - places["hips"]
    up = _nearest_axis(up)
    left = _nearest_axis(across - up * (across @ up))
    return np.array([left, up, np.cross(left, up)])


def figure_joints(places: dict[str, np.ndarray]) -> np.ndarray:
    """A figure's joint positions, (JOINT_COUNT, 3), with estimates for those that the rig lacks."""
    joints = np.array([places.get(name, np.full(3, np.nan)) for name in BONE_NAMES[:JOINT_COUNT]])

    def fill(joint: int, start: int, end: int, share: float) -> None:
        if np.isnan(joints[joint, 0]):
            joints[joint] = joints[start] + share * (joints[end] - joints[start])

    fill(NECK, HIPS, HEAD, 0.88)
    fill(SPINE, HIPS, NECK, 0.25)
    fill(CHEST, SPINE, NECK, 0.4)
    for side, mirror in enumerate(((1, 1, 1), (-1, 1, 1))):
        fill(COLLARS[side], SHOULDERS[1 - side], SHOULDERS[side], 0.58)
        forearm = joints[WRISTS[side]] - joints[ELBOWS[side]]
        turn = between(np.eye(3)[0] * mirror, forearm) * mirror
        sized = turn * np.linalg.norm(forearm) / USUAL_SKELETON.offsets[WRISTS[0], 0]
        for bones, knuckle, frame in zip(FINGER_BONES[side], _KNUCKLES_M, FINGER_FRAMES, strict=True):
            steps = knuckle, 0.035 * frame[:, 0], 0.025 * frame[:, 0]
            for before, bone, step in zip((WRISTS[side], *bones[:2]), bones, steps, strict=True):
                if np.isnan(joints[bone, 0]):
                    joints[bone] = joints[before] + sized @ step
    return joints


def _sided(humanoid: Humanoid, places: np.ndarray) -> Humanoid:
    """Settle left and right for a rig with no side names: by where its toes point, or else by glTF's +Z."""
    at = places[[joint or 0 for joint in humanoid.joints]]
    arms, legs = (at[left] - at[right] for left, right in (SHOULDERS, THIGHS))
    toes = [places[toe] - at[ankle] for toe, ankle in zip(humanoid.toes, ANKLES, strict=True) if toe is not None]
    ahead = np.sum(toes, axis=0) if toes else np.array([0, 0, 1])
    backwards = bool(np.cross(legs, _nearest_axis(at[HEAD] - at[HIPS])) @ ahead < 0)
    return humanoid.swapped(backwards != bool(arms @ legs < 0), backwards)


def _nearest_axis(vector: np.ndarray) -> np.ndarray:
    if not np.abs(vector).max() > 0:
        raise VisavisError("its humanoid bones all lie in one place")
    return np.sign(vector) * np.eye(3)[np.abs(vector).argmax()]
