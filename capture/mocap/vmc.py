"""The Virtual Motion Capture (VMC) protocol: its bones, their rest pose, and a reader of its messages.

All is in our axes, which are VRM 1.0's. Unity's, on the wire, have X the other way.
"""

import math
import struct
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from ...scene.body.figure import FINGER_BONES, JOINT_COUNT, Figure
from ...scene.body.hand import FINGER_FRAMES, chained, finger_angles
from ...scene.body.joints import CHEST, ELBOWS, HEAD, HIPS, SHOULDERS, WRISTS
from ...scene.body.skeleton import JOINTS, BodyPose, in_room
from ...scene.errors import VisavisError, naming, refusing
from ...scene.face.arkit import ARKIT_NAMES, marked
from ...scene.gltf.bones import BONE_NAMES
from ...scene.gltf.document import Document, Nodes
from ...scene.gltf.expressions import meaning_of
from ...scene.gltf.vrm import read_vrm
from ...scene.pose import from_quaternions
from .receiver import MocapSample, messages, split_text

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
_POSE, _VALUE = struct.Struct(">7f"), struct.Struct(">f")
_LARGEST, _LONGEST_NAME = 1000.0, 64
_UNITY, _VRM1 = ({name.lower().encode(): n for n, name in enumerate(names)} for names in (UNITY_BONES, VRM1_BONES))
_ROOT = len(UNITY_BONES)
_ARMS, _FOREARMS = [*SHOULDERS, *ELBOWS], [*ELBOWS, *WRISTS]
# What VRM's presets look like. Blink_L and Blink_R go by their ARKit meanings.
_PRESETS: dict[str, dict[str, float]] = {
    "blink": {"eyeBlink*": 1}, "eyeBlinkLeft": {"eyeBlinkLeft": 1}, "eyeBlinkRight": {"eyeBlinkRight": 1},
    "lookUp": {"eyeLookUp*": 1}, "lookLeft": {"eyeLookOutLeft eyeLookInRight": 1},
    "lookDown": {"eyeLookDown*": 1}, "lookRight": {"eyeLookInLeft eyeLookOutRight": 1},
    "aa": {"jawOpen": 0.5, "mouthLowerDown*": 0.3, "mouthUpperUp*": 0.15},
    "ih": {"jawOpen": 0.06, "mouthLowerDown*": 0.7, "mouthUpperUp*": 0.4, "mouthStretch*": 0.2},
    "ee": {"jawOpen": 0.15, "mouthLowerDown*": 0.3, "mouthStretch*": 0.8},
    "ou": {"jawOpen": 0.08, "mouthPucker": 0.9}, "oh": {"jawOpen": 0.3, "mouthFunnel": 0.75, "mouthPucker": 0.2},
    "relaxed": {"mouthSmile*": 0.5}, "happy": {"mouthSmile*": 1, "cheekSquint*": 0.5, "eyeSquint*": 0.4},
    "angry": {"browDown*": 0.95, "noseSneer*": 0.3}, "sad": {"mouthFrown*": 0.85, "browInnerUp": 0.7},
    "surprised": {"browOuterUp* browInnerUp": 0.9, "eyeWide*": 0.9},
}  # fmt: skip
_SHAPES = np.array([sum(gain * marked(names) for names, gain in gains.items()) for gains in _PRESETS.values()])
_LOOKS = marked("eyeLookUp* eyeLookDown* eyeLookIn* eyeLookOut*") > 0


@dataclass(frozen=True, slots=True, eq=False)
class VmcRig:
    """A model's rest pose, by UNITY_BONES. Our rotation n of a bone is sent as `parents.T @ n @ rests`."""

    places: np.ndarray  # (B, 3), each in its parent's frame
    parents: np.ndarray  # (B, 3, 3): the rotation of each bone's parent in the world
    rests: np.ndarray  # (B, 3, 3): and its own
    floor: np.ndarray  # (4, 4): from the frame of the hips' parent to the world
    expressions: tuple[str, ...] = ()  # the model's own names

    @property
    def hips_height_m(self) -> float:
        return float(self.floor[1] @ np.append(self.places[0], 1))


def plain_rig(figure: Figure) -> VmcRig:
    """A rig with a figure's proportions and no rest rotations, like every VRM 0.x."""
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
    """Read the rest pose of the VRM file that the other program has loaded."""
    damaged = refusing(f"{path}: damaged, or not a valid VRM", *Document.DAMAGE)
    with damaged, naming(path), np.errstate(all="raise", under="ignore"):
        return _rig(Document(path))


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


@lru_cache(maxsize=1024)
def _slot(name: bytes) -> int | None:
    """The index of a blendshape's name among the ARKit weights followed by the presets."""
    text = name.decode("utf-8", "replace")
    meaning = meaning_of(text) or ""
    meaning = f"eyeB{meaning[1:]}" if meaning in ("blinkLeft", "blinkRight") else meaning
    if meaning in _PRESETS and "eye" not in text.lower():
        return len(ARKIT_NAMES) + list(_PRESETS).index(meaning)
    return ARKIT_NAMES.index(meaning) if meaning in ARKIT_NAMES else None


class VmcReader:
    """Decodes VMC messages. `model` is the sender's rig, and is used only if the bones' positions match it."""

    linger_s, problem = 0.001, ""

    def __init__(self, model: VmcRig | None = None) -> None:
        self._model, self._numbers, self._tracking = model, _UNITY, True
        self._poses, self._given = np.tile(np.eye(7)[-1], (_ROOT + 1, 1)), np.zeros(_ROOT + 1, bool)
        self._pending = np.full(len(ARKIT_NAMES) + len(_PRESETS), np.nan, np.float32)
        self._applied = self._pending.copy()

    def take(self, datagram: bytes) -> bool:
        return any([self._message(*message) for message in messages(datagram)])  # noqa: C419 (each must be read)

    def newest(self) -> MocapSample | None:
        if not (self._tracking and (self._given[:_ROOT].any() or np.isfinite(self._applied).any())):
            return None
        poses = self._poses * TO_UNITY
        places, turns = poses[:, :3], from_quaternions(poses[:, 3:])
        if model := self._model_in_use(places):
            given = np.flatnonzero(self._given[:_ROOT])
            turns[given] = model.parents[given] @ turns[given] @ model.rests[given].mT
            places[HIPS] = model.floor[:3] @ np.append(places[HIPS], 1)
        # A sender of the face alone leaves its arms in the T-pose.
        bodily = np.abs(turns[_ARMS] - np.eye(3)).max() > 1e-4
        turns[HIPS], turns[CHEST] = turns[_ROOT] @ turns[HIPS], turns[CHEST] @ turns[UPPER_CHEST]
        rotations, weights = turns[: len(JOINTS)], self._weights()
        looks = self._given[EYES].any() and not (weights[_LOOKS] > 0).any()
        gaze = turns[EYES, :2, 2].mean(0) / math.sin(EYE_RAD) if looks else None
        if not bodily:
            return MocapSample(weights, in_room(rotations)[HEAD], gaze=gaze)
        fingered = self._given[FINGER_BONES].any()
        body = BodyPose(rotations, _finger_angles(turns[FINGER_BONES])) if fingered else BodyPose(rotations)
        return MocapSample(weights, in_room(rotations)[HEAD], places[_ROOT] + turns[_ROOT] @ places[HIPS], body, gaze)

    def _message(self, address: bytes, tags: bytes, arguments: bytes) -> bool:
        if address == b"/VMC/Ext/Blend/Apply":
            self._applied = self._pending.copy()
            return True
        if address == b"/VMC/Ext/OK" and tags.startswith(b"i"):
            self._tracking = any(arguments[:4]) and (any(arguments[12:16]) or not tags.startswith(b"iiii"))
            return not self._tracking
        name, rest = split_text(arguments)
        if address == b"/VMC/Ext/Blend/Val" and tags.startswith(b"sf") and len(rest) >= _VALUE.size:
            (value,) = _VALUE.unpack_from(rest)
            if len(name) <= _LONGEST_NAME and (slot := _slot(name)) is not None and math.isfinite(value):
                self._pending[slot] = min(max(value, 0), 1)
        elif tags.startswith(b"sfffffff") and len(rest) >= _POSE.size:
            return self._pose(address, name.lower(), _POSE.unpack_from(rest))
        return False

    def _pose(self, address: bytes, name: bytes, pose: tuple[float, ...]) -> bool:
        if name in _VRM1 and name not in _UNITY:  # a Metacarpal, after which Proximal is the second joint
            self._numbers = _VRM1
        bone = {b"/VMC/Ext/Bone/Pos": self._numbers.get(name), b"/VMC/Ext/Root/Pos": _ROOT}.get(address)
        if bone is None or not (math.hypot(*pose) < _LARGEST and math.hypot(*pose[3:]) > 0.1):
            return False
        self._poses[bone], self._given[bone] = pose, True
        return True

    def _model_in_use(self, places: np.ndarray) -> VmcRig | None:
        model, arms = self._model, places[_FOREARMS]
        if model and np.abs(arms - model.places[_FOREARMS]).max() < 0.02 * np.abs(arms).max():
            return model
        if (np.abs(arms[:, 0]) < 0.7 * np.linalg.norm(arms, axis=1)).any():
            self.problem = "its bones have rest rotations, as a VRM 1.0's may. Name the sender's VRM with --vmc-model."
        return None

    def _weights(self) -> np.ndarray:
        """The ARKit weights. Senders list every expression, so the presets apply while the ARKit ones are zero."""
        arkit, presets = self._applied[: len(ARKIT_NAMES)], self._applied[len(ARKIT_NAMES) :]
        given = np.isfinite(presets)
        if (arkit > 0).any() or not given.any():
            return arkit
        return np.where(_SHAPES[given].any(0), (presets[given] @ _SHAPES[given]).clip(0, 1), arkit)


def _finger_angles(turns: np.ndarray) -> np.ndarray:
    """Both hands' finger angles, from each joint's rotation in its parent's frame, (2, 5, 3, 3, 3)."""
    points = np.zeros((2, 5, 4, 3))
    points[:, :, 1:] = (chained(turns) @ FINGER_DIRECTIONS[:, :, None, :, None])[..., 0].cumsum(2)
    return np.stack([finger_angles(np.r_[np.zeros((1, 3)), points[side].reshape(-1, 3)], side) for side in (0, 1)])
