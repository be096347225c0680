"""A presence as other programs take it: Live Link Face, the Virtual Motion Capture protocol, and VRChat's OSC."""

import uuid
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...capture.mocap.phones import packet
from ...capture.mocap.receiver import Bundles, angles_of, blob_message
from ...capture.mocap.vmc import EYE_RAD, EYES, TO_UNITY, UNITY_BONES, UPPER_CHEST, VmcRig, plain_rig
from ...models.face.arkit import GAZE_PITCH_DEG, GAZE_YAW_DEG, LOOKS, ArkitMap
from ...scene.avatar import Avatar
from ...scene.body.figure import JOINT_COUNT
from ...scene.body.hand import finger_rotations
from ...scene.body.joints import ANKLES, CHEST, ELBOWS, HEAD, HIPS, KNEES, SHOULDERS, THIGHS
from ...scene.body.skeleton import JOINTS, BodyPose
from ...scene.character import Character
from ...scene.errors import VisavisError, refusing
from ...scene.face.arkit import ARKIT_NAMES, marked, unfolded
from ...scene.gltf.expressions import drive_of, meaning_of
from ...scene.gltf.vrm import VRM0_PRESETS
from ...scene.pose import from_vectors, to_quaternions
from ...scene.presence import LATENT_SIZE, Presence
from ...scene.storage.recording import Person

SUBJECT = "Visavis"  # Unreal binds to it by name, so it stays the same whichever avatar is worn
_EYE_RAD = 0.61  # for a weight of 1, in the app's own takes
_SENT = slice(UPPER_CHEST)
_ROOT = (0, 0, 0, 0, 0, 0, 1)
_LOOK_AXES = EYE_RAD * np.array([[0.0, 1, 0], [-1, 0, 0]])
_ENOUGH_FOR_A_FACE = {"jawOpen", "eyeBlinkLeft", "mouthSmileLeft"}

# The ARKit weight for each of the 102 Unified Expressions, in order. A star is a pair, right then left; a dash is a
# shape that ARKit lacks.
_UNIFIED = """
    eyeLookOutRight eyeLookInRight eyeLookUpRight eyeLookDownRight eyeLookOutLeft eyeLookInLeft eyeLookUpLeft
    eyeLookDownLeft eyeBlink* - - - - eyeSquint* eyeWide* browDown* browDown* browInnerUp browInnerUp browOuterUp*
    - - - - cheekSquint* cheekPuff cheekPuff - - jawOpen jaw* jawForward - - - mouthClose
    mouthRollUpper mouthRollUpper mouthRollLower mouthRollLower - - mouthFunnel mouthFunnel mouthFunnel mouthFunnel
    mouthPucker mouthPucker mouthPucker mouthPucker mouthUpperUp* mouthUpperUp* noseSneer* mouthLowerDown* mouth* mouth*
    mouthSmile* mouthSmile* mouthFrown* mouthStretch* mouthDimple* mouthShrugUpper mouthShrugLower mouthPress* - -
    tongueOut - - - - - - - - - - - - - - -
"""
_TO_BYTES = 255 * np.array(
    [
        marked(name.replace("*", side).strip("-"))
        for name in _UNIFIED.split()
        for side in ("Right", "Left")[: 1 + name.endswith("*")]
    ]
)
_CLOSED = marked("eyeBlink*") / 2
# Where each tracker is, and the bone that it turns with. VRChat finds which is which when the user calibrates.
_TRACKERS = {
    "1": (HIPS, HIPS), "2": (CHEST, CHEST), "3": (ANKLES[0], ANKLES[0]), "4": (ANKLES[1], ANKLES[1]),
    "5": (KNEES[0], THIGHS[0]), "6": (KNEES[1], THIGHS[1]), "7": (ELBOWS[0], SHOULDERS[0]),
    "8": (ELBOWS[1], SHOULDERS[1]), "head": (HEAD, HEAD),
}  # fmt: skip
_PLACES, _BONES = np.array(list(_TRACKERS.values())).T
_TO_UNITY = np.r_[-1, 1, 1, np.degrees([1, -1, -1])]


class MocapSubject:
    """What is kept from frame to frame about one person who is sent to other programs."""

    def __init__(self, person: Person) -> None:
        self.person, self.weights_of = person, _weights_reader(person)
        self._origin: np.ndarray | None = None

    def standing(self, body: BodyPose, presence: Presence) -> tuple[np.ndarray, np.ndarray]:
        """The joints' rotations and positions, on a floor at y = 0 centred on where the person began."""
        skeleton = self.person.look.figure.skeleton
        turned, joints = skeleton.hung(body, presence.head)
        if not self.person.on_floor:
            self._origin = joints[HIPS].copy() if self._origin is None else self._origin
            self._origin[1] = min(joints[ANKLES[0], 1], joints[ANKLES[1], 1]) - skeleton.ankle_m
            joints -= self._origin
        return turned, joints


class MocapPose:
    """One frame of one person for other programs. Each part is computed once, when an output first wants it."""

    def __init__(self, subject: MocapSubject, presence: Presence) -> None:
        self.subject, self.presence = subject, presence

    @cached_property
    def weights(self) -> np.ndarray:
        return self.subject.weights_of(self.presence.face)

    @cached_property
    def looks(self) -> np.ndarray:
        """(2, 2): how far the left and the right eye look to the person's left, and up, from -1 to 1."""
        ways = self.weights[LOOKS]
        return ways[:, :2] - ways[:, 2:]

    @cached_property
    def body(self) -> BodyPose:
        return self.presence.whole_body()

    @cached_property
    def standing(self) -> tuple[np.ndarray, np.ndarray]:
        return self.subject.standing(self.body, self.presence)


def _weights_reader(person: Person) -> Callable[[np.ndarray], np.ndarray]:
    if isinstance(person.look, Character):
        return unfolded
    if person.shapes is None:
        raise VisavisError(f"{person.name}: the recording does not hold this face's ARKit shapes")
    with refusing(f"{person.name}: the face's ARKit shapes are damaged", ValueError, RuntimeError):
        weights = ArkitMap(Avatar(person.name, person.look, {}, {}, person.shapes, person.shapes["arkit"])).weights
        weights(np.zeros(LATENT_SIZE))
    return weights


def values_of(pose: MocapPose) -> np.ndarray:
    """Live Link Face's 61 values for a pose. Its eye angles are those of the face in a mirror."""
    (x, y, z), (left, right) = angles_of(pose.presence.head.rotation).tolist(), (-_EYE_RAD * pose.looks).tolist()
    return np.concatenate([pose.weights, (y, -x, z, *right, 0, *left, 0)])


class LiveLinkWriter:
    def __init__(self) -> None:
        self._device = str(uuid.uuid5(uuid.NAMESPACE_OID, SUBJECT)).upper()

    def datagrams(self, pose: MocapPose) -> list[bytes]:
        return [packet(self._device, SUBJECT, pose.presence.time_s, values_of(pose))]


class VmcWriter:
    """Writes VMC messages, with the proportions, rest rotations and expressions of `model` if there is one."""

    def __init__(self, model: VmcRig | None) -> None:
        self._model = model
        self._subject: MocapSubject | None = None
        expressions = _expressions(model)
        self._drives = np.array([drive_of(meaning) for meaning in expressions.values()], np.float32).T
        self._bundles = Bundles(
            [
                ("/VMC/Ext/OK", (1, 3, 0), 0),
                ("/VMC/Ext/T", (), 1),
                ("/VMC/Ext/Root/Pos", ("root",), 7),
                *(("/VMC/Ext/Bone/Pos", (name,), 7) for name in UNITY_BONES[_SENT]),
                *(("/VMC/Ext/Blend/Val", (name,), 1) for name in expressions),
                ("/VMC/Ext/Blend/Apply", (), 0),
            ]
        )
        self._turns, self._fingers = np.tile(np.eye(3), (UPPER_CHEST, 1, 1)), b""

    def datagrams(self, pose: MocapPose) -> list[bytes]:
        if pose.subject is not self._subject:
            self._fit(pose.subject)
        turns, bones, body = self._turns, self._bones, pose.body
        turns[: len(JOINTS)] = body.rotations
        if self._fingers != (fingers := body.fingers.tobytes()):
            turns[len(JOINTS) : JOINT_COUNT], self._fingers = finger_rotations(body.fingers).reshape(-1, 3, 3), fingers
        turns[EYES] = from_vectors(pose.looks @ _LOOK_AXES)
        own = self._rig.parents[_SENT].mT @ turns @ self._rig.rests[_SENT] if self._model else turns
        bones[:, 3:] = to_quaternions(own)
        bones[HIPS, :3] = self._to_hips[:, :3] @ pose.standing[1][HIPS] + self._to_hips[:, 3]
        values = (pose.weights @ self._drives[:-1] + self._drives[-1]).clip(0, 1)
        return self._bundles.filled(
            np.concatenate([(pose.presence.time_s, *_ROOT), (bones * TO_UNITY).ravel(), values])
        )

    def _fit(self, subject: MocapSubject) -> None:
        figure = subject.person.look.figure
        self._subject, self._rig = subject, self._model or plain_rig(figure)
        self._bones = np.pad(self._rig.places[_SENT], ((0, 0), (0, 4)))
        self._to_hips = np.linalg.inv(self._rig.floor)[:3]
        self._to_hips[:, :3] *= self._rig.hips_height_m / figure.skeleton.hips_height_m


def _expressions(model: VmcRig | None) -> dict[str, str]:
    """The expression names to send, and their meanings. Only one kind is sent, or a model would add both."""
    presets = {name: preset for preset, name in VRM0_PRESETS.items()}
    if model is None:
        return presets
    names = {meaning_of(name): name for name in model.expressions if name not in VRM0_PRESETS and len(name) < 64}
    own = {names[meaning]: meaning for meaning in ARKIT_NAMES if meaning in names}
    return own if names.keys() >= _ENOUGH_FOR_A_FACE else presets


class VrchatWriter:
    def __init__(self) -> None:
        self._eyes = Bundles([("/tracking/eye/EyesClosedAmount", (), 1), ("/tracking/eye/LeftRightPitchYaw", (), 4)])
        self._trackers = Bundles(
            (f"/tracking/trackers/{slot}/{part}", (), 3) for slot in _TRACKERS for part in ("position", "rotation")
        )

    def datagrams(self, pose: MocapPose) -> list[bytes]:
        """VRChat's OSC datagrams for a frame. Trackers go only while a body is tracked, or they would pin it."""
        face = blob_message("/tracking/face/v1", np.rint(_TO_BYTES @ pose.weights).astype(np.uint8).tobytes())
        down_and_right_deg = pose.looks[:, ::-1] * (-GAZE_PITCH_DEG, -GAZE_YAW_DEG)
        datagrams = [face, *self._eyes.filled(np.append(_CLOSED @ pose.weights, down_and_right_deg))]
        if pose.presence.body:
            turned, joints = pose.standing
            datagrams += self._trackers.filled(
                (np.hstack([joints[_PLACES], angles_of(turned[_BONES])]) * _TO_UNITY).ravel()
            )
        return datagrams


DatagramWriter = LiveLinkWriter | VmcWriter | VrchatWriter  # each has `datagrams`
