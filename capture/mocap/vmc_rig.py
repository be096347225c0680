"""The bones that VMC names, and the rest pose that their rotations are measured from.

All is in our axes, which are VRM 1.0's. Unity's, on the wire, have X the other way.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...scene.body.figure import FINGER_BONES, JOINT_COUNT, Figure
from ...scene.body.hand import FINGER_FRAMES
from ...scene.body.skeleton import JOINTS, WRISTS, in_room
from ...scene.errors import VisavisError, naming
from ...scene.gltf.bones import BONE_NAMES
from ...scene.gltf.document import Document, Nodes
from ...scene.gltf.vrm import read_vrm

VRM1_BONES = [*BONE_NAMES[: JOINT_COUNT + 2], "upperChest"]  # a figure's joints, and the eyes
UNITY_BONES = [
    name[0].upper() + name[1:].replace("ThumbProximal", "ThumbIntermediate").replace("Metacarpal", "Proximal")
    for name in VRM1_BONES
]
EYES, UPPER_CHEST = slice(JOINT_COUNT, JOINT_COUNT + 2), JOINT_COUNT + 2
FINGER_DIRECTIONS = FINGER_FRAMES[:, :, 0] * np.array([[[1, 1, 1]], [[-1, 1, 1]]])  # (2, 5, 3), with the hands flat
TO_UNITY = np.array([-1.0, 1, 1, 1, -1, -1, 1])  # of a position and a quaternion; it also converts them back
EYE_RAD = np.radians(10)  # VRM's usual turn of an eye bone for a full look; a cartoon's eye has no room for more
_ABOUT_FACE = np.diag([-1.0, 1, -1, 1])


@dataclass(frozen=True, slots=True, eq=False)
class VmcRig:
    """A model in its T-pose, by UNITY_BONES. A rotation n of ours is its bone's `parents.T @ n @ rests`."""

    places: np.ndarray  # (B, 3), each in its parent's frame
    parents: np.ndarray  # (B, 3, 3): the rotation of each bone's parent in the world
    rests: np.ndarray  # (B, 3, 3): and its own
    floor: np.ndarray  # (4, 4): from the frame of the hips' parent to the world
    expressions: tuple[str, ...] = ()  # the model's own names

    @property
    def hips_height_m(self) -> float:
        return float(self.floor[1] @ np.append(self.places[0], 1))


def plain_rig(figure: Figure) -> VmcRig:
    """A figure's proportions with no rest rotations, as every VRM 0.x has none."""
    skeleton, places = figure.skeleton, np.zeros((len(UNITY_BONES), 3))
    places[: len(JOINTS)], places[0, 1] = skeleton.offsets, skeleton.hips_height_m
    wrists, fingers = list(WRISTS), figure.joints[FINGER_BONES]
    hands = in_room(figure.bind.rotations)[wrists]
    places[FINGER_BONES[..., 0]] = (fingers[:, :, 0] - figure.joints[wrists, None]) @ hands
    lengths = np.linalg.norm(np.diff(fingers, axis=2), axis=3, keepdims=True)
    places[FINGER_BONES[..., 1:]] = lengths * FINGER_DIRECTIONS[:, :, None]
    places[EYES] = skeleton.eyes + np.outer((1, -1), (0.032, 0, 0))
    unturned = np.tile(np.eye(3), (len(places), 1, 1))
    return VmcRig(places, unturned, unturned, np.eye(4))


def read_rig(path: Path) -> VmcRig:
    """Of the VRM that the program at the other end has loaded."""
    try:
        with naming(path), np.errstate(all="raise", under="ignore"):
            return _rig(Document(path))
    except Document.DAMAGE as error:
        raise VisavisError(f"{path}: damaged, or not a valid VRM") from error


def _rig(document: Document) -> VmcRig:
    nodes = Nodes(document)
    vrm = read_vrm(document, nodes)
    if "hips" not in vrm.bones:
        raise VisavisError("not a VRM: it names no humanoid bones")
    world = np.concatenate([nodes.world, np.eye(4)[None]])  # the last stands for no node
    if "VRMC_vrm" not in document.json["extensions"]:
        world = _ABOUT_FACE @ world @ _ABOUT_FACE
    bones = np.array([vrm.bones.get(name, -1) for name in VRM1_BONES])
    own, above = world[bones], world[np.append(nodes.parents, -1)[bones]]
    parents, rests = (each[:, :3, :3] / np.linalg.norm(each[:, :3, :3], axis=1, keepdims=True) for each in (above, own))
    if not (np.isfinite(world).all() and np.linalg.det(np.concatenate([parents, rests])).min() > 0.9):
        raise VisavisError("its bones are mirrored, sheared or not finite")
    return VmcRig(np.linalg.solve(above, own)[:, :3, 3], parents, rests, above[0], tuple(map(str, vrm.expressions)))
