"""Turns a picture of a glyph or a sketch into strokes.

The strokes take their points from the ink's centre lines. The picture encoder and the decoder also redraw the picture,
roughly, and that drawing decides how the branches join, their directions and their order.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from skimage.filters import apply_hysteresis_threshold, threshold_otsu
from skimage.morphology import skeletonize

from ...scene.errors import VisavisError
from .cose import chamfer
from .planar import Drawing, Stroke, bounds, distances, simplified, spaced
from .sketch import Sketch, centred, cloud_of, cloud_of_pixels

MOST_PIXELS, MOST_BRANCHES = 300_000, 20_000
_LEAST_CONTRAST = 14  # of 255
_WIDEST_PEN = 1 / 14  # of an unevenly lit picture's longer side
LEAST_SIDE_PX, MOST_SIDE_PX = 300, 2000  # of the picture as it is worked on
_TRIES, _MOST_GUIDED, _GLYPH_INK = 24, 60, 7.0  # the last is length over size, which few glyphs pass
_SHARPEST_JOIN, _GUIDES_SAY = -0.2, 0.5

_End = tuple[int, int]  # a branch, and 0 for its start or 1 for its end


@dataclass(frozen=True, slots=True)
class Branch:
    points: Stroke  # in pixels
    nodes: tuple[int, int]  # at its start and its end; branches that meet share one
    piece: int  # which connected piece of ink it lies in


def centre_lines(mask: np.ndarray) -> tuple[list[Branch], float]:
    """Thin a (height, width) ink mask to branches between ends and junctions, and estimate the pen's width."""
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


def ink_mask(picture: np.ndarray) -> np.ndarray:
    """Which pixels of a (height, width, 4) uint8 RGBA picture are ink, as (height, width) bool."""
    contrast = _contrast(picture)
    least = max(_LEAST_CONTRAST, 6 * float(np.percentile(contrast[::3, ::3], 35)))
    if contrast.max() <= least:
        return np.zeros(contrast.shape, bool)
    # A second, paler pen still counts. Its edge is where it has faded to about half, whatever its colour.
    sure = max(least, 0.6 * threshold_otsu(contrast))
    peaks = cv2.dilate(contrast, np.ones((7, 7), np.uint8))
    return apply_hysteresis_threshold(contrast * (contrast >= 0.45 * peaks), 0.6 * sure, sure)


def _contrast(picture: np.ndarray) -> np.ndarray:
    colours, opacity = picture[..., :3], picture[..., 3]
    if (opacity < 32).mean() > 0.5:
        return opacity.astype(np.float32)
    if opacity.min() < 255:
        share = opacity[..., None] / np.float32(255)
        colours = (colours * share + np.median(colours[opacity >= 32], 0) * (1 - share)).astype(np.uint8)
    edge = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
    ground = np.median(edge, 0).astype(np.float32)
    if all((np.abs(part - ground).max(-1) <= 3).mean() > 0.55 for part in (edge, colours[::3, ::3])):
        return np.abs(colours - ground).max(-1)
    return _against_a_lit_page(cv2.GaussianBlur(np.ascontiguousarray(colours), (0, 0), 0.8))


def _against_a_lit_page(colours: np.ndarray) -> np.ndarray:
    """The ink's contrast on an unevenly lit page, which is estimated by morphological closing."""
    reach = max(1, round(_WIDEST_PEN * max(colours.shape) / 2))
    grey = cv2.resize(cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY), (400, 400), interpolation=cv2.INTER_AREA)
    dark_ink = ((grey - cv2.medianBlur(grey, 61).astype(float))[40:-40, 40:-40] ** 3).sum() <= 0
    # Continued outward, a sliver of table beside the page is too wide to be ink.
    padded = np.pad(colours, ((reach, reach), (reach, reach), (0, 0)), "edge")
    pen = np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)
    page = cv2.morphologyEx(padded, cv2.MORPH_CLOSE if dark_ink else cv2.MORPH_OPEN, pen)[reach:-reach, reach:-reach]
    apart = cv2.absdiff(page, colours).max(-1).astype(np.float32)
    apart = np.abs(apart - np.median(apart[::3, ::3]))  # grain lifts the closed page off the real one
    return apart * 255 / np.maximum(page.max(-1), 128) if dark_ink else apart


@dataclass(frozen=True, slots=True)
class Traced:
    strokes: Drawing  # in the picture's pixels, whose first has its centre at (0, 0)
    width_px: float


class _Guide:
    """The model's drawing of a figure, which gives the pen's order and direction near any point."""

    def __init__(self, sketch: Sketch, figure: list[Branch]) -> None:
        pixels = np.concatenate([branch.points for branch in figure])
        step = max(1, np.ptp(pixels, axis=0).max() / 60)
        strokes = [spaced(stroke, step) for stroke in imagined(sketch, pixels, _TRIES)]
        self._headings = np.concatenate([np.diff(stroke, axis=0, append=stroke[-1:]) for stroke in strokes]) / step
        self._strokes = np.repeat(np.arange(len(strokes)), list(map(len, strokes)))
        self._tree = KDTree(np.concatenate(strokes))

    def time(self, points: Stroke) -> float:
        return float(np.median(self._tree.query(points)[1]))

    def along(self, points: Stroke) -> float:
        """A score that is positive if the guide's pen went the same way as `points`."""
        return float((self._headings[self._tree.query(points[:-1])[1]] * np.diff(points, axis=0)).sum())

    def joins(self, first: Stroke, second: Stroke) -> bool:
        """Whether the guide's pen passes through a junction from one of these two branches into the other."""
        strokes = self._strokes[self._tree.query([first[-1], second[-1]])[1]]
        return strokes[0] == strokes[1] and self.along(first) * self.along(second) < 0


def trace(sketch: Sketch | None, picture: np.ndarray) -> Traced:
    """Trace an RGBA uint8 picture. With no `sketch` model, strokes run straight on and from the top left."""
    size = np.array(picture.shape[1::-1])
    scale = np.clip(size.max(), LEAST_SIDE_PX, MOST_SIDE_PX) / size.max()
    worked = np.maximum(1, np.round(size * scale)).astype(int)
    resized = cv2.resize(picture, worked.tolist(), interpolation=cv2.INTER_LINEAR if scale > 1 else cv2.INTER_AREA)
    branches, width = centre_lines(ink_mask(resized))
    figures = _figures(branches)
    guided = np.argsort([-sum(len(branch.points) for branch in figure) for figure in figures])[:_MOST_GUIDED]
    strokes = []
    for number, figure in enumerate(figures):
        strokes += _strokes(figure, _Guide(sketch, figure) if sketch and number in guided else None, width)
    return Traced([(_smoothed(stroke, width) + 0.5) * size / worked - 0.5 for stroke in strokes], width / scale)


def imagined(sketch: Sketch, pixels: np.ndarray, tries: int = 1) -> Drawing:
    """The model's own drawing of thinned ink `pixels`; of several tries, the one nearest to them."""
    _, centre, half = centred([pixels])
    latent = sketch.encode_pixels(pixels)[None]
    drawings = sketch.decode(latent.repeat(tries, 0), 0.0 if tries == 1 else 0.3)
    errors = chamfer(np.stack([cloud_of(each)[::2, :2] for each in drawings]), cloud_of_pixels(pixels)[::2, :2])
    return [stroke * half + centre for stroke in drawings[errors.argmin()]]


def _figures(branches: list[Branch]) -> list[list[Branch]]:
    """Group branches into figures: all in one for a single glyph, or else by connected piece from the top left."""
    if not branches:
        return []
    lines = [branch.points for branch in branches]
    if sum(distances(line)[-1] for line in lines) <= _GLYPH_INK * np.ptp(bounds(lines), axis=0).max():
        return [branches]
    pieces = defaultdict(list)
    for branch in branches:
        pieces[branch.piece].append(branch)
    return sorted(pieces.values(), key=lambda piece: min(_lateness(branch.points) for branch in piece))


def _strokes(figure: list[Branch], guide: _Guide | None, width: float) -> Drawing:
    partner, strokes, left = _joins(figure, guide, width), [], set(range(len(figure)))
    # Free ends come first, so that only a closed loop is started in its middle.
    for end in sorted(itertools.product(range(len(figure)), (0, 1)), key=partner.__contains__):
        parts = []
        while end[0] in left:
            left.remove(end[0])
            parts.append(_from(figure, end))
            end = partner.get((end[0], 1 - end[1]), end)
        if parts:
            stroke = np.concatenate(parts)
            onward = guide.along(stroke) if guide else _lateness(stroke[-1:]) - _lateness(stroke[:1])
            strokes.append(stroke if onward >= 0 else stroke[::-1])
    return sorted(strokes, key=guide.time if guide else _lateness)


def _joins(figure: Sequence[Branch], guide: _Guide | None, width: float) -> dict[_End, _End]:
    """Pair the branch ends at each junction: the straightest pairs, unless the guide says otherwise."""
    meeting = defaultdict(list)
    for number, branch in enumerate(figure):
        for side, node in enumerate(branch.nodes):
            meeting[node].append((number, side))
    partner: dict[_End, _End] = {}
    for ends in meeting.values():
        arms = {end: _from(figure, end)[: round(4 * width) + 4] for end in ends[:8]}
        ways = {end: (arm[-1] - arm[0]) / max(1, np.hypot(*(arm[-1] - arm[0]))) for end, arm in arms.items()}
        scored = [
            (_GUIDES_SAY * bool(guide and guide.joins(arms[one], arms[other])) - ways[one] @ ways[other], one, other)
            for one, other in itertools.combinations(arms, 2)
        ]
        for score, one, other in sorted(scored, reverse=True):
            if (len(ends) == 2 or score > _SHARPEST_JOIN) and one not in partner and other not in partner:
                partner[one], partner[other] = other, one
    return partner


def _from(figure: Sequence[Branch], end: _End) -> Stroke:
    return figure[end[0]].points[:: -1 if end[1] else 1]


def _lateness(points: Stroke) -> float:
    return float((points @ [1, 1.5]).min())


def _smoothed(stroke: Stroke, width: float) -> Stroke:
    """Smooth away the pixel grid's steps. Mirroring the stroke about its ends keeps them in place."""
    points, reach = spaced(stroke, 1), round(2 * width) + 4
    padded = np.pad(points, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    return simplified(gaussian_filter1d(padded, 1 + width / 4, axis=0)[reach:-reach], 0.25)
