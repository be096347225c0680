"""Finds the ink in a scan, a photograph or a screenshot: whatever is thin and unlike the ground around it."""

import cv2
import numpy as np
from skimage.filters import apply_hysteresis_threshold, threshold_otsu

_LEAST_CONTRAST = 14  # of 255
_WIDEST_PEN = 1 / 14  # of an unevenly lit picture's longer side


def ink_mask(picture: np.ndarray) -> np.ndarray:
    """(height, width, 4) uint8 RGBA to (height, width) bool."""
    contrast = _contrast(picture)
    least = max(_LEAST_CONTRAST, 6 * float(np.percentile(contrast[::3, ::3], 35)))
    if contrast.max() <= least:
        return np.zeros(contrast.shape, bool)
    # A second, paler pen still counts. Its edge is where it has faded to about half, whatever its colour.
    sure = max(least, 0.6 * threshold_otsu(contrast))
    peaks = cv2.dilate(contrast, np.ones((7, 7), np.uint8))
    return apply_hysteresis_threshold(contrast * (contrast >= 0.45 * peaks), 0.6 * sure, sure)


def _contrast(picture: np.ndarray) -> np.ndarray:
    colours, opacity = picture[..., :3], picture[..., 3]
    if (opacity < 32).mean() > 0.5:
        return opacity.astype(np.float32)
    if opacity.min() < 255:
        share = opacity[..., None] / np.float32(255)
        colours = (colours * share + np.median(colours[opacity >= 32], 0) * (1 - share)).astype(np.uint8)
    edge = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
    ground = np.median(edge, 0).astype(np.float32)
    if all((np.abs(part - ground).max(-1) <= 3).mean() > 0.55 for part in (edge, colours[::3, ::3])):
        return np.abs(colours - ground).max(-1)
    return _against_a_lit_page(cv2.GaussianBlur(np.ascontiguousarray(colours), (0, 0), 0.8))


def _against_a_lit_page(colours: np.ndarray) -> np.ndarray:
    """Closing over the ink leaves the page, with its shadows and its edges."""
    reach = max(1, round(_WIDEST_PEN * max(colours.shape) / 2))
    grey = cv2.resize(cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY), (400, 400), interpolation=cv2.INTER_AREA)
    dark_ink = ((grey - cv2.medianBlur(grey, 61).astype(float))[40:-40, 40:-40] ** 3).sum() <= 0
    # Continued outward, a sliver of table beside the page is too wide to be ink.
    padded = np.pad(colours, ((reach, reach), (reach, reach), (0, 0)), "edge")
    pen = np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)
    page = cv2.morphologyEx(padded, cv2.MORPH_CLOSE if dark_ink else cv2.MORPH_OPEN, pen)[reach:-reach, reach:-reach]
    apart = cv2.absdiff(page, colours).max(-1).astype(np.float32)
    apart = np.abs(apart - np.median(apart[::3, ::3]))  # grain lifts the closed page off the real one
    return apart * 255 / np.maximum(page.max(-1), 128) if dark_ink else apart
