"""Estimates the colour of the light that a person was filmed in, so that it can be evened out.

Three things bear witness, and each can mislead alone: skin is of many tones, eyes redden, and walls are painted. The
estimate is their median, so it needs two to agree. Brightness is left alone, as it cannot be told from a skin's tone.
"""

import cv2
import numpy as np

from ...capture.tracking.face_tracker import PersonMask
from ...scene.face.landmarks import CHEEKS, EYE_RIMS
from ...scene.restyling import LUMA
from ...scene.style import MOST_EVENING, Gains
from .frames.keyframe import Keyframe, hull_mask

# From the logarithms of levels to warmth (red over blue) and tint (green over both), in which a cast is an offset.
_TO_HUE = np.array([[1, 0, -1], [-0.5, 1, -0.5]]).T
# In white light, skin of any tone has a warmth in this range and a tint in proportion, and eyes a share of both.
_SKIN_WARMTH, _TINT_PER_WARMTH, _EYE_SHARE = (0.25, 0.5), -0.16, 0.3
_EYE_TINT, _UNNOTICED = -0.015, np.array([0.03, 0.015])
_HAIR_TINT, _SKIN_DOUBT = 0.2, 0.04  # the most that hair has for its warmth, and how far a skin's may be off
_VIEWS, _DARK = 7, 30  # levels are added to hair's, since black has no hue


def evening_gains(keyframes: list[Keyframe]) -> Gains:
    """Gains that take the light's colour out of the `keyframes`, and keep the skin as bright as it was."""
    segmenter = PersonMask()
    seen = [_witnesses(each, segmenter) for each in keyframes[:: -(-len(keyframes) // _VIEWS)]]
    skin, eyes, wall, hair = np.log((colours := np.median(seen, axis=0)) + 1) @ _TO_HUE
    by_skin = skin - np.clip(skin[0], *_SKIN_WARMTH) * np.array([1, _TINT_PER_WARMTH])
    by_eyes = (eyes - (0, _EYE_TINT) - _EYE_SHARE * skin) / (1 - _EYE_SHARE)
    cast = np.median([by_skin, by_eyes, wall], axis=0)
    cast -= cast.clip(-_UNNOTICED, _UNNOTICED)
    # Hair does not grow green, so its green is the light's, as far as the skin can bear that.
    cast[1] += np.clip(min((hair - cast) @ (-_HAIR_TINT, 1), by_skin[1] + _SKIN_DOUBT - cast[1]), 0, None)
    gains = np.exp(-cast @ np.linalg.pinv(_TO_HUE))
    gains *= ((colours[0] + 1) @ LUMA) / ((colours[0] + 1) * gains @ LUMA)
    red, green, blue = gains.clip(1 / MOST_EVENING, MOST_EVENING).round(4).tolist()
    return red, green, blue


def _witnesses(keyframe: Keyframe, segmenter: PersonMask) -> list[np.ndarray]:
    """The colours of the cheeks, the whites of the eyes, the whitest things behind the person, and the hair."""
    image, pixels, overview = keyframe.image, keyframe.pixels(), keyframe.overview
    behind = cv2.erode((segmenter.of(overview) < 0.3).view(np.uint8), np.ones((5, 5))) > 0
    cheeks = image[hull_mask(image.shape, pixels[CHEEKS])]
    skin = np.median(cheeks, axis=0) if len(cheeks) else np.zeros(3)
    small = cv2.resize(image, overview.shape[:2], interpolation=cv2.INTER_AREA)
    marks = pixels * len(small) / image.shape[1::-1]
    above = (segmenter.of(small) > 0.9) & ~hull_mask(small.shape, marks)
    above[max(int(marks[:, 1].mean()), 0) :] = False
    hair = np.median(small[above], axis=0) + _DARK if above.any() else skin
    return [skin, _whitest(image[hull_mask(image.shape, *pixels[EYE_RIMS])]), _whitest(overview[behind]), hair]


def _whitest(colours: np.ndarray) -> np.ndarray:
    """The mean of the whitest tenth of `colours`, (n, 3). What is burnt out or black has lost its hue."""
    colours = colours[(colours.max(1) > 20) & (colours.max(1) < 250)]
    return colours[colours.min(1) >= np.quantile(colours.min(1), 0.9)].mean(0) if len(colours) else np.zeros(3)
