"""Each vendor's expression weights as ARKit's 52. A weight that a table lacks is NaN. Nothing here needs a runtime."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...scene.face.arkit import ARKIT_NAMES

# An ARKit weight is the mean of those named, and "+" adds two such. "*" is L then R, and "#" LEFT then RIGHT.
# XR_FB_face_tracking, XR_FB_face_tracking2 and XR_ANDROID_face_tracking share these names.
FACS = {
    "browDown*": "BROW_LOWERER_*",
    "browInnerUp": "INNER_BROW_RAISER_L INNER_BROW_RAISER_R",
    "browOuterUp*": "OUTER_BROW_RAISER_*",
    "cheekPuff": "CHEEK_PUFF_L CHEEK_PUFF_R",
    "cheekSquint*": "CHEEK_RAISER_*",
    "eyeBlink*": "EYES_CLOSED_*",
    "eyeLookDown*": "EYES_LOOK_DOWN_*",
    "eyeLookInLeft": "EYES_LOOK_RIGHT_L",
    "eyeLookInRight": "EYES_LOOK_LEFT_R",
    "eyeLookOutLeft": "EYES_LOOK_LEFT_L",
    "eyeLookOutRight": "EYES_LOOK_RIGHT_R",
    "eyeLookUp*": "EYES_LOOK_UP_*",
    "eyeSquint*": "LID_TIGHTENER_*",
    "eyeWide*": "UPPER_LID_RAISER_*",
    "jawForward": "JAW_THRUST",
    "jaw#": "JAW_SIDEWAYS_#",
    "jawOpen": "JAW_DROP",
    "mouthClose": "LIPS_TOWARD",
    "mouthDimple*": "DIMPLER_*",
    "mouthFrown*": "LIP_CORNER_DEPRESSOR_*",
    "mouthFunnel": "LIP_FUNNELER_LB LIP_FUNNELER_LT LIP_FUNNELER_RB LIP_FUNNELER_RT",
    "mouth#": "MOUTH_#",
    "mouthLowerDown*": "LOWER_LIP_DEPRESSOR_*",
    "mouthPress*": "LIP_PRESSOR_*",
    "mouthPucker": "LIP_PUCKER_L LIP_PUCKER_R",
    "mouthRollLower": "LIP_SUCK_LB LIP_SUCK_RB",
    "mouthRollUpper": "LIP_SUCK_LT LIP_SUCK_RT",
    "mouthShrugLower": "CHIN_RAISER_B",
    "mouthShrugUpper": "CHIN_RAISER_T",
    "mouthSmile*": "LIP_CORNER_PULLER_*",
    "mouthStretch*": "LIP_STRETCHER_*",
    "mouthUpperUp*": "UPPER_LIP_RAISER_*",
    "noseSneer*": "NOSE_WRINKLER_*",
}
FACS_WITH_TONGUE = FACS | {"tongueOut": "TONGUE_OUT"}
HTC_EYES = {
    "browDown#": "#_SQUEEZE",
    "eyeBlink#": "#_BLINK",
    "eyeLookDown#": "#_DOWN",
    "eyeLookIn#": "#_IN",
    "eyeLookOut#": "#_OUT",
    "eyeLookUp#": "#_UP",
    "eyeSquint#": "#_SQUEEZE",
    "eyeWide#": "#_WIDE",
}
HTC_LIPS = {
    "cheekPuff": "CHEEK_PUFF_LEFT CHEEK_PUFF_RIGHT",
    "jaw#": "JAW_#",
    "jawForward": "JAW_FORWARD",
    "jawOpen": "JAW_OPEN + MOUTH_APE_SHAPE",  # the ape shape is an open jaw behind closed lips
    "mouth#": "MOUTH_UPPER_# MOUTH_LOWER_#",
    "mouthClose": "MOUTH_APE_SHAPE",
    "mouthFrown#": "MOUTH_SAD_#",
    "mouthFunnel": "MOUTH_UPPER_OVERTURN MOUTH_LOWER_OVERTURN",
    "mouthLowerDown#": "MOUTH_LOWER_DOWN#",
    "mouthPucker": "MOUTH_POUT",
    "mouthRollLower": "MOUTH_LOWER_INSIDE",
    "mouthRollUpper": "MOUTH_UPPER_INSIDE",
    "mouthShrugLower": "MOUTH_LOWER_OVERLAY",
    "mouthSmile#": "MOUTH_SMILE_#",
    "mouthUpperUp#": "MOUTH_UPPER_UP#",
    "tongueOut": "TONGUE_LONGSTEP1 TONGUE_LONGSTEP2",
}
LOOKS = np.array([name.startswith("eyeLook") for name in ARKIT_NAMES])


def mapping(table: Mapping[str, str], places: Mapping[str, int]) -> np.ndarray:
    """The (52, n) matrix from a vendor's n weights, indexed by `places`, to ARKit's. Unmapped rows are NaN."""
    matrix = np.full((len(ARKIT_NAMES), len({int(place) for name, place in places.items() if name != "COUNT"})), np.nan)
    for ours, theirs in table.items():
        for side in ("Left", "Right"):
            row = matrix[ARKIT_NAMES.index(ours.replace("*", side).replace("#", side))]
            row[:] = 0
            for term in theirs.replace("*", side[0]).replace("#", side.upper()).split("+"):
                row[[int(places[name]) for name in term.split()]] = 1 / len(term.split())
    return matrix


def merged(parts: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """Combine ARKit weights, taking each from the first of `parts` that is not NaN there. None if all are."""
    weights = np.full(len(ARKIT_NAMES), np.nan, np.float32)
    for part in reversed(parts):
        if part is not None:
            np.copyto(weights, part, where=np.isfinite(part))
    return None if np.isnan(weights).all() else weights.clip(0, 1)
