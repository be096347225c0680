"""Recognises a rough line, arrow, rectangle, diamond, triangle or ellipse, and gives the exact one."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from .shaping import segment_gaps
from .stroke import Plane, Stroke

SAMPLES = 96
# As shares of the stroke's size:
STRAIGHT, CLOSED, FITS, ARROW_HEAD = 0.08, 0.3, 0.04, 0.4
LEVEL_RAD, UPRIGHT_DEG, EVEN = np.radians(6), 14, 0.12  # within these, a shape is taken to be level, or a circle
_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])
_DIAMOND = np.array([[0, -1], [1, 0], [0, 1], [-1, 0], [0, -1]])
_CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 73))[:, None].view(float)


def snapped(stroke: Stroke) -> Stroke:
    """The shape that `stroke` is a sketch of, in its plane and of one width; or else the stroke itself."""
    plane = Plane.of([stroke])
    (line,) = plane.flatten([stroke])
    size = float(np.linalg.norm(np.ptp(line, axis=0)))
    if size < 4 * stroke.widths_m.max() or not size:
        return stroke
    line = (_resampled(line) - (corner := line.min(axis=0))) / size
    shape = _closed_shape(line) if np.linalg.norm(line[-SAMPLES // 4 :] - line[0], axis=1).min() < CLOSED else None
    if (shape := _open_shape(line) if shape is None else shape) is None:
        return stroke
    return replace(plane.lift([shape * size + corner], [stroke])[0], view=stroke.view)


def _open_shape(line: np.ndarray) -> np.ndarray | None:
    """A line; or an arrow, whose head is drawn without lifting the pen."""
    reach = np.linalg.norm(line - line[0], axis=1)
    tip = int(np.argmax(reach > 0.97 * reach.max()))
    while tip + 1 < len(line) and reach[tip + 1] > reach[tip]:
        tip += 1
    head = np.linalg.norm(line[tip:] - line[tip], axis=1).max()
    if segment_gaps(line[: tip + 1], line[0], line[tip]).max() > STRAIGHT or head > ARROW_HEAD:
        return None
    step = complex(*(line[tip] - line[0]))
    level = np.round(np.angle(step) / (np.pi / 4)) * np.pi / 4
    step = abs(step) * np.exp(1j * level) if abs(np.angle(step) - level) < LEVEL_RAD else step
    barb = -step / abs(step) * min(head, 0.25) * np.exp(0.5j * np.array([1, -1]))
    ends = [0, step, step + barb[0], step, step + barb[1]] if head > STRAIGHT / 2 else [0, step]
    return line[0] + np.array(ends, complex)[:, None].view(float)


def _closed_shape(line: np.ndarray) -> np.ndarray | None:
    def miss(shape: np.ndarray) -> float:
        """The root mean square of the distance from each to the other."""
        pairs = (line, shape), (_resampled(shape), np.vstack([line, line[:1]]))
        gaps = [segment_gaps(points[:, None], path[:-1], path[1:]).min(axis=1) for points, path in pairs]
        return float(np.sqrt(np.mean(np.square(gaps))))

    middle = (line.min(axis=0) + line.max(axis=0)) / 2
    # Each candidate encloses the stroke, wobbles and all, so the best fit is a little smaller.
    shapes = [middle + (shape - middle) * scale for shape in _candidates(line) for scale in (1, 0.96, 0.92)]
    return best if shapes and miss(best := min(shapes, key=miss)) < FITS else None


def _candidates(line: np.ndarray) -> Iterator[np.ndarray]:
    hull = cv2.convexHull(line.astype(np.float32))
    if len(hull) < 4 or cv2.contourArea(hull) < 0.03:
        return
    box_deg, ellipse_deg = cv2.minAreaRect(hull)[2], cv2.fitEllipse(line.astype(np.float32))[2]
    yield _fitted(_DIAMOND, line, 0)
    if abs(box_deg % 90 - 45) > UPRIGHT_DEG or np.ptp(cv2.minAreaRect(hull)[1]) > 0.2:  # or it is that diamond
        yield _fitted(_SQUARE, line, box_deg)
    yield _fitted(_CIRCLE, line, ellipse_deg)
    corners = cv2.approxPolyN(hull, 3).reshape(-1, 2).astype(float)
    if len(corners) == 3:
        for first, second in ((0, 1), (1, 2), (2, 0)):
            step = np.abs(corners[first] - corners[second])
            if step.min() < np.tan(LEVEL_RAD) * step.max():
                corners[[first, second], step.argmin()] = corners[[first, second], step.argmin()].mean()
        yield corners[[0, 1, 2, 0]]


def _fitted(shape: np.ndarray, line: np.ndarray, turn_deg: float) -> np.ndarray:
    """`shape`, which spans -1 to 1, stretched over the line's bounding box in a frame that is turned by this much.

    A nearly upright box is made upright, and a nearly square one square.
    """
    turn = np.radians(turn_deg if abs((turn_deg + 45) % 90 - 45) > UPRIGHT_DEG else 0)
    axes = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    low, high = (line @ axes.T).min(axis=0), (line @ axes.T).max(axis=0)
    half = (high - low) / 2
    half = np.full(2, half.mean()) if np.ptp(half) < EVEN * half.max() else half
    return ((low + high) / 2 + shape * half) @ axes


def _resampled(line: np.ndarray) -> np.ndarray:
    along = np.r_[0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()]
    return np.column_stack([np.interp(np.linspace(0, along[-1], SAMPLES), along, axis) for axis in line.T])
