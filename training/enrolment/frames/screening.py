"""Decides which of a video's frames would spoil an avatar, and which of its shots show one person in one light.

A face that is followed from frame to frame is one person's, however it turns and grimaces, so only whole shots are
compared.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from .coach import BRIGHT, DARK, faults_in
from .keyframe import SAME_PERSON, FaceSample, FaceWarper, WarpedFace, light_gap, likeness, logarithms
from .masks import Occluders

_OTHER_PICTURE = 0.09  # the mean difference of the logarithms of two thumbnails of the head and shoulders
_FADE_REACHES_S = (0.07, 0.15, 0.3, 0.6, 1.2)
_FADE_MISS = 0.25  # how far a fade's middle may be from a blend of its ends, as a share of their difference
_GAP_S = 0.25
_USUAL_VIEW = 0.3  # within this of the usual view, turning changes neither the light nor what is seen by much
_OTHER_LIGHT = 1.4  # of `light_gap`
_ODD_COLOUR, _ODD_SHARE = 0.15, 0.04  # a difference of logarithms, and how much of the face must show it
_PINK, _PASSING_S = 0.12, 0.25
_BLANK = 0.4  # of an eye's or the mouth's usual contrast
_TWINS_M, _BLURRED = 0.012, 0.65  # in traits, and of the twins' sharpness
_REFERENCE_FRAMES = 60


@dataclass(frozen=True, slots=True)
class _ShotSample:
    time_s: float
    warped: WarpedFace
    bust: np.ndarray  # a thumbnail that follows the head
    whole: np.ndarray  # one of the whole frame, flattened


class Cuts:
    """Detects cuts and fades in one source, whose frames must come in order."""

    def __init__(self) -> None:
        self.spans_s: list[tuple[float, float]] = []  # each cut or fade; no frame strictly within one is any good
        self._recent: deque[_ShotSample] = deque()
        self._fade_s = (-np.inf, -np.inf)  # the first and last frame found in the middle of the latest fade

    def watch(self, sample: FaceSample) -> None:
        small = cv2.resize(sample.keyframe.image, (64, 64))
        bust = logarithms(cv2.resize(small, (16, 16), interpolation=cv2.INTER_AREA))
        whole = cv2.resize(sample.keyframe.overview, (64, 64), interpolation=cv2.INTER_AREA).astype(np.float32)
        whole = (whole * (128 / (whole.mean((0, 1)) + 1))).ravel()  # a camera's change of exposure is no fade
        now, recent = _ShotSample(sample.time_s, sample.warped, bust, whole), self._recent
        unwatched = bool(recent) and now.time_s - recent[-1].time_s > _GAP_S
        if recent and _differ(recent[-1], now, unwatched):
            # The tracker's smoothing drags the last shot's landmarks into a frame that follows it at once.
            self.spans_s.append((recent[-1].time_s, now.time_s + (0 if unwatched else 1e-3)))
            recent.clear()
        recent.append(now)
        while now.time_s - recent[0].time_s > 2 * _FADE_REACHES_S[-1]:
            recent.popleft()
        times_s = np.array([each.time_s for each in recent])
        for reach_s in _FADE_REACHES_S:
            start, middle = (recent[abs(times_s - now.time_s + n * reach_s).argmin()] for n in (2, 1))
            if _is_blend(start.whole, middle.whole, now.whole) and _differ(start, now):
                self._note_fade(middle.time_s)

    def _note_fade(self, time_s: float) -> None:
        first_s, last_s = self._fade_s
        if first_s - _GAP_S < time_s < last_s + _GAP_S:
            first_s, last_s = min(first_s, time_s), max(last_s, time_s)
        else:
            first_s = last_s = time_s
        if (first_s, last_s) != self._fade_s:
            # Only the middle half of a fade is recognised.
            self._fade_s, more_s = (first_s, last_s), (last_s - first_s) / 2 + 0.06
            self.spans_s.append((first_s - more_s, last_s + more_s))


def _differ(first: _ShotSample, second: _ShotSample, unwatched: bool = False) -> bool:
    if light_gap(first.warped.light - second.warped.light) > 1:
        return True
    other_picture = unwatched or np.abs(first.bust - second.bust).mean() > _OTHER_PICTURE
    return bool(other_picture and likeness([first.warped], [second.warped]).item() < SAME_PERSON)


def _is_blend(start: np.ndarray, middle: np.ndarray, end: np.ndarray) -> bool:
    change, so_far = end - start, middle - start
    share = so_far @ change / (change @ change + 1)
    return bool(0.25 < share < 0.75 and np.linalg.norm(so_far - share * change) < _FADE_MISS * np.linalg.norm(change))


def main_look(faces: list[WarpedFace], shots: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the `faces` that are of the person seen longest, and of those that are in that person's usual light.

    Each face has the number of its shot, and the count of the frames that it stands for.
    """
    shots = np.unique(shots, return_inverse=True)[1]
    members = [np.flatnonzero(shots == shot) for shot in range(shots.max() + 1)]
    alike, lights = likeness(faces, faces), np.array([face.light for face in faces])
    # Each face is compared with the one most like it in the other shot, which has much the same view and expression.
    nearest = np.stack([others[alike[:, others].argmax(1)] for others in members], 1)
    scores, gaps = np.take_along_axis(alike, nearest, 1), light_gap(lights[:, None] - lights[nearest])
    same_person = np.array([np.median(scores[own], axis=0) >= SAME_PERSON for own in members])
    same_light = np.array([np.median(gaps[own], axis=0) <= 1 for own in members])

    def longest(links: np.ndarray, counts: np.ndarray) -> np.ndarray:
        groups = connected_components(links, directed=False)[1][shots]
        lengths = np.bincount(groups, counts)
        return groups == np.argmax(lengths >= 0.9 * lengths.max())  # of two about as long, the first

    person = longest(same_person, counts)
    return person, longest(same_person & same_light, counts * person)


class Reason(StrEnum):
    """Why a frame is left out. Each ends the sentence "Left out 20 frames with ..."."""

    HAND = "a hand over the face"
    CUT = "a cut or a fade"
    STRANGER = "another face or scene"
    LIGHT = "another light"
    COVERED = "something over the face"
    BLUR = "blur"


def screen(
    samples: list[FaceSample], cuts_s: list[tuple[float, float]], occluders: Occluders, warper: FaceWarper
) -> dict[FaceSample, Reason]:
    """The reason to reject each of `samples` that has one. Each check sees only what the earlier ones passed."""
    reasons: dict[FaceSample, Reason] = {}

    def check(reason: Reason, fails: Callable[[list[FaceSample]], np.ndarray | list[bool]]) -> None:
        if left := [sample for sample in samples if sample not in reasons]:
            reasons.update((sample, reason) for sample, failed in zip(left, fails(left), strict=True) if failed)

    def look(left: list[FaceSample]) -> tuple[np.ndarray, np.ndarray]:
        shots = np.searchsorted(sorted(end_s for _, end_s in cuts_s), [sample.time_s for sample in left], "right")
        return main_look([sample.warped for sample in left], shots, _counts(left))

    check(Reason.HAND, lambda left: [occluders.hand_covers_face(sample) for sample in left])
    check(Reason.COVERED, lambda left: [mouth_covered(sample) for sample in left])
    check(Reason.CUT, lambda left: [any(start < sample.time_s < end for start, end in cuts_s) for sample in left])
    check(Reason.STRANGER, lambda left: ~look(left)[0])
    check(Reason.LIGHT, lambda left: ~look(left)[1])
    check(Reason.COVERED, lambda left: _covered(left, warper))
    check(Reason.LIGHT, _oddly_lit)
    check(Reason.BLUR, _blurred)
    return reasons


def mouth_covered(sample: FaceSample) -> bool:
    """Whether the tracker found the mouth hidden. Lips also vanish from a face that is too dark or washed out."""
    return sample.observation.hidden[2] and faults_in(sample, 0.0).isdisjoint((DARK, BRIGHT))


def _counts(samples: list[FaceSample]) -> np.ndarray:
    return np.array([sample.keyframe.stands_for for sample in samples])


def _usual(samples: list[FaceSample]) -> np.ndarray:
    """The indices of reference samples, spread evenly over the source's time."""
    passed = np.cumsum(_counts(samples))
    return np.searchsorted(passed, (np.arange(_REFERENCE_FRAMES) + 0.5) / _REFERENCE_FRAMES * passed[-1])


def _turns(samples: list[FaceSample]) -> np.ndarray:
    """How far each head is turned from its usual pose, as the sine of the angle."""
    axes = np.array([sample.head.rotation for sample in samples])
    return np.linalg.norm(axes - np.median(axes[_usual(samples)], axis=0), axis=1).max(1)


def _oddly_lit(samples: list[FaceSample]) -> np.ndarray:
    """Which frames' light differs from the usual with no cut, as while a camera finds its exposure."""
    lights = np.array([sample.warped.light for sample in samples])
    gaps = light_gap(lights - np.median(lights[_usual(samples)], axis=0))
    return (gaps > _OTHER_LIGHT) & (_turns(samples) < _USUAL_VIEW)


def _covered(samples: list[FaceSample], warper: FaceWarper) -> np.ndarray:
    """Which faces are partly covered: by a patch of an unusual colour, or by something blank on an eye or the mouth."""
    levels, usual = logarithms(np.array([sample.warped.colours for sample in samples])), _usual(samples)
    seen, turns = np.array([sample.warped.seen for sample in samples]), _turns(samples)
    red, green, blue = np.moveaxis(levels, -1, 0)
    tongue = warper.tongue & (red > green + _PINK) & (red > blue)
    levels -= np.array([sample.warped.light for sample in samples])[:, None, None]
    grey = levels.mean(-1, keepdims=True)
    levels = np.concatenate([grey, 2 * (levels - grey)], -1)  # shading changes brightness far more than hue
    # Brows, folds and glasses slide over the face, so any colour that is usual nearby is let pass.
    typical = np.median(levels[usual], axis=0)
    low, high = cv2.erode(typical, np.ones((3, 3))), cv2.dilate(typical, np.ones((3, 3)))
    allowed = _ODD_COLOUR * (1 + (turns[:, None, None] / _USUAL_VIEW) ** 2 + warper.mouth)
    odd = (np.maximum(low - levels, levels - high).max(-1) > allowed) & seen & ~tongue
    areas = np.array([cv2.morphologyEx(each.view(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4))).sum() for each in odd])

    edges = np.array([np.abs(each - cv2.blur(each, (5, 5))) for each in grey[..., 0]])
    contrasts = np.stack([edges[:, part].mean(1) for part in (*warper.eyes, warper.mouth)], 1)
    contrasts /= np.median(contrasts[usual], axis=0) + 1e-6
    blank = (contrasts.min(1) < _BLANK * contrasts.max(1).clip(max=1)) & (turns < _USUAL_VIEW)
    shares, times_s = areas / seen.sum((1, 2)).clip(1), np.array([[sample.time_s] for sample in samples])
    # What is plainly there had to come and go, and was at the face's edge meanwhile.
    passing = (cdist(times_s, times_s[shares > 2 * _ODD_SHARE]) < _PASSING_S).any(1)
    return blank | passing | (shares > _ODD_SHARE)


def _blurred(samples: list[FaceSample]) -> list[bool]:
    """Which frames are far less sharp than most of those with the same expression and view."""
    traits, sharpness = [sample.keyframe.traits for sample in samples], np.array([s.warped.sharpness for s in samples])
    twins = cdist(traits, traits) < _TWINS_M
    return [own < _BLURRED * np.quantile(sharpness[like], 0.6) for own, like in zip(sharpness, twins, strict=True)]
