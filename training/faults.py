"""What is wrong with a source's picture: its light, its sharpness or its framing."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ..scene.landmarks import EYE_CORNERS
from .keyframe import Sight

_SETTLE_S = 0.5
_RAISED, _CLEARED = 0.6, 0.3  # apart, so that a warning does not flicker
_LASTING_SHARE = 0.4


class Fault(NamedTuple):
    warning: str  # for now
    advice: str  # for next time


NO_FACE = Fault("No face is in view", "")
CUT_OFF = Fault("Your head is cut off: move to the middle", "The head left the picture: keep all of it in view.")
DARK = Fault("Too dark: put a light in front of you", "The face was dark: face a window or a lamp.")
BRIGHT = Fault("Too bright: move out of the direct light", "The face was washed out: use softer light.")
SIDE_LIT = Fault("One side is in shadow: face the light", "One side of the face was in shadow: face the light.")
SMALL = Fault("Come closer", "The face was small in the picture: sit closer for a sharper avatar.")
FAST = Fault("Blurred: move more slowly", "The head moved fast, which blurs it: move more slowly.")
SOFT = Fault("Blurred: clean the lens, or add light", "The picture was blurred: check the focus, and add light.")
_FAULTS = (NO_FACE, CUT_OFF, DARK, BRIGHT, SIDE_LIT, SMALL, FAST, SOFT)  # the worst first


def faults_in(sight: Sight, step_s: float) -> set[Fault]:
    """`step_s` is the time since the frame before."""
    grey, seen = cv2.cvtColor(sight.flat.colours, cv2.COLOR_RGB2GRAY), sight.flat.seen
    pixels, levels = sight.landmarks[:, :2], grey[seen]
    if (pixels < 0).any() or (pixels > sight.observation.size).any() or not len(levels):
        return {CUT_OFF}
    paired = seen & seen[:, ::-1] & (np.arange(len(seen)) < len(seen) / 2)
    halves = [int(side[paired].sum()) for side in (grey, grey[:, ::-1])]
    small = np.linalg.norm(np.subtract(*sight.landmarks[EYE_CORNERS[:, 0]])) < 80
    found = {
        DARK: np.quantile(levels, 0.98) < 60,  # well-lit skin of any colour has highlights above this
        BRIGHT: (sight.flat.colours[seen].max(1) > 250).mean() > 0.25,
        SIDE_LIT: abs(sight.view[0]) < 0.3 and max(halves) > 1.8 * min(halves),
        SMALL: small,
        FAST: sight.blur_m > 0.25 * step_s,
        SOFT: sight.flat.sharpness < 0.21 and not small,
    }
    return {fault for fault, applies in found.items() if applies}


class Faults:
    """Follows the faults of one source's frames, which must come in order."""

    def __init__(self) -> None:
        self._lately, self._counts = np.zeros((2, len(_FAULTS)))
        self._raised = np.zeros(len(_FAULTS), bool)
        self._time_s, self._faces = 0.0, 0

    def add(self, time_s: float, sight: Sight | None) -> None:
        step_s, self._time_s = time_s - self._time_s, time_s
        found = faults_in(sight, step_s) if sight else {NO_FACE}
        now = np.array([fault in found for fault in _FAULTS], float)
        self._lately -= (now - self._lately) * math.expm1(-step_s / _SETTLE_S)
        self._raised = self._lately > np.where(self._raised, _CLEARED, _RAISED)
        if sight:
            self._counts, self._faces = self._counts + now, self._faces + 1

    @property
    def warning(self) -> str:
        return _FAULTS[self._raised.argmax()].warning if self._raised.any() else ""

    def advice(self) -> list[str]:
        """For the faults that marked much of the source."""
        lasting = self._counts > _LASTING_SHARE * self._faces
        return [fault.advice for fault, applies in zip(_FAULTS, lasting, strict=True) if applies]
