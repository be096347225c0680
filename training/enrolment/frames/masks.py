"""Compares colours, masks the person in a keyframe, and finds the pixels that may be painted onto the avatar."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit, logit

from ....capture.tracking.stills import PersonMask
from ....scene.face.landmarks import BROWS, CHEEKS, FEATURES, OVAL
from ....scene.mesh import smoothstep
from .keyframe import Keyframe

_FLOOR = 12.0  # keeps the noise of dark pixels from counting as colour
# Light and shade change brightness far more than hue, so it counts for less.
_TO_TONES = np.array([[0.2, 0.2, 0.2], [1.6, -1.6, 0], [0.6, 0.6, -1.2]], np.float32).T
MASK_SIZE = 256
_LEVELS = 16  # of each channel, in the counts of colours
_TO_EDGE = np.arange(MASK_SIZE)[::-1]
_FADE = smoothstep(-1, 13, np.minimum(_TO_EDGE[:, None], np.minimum(_TO_EDGE, _TO_EDGE[::-1])))
_FACE_DOUBT_M = 0.006
_MARGIN_M, _STEP_M = 0.001, 0.035  # an outline is a step in depth of this much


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
