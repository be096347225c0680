"""A glyph as Sketch-RNN sees it: centred, two units across, as stroke-5 rows and as an unordered cloud of ink."""

from collections.abc import Sequence

import numpy as np

from .planar import Drawing, Stroke, bounds, distances, simplified, to_stroke5

FORM, DUCTUS = 64, 32  # the latent's two parts: what is drawn, and how
LATENT = FORM + DUCTUS
ROWS, PIECES = 40, 128
LAYERS, WIDTH = 2, 176  # of the decoder's state
_TOLERANCE = 2 / 32  # 2 px on an Omniglot glyph, which is about 64 px across
_DOT = 0.08  # as much ink as a line this long


def centred(drawing: Sequence[Stroke]) -> tuple[Drawing, np.ndarray, float]:
    """The glyph from -1 to 1 on its longer side, with the centre and the half size that undo it."""
    low, high = bounds(drawing)
    centre, half = (low + high) / 2, float((high - low).max()) / 2 or 1.0
    return [(stroke - centre) / half for stroke in drawing], centre, half


def rows_of(glyph: Drawing) -> np.ndarray:
    """(ROWS, 5). A drawing too intricate to fit loses detail, and then its shortest strokes."""
    strokes, tolerance = _longest(glyph, ROWS // 3), _TOLERANCE
    while sum(map(len, fewer := [simplified(stroke, tolerance) for stroke in strokes])) >= ROWS:
        tolerance *= 1.4
    return to_stroke5(fewer, ROWS)


def cloud_of(glyph: Drawing) -> np.ndarray:
    """The ink in short pieces, (PIECES, 5): both ends of each, and how much ink it has."""
    strokes = _longest(glyph, PIECES // 2)
    along = [distances(stroke) for stroke in strokes]
    ink = np.maximum([each[-1] for each in along], _DOT)
    counts = 1 + np.diff(np.round(np.cumsum(ink) / ink.sum() * (PIECES - len(ink))), prepend=0).astype(int)
    pieces = []
    for stroke, each, amount, count in zip(strokes, along, ink, counts, strict=True):
        x, y = (np.interp(np.arange(count + 1) * each[-1] / count, each, axis) for axis in stroke.T)
        pieces.append(np.column_stack([x[:-1], y[:-1], x[1:], y[1:], np.full(count, amount / count)]))
    return np.concatenate(pieces).astype(np.float32)


def cloud_of_pixels(pixels: np.ndarray) -> np.ndarray:
    """`cloud_of` for the (x, y) of a thinned picture's ink, which has no directions."""
    (points,), _, half = centred([pixels.astype(float)])
    chosen = points[np.linspace(0, len(points) - 1, PIECES).round().astype(int)]
    return np.column_stack([chosen, chosen, np.full(PIECES, 1.1 * len(points) / half / PIECES)]).astype(np.float32)


def _longest(strokes: Drawing, count: int) -> Drawing:
    if len(strokes) <= count:
        return strokes
    return [strokes[index] for index in np.sort(np.argsort([-distances(each)[-1] for each in strokes])[:count])]
