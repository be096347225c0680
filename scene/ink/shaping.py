"""From a pointer's samples to a stroke: smoothed, curved, tapered, and as wide as its pressure or speed makes it."""

import numpy as np

BRISK_PER_S = 700.0  # in units: the speed at which a line is of its stated width
TAPER_WIDTHS, TIP = 3.5, 0.4
JITTER, TOLERANCE = 3.5, 0.16  # in units
BETWEEN = np.arange(4)[:, None] / 4


def shaped(samples: np.ndarray, width_m: float, unit_m: float, even: bool = False) -> np.ndarray:
    """Turn a pointer's rows of x, y, z, pressure (NaN for none) and time into rows of x, y, z, width and time.

    `unit_m` is the pointer's precision, such as a pixel. An `even` stroke has one width.
    """
    rows = samples[np.r_[True, np.diff(samples[:, :3], axis=0).any(axis=1)]]
    rows[:, 4] -= rows[0, 4]
    along = _distances(rows)
    if along[-1] < width_m / 2:
        return np.array([[*rows[0, :3], width_m * (1 if even else 1.25), 0]])
    ahead, behind = (np.interp(along + reach * unit_m, along, rows[:, 4]) for reach in (12, -12))
    speeds = (np.minimum(along + 12 * unit_m, along[-1]) - (along - 12 * unit_m).clip(0)) / (ahead - behind).clip(1e-4)
    by_speed = 0.6 + 0.8 / (1 + speeds / (BRISK_PER_S * unit_m))
    rows[:, 3] = np.where(np.isnan(rows[:, 3]), by_speed, 0.3 + 1.2 * rows[:, 3].clip(0, 1))
    rows[1:-1, :3] = _blurred(rows[:, :3], along, JITTER * unit_m)[1:-1]
    rows[:, 3:4] = _blurred(rows[:, 3:4], along, 4 * width_m + 10 * unit_m)
    rows = _curved(rows)
    along = _distances(rows)
    from_end = np.minimum(along, along[-1] - along) / min(TAPER_WIDTHS * width_m, along[-1] / 3 + 1e-12)
    tip = max(TIP, 1 - along[-1] / (8 * width_m))  # a short stroke keeps its weight
    rows[:, 3] = width_m * (1 if even else rows[:, 3] * (tip + (1 - tip) * np.sin(np.pi / 2 * from_end.clip(0, 1))))
    return rows[simplified(rows[:, :4], TOLERANCE * unit_m)]


def simplified(points: np.ndarray, tolerance: float) -> np.ndarray:
    """The indices that Ramer-Douglas-Peucker keeps of `points`, (n, any), splitting every span at once."""
    kept, every = np.unique([0, len(points) - 1]), np.arange(len(points) - 1)
    while len(kept) < len(points):
        span = kept.searchsorted(every, "right") - 1
        gaps = segment_gaps(points[:-1], points[kept[span]], points[kept[span + 1]])
        worst = np.flatnonzero((gaps == np.maximum.reduceat(gaps, kept[:-1])[span]) & (gaps > tolerance))
        if not len(worst):
            break
        kept = np.union1d(kept, worst)
    return kept


def segment_gaps(points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """How far each point is from its segment."""
    steps, offsets = ends - starts, points - starts
    shares = (np.vecdot(offsets, steps) / np.vecdot(steps, steps).clip(1e-30)).clip(0, 1)
    return np.linalg.norm(offsets - shares[..., None] * steps, axis=-1)


def _distances(rows: np.ndarray) -> np.ndarray:
    return np.r_[0, np.linalg.norm(np.diff(rows[:, :3], axis=0), axis=1).cumsum()]


def _blurred(values: np.ndarray, along: np.ndarray, reach: float) -> np.ndarray:
    """A Gaussian blur by arc length and not by index, which removes jitter but keeps a quick corner's few points."""
    near = (np.arange(len(along))[:, None] + np.arange(-8, 9)).clip(0, len(along) - 1)
    reaches = np.minimum(reach, np.minimum(along, along[-1] - along) + reach / 4)[:, None]
    weights = np.exp(-0.5 * ((along[near] - along[:, None]) / reaches) ** 2)
    return np.einsum("nk,nkc->nc", weights / weights.sum(axis=1, keepdims=True), values[near])


def _curved(rows: np.ndarray) -> np.ndarray:
    """Hermite curves through the points. A sharp turn shortens its tangent, and so stays a corner."""
    steps = np.diff(rows, axis=0)
    lengths = np.linalg.norm(steps[:, :3], axis=1, keepdims=True)
    headings = steps[:, :3] / lengths.clip(1e-12)
    before, after = np.vstack([headings[:1], headings]), np.vstack([headings, headings[-1:]])
    tangents = (before + after) / 2 * (2 * np.vecdot(before, after)).clip(0, 1)[:, None]
    curve = rows[:-1, None] + BETWEEN * steps[:, None]
    leaving, arriving = ((ends - headings) * lengths for ends in (tangents[:-1], tangents[1:]))
    curve[..., :3] += BETWEEN * (1 - BETWEEN) * ((1 - BETWEEN) * leaving[:, None] - BETWEEN * arriving[:, None])
    return np.vstack([curve.reshape(-1, 5), rows[-1:]])
