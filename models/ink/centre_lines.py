"""The centre lines of ink, as branches that run between its ends and junctions."""

from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.morphology import skeletonize

from ...scene.errors import VisavisError
from .planar import Stroke, distances

MOST_PIXELS, MOST_BRANCHES = 300_000, 20_000


@dataclass(frozen=True, slots=True)
class Branch:
    points: Stroke  # in pixels
    nodes: tuple[int, int]  # at its start and its end; branches that meet share one
    piece: int  # which connected piece of ink it lies in


def centre_lines(mask: np.ndarray) -> tuple[list[Branch], float]:
    """The branches of a (height, width) bool picture, and the pen's width in pixels."""
    mask = np.pad(mask, 1)
    if not mask.any():
        return [], 0.0
    thin = skeletonize(mask)
    ys, xs = np.nonzero(thin)
    _check(len(xs), MOST_PIXELS)
    radii = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3)[ys, xs]
    width = max(1.0, 2 * float(np.median(radii)) - 0.5)
    _, pieces, measures, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    piece, pixels = pieces[ys, xs].astype(int), np.column_stack([xs, ys]) - 1.0
    dust = measures[piece, cv2.CC_STAT_AREA] < 0.4 * width**2
    chains = [chain for chain in _chains(thin, ys, xs) if not dust[chain[0]]]
    _check(len(chains), MOST_BRANCHES)
    lengths = [distances(pixels[chain])[-1] for chain in chains]
    meeting = Counter(end for chain in chains for end in (chain[0], chain[-1]))
    kept: list[list[int]] = []
    shrunk: list[list[int]] = []
    for chain, length in zip(chains, lengths, strict=True):
        ends = sorted(meeting[end] for end in (chain[0], chain[-1]))
        # Thinning grows a whisker at each sharp corner, and splits a crossing into two forks.
        flaw = ends[1] > 2 and length < (1.5 if ends[0] == 1 else 2.2) * radii[[chain[0], chain[-1]]].max()
        (shrunk if flaw else kept).append(chain)
    # A blot may thin to nothing but flaws.
    drawn = {piece[chain[0]] for chain in kept}
    kept += {piece[chain[0]]: chain[:1] for chain in shrunk if piece[chain[0]] not in drawn}.values()
    links = np.array([(chain[0], chain[-1]) for chain in shrunk], np.intp).reshape(-1, 2)
    node = connected_components(coo_array((np.ones(len(links)), links.T), (len(xs),) * 2), directed=False)[1]
    return [Branch(pixels[each], (node[each[0]], node[each[-1]]), piece[each[0]]) for each in kept], width


def _check(count: int, most: int) -> None:
    if count > most:
        raise VisavisError("too intricate to trace: it should be a line drawing on a plain ground")


def _chains(thin: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> list[list[int]]:
    """Runs of the pixels (`xs`, `ys`), by index, that end where the line does or forks. A ring ends where it starts."""
    index = np.full(thin.shape, -1, np.int32)
    index[ys, xs] = np.arange(len(xs))
    near: list[list[int]] = [[] for _ in xs]
    for dy, dx in ((0, 1), (1, 0), (1, 1), (1, -1)):
        other = index[ys + dy, xs + dx]
        # A diagonal step is no link where two straight ones lead to the same pixel.
        detour = (thin[ys + dy, xs] | thin[ys, xs + dx]) & bool(dy and dx)
        for first in np.flatnonzero((other >= 0) & ~detour).tolist():
            near[first].append(int(other[first]))
            near[other[first]].append(first)
    passing = [len(each) == 2 for each in near]
    chains = [[pixel] for pixel, each in enumerate(near) if not each]
    for start in sorted(range(len(near)), key=passing.__getitem__):
        while near[start]:
            chain = [start]
            while near[chain[-1]] and (len(chain) == 1 or passing[chain[-1]]):
                chain.append(near[chain[-1]].pop())
                near[chain[-1]].remove(chain[-2])
            chains.append(chain)
    return chains
