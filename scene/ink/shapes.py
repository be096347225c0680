"""Filled shapes: untangling outlines, cutting them into triangles, and the shapes of typed text."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import mapbox_earcut
import numpy as np
import pyclipper
import uharfbuzz as hb

from ..errors import VisavisError
from ..text import shaped
from .stroke import Colour, Plane, Stroke

GRID = 2**24  # steps across a shape
MOST_CROSSINGS = 3_000_000
MAX_TYPED_LETTERS = 10_000
_ALONG = np.linspace(0, 1, 5)[1:, None]  # the points that stand for each curve of a letter

Shape = list[np.ndarray]  # an outline and then its holes, each (n, 2)


def untangled(rings: Sequence[np.ndarray], even_odd: bool = False) -> list[Shape]:
    """The area that `rings` enclose by SVG's nonzero or even-odd rule, as shapes that cross nowhere."""
    if not (rings := [ring for ring in rings if len(ring) > 2]):
        return []
    every = np.concatenate(rings)
    corner, step = every.min(axis=0), np.ptp(every, axis=0).max() / GRID
    if not 0 < step < np.inf:
        return []
    check_untangles(rings)
    clipper, rule = pyclipper.Pyclipper(), pyclipper.PFT_EVENODD if even_odd else pyclipper.PFT_NONZERO
    try:
        clipper.AddPaths([((ring - corner) / step).astype(int).tolist() for ring in rings], pyclipper.PT_SUBJECT)
        tree = clipper.Execute2(pyclipper.CT_UNION, rule, rule)
    except pyclipper.ClipperException:  # they enclose nothing
        return []
    return [[ring * step + corner for ring in shape] for shape in shapes_in(tree)]


def check_untangles(rings: Sequence[np.ndarray]) -> None:
    """Refuse outlines that would take Clipper too long. Its sweep slows with the edges that each scan line meets."""
    levels = [np.concatenate([[], *(np.roll(ring[:, 1], turn) for ring in rings)]) for turn in (0, 1)]
    if np.abs(np.subtract(*np.sort(levels[0]).searchsorted(levels))).sum() > MOST_CROSSINGS + 100 * len(levels[0]):
        raise VisavisError("a shape is too tangled")


def shapes_in(tree: Any) -> list[Shape]:
    """The outlines, each with its holes, in a tree that Clipper returned."""
    outlines = list(tree.Childs)
    for outline in outlines:
        outlines += [island for hole in outline.Childs for island in hole.Childs]
    return [[np.array(ring.Contour) for ring in (each, *each.Childs)] for each in outlines]


def filled(shape: Shape, colour: Colour) -> Stroke:
    points = Plane().place(np.concatenate(shape))
    return Stroke(points, np.zeros(len(points)), colour, rings=tuple(np.cumsum([len(r) for r in shape]).tolist()))


def triangles(stroke: Stroke) -> np.ndarray:
    """A filled shape's triangles, (n, 3), as indices of its points."""
    flat = np.ascontiguousarray(stroke.points @ stroke.view[:, :2], float)
    return mapbox_earcut.triangulate_float64(flat, np.array(stroke.rings, np.uint32)).reshape(-1, 3)


def typed(text: str) -> tuple[list[Shape], float]:
    """Typeset `text` at a font size of 1 from the origin. Returns the letters' shapes and the line's width."""
    if len(text) > MAX_TYPED_LETTERS:
        raise VisavisError(f"a line of text has more than {MAX_TYPED_LETTERS:,} characters")
    glyphs, advance = shaped(text)
    shapes = ((shape, np.array([x, -y])) for font, number, x, y in glyphs for shape in glyph_shapes(font, number))
    return [[ring + place for ring in shape] for shape, place in shapes], advance


@lru_cache(4096)
def glyph_shapes(font: hb.Font, number: int) -> list[Shape]:
    """In ems, with y down."""
    rings, pen = list[list[np.ndarray]](), hb.DrawFuncs()

    def extend(*values: Any) -> None:
        """Flatten a line, or a quadratic or cubic Bezier curve, by de Casteljau's algorithm."""
        points = [rings[-1][-1][-1], *np.reshape(values[:-1], (-1, 2))]
        along = _ALONG if len(points) > 2 else _ALONG[-1:]
        while len(points) > 1:
            points = [first + along * (second - first) for first, second in pairwise(points)]
        rings[-1].append(points[0])

    pen.set_move_to_func(lambda x, y, _: rings.append([np.array([[x, y]])]))
    for setter in (pen.set_line_to_func, pen.set_quadratic_to_func, pen.set_cubic_to_func):
        setter(extend)
    font.draw_glyph(number, pen, None)
    return untangled([np.concatenate(ring) * (1, -1) / font.face.upem for ring in rings])
