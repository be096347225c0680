"""A motion on our own skeleton, as other programs expect one: in centimetres, with VRM's humanoid names."""

from pathlib import Path

import numpy as np

from .bone_names import FINGERS
from .bvh import save_bvh
from .hand import FINGER_FRAMES, RELAXED, finger_rotations
from .motion import Motion
from .rig import Clip, Node
from .skeleton import ANKLES, HEAD, JOINTS, PARENTS, WRISTS

_TURNS = ("Zrotation", "Xrotation", "Yrotation")
_CHUNK = 1024  # frames of fingers at a time, whose working takes several times the memory of the result
# An adult's left hand, in centimetres.
_KNUCKLES = np.array([[2.5, -1, 2.5], [9, 0, 2.3], [9.2, 0, 0], [8.7, 0, -2], [7.9, 0, -3.8]])
_PHALANGES = np.array([[4, 3.2, 2.7], [4, 2.4, 2.1], [4.4, 2.8, 2.2], [4.1, 2.6, 2.2], [3.2, 1.9, 1.9]])


def save_motion(path: Path, motion: Motion) -> None:
    """Write a BVH file, with fingers."""
    save_bvh(path, plain_clip(motion))


def plain_clip(motion: Motion) -> Clip:
    nodes: list[Node] = []
    turns: dict[int, np.ndarray] = {}
    fingers = np.tile(RELAXED, (len(motion.hips), 2, 1, 1)) if motion.fingers is None else motion.fingers
    bends = np.concatenate([finger_rotations(part) for part in np.array_split(fingers, len(fingers) // _CHUNK + 1)])

    def add(name: str | None, parent: int, offset: np.ndarray, rotations: np.ndarray | None = None) -> int:
        channels = ("Xposition", "Yposition", "Zposition") * (parent < 0) + _TURNS * (rotations is not None)
        nodes.append(Node(name, parent, tuple(offset.tolist()), channels, 3 * len(turns) + 3 * (parent >= 0)))
        if rotations is not None:
            turns[len(nodes) - 1] = rotations
        return len(nodes) - 1

    def add_hand(side: int, wrist: int) -> None:
        mirror = (1 - 2 * side, 1, 1)
        for finger, name in enumerate(FINGERS):
            offsets = np.vstack([_KNUCKLES[finger], np.outer(_PHALANGES[finger], FINGER_FRAMES[finger, :, 0])]) * mirror
            parts = ("Proximal", "Intermediate", "Distal") if finger else ("Metacarpal", "Proximal", "Distal")
            node = wrist
            for i, part in enumerate(parts):
                node = add(
                    f"{('left', 'right')[side]}{name.title()}{part}", node, offsets[i], bends[:, side, finger, i]
                )
            add(None, node, offsets[-1])

    placed = {-1: -1}
    for joint, name in enumerate(JOINTS):
        offset, rotations = 100 * motion.skeleton.offsets[joint], motion.rotations[:, joint]
        node = placed[joint] = add(name, placed[PARENTS[joint]], offset, rotations)
        if joint in WRISTS:
            add_hand(WRISTS.index(joint), node)
        elif joint in (HEAD, *ANKLES):
            add(None, node, np.array([0, 21, 0] if joint == HEAD else [0, -100 * motion.skeleton.ankle_m, 14]))
    clip = Clip(tuple(nodes), 1 / motion.fps, np.zeros((len(motion.hips), 3 * len(turns) + 3)))
    clip.values[:, :3] = 100 * motion.hips
    for node, rotations in turns.items():
        clip.set_rotations(node, rotations)
    return clip
