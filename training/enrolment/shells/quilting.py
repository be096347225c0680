"""Continues filmed hair or cloth over what was not filmed, with patches of it (image quilting, Efros and Freeman)."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from ..frames.masks import blurred_within

_FLOOR = 12.0
_TRIED, _ENOUGH, _MOST = 1200, 40, 160
_OVERLAP = 0.5
_BROAD_M = 0.014  # what changes more slowly than this is colour and light, not pattern


def pattern_of(colours: np.ndarray, weights: np.ndarray, px_per_m: float) -> tuple[np.ndarray, np.ndarray]:
    """`colours` as a smooth picture, and the logarithm of what multiplies it. Only pixels with `weights` count."""
    size, shrink = weights.shape[::-1], max(1, int(_BROAD_M * px_per_m / 3))
    sums = cv2.resize(
        np.dstack([colours * weights[..., None], weights]), None, None, 1 / shrink, 1 / shrink, cv2.INTER_AREA
    )
    small = blurred_within(sums[..., :3] / (sums[..., 3:] + 1e-6), sums[..., 3] + 1e-6, _BROAD_M * px_per_m / shrink)
    broad = cv2.resize(small, size)
    return broad, np.log((colours.clip(0) + _FLOOR) / (broad + _FLOOR))


def patterned(broad: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    return (broad + _FLOOR) * np.exp(pattern) - _FLOOR


def patches(
    colours: np.ndarray,
    inside: np.ndarray,
    px_per_m: float,
    texels_per_m: float,
    shape_m: tuple[float, float],
    combed: bool,
) -> np.ndarray:
    """Pieces of the pattern from where `inside` is 1: (n, height, width, 3), as near `shape_m` as will fit.

    If it is `combed`, each is turned so that its strands run down it.
    """
    rng, pattern = np.random.default_rng(0), pattern_of(colours, inside, px_per_m)[1]
    if not len(centres := np.argwhere(inside > 0.9)[:, ::-1]):
        return np.zeros((1, 32, 32, 3), np.float32)
    centres = centres[rng.integers(len(centres), size=_TRIED)]
    down = _strand_directions(pattern, px_per_m)[*centres.T[::-1]] if combed else np.full(_TRIED, 1j)
    across = -1j * down * rng.choice((1, -1) if combed else (1,), _TRIED)

    def sampled(picture: np.ndarray, chosen: np.ndarray, extent_m: np.ndarray, counts: np.ndarray) -> np.ndarray:
        y, x = (np.linspace(-0.5, 0.5, count) * reach * px_per_m for count, reach in zip(counts, extent_m, strict=True))
        places = (
            (centres @ (1, 1j))[chosen, None, None]
            + y[:, None] * down[chosen, None, None]
            + x * across[chosen, None, None]
        )
        pixels = places.astype(np.complex64).view(np.float32).reshape(len(chosen), -1, 2)
        return cv2.remap(picture, pixels, None, cv2.INTER_CUBIC).reshape(*places.shape, -1)

    for share in (1, 0.7, 0.5, 0.35, 0.22):
        extent_m = np.array(shape_m) * share
        fits = sampled(inside, np.arange(_TRIED), extent_m, np.array([7, 5])).mean((1, 2, 3))
        if (fits > 0.96).sum() >= _ENOUGH:
            break
    chosen = np.argsort(-fits.clip(max=0.96), kind="stable")[: np.clip((fits > 0.96).sum(), _ENOUGH, _MOST)]
    counts = np.maximum(extent_m * texels_per_m, 10).astype(int)
    pieces = sampled(pattern, chosen, extent_m, counts) * sampled(inside, chosen, extent_m, counts)
    # What is as broad as a piece, or the same in all, would show where each was laid.
    pieces -= gaussian_filter(pieces, (0, 0.35 * counts[0], 0.35 * counts[1], 0), mode="nearest", truncate=2)
    pieces -= pieces.mean(0)
    # A parting, a button or a highlight would be repeated all over.
    strengths = pieces.std((1, 2, 3))
    pieces = pieces[strengths <= np.quantile(strengths, 0.65)]
    # Straight strands are longer than the pieces that fit.
    straightness = np.diff(pieces, axis=2).std() / (np.diff(pieces, axis=1).std() + 1e-6)
    length = int(counts[0] * np.clip(combed * (straightness - 0.4), 1, 1.6 / share))
    return np.array([cv2.resize(piece, (counts[1], length)) for piece in pieces])


def _strand_directions(pattern: np.ndarray, px_per_m: float) -> np.ndarray:
    """At each pixel, the unit complex number along which the pattern changes least."""
    grey = cv2.GaussianBlur(pattern.mean(2), (0, 0), 0.0006 * px_per_m)
    doubled = (cv2.Sobel(grey, -1, 1, 0) + 1j * cv2.Sobel(grey, -1, 0, 1)) ** 2
    tensor = cv2.GaussianBlur(np.dstack([doubled.real, doubled.imag]), (0, 0), 0.007 * px_per_m)
    return 1j * np.exp(0.5j * np.arctan2(tensor[..., 1], tensor[..., 0]))


def quilted(pattern: np.ndarray, known: np.ndarray, wanted: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """`pattern`, with `pieces` laid wherever it is `wanted` and not `known`, each chosen to fit those before it."""
    rng, shape = np.random.default_rng(0), np.array(pieces.shape[1:3])
    padding, steps = [(n, n) for n in shape], np.maximum((shape * (1 - _OVERLAP)).astype(int), 1)
    ramps = (np.minimum(np.minimum(np.arange(1, n + 1), np.arange(n, 0, -1)) / (_OVERLAP * n), 1) for n in shape)
    window = np.multiply.outer(*ramps).astype(np.float32)
    weights, missing = np.pad(known, padding).astype(np.float32), np.pad(wanted & (known < 0.98), padding)
    sums = np.pad(pattern, [*padding, (0, 0)]) * weights[..., None]
    squares, greys = weights**2, pieces[:, ::2, ::2].mean(3).reshape(len(pieces), -1)
    greys_squared, unknown = greys**2, 1 - weights
    for left in range(0, weights.shape[1] - shape[1] - steps[1] // 2, steps[1]):
        for top in range(rng.integers(steps[0]), len(weights) - shape[0], steps[0]):
            start = left + rng.integers(steps[1] // 2 + 1)
            box = np.s_[top : top + shape[0], start : start + shape[1]]
            if not missing[box].any():
                continue
            have = weights[box][::2, ::2].ravel()
            # By correlation, since the least difference would always choose the plainest piece.
            costs = -(greys @ sums[box][::2, ::2].mean(2).ravel()) / np.sqrt(greys_squared @ have + 1e-6)
            room = window * unknown[box]
            sums[box] += (
                room[..., None] * pieces[rng.choice(costs.argsort()[: len(costs) // 8 + 1 if have.any() else None])]
            )
            weights[box] += room
            squares[box] += room**2
    # Pieces that agree add as their weights do, and those that do not as the squares.
    scale = np.sqrt(np.sqrt(squares) * weights) + 1e-4
    return (sums / scale[..., None])[shape[0] : -shape[0], shape[1] : -shape[1]]
