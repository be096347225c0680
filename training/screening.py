"""Decides which of a video's frames would spoil an avatar, and why."""

from collections.abc import Callable
from enum import StrEnum

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from .flat_face import Flattener, light_gap, logarithms
from .intruders import Intruders
from .keyframe import Sight
from .shots import main_look

_USUAL_VIEW = 0.3  # within this of the usual view, turning changes neither the light nor what is seen by much
_OTHER_LIGHT = 1.4  # of `light_gap`
_ODD_COLOUR, _ODD_SHARE = 0.15, 0.04  # a difference of logarithms, and how much of the face must show it
_PINK, _PASSING_S = 0.12, 0.25
_BLANK = 0.4  # of an eye's or the mouth's usual contrast
_TWINS_M, _BLURRED = 0.012, 0.65  # in traits, and of the twins' sharpness
_REFERENCE_FRAMES = 60


class Reason(StrEnum):
    """Each ends the sentence "Left out 20 frames with ..."."""

    HAND = "a hand over the face"
    CUT = "a cut or a fade"
    STRANGER = "another face or scene"
    LIGHT = "another light"
    COVERED = "something over the face"
    BLUR = "blur"


def screen(
    sights: list[Sight], cuts_s: list[tuple[float, float]], intruders: Intruders, flattener: Flattener
) -> dict[Sight, Reason]:
    """The reason against each of `sights` that has one. Each check sees only what those before it let through."""
    reasons: dict[Sight, Reason] = {}

    def check(reason: Reason, fails: Callable[[list[Sight]], np.ndarray | list[bool]]) -> None:
        if left := [sight for sight in sights if sight not in reasons]:
            reasons.update((sight, reason) for sight, failed in zip(left, fails(left), strict=True) if failed)

    def look(left: list[Sight]) -> tuple[np.ndarray, np.ndarray]:
        shots = np.searchsorted(sorted(end_s for _, end_s in cuts_s), [sight.time_s for sight in left], "right")
        return main_look([sight.flat for sight in left], shots, _counts(left))

    check(Reason.HAND, lambda left: [intruders.hand_covers_face(sight) for sight in left])
    check(Reason.COVERED, lambda left: [sight.observation.hidden[2] for sight in left])
    check(Reason.CUT, lambda left: [any(start < sight.time_s < end for start, end in cuts_s) for sight in left])
    check(Reason.STRANGER, lambda left: ~look(left)[0])
    check(Reason.LIGHT, lambda left: ~look(left)[1])
    check(Reason.COVERED, lambda left: _covered(left, flattener))
    check(Reason.LIGHT, _oddly_lit)
    check(Reason.BLUR, _blurred)
    return reasons


def _counts(sights: list[Sight]) -> np.ndarray:
    return np.array([sight.keyframe.stands_for for sight in sights])


def _usual(sights: list[Sight]) -> np.ndarray:
    """The indices of some sights that are evenly spread over the source's time."""
    passed = np.cumsum(_counts(sights))
    return np.searchsorted(passed, (np.arange(_REFERENCE_FRAMES) + 0.5) / _REFERENCE_FRAMES * passed[-1])


def _turns(sights: list[Sight]) -> np.ndarray:
    """How far each head is turned from its usual pose, as the sine of the angle."""
    axes = np.array([sight.head.rotation for sight in sights])
    return np.linalg.norm(axes - np.median(axes[_usual(sights)], axis=0), axis=1).max(1)


def _oddly_lit(sights: list[Sight]) -> np.ndarray:
    """A light that changed without a cut, as while a camera finds its exposure."""
    lights = np.array([sight.flat.light for sight in sights])
    gaps = light_gap(lights - np.median(lights[_usual(sights)], axis=0))
    return (gaps > _OTHER_LIGHT) & (_turns(sights) < _USUAL_VIEW)


def _covered(sights: list[Sight], flattener: Flattener) -> np.ndarray:
    """Faces with a patch of a colour that is not usual near that place, or with an eye or the mouth blanked out."""
    levels, usual = logarithms(np.array([sight.flat.colours for sight in sights])), _usual(sights)
    seen, turns = np.array([sight.flat.seen for sight in sights]), _turns(sights)
    red, green, blue = np.moveaxis(levels, -1, 0)
    tongue = flattener.tongue & (red > green + _PINK) & (red > blue)
    levels -= np.array([sight.flat.light for sight in sights])[:, None, None]
    grey = levels.mean(-1, keepdims=True)
    levels = np.concatenate([grey, 2 * (levels - grey)], -1)  # shading changes brightness far more than hue
    # Brows, folds and glasses slide over the face, so any colour that is usual nearby is let pass.
    typical = np.median(levels[usual], axis=0)
    low, high = cv2.erode(typical, np.ones((3, 3))), cv2.dilate(typical, np.ones((3, 3)))
    allowed = _ODD_COLOUR * (1 + (turns[:, None, None] / _USUAL_VIEW) ** 2 + flattener.mouth)
    odd = (np.maximum(low - levels, levels - high).max(-1) > allowed) & seen & ~tongue
    areas = np.array([cv2.morphologyEx(each.view(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4))).sum() for each in odd])

    edges = np.array([np.abs(each - cv2.blur(each, (5, 5))) for each in grey[..., 0]])
    contrasts = np.stack([edges[:, part].mean(1) for part in (*flattener.eyes, flattener.mouth)], 1)
    contrasts /= np.median(contrasts[usual], axis=0) + 1e-6
    blank = (contrasts.min(1) < _BLANK * contrasts.max(1).clip(max=1)) & (turns < _USUAL_VIEW)
    shares, times_s = areas / seen.sum((1, 2)).clip(1), np.array([[sight.time_s] for sight in sights])
    # What is plainly there had to come and go, and was at the face's edge meanwhile.
    passing = (cdist(times_s, times_s[shares > 2 * _ODD_SHARE]) < _PASSING_S).any(1)
    return blank | passing | (shares > _ODD_SHARE)


def _blurred(sights: list[Sight]) -> list[bool]:
    """Frames that are far less sharp than most of those with the same expression and view."""
    traits, sharpness = [sight.keyframe.traits for sight in sights], np.array([s.flat.sharpness for s in sights])
    twins = cdist(traits, traits) < _TWINS_M
    return [own < _BLURRED * np.quantile(sharpness[like], 0.6) for own, like in zip(sharpness, twins, strict=True)]
