"""Brings one photo's exposure, white balance and fall of light to another's."""

from dataclasses import replace

import cv2
import numpy as np

from .flat_face import Flattener, logarithms
from .keyframe import Keyframe, Sight

_GREY_LEVELS = 4  # compression leaves this much colour in a grey picture
_ROUNDS = 4
_GRID = 32
_MOST_GAIN = 4.0


def is_grey(sight: Sight) -> bool:
    return bool(np.ptp(sight.flat.colours, axis=-1).mean() < _GREY_LEVELS)


def light_faults(sight: Sight, flattener: Flattener) -> float:
    """How dim, tinted, lopsided and burnt out a photo is. The first two go by highlights, not by the skin's tone."""
    pixels = cv2.resize(sight.keyframe.image, (64, 64), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    white = logarithms(np.quantile(pixels, 0.99, axis=0)) - logarithms(np.array(255))
    face = sight.flat.colours
    lopsided = np.abs(logarithms(face) - logarithms(face[:, ::-1]))[flattener.skin].mean()
    burnt = (face[flattener.skin].max(1) >= 253).mean()
    return float(-white.mean() + np.ptp(white) + 2 * lopsided + 2 * burnt + 1 - sight.view[2])


def relit(sight: Sight, best: Sight, flattener: Flattener) -> Keyframe:
    """The keyframe of `sight`, with a gain for each channel and a slope of brightness that match its skin to `best`."""
    keyframe, skin = sight.keyframe, sight.flat.seen & best.flat.seen & flattener.skin
    if not skin.any():
        return keyframe
    wanted = np.log((best.flat.colours[skin] + 1.0) / (sight.flat.colours[skin] + 1.0))
    places = flattener.places(keyframe.pixels())[skin]
    middle, reach = places.mean(0), places.std(0).max()
    inputs, weights = np.c_[(places - middle) / reach, np.ones(len(places))], np.ones((len(places), 1))
    for _ in range(_ROUNDS):  # folds, highlights and stray hair are in one photo only, and must not count
        fit = np.linalg.lstsq(inputs * weights, wanted * weights)[0]
        weights = 1 / np.sqrt(np.abs(inputs @ fit - wanted).mean(1, keepdims=True) + 0.02)
    size = keyframe.image.shape[1::-1]
    grid = (np.indices((_GRID, _GRID))[::-1].transpose(1, 2, 0) + 0.5) / _GRID * size
    # The slope is known only on the face, and is held beyond it.
    shading = ((grid - middle) / reach).clip(-2, 2) @ fit[:2].mean(1, keepdims=True)
    gains = np.exp(fit[2] + shading).clip(1 / _MOST_GAIN, _MOST_GAIN).astype(np.float32)
    return replace(keyframe, image=cv2.multiply(keyframe.image, cv2.resize(gains, size), dtype=cv2.CV_8U))
