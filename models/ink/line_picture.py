"""Finds the lines on a page, and draws each as the recogniser sees it: level, upright, at one size, in no order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...scene.errors import VisavisError
from .planar import Stroke, slant_of

_SIDEWAYS = 0.12  # what a step along a line counts for, beside one across it
_MOST_SIZES = 4  # of writing on one page
ROWS, BANDS = 32, 8
CHANNELS = 8  # four orientations, the direction of travel, and where the pen lands and lifts
FRAME_PX = 2
_SPREAD_PX, _MARGIN_PX, _WIDEST_GAP_PX, _MOST_COLUMNS = 5.0, 6, 32, 60_000
_LETTER_CLIMB_PX, _WIDTH_PER_CLIMB = 30.0, 0.38  # the pen's travel up and down in a letter, and the width to that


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
    """The size-weighted median of stroke sizes, which dots do not sway."""
    weights = np.minimum(sizes, np.quantile(sizes, 0.8, method="higher")) + 1e-300
    return float(np.quantile(sizes, 0.5, weights=weights, method="inverted_cdf"))


def _lines(order: np.ndarray, centres: np.ndarray, extents: np.ndarray, turns: int) -> list[list[int]]:
    """Group strokes into lines. Tall ones define the lines; small ones join the nearest, or form a smaller line."""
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
    """Track lines from left to right. Returns them and, for each stroke, its line and that line's y there."""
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


@dataclass(frozen=True, slots=True)
class LinePicture:
    pixels: np.ndarray  # (ROWS, columns, CHANNELS)
    places: np.ndarray  # (points, 2): where the points of all the strokes fell, in pixels

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The network's output frame (column) and band (row) in which each point falls."""
        return (self.places[:, 0] / FRAME_PX).astype(int), (self.places[:, 1] * BANDS / ROWS).astype(int)


def line_picture(strokes: Sequence[Stroke], stretch: float = 1.0, lean: float = 0.0) -> LinePicture:
    counts = np.array([len(stroke) for stroke in strokes])
    firsts = np.cumsum(counts) - counts
    points = np.concatenate(strokes, dtype=float)
    places = _upright(_levelled(points - points[0], firsts), firsts, lean) * [stretch, 1]
    places[:, 0] -= np.repeat(_slack(places[:, 0], firsts), counts)
    columns = -(-int(places[:, 0].max() + _MARGIN_PX) // 8) * 8
    lengths = _lengths(places, firsts)
    if max(columns, lengths.sum() / 10) > _MOST_COLUMNS:
        raise VisavisError("one line of the ink is too long to read: the limit is about 3,000 characters")

    # Strokes are laid end to end, a pixel apart, so that one call resamples them all.
    lengths[firsts] = 1
    along = np.cumsum(lengths)
    lasts = firsts + counts - 1
    spans = along[lasts] - along[firsts]
    pieces = np.ceil(spans + 1e-9).astype(int)
    number = np.arange(pieces.sum()) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    piece = np.repeat(spans / pieces, pieces)
    start = np.repeat(along[firsts], pieces) + number * piece
    path = places[:, 0] + 1j * places[:, 1]
    before, after = np.interp(start, along, path), np.interp(start + piece, along, path)
    travel = after - before

    values = np.zeros((len(travel) + 2 * len(strokes), CHANNELS))
    turn = (np.angle(travel)[:, None] * 4 / np.pi - np.arange(4) + 2) % 4 - 2
    values[: len(travel), :4] = np.maximum(1 - np.abs(turn), 0) * np.abs(travel)[:, None]
    values[: len(travel), 4:6] = np.column_stack([travel.real, travel.imag]) / 2
    values[len(travel) :, 6:] = np.repeat(1.5 * np.eye(2), len(strokes), 0)
    spots = np.concatenate([(before + after) / 2, path[firsts], path[lasts]])
    return LinePicture(_splatted(spots, values, columns), places)


def _lengths(points: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """The length of the segment that ends at each point; zero at the start of a stroke."""
    lengths = np.hypot(*(points - np.roll(points, 1, 0)).T)
    lengths[firsts] = 0
    return lengths


def _levelled(points: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    points = points / (np.abs(points).max() or 1)
    weights = _lengths(points, firsts)
    if not weights.any():
        weights += 1
    weights /= weights.sum()
    # These are the moments of the segments, not of their ends, so the rate of sampling does not matter.
    steps = points - np.roll(points, 1, 0)
    middles = points - steps / 2
    centre = weights @ middles
    moments = (middles - centre).T * weights @ (middles - centre) + steps.T * weights @ steps / 12
    # A short word's tall and hanging letters would pass for a slope, so only long lines are turned in full.
    across = moments[1, 1] - moments[0, 1] ** 2 / (moments[0, 0] + 1e-12)
    angle = np.arctan2(moments[0, 1], moments[0, 0] + 15 * across + 1e-12)
    axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    x, y = ((points - centre) @ axes).T
    widths = np.maximum.reduceat(x, firsts) - np.minimum.reduceat(x, firsts)
    spread = max(abs(axes[:, 1] @ moments @ axes[:, 1]) ** 0.5, np.median(widths) / 20, widths.max() / 400, 1e-5)
    return np.column_stack([x, y]) * _SPREAD_PX / spread


def _upright(points: np.ndarray, firsts: np.ndarray, lean: float) -> np.ndarray:
    """Remove the slant, even out narrow and wide hands, and fit the rows. Little ink says little of slant or width."""
    steps = points - np.roll(points, 1, 0)
    steps[firsts] = 0
    climb = np.abs(steps[:, 1]).sum()
    trust, reach = climb / (climb + _LETTER_CLIMB_PX), ROWS / 2 - 1
    x = points[:, 0] + (trust * np.clip(slant_of(steps), -0.7, 1.4) + lean) * points[:, 1]
    width = (np.maximum.reduceat(x, firsts) - np.minimum.reduceat(x, firsts)).sum()
    stretch = np.clip((_WIDTH_PER_CLIMB * climb + 4) / (width + 4), 0.4, 2.5) ** (0.8 * trust)
    return np.column_stack([x * stretch, reach + 0.5 + reach * np.tanh(points[:, 1] / reach)])


def _slack(x: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """How far to move each stroke left, to close gaps that are far wider than a space."""
    lefts, rights = np.minimum.reduceat(x, firsts), np.maximum.reduceat(x, firsts)
    order = np.argsort(lefts)
    gaps = lefts[order][1:] - np.maximum.accumulate(rights[order])[:-1]
    slack = np.full(len(firsts), lefts.min() - _MARGIN_PX)
    slack[order[1:]] += np.cumsum(np.maximum(gaps - _WIDEST_GAP_PX, 0))
    return slack


def _splatted(spots: np.ndarray, values: np.ndarray, columns: int) -> np.ndarray:
    spot, channel = np.nonzero(values)
    x, y, amount = spots.real[spot], spots.imag[spot], values[spot, channel]
    right, down = x % 1, y % 1
    corner = (y.astype(int) * columns + x.astype(int)) * CHANNELS + channel
    index = corner + CHANNELS * np.array([[0], [1], [columns], [columns + 1]])
    shares = np.stack([(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down])
    pixels = np.bincount(index.ravel(), (shares * amount).ravel(), ROWS * columns * CHANNELS)
    return pixels.astype(np.float32).reshape(ROWS, columns, CHANNELS)
