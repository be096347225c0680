"""The 52 ARKit weights in Live Link Face's order (left is the subject's own), and their packing into 32 numbers."""

import re

import numpy as np

from ..character import Expressions
from ..presence import LATENT_LIMIT

ARKIT_NAMES = (
    "eyeBlinkLeft", "eyeLookDownLeft", "eyeLookInLeft", "eyeLookOutLeft", "eyeLookUpLeft", "eyeSquintLeft",
    "eyeWideLeft", "eyeBlinkRight", "eyeLookDownRight", "eyeLookInRight", "eyeLookOutRight", "eyeLookUpRight",
    "eyeSquintRight", "eyeWideRight", "jawForward", "jawRight", "jawLeft", "jawOpen", "mouthClose", "mouthFunnel",
    "mouthPucker", "mouthRight", "mouthLeft", "mouthSmileLeft", "mouthSmileRight", "mouthFrownLeft",
    "mouthFrownRight", "mouthDimpleLeft", "mouthDimpleRight", "mouthStretchLeft", "mouthStretchRight",
    "mouthRollLower", "mouthRollUpper", "mouthShrugLower", "mouthShrugUpper", "mouthPressLeft", "mouthPressRight",
    "mouthLowerDownLeft", "mouthLowerDownRight", "mouthUpperUpLeft", "mouthUpperUpRight", "browDownLeft",
    "browDownRight", "browInnerUp", "browOuterUpLeft", "browOuterUpRight", "cheekPuff", "cheekSquintLeft",
    "cheekSquintRight", "noseSneerLeft", "noseSneerRight", "tongueOut",
)  # fmt: skip

# Each number is what lies before the dash, less what lies after it. A star is both sides.
_FOLDS = (
    "eyeBlinkLeft - eyeWideLeft", "eyeBlinkRight - eyeWideRight", "eyeSquintLeft", "eyeSquintRight",
    "eyeLookOutLeft eyeLookInRight - eyeLookInLeft eyeLookOutRight", "eyeLookUp* - eyeLookDown*",
    "jawOpen", "jawForward", "jawLeft - jawRight", "mouthClose", "mouthFunnel", "mouthPucker", "mouthLeft - mouthRight",
    "mouthSmileLeft - mouthFrownLeft", "mouthSmileRight - mouthFrownRight", "mouthDimple*", "mouthStretch*",
    "mouthRollLower", "mouthRollUpper", "mouthShrugLower", "mouthShrugUpper", "mouthPress*", "mouthLowerDown*",
    "mouthUpperUpLeft", "mouthUpperUpRight", "browOuterUpLeft - browDownLeft", "browOuterUpRight - browDownRight",
    "browInnerUp", "cheekPuff", "cheekSquint*", "noseSneer*", "tongueOut",
)  # fmt: skip


def plain_name(name: str) -> str:
    """A weight's, bone's or column's name without the capitals and punctuation in which programs differ."""
    return re.sub(r"[\W_]", "", name).lower()


def marked(names: str) -> np.ndarray:
    """A (52,) mask with 1 for each of these space-separated ARKit names. A star stands for Left and Right."""
    whole = [name.replace("*", side) for name in names.split() for side in ("Left", "Right")]
    return np.bincount([ARKIT_NAMES.index(name) for name in set(whole)], minlength=len(ARKIT_NAMES)).astype(np.float32)


_MORE, _LESS = (np.array([marked(fold.partition("-")[side]) for fold in _FOLDS]) for side in (0, 2))
_FOLD = LATENT_LIMIT * (_MORE / _MORE.sum(1, keepdims=True) - _LESS / _LESS.sum(1, keepdims=True).clip(1)).T


def folded(weights: np.ndarray) -> np.ndarray:
    """Pack ARKit `weights`, (..., 52), into the 32 numbers that a rigged avatar uses as its latent."""
    return np.asarray(weights, np.float32).clip(0, 1) @ _FOLD


def unfolded(latent: np.ndarray) -> np.ndarray:
    shares = np.asarray(latent, np.float32) / np.float32(LATENT_LIMIT)
    return shares.clip(0, 1) @ _MORE + (-shares).clip(0, 1) @ _LESS


def expression_weights(expressions: Expressions, latent: np.ndarray) -> np.ndarray:
    """How much of each expression shows, (E,), by VRM's rules for binary ones and for overrides."""
    weights = (unfolded(latent) @ expressions.drives[:-1] + expressions.drives[-1]).clip(0, 1)
    weights = np.where(expressions.binary, weights > 0.5, weights)
    kinds = expressions.overrides
    damping = np.minimum(weights @ (kinds == 1) + (weights > 0) @ (kinds == 2), 1)
    damped = (expressions.groups * damping).max(1, initial=0)
    return (weights * (1 - np.where(expressions.binary, damped > 0, damped))).astype(np.float32)
