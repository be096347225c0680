"""What the ink models share: strokes in the plane of the writing (x right, y down), and sampling from mixtures."""

from collections.abc import Sequence

import cv2
import numpy as np

Stroke = np.ndarray  # (points, 2) floats; a dot has one point
Drawing = list[Stroke]


def bounds(strokes: Sequence[Stroke]) -> tuple[np.ndarray, np.ndarray]:
    """The bounding box of one or more strokes, as its lowest and its highest (x, y)."""
    points = np.concatenate(strokes)
    return points.min(0), points.max(0)


def distances(stroke: Stroke) -> np.ndarray:
    """How far along the stroke each point lies, (points,)."""
    return np.concatenate([[0.0], np.cumsum(np.hypot(*(stroke[1:] - stroke[:-1]).T))])


def resampled(stroke: Stroke, count: int) -> Stroke:
    """`count` points, evenly spaced along the stroke, from its start to its end."""
    along = distances(stroke)
    wanted = np.linspace(0, along[-1], count)
    return np.stack([np.interp(wanted, along, axis) for axis in stroke.T], 1)


def spaced(stroke: Stroke, step: float) -> Stroke:
    """The stroke with about `step` between its points. One shorter than half a step becomes a dot."""
    return resampled(stroke, round(distances(stroke)[-1] / step) + 1)


def simplified(stroke: Stroke, tolerance: float) -> Stroke:
    """The points that Ramer-Douglas-Peucker keeps."""
    start = stroke[0]  # OpenCV works in float32, which would lose a small stroke far from the origin
    offsets = (stroke - start).astype(np.float32)
    if len(stroke) > 2 and not offsets[-1].any():
        # OpenCV would take it for a polygon, and start it elsewhere.
        return np.concatenate([simplified(stroke[:-1], tolerance), stroke[-1:]]) if offsets.any() else stroke[:1]
    return cv2.approxPolyDP(offsets[:, None], tolerance, closed=False)[:, 0] + start


def choose(logits: np.ndarray, random: np.random.Generator, temperature: float = 1.0) -> np.ndarray:
    """Sample an index along the last axis of `logits`. A temperature of 0 takes the largest."""
    return (logits + temperature * random.gumbel(size=logits.shape)).argmax(-1)


def sample_mixture(mixture: np.ndarray, random: np.random.Generator, temperature: float = 1.0) -> np.ndarray:
    """One draw from each mixture, (..., components, numbers) -> (..., size). The temperature scales the variance."""
    size = (mixture.shape[-1] - 1) // 2
    index = choose(mixture[..., 0], random, temperature)
    chosen = np.take_along_axis(mixture, index[..., None, None], -2)[..., 0, 1:]
    noise = random.standard_normal((*index.shape, size), np.float32)
    if chosen.shape[-1] > 2 * size:
        correlation = chosen[..., -1]
        noise[..., 1] = correlation * noise[..., 0] + np.sqrt(1 - correlation**2) * noise[..., 1]
    return chosen[..., :size] + temperature**0.5 * np.exp(chosen[..., size : 2 * size]) * noise
