"""A stroke as CoSE sees it: a shape one unit across, and a place, which is its centre and the log of its size."""

from collections.abc import Sequence

import numpy as np

from .planar import Stroke, resampled

POINTS, CODE = 32, 8
OUTLINE = 8  # points of each decoded stroke that the relational model sees beside its code
MOST_CONTEXT = 20  # strokes that the relational model looks at
_LEAST_SHARE = 0.01  # of the drawing's size: a dot counts as this large


def split(strokes: Sequence[Stroke]) -> tuple[np.ndarray, np.ndarray]:
    """Shapes, (strokes, POINTS, 2), and boxes, (strokes, 3): centre and longer side."""
    return split_curves(np.stack([resampled(stroke, POINTS) for stroke in strokes]))


def split_curves(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`split`, for strokes that have been resampled: (..., points, 2)."""
    low, high = curves.min(-2), curves.max(-2)
    centres, sizes = (low + high) / 2, (high - low).max(-1, keepdims=True)
    shapes = (curves - centres[..., None, :]) / np.where(sizes > 0, sizes, 1)[..., None]
    return shapes.astype(np.float32), np.concatenate([centres, sizes], -1)


def joined(shapes: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The curves that `split_curves` took apart."""
    return shapes * boxes[..., None, 2:] + boxes[..., None, :2]


def frame_of(boxes: np.ndarray) -> np.ndarray:
    """The box around boxes, (..., strokes, 3) -> (..., 1, 3)."""
    low = (boxes[..., :2] - boxes[..., 2:] / 2).min(-2, keepdims=True)
    high = (boxes[..., :2] + boxes[..., 2:] / 2).max(-2, keepdims=True)
    size = (high - low).max(-1, keepdims=True)
    return np.concatenate([(low + high) / 2, np.where(size > 0, size, 1)], -1)


def to_places(boxes: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Boxes as the networks take them, whatever the drawing's position and scale."""
    centres, sizes = (boxes[..., :2] - frame[..., :2]) / frame[..., 2:], boxes[..., 2:] / frame[..., 2:]
    return np.concatenate([centres, np.log(np.maximum(sizes, _LEAST_SHARE)) / 4], -1).astype(np.float32)


def from_places(places: np.ndarray, frame: np.ndarray) -> np.ndarray:
    centres = places[..., :2] * frame[..., 2:] + frame[..., :2]
    return np.concatenate([centres, np.exp(4 * places[..., 2:]) * frame[..., 2:]], -1)


def chamfer(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The mean distance to the other's nearest point, averaged over both ways: (..., n, 2), (..., m, 2) -> (...)."""
    across, down = (first[..., :, None, axis] - second[..., None, :, axis] for axis in (0, 1))
    squares = across * across + down * down
    return (np.sqrt(squares.min(-1)).mean(-1) + np.sqrt(squares.min(-2)).mean(-1)) / 2
