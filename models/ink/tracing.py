"""Turns a picture of a glyph or a sketch into strokes.

The picture encoder and the decoder draw what they see, as a person might. That drawing is only roughly in place, so
the strokes take their points from the ink's centre lines, and take from it their joins, directions and order.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from .centre_lines import Branch, centre_lines
from .curves import chamfer
from .glyphs import centred, cloud_of, cloud_of_pixels
from .ink_mask import ink_mask
from .planar import Drawing, Stroke, bounds, distances, simplified, spaced
from .sketch import Sketch

LEAST_SIDE_PX, MOST_SIDE_PX = 300, 2000  # of the picture as it is worked on
_TRIES, _MOST_GUIDED, _GLYPH_INK = 24, 60, 7.0  # the last is length over size, which few glyphs pass
_SHARPEST_JOIN, _GUIDES_SAY = -0.2, 0.5

_End = tuple[int, int]  # a branch, and 0 for its start or 1 for its end


@dataclass(frozen=True, slots=True)
class Traced:
    strokes: Drawing  # in the picture's pixels, whose first has its centre at (0, 0)
    width_px: float


class _Guide:
    """A drawing that says, for any point, when the pen was nearest and where it was heading."""

    def __init__(self, drawing: Drawing, step: float) -> None:
        strokes = [spaced(stroke, step) for stroke in drawing]
        self._headings = np.concatenate([np.diff(stroke, axis=0, append=stroke[-1:]) for stroke in strokes]) / step
        self._strokes = np.repeat(np.arange(len(strokes)), list(map(len, strokes)))
        self._tree = KDTree(np.concatenate(strokes))

    def time(self, points: Stroke) -> float:
        return float(np.median(self._tree.query(points)[1]))

    def along(self, points: Stroke) -> float:
        """Positive if the pen went the way that `points` do."""
        return float((self._headings[self._tree.query(points[:-1])[1]] * np.diff(points, axis=0)).sum())

    def joins(self, first: Stroke, second: Stroke) -> bool:
        """Whether one stroke runs in along one of two arms, which start at a junction, and out along the other."""
        strokes = self._strokes[self._tree.query([first[-1], second[-1]])[1]]
        return strokes[0] == strokes[1] and self.along(first) * self.along(second) < 0


def trace(sketch: Sketch | None, picture: np.ndarray) -> Traced:
    """`picture` is (height, width, 4) uint8 RGBA. With no `sketch`, strokes run straight on and from the top left."""
    size = np.array(picture.shape[1::-1])
    scale = np.clip(size.max(), LEAST_SIDE_PX, MOST_SIDE_PX) / size.max()
    worked = np.maximum(1, np.round(size * scale)).astype(int)
    resized = cv2.resize(picture, worked.tolist(), interpolation=cv2.INTER_LINEAR if scale > 1 else cv2.INTER_AREA)
    branches, width = centre_lines(ink_mask(resized))
    figures = _figures(branches)
    guided = np.argsort([-sum(len(branch.points) for branch in figure) for figure in figures])[:_MOST_GUIDED]
    strokes = []
    for number, figure in enumerate(figures):
        strokes += _strokes(figure, _guide(sketch, figure) if sketch and number in guided else None, width)
    return Traced([(_smoothed(stroke, width) + 0.5) * size / worked - 0.5 for stroke in strokes], width / scale)


def imagined(sketch: Sketch, pixels: np.ndarray, tries: int = 1) -> Drawing:
    """What the picture encoder and the decoder alone make of thinned ink; of several tries, the one nearest it."""
    _, centre, half = centred([pixels])
    latent = sketch.encode_pixels(pixels)[None]
    drawings = sketch.decode(latent.repeat(tries, 0), 0.0 if tries == 1 else 0.3)
    errors = chamfer(np.stack([cloud_of(each)[::2, :2] for each in drawings]), cloud_of_pixels(pixels)[::2, :2])
    return [stroke * half + centre for stroke in drawings[errors.argmin()]]


def _figures(branches: list[Branch]) -> list[list[Branch]]:
    """One glyph is taken whole. Anything more is taken piece by piece, from the top left."""
    if not branches:
        return []
    lines = [branch.points for branch in branches]
    if sum(distances(line)[-1] for line in lines) <= _GLYPH_INK * np.ptp(bounds(lines), axis=0).max():
        return [branches]
    pieces = defaultdict(list)
    for branch in branches:
        pieces[branch.piece].append(branch)
    return sorted(pieces.values(), key=lambda piece: min(_lateness(branch.points) for branch in piece))


def _guide(sketch: Sketch, figure: list[Branch]) -> _Guide:
    pixels = np.concatenate([branch.points for branch in figure])
    return _Guide(imagined(sketch, pixels, _TRIES), max(1, np.ptp(pixels, axis=0).max() / 60))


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
    """Which branch the pen goes on along, where several meet: the straightest, unless the guide says otherwise."""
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
    """Without the pixel grid's steps. Mirroring about the ends keeps them in place."""
    points, reach = spaced(stroke, 1), round(2 * width) + 4
    padded = np.pad(points, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    return simplified(gaussian_filter1d(padded, 1 + width / 4, axis=0)[reach:-reach], 0.25)
