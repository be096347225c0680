"""A pose as VRChat's own OSC messages for the face, the eyes and the body's trackers."""

import numpy as np

from ...capture.links.mocap import angles_of
from ...capture.links.osc import Bundles, blob_message
from ...models.face.arkit import GAZE_PITCH_DEG, GAZE_YAW_DEG
from ...scene.character.face import marked
from ...scene.skeleton import ANKLES, CHEST, ELBOWS, HEAD, HIPS, KNEES, SHOULDERS, THIGHS
from .pose import Pose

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


class VrchatWriter:
    def __init__(self) -> None:
        self._eyes = Bundles([("/tracking/eye/EyesClosedAmount", (), 1), ("/tracking/eye/LeftRightPitchYaw", (), 4)])
        self._trackers = Bundles(
            (f"/tracking/trackers/{slot}/{part}", (), 3) for slot in _TRACKERS for part in ("position", "rotation")
        )

    def datagrams(self, pose: Pose) -> list[bytes]:
        """Trackers go only while a body is tracked, or they would pin the player to a standing pose."""
        face = blob_message("/tracking/face/v1", np.rint(_TO_BYTES @ pose.weights).astype(np.uint8).tobytes())
        down_and_right_deg = pose.looks[:, ::-1] * (-GAZE_PITCH_DEG, -GAZE_YAW_DEG)
        datagrams = [face, *self._eyes.filled(np.append(_CLOSED @ pose.weights, down_and_right_deg))]
        if pose.presence.body:
            turned, joints = pose.standing
            datagrams += self._trackers.filled(
                (np.hstack([joints[_PLACES], angles_of(turned[_BONES])]) * _TO_UNITY).ravel()
            )
        return datagrams
