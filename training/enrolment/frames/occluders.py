"""Hands and other people in a keyframe: finds them, and marks their pixels."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from ....capture.tracking.face_tracker import SAME_PLACE, FaceTracker
from ....capture.tracking.hand_tracker import HandLandmarks, HandReader
from ....capture.tracking.region import Region
from ....scene.face.landmarks import OVAL
from ....scene.observation import Frame
from .keyframe import FaceSample, Keyframe, hull_mask

MASK_SIZE = 128
_PALMS_EVERY_S, _FACES_EVERY_S = 0.15, 1.0
_SEARCHED_M = 0.65
# The hand network's scores. It gives ears and collars up to 0.7.
_FOUND_SCORE, _KEPT_SCORE = 0.85, 0.5
_UNNOTICED_S = 0.22  # a hand that comes or goes is a blur to the networks, and is looked for only now and then
_FINGER_M, _FOREARM_M, _ELBOW_DOUBT_M, _SPEED_M_PER_S = 0.014, 0.3, 0.07, 0.3
_SAME_HAND = 0.15  # in `Region.distance`
_UNDER_HAND, _UNDER_ARM = 0.01, 0.08  # of the face. Where an arm lies is only a guess.
_WRIST, _PALM, _KNUCKLE = 0, [0, 1, 2, 5, 9, 13, 17], 9
_CIRCLE = np.exp(2j * np.pi * np.arange(16) / 16).view(float).reshape(-1, 2)


@dataclass(frozen=True, slots=True)
class _Detection:
    time_s: float
    found: list[np.ndarray]  # each hand's points, or each face's outline, in the frame's pixels


class Occluders:
    """Finds hands and other faces in a source's frames, in order. Hands are detected now and then, and tracked."""

    def __init__(self, tracker: FaceTracker) -> None:
        self._tracker, self._reader = tracker, HandReader()
        self._hands: list[_Detection] = []
        self._faces: list[_Detection] = []
        self._followed: list[HandLandmarks] = []
        self._palms_due_s = self._faces_due_s = -math.inf

    def watch(self, frame: Frame, sample: FaceSample) -> None:
        own = Region.around(sample.landmarks)
        hands: list[HandLandmarks] = []

        def read(region: Region, least_score: float) -> None:
            is_new = all(hand.region.distance(region) > _SAME_HAND for hand in hands)
            if is_new and (found := self._reader.read(frame, region, least_score)):
                hands.append(found)

        for hand in self._followed:
            read(hand.region, _KEPT_SCORE)
        if frame.time_s >= self._palms_due_s:
            self._palms_due_s = frame.time_s + _PALMS_EVERY_S
            searched = Region(own.x, own.y + 0.05 * sample.px_per_m, _SEARCHED_M * sample.px_per_m)
            for region in self._reader.find(frame.image, searched)[:3]:
                read(region, _FOUND_SCORE)
        self._followed = [hand for hand in hands if own.distance(hand.region) < 3][:3]
        if hands:
            self._hands.append(_Detection(frame.time_s, [hand.hand.pixels[:, :2] for hand in hands]))
        if frame.time_s >= self._faces_due_s:
            self._faces_due_s = frame.time_s + _FACES_EVERY_S
            faces = self._tracker.faces(frame.image)
            if others := [face[OVAL, :2] for face in faces if own.distance(Region.around(face)) >= SAME_PLACE]:
                self._faces.append(_Detection(frame.time_s, others))

    def hand_covers_face(self, sample: FaceSample) -> bool:
        if (limbs := self._limbs(sample)) is None:
            return False
        face = _hulls(sample.keyframe, sample.landmarks[OVAL, :2])
        return bool(((limbs & face).sum((1, 2)) > face.sum() * np.array([_UNDER_HAND, _UNDER_ARM])).any())

    def foreign(self, sample: FaceSample) -> np.ndarray | None:
        """The pixels of hands, forearms and other people, for `Keyframe.foreign`."""
        keyframe, own, pixels = sample.keyframe, sample.landmarks[OVAL, :2], np.zeros((MASK_SIZE, MASK_SIZE), bool)
        for detection in _detections_near(self._faces, sample.time_s, 1.1 * _FACES_EVERY_S):
            for outline in detection.found:
                pixels |= _person(keyframe, outline, head=2.0, body=3.2) & ~_person(keyframe, own, head=1.3, body=1.0)
        if (limbs := self._limbs(sample)) is not None:
            pixels |= limbs.any(0) & ~_hulls(keyframe, own)
        return pixels if pixels.any() else None

    def _limbs(self, sample: FaceSample) -> np.ndarray | None:
        """Two masks over the keyframe, of hands and of forearms; or None if no hand is near in time."""
        if not (detections := _detections_near(self._hands, sample.time_s, _UNNOTICED_S)):
            return None
        hands, arms = [], []
        for detection in detections:
            margin_px = (_FINGER_M + _SPEED_M_PER_S * abs(detection.time_s - sample.time_s)) * sample.px_per_m
            for points in detection.found:
                along = points[_WRIST] - points[_KNUCKLE]
                elbow = points[_WRIST] + along / (np.hypot(*along) + 1e-6) * _FOREARM_M * sample.px_per_m
                hands.append(_grown(points, margin_px))
                arm = np.r_[points[_PALM], _grown(elbow[None], _ELBOW_DOUBT_M * sample.px_per_m)]
                arms.append(_grown(arm, 1.5 * margin_px))
        return np.array([_hulls(sample.keyframe, *hands), _hulls(sample.keyframe, *arms)])


def _detections_near(detections: list[_Detection], time_s: float, reach_s: float) -> list[_Detection]:
    """The detection at `time_s`; and before and after it, the nearest within `reach_s` that found more than it did."""
    start, at, end = (bisect_left(detections, time_s + n * reach_s, key=attrgetter("time_s")) for n in (-1, 0, 1))
    near = [each for each in detections[at : at + 1] if each.time_s == time_s]
    count = len(near[0].found) if near else 0
    for side in (detections[start:at][::-1], detections[at:end]):
        near += [each for each in side if len(each.found) > count][:1]
    return near


def _hulls(keyframe: Keyframe, *outlines: np.ndarray) -> np.ndarray:
    """A square mask over the keyframe's image of the convex hulls of `outlines`, each (n, 2) in the frame's pixels."""
    size = keyframe.image.shape[1::-1]
    return hull_mask((MASK_SIZE, MASK_SIZE), *(keyframe.in_image(outline) * MASK_SIZE / size for outline in outlines))


def _grown(points: np.ndarray, margin_px: float) -> np.ndarray:
    return (points[:, None] + margin_px * _CIRCLE).reshape(-1, 2)


def _person(keyframe: Keyframe, outline: np.ndarray, head: float, body: float) -> np.ndarray:
    """The mask of a head and a body that are so many times as wide as the face with this `outline`."""
    middle, size = outline.mean(0), np.ptp(outline, axis=0).max()
    trunk = middle + size * np.array([(-1, 0.4), (1, 0.4), (1, 9), (-1, 9)]) * (0.45 * body, 1)
    return _hulls(keyframe, middle + (outline - middle) * head - (0, 0.12 * size), trunk)
