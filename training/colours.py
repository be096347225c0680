"""Telling skin from hair, clothes and background by colour."""

import cv2
import numpy as np

from ..scene.mesh import smoothstep

_FLOOR = 12.0  # keeps the noise of dark pixels from counting as colour
# Light and shade change brightness far more than hue, so it counts for less.
_TO_TONES = np.array([[0.2, 0.2, 0.2], [1.6, -1.6, 0], [0.6, 0.6, -1.2]], np.float32).T


def colour_likeness(colours: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """From 0 to 1: could these RGB `colours`, (..., 3) in 0..255, be `usual` in other light and shade?"""
    ratios = np.log((colours + _FLOOR) / (usual + _FLOOR))
    return smoothstep(0.16, 0.07, ratios.std(-1)) * smoothstep(0.9, 0.5, np.abs(ratios.mean(-1) + 0.25))


def tones(colours: np.ndarray) -> np.ndarray:
    """Brightness and two hues, (..., 3), in which dark and light colours are equally far apart."""
    return np.log(np.maximum(colours, 0, dtype=np.float32) + np.float32(_FLOOR)) @ _TO_TONES


def tone_gap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How unlike two colours are. One skin spans about 0.3, and is about 1 from black hair."""
    apart = tones(first) - tones(second)
    return np.sqrt(np.einsum("...i,...i", apart, apart))


def shaded(colours: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """`colours`, (..., 3), made lighter or darker by the logarithm `stops`, (...). Black shows it too."""
    return (colours + _FLOOR) * np.exp(stops)[..., None] - _FLOOR


def usual_colour(colours: np.ndarray, weights: np.ndarray, quantile: float = 0.5) -> np.ndarray:
    """The mean of those `colours`, (n, 3), whose brightness is near this quantile of it, so that it is a real one."""
    brightness, weights = tones(colours)[:, 0], weights + 1e-9
    middle = np.quantile(brightness, quantile, weights=weights, method="inverted_cdf")
    return np.average(colours, axis=0, weights=weights * np.exp(-(((brightness - middle) / 0.1) ** 2)))


def blurred_within(image: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
    """The mean about each pixel of `image`, (height, width, channels), by `weights`, (height, width)."""
    sums = cv2.GaussianBlur(np.dstack([image * weights[..., None], weights]).astype(np.float32), (0, 0), sigma)
    return sums[..., :-1] / np.maximum(sums[..., -1:], 1e-6)
