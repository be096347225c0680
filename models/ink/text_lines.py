"""Finds the lines on a page from where the strokes lie, whatever their order."""

from collections.abc import Sequence

import numpy as np

from .planar import Stroke

_SIDEWAYS = 0.12  # what a step along a line counts for, beside one across it
_MOST_SIZES = 4  # of writing on one page


def text_lines(strokes: Sequence[Stroke]) -> list[list[int]]:
    """The indices of each line's strokes, from the top line down. Rules and underlines are in none."""
    if not strokes:
        return []
    lows, highs = (np.array([extreme(stroke, 0) for stroke in strokes], float) for extreme in (np.min, np.max))
    centres, extents = (lows + highs) / 2, highs - lows
    widths, heights = extents.T
    usual = _usual(heights)
    order = np.argsort(centres[:, 0], kind="stable")
    ruled = (widths > 3 * usual) & (heights < 0.5 * usual) & (heights < widths / 10)
    lines = _lines(order[~ruled[order]], centres, extents, _MOST_SIZES)
    return sorted((sorted(line) for line in lines), key=lambda line: centres[line, 1].mean())


def _usual(sizes: np.ndarray) -> float:
    """The median, with large strokes counting for more so that dots do not sway it."""
    weights = np.minimum(sizes, np.quantile(sizes, 0.8, method="higher")) + 1e-300
    return float(np.quantile(sizes, 0.5, weights=weights, method="inverted_cdf"))


def _lines(order: np.ndarray, centres: np.ndarray, extents: np.ndarray, turns: int) -> list[list[int]]:
    """Tall strokes show where lines run. Small ones join the nearest, unless they make a line of smaller writing."""
    sizes = np.maximum(extents[:, 1], extents[:, 0] / 8)
    usual = _usual(sizes[order])
    tall, small = order[sizes[order] >= 0.6 * usual], order[sizes[order] < 0.6 * usual]
    lines, homes, levels = _followed(tall, centres[:, 1], np.maximum(sizes, usual or 1))
    home, apart = {}, {}
    for index in small:
        across = np.abs(levels - centres[index, 1])
        nearest = np.argmin(across + _SIDEWAYS * np.abs(centres[tall, 0] - centres[index, 0]))
        home[index], apart[index] = homes[nearest], across[nearest] / usual
    strays = np.array([index for index in small if apart[index] > 0.9], int)
    for line in _lines(strays, centres, extents, turns - 1) if turns and len(strays) else []:
        dense = len(line) > 2 and extents[line, 0].sum() > np.ptp(centres[line, 0]) / 3
        if dense or min(apart[index] for index in line) > 2.5:
            lines.append(line)
            for index in line:
                del home[index]
    for index, line in home.items():
        line.append(int(index))
    return lines


def _followed(order: np.ndarray, ys: np.ndarray, sizes: np.ndarray) -> tuple[list, list[list[int]], np.ndarray]:
    """Lines, followed from left to right; and for each stroke, its line and that line's y there."""
    lines: list[list[int]] = []
    homes, levels = [], []
    level, size = np.zeros(len(order)), np.zeros(len(order))
    for index in order:
        count = len(lines)
        across = np.abs(level[:count] - ys[index]) / ((size[:count] + sizes[index]) / 2)
        if not count or across[line := int(across.argmin())] > 1.05:
            line = count
            lines.append([])
        lines[line].append(int(index))
        pull = max(1 / len(lines[line]), 0.25)
        level[line] += pull * (ys[index] - level[line])
        size[line] += pull * (sizes[index] - size[line])
        homes.append(lines[line])
        levels.append(level[line])
    return lines, homes, np.array(levels)
