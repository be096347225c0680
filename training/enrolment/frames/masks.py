"""Which pixels of a keyframe are the person, and which are hands or other people in the way."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from operator import attrgetter

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit, logit

from ....capture.tracking.face_tracker import SAME_PLACE, FaceTracker, PersonMask
from ....capture.tracking.hand_tracker import HandLandmarks, HandReader
from ....capture.tracking.region import Region
from ....scene.face.landmarks import BROWS, CHEEKS, FEATURES, OVAL
from ....scene.mesh import smoothstep
from ....scene.observation import Frame
from .keyframe import FaceSample, Keyframe, hull_mask

_FLOOR = 12.0  # keeps the noise of dark pixels from counting as colour
# Light and shade change brightness far more than hue, so it counts for less.
_TO_TONES = np.array([[0.2, 0.2, 0.2], [1.6, -1.6, 0], [0.6, 0.6, -1.2]], np.float32).T
MASK_SIZE = 256
_LEVELS = 16  # of each channel, in the counts of colours
_TO_EDGE = np.arange(MASK_SIZE)[::-1]
_FADE = smoothstep(-1, 13, np.minimum(_TO_EDGE[:, None], np.minimum(_TO_EDGE, _TO_EDGE[::-1])))
_FACE_DOUBT_M = 0.006
_MARGIN_M, _STEP_M = 0.001, 0.035  # an outline is a step in depth of this much
FOREIGN_SIZE = 128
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


def colour_likeness(colours: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """From 0 to 1: could these RGB `colours`, (..., 3) in 0..255, be `usual` in other light and shade?"""
    ratios = np.log((colours + _FLOOR) / (usual + _FLOOR))
    return smoothstep(0.16, 0.07, ratios.std(-1)) * smoothstep(0.9, 0.5, np.abs(ratios.mean(-1) + 0.25))


def tones(colours: np.ndarray) -> np.ndarray:
    """RGB as log brightness and two hues, (..., 3), in which dark colours are as far apart as light ones."""
    return np.log(np.maximum(colours, 0, dtype=np.float32) + np.float32(_FLOOR)) @ _TO_TONES


def tone_gap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How unlike two colours are. One skin spans about 0.3, and is about 1 from black hair."""
    apart = tones(first) - tones(second)
    return np.sqrt(np.einsum("...i,...i", apart, apart))


def shaded(colours: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """`colours`, (..., 3), made lighter or darker by the logarithm `stops`, (...). Even black changes a little."""
    return (colours + _FLOOR) * np.exp(stops)[..., None] - _FLOOR


def usual_colour(colours: np.ndarray, weights: np.ndarray, quantile: float = 0.5) -> np.ndarray:
    """A typical one of `colours`, (n, 3): the weighted mean of those whose brightness is near `quantile`."""
    brightness, weights = tones(colours)[:, 0], weights + 1e-9
    middle = np.quantile(brightness, quantile, weights=weights, method="inverted_cdf")
    return np.average(colours, axis=0, weights=weights * np.exp(-(((brightness - middle) / 0.1) ** 2)))


def blurred_within(image: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of `image`, (height, width, channels), in which each pixel counts by its `weights`."""
    sums = cv2.GaussianBlur(np.dstack([image * weights[..., None], weights]).astype(np.float32), (0, 0), sigma)
    return sums[..., :-1] / np.maximum(sums[..., -1:], 1e-6)


def person_masks(keyframes: list[Keyframe]) -> list[np.ndarray]:
    """For each keyframe, (MASK_SIZE, MASK_SIZE) float32 over its whole image: how surely each pixel is the person."""
    segmenter, masks = PersonMask(), []
    for keyframe in keyframes:
        small = cv2.resize(keyframe.image, (MASK_SIZE,) * 2, interpolation=cv2.INTER_AREA)
        masks.append(refined(segmenter.of(small), small))
        if keyframe.foreign is not None:
            masks[-1] *= 1 - cv2.resize(keyframe.foreign.astype(np.float32), (MASK_SIZE,) * 2)
    return masks


def refined(mask: np.ndarray, image: np.ndarray) -> np.ndarray:
    """`mask` with its edge moved to where the colours of `image` change from the person's to the background's.

    The network's edge is soft, clips ears, and takes in the background between locks of hair.
    """
    levels = image // (256 // _LEVELS)
    bins = (levels[..., 0].astype(np.int32) * _LEVELS + levels[..., 1]) * _LEVELS + levels[..., 2]
    near, wide = cv2.blur(mask, (7, 7)), cv2.blur(mask, (31, 31))
    shares = []
    for sure in (near > 0.97, (near < 0.03) & (wide > 0.002)):
        counts = np.bincount(bins[sure], minlength=_LEVELS**3).astype(np.float32).reshape((_LEVELS,) * 3)
        shares.append(gaussian_filter(counts, 0.6).ravel() / max(sure.sum(), 1) + 1e-5)
    odds = np.log(shares[0] / shares[1])
    by_colour = (odds - odds.clip(-1, 2)).clip(-6, 3).astype(np.float32)[bins]  # a colour that both have says nothing
    by_network = logit((0.5 * (mask + near)).clip(0.002, 0.97)) + 8 * smoothstep(0.93, 1.0, wide)
    return cv2.GaussianBlur(expit(by_network + by_colour), (0, 0), 0.7)


def trusted_pixels(keyframe: Keyframe, mask: np.ndarray, depths: np.ndarray, px_per_m: float) -> np.ndarray:
    """A uint8 mask of the person, without the pixels beside an outline, which mix in what lies behind it.

    `depths` is the mesh's depth in the same picture, in 255ths of a metre.
    """
    camera = keyframe.camera
    scale = MASK_SIZE / np.array([camera.width, camera.height])
    pixels = keyframe.pixels() * scale - 0.5

    def fill(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        return cv2.fillConvexPoly(image, cv2.convexHull((pixels[landmarks] * 16).astype(np.int32)), 255, shift=4)

    def square(reach_m: float) -> np.ndarray:
        return np.ones(2 * np.maximum(1, np.rint((reach_m * px_per_m + 0.7) * scale[::-1])).astype(int) + 1)

    margin, face = square(_MARGIN_M), fill(np.zeros(mask.shape, np.uint8), OVAL)
    person = cv2.erode((255 * smoothstep(0.6, 0.95, mask)).astype(np.uint8), margin)
    depths = cv2.resize(depths, (MASK_SIZE, MASK_SIZE), interpolation=cv2.INTER_NEAREST_EXACT)
    person[cv2.morphologyEx(depths, cv2.MORPH_GRADIENT, margin) > _STEP_M * 255] = 0
    # The face's outline is a few millimetres unsure, so near it and outside the mask's core, colour decides.
    core = cv2.erode(face, square(_FACE_DOUBT_M))
    rim = (face > core) & (cv2.erode(person, square(_FACE_DOUBT_M / 2)) < 250)
    small = cv2.resize(keyframe.image, (MASK_SIZE, MASK_SIZE))
    skin = np.median(small[tuple(pixels[CHEEKS].astype(int).clip(0, MASK_SIZE - 1).T[::-1])], axis=0)
    darker = small[rim].max(1) < 0.6 * skin.max()  # hair, beard and shadow
    person[rim] = np.maximum(255 * colour_likeness(small[rim], skin), person[rim] * darker)
    # Neck and clothes fade out, so that they show no line where the picture ends.
    person[:] = person * np.maximum(_FADE, face > 0)
    person[core > 0] = 255
    person[(depths - cv2.erode(depths, margin) > _STEP_M * 255) & (depths < 255)] = 0  # such as a neck behind a jaw
    return fill(person, np.setdiff1d(FEATURES, BROWS))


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
        keyframe, own, pixels = (
            sample.keyframe,
            sample.landmarks[OVAL, :2],
            np.zeros((FOREIGN_SIZE, FOREIGN_SIZE), bool),
        )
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
    return hull_mask(
        (FOREIGN_SIZE, FOREIGN_SIZE), *(keyframe.in_image(outline) * FOREIGN_SIZE / size for outline in outlines)
    )


def _grown(points: np.ndarray, margin_px: float) -> np.ndarray:
    return (points[:, None] + margin_px * _CIRCLE).reshape(-1, 2)


def _person(keyframe: Keyframe, outline: np.ndarray, head: float, body: float) -> np.ndarray:
    """The mask of a head and a body that are so many times as wide as the face with this `outline`."""
    middle, size = outline.mean(0), np.ptp(outline, axis=0).max()
    trunk = middle + size * np.array([(-1, 0.4), (1, 0.4), (1, 9), (-1, 9)]) * (0.45 * body, 1)
    return _hulls(keyframe, middle + (outline - middle) * head - (0, 0.12 * size), trunk)
