"""Filled shapes: untangling outlines, cutting them into triangles, and the shapes of typed text."""

from collections.abc import Sequence

import cv2
import mapbox_earcut
import numpy as np
import pyclipper

from ..errors import VisavisError
from .plane import Plane
from .stroke import Colour, Stroke

GRID = 2**24  # steps across a shape
MOST_CROSSINGS = 3_000_000
TYPE_PX, MAX_TYPED_LETTERS = 96, 10_000

Shape = list[np.ndarray]  # an outline and then its holes, each (n, 2)


def untangled(rings: Sequence[np.ndarray], even_odd: bool = False) -> list[Shape]:
    """The area that `rings` enclose by SVG's nonzero or even-odd rule, as shapes that cross nowhere."""
    if not (rings := [ring for ring in rings if len(ring) > 2]):
        return []
    every = np.concatenate(rings)
    corner, step = every.min(axis=0), np.ptp(every, axis=0).max() / GRID
    if not 0 < step < np.inf:
        return []
    # Clipper sweeps a line over the corners, and its work grows with the edges that each stop of it meets.
    levels = np.concatenate([np.roll(ring[:, 1], 1) for ring in rings]), every[:, 1]
    if np.abs(np.subtract(*np.sort(every[:, 1]).searchsorted(levels))).sum() > MOST_CROSSINGS + 100 * len(every):
        raise VisavisError("a filled shape is too tangled")
    clipper, rule = pyclipper.Pyclipper(), pyclipper.PFT_EVENODD if even_odd else pyclipper.PFT_NONZERO
    try:
        clipper.AddPaths([((ring - corner) / step).astype(int).tolist() for ring in rings], pyclipper.PT_SUBJECT)
        outlines = list(clipper.Execute2(pyclipper.CT_UNION, rule, rule).Childs)
    except pyclipper.ClipperException:  # they enclose nothing
        return []
    for outline in outlines:
        outlines += [island for hole in outline.Childs for island in hole.Childs]
    return [[np.array(ring.Contour) * step + corner for ring in (each, *each.Childs)] for each in outlines]


def filled(shape: Shape, colour: Colour) -> Stroke:
    points = Plane().place(np.concatenate(shape))
    return Stroke(points, np.zeros(len(points)), colour, rings=tuple(np.cumsum([len(r) for r in shape]).tolist()))


def triangles(stroke: Stroke) -> np.ndarray:
    """A filled shape's triangles, (n, 3), as indices of its points."""
    flat = np.ascontiguousarray(stroke.points @ stroke.view[:, :2], float)
    return mapbox_earcut.triangulate_float64(flat, np.array(stroke.rings, np.uint32)).reshape(-1, 3)


def typed(text: str) -> tuple[list[Shape], float]:
    """The letters' shapes, and how far they advance, for a font of size 1 whose baseline starts at the origin."""
    if len(text) > MAX_TYPED_LETTERS:
        raise VisavisError(f"a line of text has more than {MAX_TYPED_LETTERS:,} characters")
    font, origin = cv2.FontFace("sans"), (TYPE_PX, 3 * TYPE_PX // 2)
    width = cv2.getTextSize((0, 0), text, origin, font, TYPE_PX)[2]
    picture = np.zeros((2 * TYPE_PX, width + 2 * TYPE_PX), np.uint8)
    cv2.putText(picture, text, origin, (255,), font, TYPE_PX)
    contours, tree = cv2.findContours((picture > 100).astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    letters: dict[int, Shape] = {}  # each alone, as untangling a whole line takes the square of its length
    for index, contour in enumerate(contours):
        ring = (cv2.approxPolyDP(contour, 0.8, True)[:, 0] - origin) / TYPE_PX
        letters.setdefault(index if (outer := tree[0, index, 3]) < 0 else outer, []).append(ring)
    return [shape for rings in letters.values() for shape in untangled(rings, even_odd=True)], width / TYPE_PX
