"""Cuts and fades, and which of the shots between them show one person in one light.

A face that is followed from frame to frame is one person's, however it turns and grimaces, so only whole shots are
compared.
"""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components

from .flat_face import SAME_PERSON, FlatFace, light_gap, likeness, logarithms
from .keyframe import Sight

_OTHER_PICTURE = 0.09  # the mean difference of the logarithms of two thumbnails of the head and shoulders
_FADE_REACHES_S = (0.07, 0.15, 0.3, 0.6, 1.2)
_FADE_MISS = 0.25  # how far a fade's middle may be from a blend of its ends, as a share of their difference
_GAP_S = 0.25


@dataclass(frozen=True, slots=True)
class _Glimpse:
    time_s: float
    flat: FlatFace
    bust: np.ndarray  # a thumbnail that follows the head
    whole: np.ndarray  # one of the whole frame, flattened


class Cuts:
    """Watches the sights of one source, in order."""

    def __init__(self) -> None:
        self.spans_s: list[tuple[float, float]] = []  # each cut or fade; no frame strictly within one is any good
        self._recent: deque[_Glimpse] = deque()
        self._fade_s = (-np.inf, -np.inf)  # the first and last frame found in the middle of the latest fade

    def watch(self, sight: Sight) -> None:
        bust = logarithms(
            cv2.resize(cv2.resize(sight.keyframe.image, (64, 64)), (16, 16), interpolation=cv2.INTER_AREA)
        )
        whole = cv2.resize(sight.keyframe.overview, (64, 64), interpolation=cv2.INTER_AREA).astype(np.float32)
        whole = (whole * (128 / (whole.mean((0, 1)) + 1))).ravel()  # a camera's change of exposure is no fade
        now, recent = _Glimpse(sight.time_s, sight.flat, bust, whole), self._recent
        unwatched = bool(recent) and now.time_s - recent[-1].time_s > _GAP_S
        if recent and _differ(recent[-1], now, unwatched):
            # The tracker's smoothing drags the last shot's landmarks into a frame that follows it at once.
            self.spans_s.append((recent[-1].time_s, now.time_s + (0 if unwatched else 1e-3)))
            recent.clear()
        recent.append(now)
        while now.time_s - recent[0].time_s > 2 * _FADE_REACHES_S[-1]:
            recent.popleft()
        times_s = np.array([glimpse.time_s for glimpse in recent])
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


def _differ(first: _Glimpse, second: _Glimpse, unwatched: bool = False) -> bool:
    if light_gap(first.flat.light - second.flat.light) > 1:
        return True
    other_picture = unwatched or np.abs(first.bust - second.bust).mean() > _OTHER_PICTURE
    return bool(other_picture and likeness([first.flat], [second.flat]).item() < SAME_PERSON)


def _is_blend(start: np.ndarray, middle: np.ndarray, end: np.ndarray) -> bool:
    change, so_far = end - start, middle - start
    share = so_far @ change / (change @ change + 1)
    return bool(0.25 < share < 0.75 and np.linalg.norm(so_far - share * change) < _FADE_MISS * np.linalg.norm(change))


def main_look(faces: list[FlatFace], shots: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which `faces` are of the person who is seen longest, and which of them are in that person's usual light.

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
