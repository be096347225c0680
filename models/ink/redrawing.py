"""Redraws characters with the strokes of another alphabet."""

from collections.abc import Sequence

import numpy as np

from ...scene.errors import VisavisError
from .curves import POINTS, chamfer, joined, split, split_curves
from .planar import Drawing, Stroke, resampled
from .sketch import Sketch, forms

_SHORTLIST, _MOST_STRETCH, _MOST_STROKES = 24, 1.6, 4000
_CLOSE_ENOUGH, _MOST_CUTS = 0.032, 2


class Redrawer:
    """Holds the strokes of `alphabet`. They are moved, scaled and stretched a little, but never turned or bent."""

    def __init__(self, sketch: Sketch, alphabet: Sequence[Drawing]) -> None:
        strokes = [stroke for glyph in alphabet for stroke in glyph if np.ptp(stroke, axis=0).any()]
        if not strokes:
            raise VisavisError("it has no strokes to draw with")
        self._sketch, self._strokes = sketch, strokes[:: len(strokes) // _MOST_STROKES + 1]
        self._forms = forms(sketch.encode([[stroke] for stroke in self._strokes]))
        self._shapes, self._boxes = split(self._strokes)

    def redraw(self, glyph: Drawing) -> Drawing:
        return [piece for stroke in glyph for piece in self._nearest(stroke, _MOST_CUTS)]

    def _nearest(self, stroke: Stroke, cuts: int) -> Drawing:
        curve = resampled(stroke, POINTS)
        shape, box = split_curves(curve)
        if not box[2]:
            return [stroke[:1]]
        near = np.argsort(-self._forms @ forms(self._sketch.encode([[stroke]]))[0])[:_SHORTLIST]
        stretch = (np.ptp(shape, axis=0) + 0.05) / (np.ptp(self._shapes[near], axis=1) + 0.05)
        stretch = stretch.clip(1 / _MOST_STRETCH, _MOST_STRETCH)
        errors = chamfer(self._shapes[near] * stretch[:, None], shape)
        best = int(errors.argmin())
        if cuts and errors[best] > _CLOSE_ENOUGH:
            # The alphabet has nothing like it, so it takes two strokes, which meet where it bends most.
            bends = np.hypot(*(curve[:-8] - 2 * curve[4:-4] + curve[8:]).T) * np.hanning(POINTS - 4)[2:-2] ** 0.5
            cut = 4 + int(bends.argmax())
            return self._nearest(curve[: cut + 1], cuts - 1) + self._nearest(curve[cut:], cuts - 1)
        source = self._boxes[near[best]]
        return [joined((self._strokes[near[best]] - source[:2]) / source[2] * stretch[best], box)]
