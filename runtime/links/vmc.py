"""A pose as a performer of the Virtual Motion Capture protocol sends it."""

import numpy as np
from scipy.spatial.transform import Rotation

from ...capture.links.osc import Bundles
from ...capture.links.vmc_rig import EYE_RAD, EYES, TO_UNITY, UNITY_BONES, UPPER_CHEST, VRM0_PRESETS, VmcRig, plain_rig
from ...scene.arkit import ARKIT_NAMES
from ...scene.figure import JOINT_COUNT
from ...scene.gltf.morph_names import drive_of, meaning_of
from ...scene.hand import finger_rotations
from ...scene.skeleton import HIPS, JOINTS
from .pose import Pose, Subject

_SENT = slice(UPPER_CHEST)
_ROOT = (0, 0, 0, 0, 0, 0, 1)
_LOOK_AXES = EYE_RAD * np.array([[0.0, 1, 0], [-1, 0, 0]])
_ENOUGH_FOR_A_FACE = {"jawOpen", "eyeBlinkLeft", "mouthSmileLeft"}


class VmcWriter:
    """With a `model`, its own proportions, rest rotations and expressions are sent, as the specification advises."""

    def __init__(self, model: VmcRig | None) -> None:
        self._model = model
        self._subject: Subject | None = None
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

    def datagrams(self, pose: Pose) -> list[bytes]:
        if pose.subject is not self._subject:
            self._fit(pose.subject)
        turns, bones, body = self._turns, self._bones, pose.body
        turns[: len(JOINTS)] = body.rotations
        if self._fingers != (fingers := body.fingers.tobytes()):
            turns[len(JOINTS) : JOINT_COUNT], self._fingers = finger_rotations(body.fingers).reshape(-1, 3, 3), fingers
        turns[EYES] = Rotation.from_rotvec(pose.looks @ _LOOK_AXES).as_matrix()
        own = self._rig.parents[_SENT].mT @ turns @ self._rig.rests[_SENT] if self._model else turns
        bones[:, 3:] = Rotation.from_matrix(own, assume_valid=True).as_quat()
        bones[HIPS, :3] = self._to_hips[:, :3] @ pose.standing[1][HIPS] + self._to_hips[:, 3]
        values = (pose.weights @ self._drives[:-1] + self._drives[-1]).clip(0, 1)
        return self._bundles.filled(
            np.concatenate([(pose.presence.time_s, *_ROOT), (bones * TO_UNITY).ravel(), values])
        )

    def _fit(self, subject: Subject) -> None:
        figure = subject.person.look.figure
        self._subject, self._rig = subject, self._model or plain_rig(figure)
        self._bones = np.pad(self._rig.places[_SENT], ((0, 0), (0, 4)))
        self._to_hips = np.linalg.inv(self._rig.floor)[:3]
        self._to_hips[:, :3] *= self._rig.hips_height_m / figure.skeleton.hips_height_m


def _expressions(model: VmcRig | None) -> dict[str, str]:
    """Each name to send, and what it means. A model that has both kinds would show the sum of them."""
    presets = {name: preset for preset, name in VRM0_PRESETS.items()}
    if model is None:
        return presets | {name[0].upper() + name[1:]: name for name in ARKIT_NAMES}
    names = {meaning_of(name): name for name in model.expressions if name not in VRM0_PRESETS and len(name) < 64}
    own = {names[meaning]: meaning for meaning in ARKIT_NAMES if meaning in names}
    return own if names.keys() >= _ENOUGH_FOR_A_FACE else presets
