"""A glyph as the writing network sees it: rows of (x, y, the pen's state after that point)."""

from collections.abc import Sequence

import cv2
import numpy as np

from .planar import Drawing, Stroke, distances, spaced

DOWN, LIFTED, ENDED = range(3)
PEN_STATES = 3
STEP = 0.125  # between points on a straight stretch, in heights of a capital
MOST_POINTS, MEMORY = 56, 224
_OUTLINE_POINTS = 40
OUTLINE_SIZE = 5 * _OUTLINE_POINTS + 1
_FINE, _PER_RADIAN, _DOT = 0.02, 0.075, 0.13


def pen_path(glyph: Drawing) -> np.ndarray:
    """(MOST_POINTS, 3), with the last point repeated. Points lie closer in bends, where a hand slows down."""
    strokes = [_steadied(stroke) for stroke in glyph[: MOST_POINTS // 4]]
    efforts = [_effort(stroke) for stroke in strokes]
    step = max(STEP, sum(effort[-1] for effort in efforts) / (MOST_POINTS - 2 * len(strokes)))
    parts = []
    for stroke, effort in zip(strokes, efforts, strict=True):
        wanted = np.linspace(0, effort[-1], int(np.ceil(effort[-1] / step)) + 1)
        x, y = (np.interp(wanted, effort, axis) for axis in stroke.T)
        parts.append(np.column_stack([x, y, np.where(wanted == wanted[-1], LIFTED, DOWN)]))
    rows = np.concatenate(parts)[:MOST_POINTS]
    rows[-1, 2] = ENDED
    return rows[np.minimum(np.arange(MOST_POINTS), len(rows) - 1)].astype(np.float32)


def path_lengths(paths: np.ndarray) -> np.ndarray:
    return np.minimum((paths[..., 2] != ENDED).sum(-1) + 1, paths.shape[-2])


def outlines(paths: np.ndarray) -> np.ndarray:
    """The encoder's view of (glyphs, MOST_POINTS, 3) paths: each stretched to one length, (glyphs, OUTLINE_SIZE)."""
    lengths = path_lengths(paths)[:, None]
    along = np.linspace(0, 1 - 1e-6, _OUTLINE_POINTS) * (lengths - 1)
    glyph, index = np.arange(len(paths))[:, None], along.astype(int)
    before = paths[glyph, index]
    steps = paths[glyph, index + 1, :2] - before[..., :2]
    places = before[..., :2] + steps * (along % 1)[..., None] + [0, 0.4]
    points = np.concatenate([3 * places, np.tanh(steps / STEP), 2 * (before[..., 2:] == LIFTED)], -1)
    return np.column_stack([points.reshape(len(paths), -1), lengths / 12 - 2]).astype(np.float32)


def path_strokes(path: np.ndarray) -> Drawing:
    """The smooth strokes through a path's points. A dot is a short tick, which every program draws."""
    rows = path[: path_lengths(path)]
    strokes = np.split(rows[:, :2], np.flatnonzero(rows[:-1, 2] == LIFTED) + 1)
    return [
        rounded(stroke) if len(stroke) > 1 else np.add(stroke, [[0.01, -0.02], [-0.01, 0.02]]) for stroke in strokes
    ]


def rounded(points: Stroke | Sequence[Sequence[float]], halvings: int = 2) -> Stroke:
    """A curve through the points, by four-point subdivision."""
    curve = np.asarray(points, float)
    for _ in range(halvings if len(curve) > 2 else 0):
        padded = np.concatenate([2 * curve[:1] - curve[1:2], curve, 2 * curve[-1:] - curve[-2:-1]])
        finer = np.empty((2 * len(curve) - 1, 2))
        finer[::2], finer[1::2] = curve, (9 * (curve[:-1] + curve[1:]) - padded[:-3] - padded[3:]) / 16
        curve = finer
    return curve


def _steadied(stroke: Stroke) -> Stroke:
    if np.ptp(stroke, axis=0).max() < _DOT:
        return stroke.mean(0, keepdims=True)
    fine = spaced(stroke, max(_FINE, distances(stroke)[-1] / 1000))
    return cv2.GaussianBlur(fine, (1, 7), 1.3, borderType=cv2.BORDER_REPLICATE)


def _effort(stroke: Stroke) -> np.ndarray:
    if len(stroke) < 3:
        return distances(stroke)
    steps = np.diff(stroke[:, 0] + 1j * stroke[:, 1])
    turns = np.convolve(np.abs(np.angle(steps[1:] * steps[:-1].conj())), [0.5, 0.5])
    return distances(stroke) + _PER_RADIAN * np.concatenate([[0], np.cumsum(turns)])
