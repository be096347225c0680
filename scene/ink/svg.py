"""Reads SVG: outlines become strokes, and fills and text become filled shapes. Pictures and links are left out."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any
from xml.etree import ElementTree

import numpy as np
import svgelements as svg

from ..errors import VisavisError
from .markup import parse_xml
from .plane import Plane
from .shapes import MAX_TYPED_LETTERS, filled, typed, untangled
from .stroke import MAX_POINTS, PIXEL_M, Colour, Ink, Label, Stroke
from .svg_guard import LABEL, WIDTHS, prepare

_TOLERANCE = 1 / 4000  # of a path's size
_DAMAGE = (TypeError, AttributeError, LookupError, ElementTree.ParseError)  # how the libraries meet bad values


def read_svg(data: bytes) -> Ink:
    root = parse_xml(data, "svg")
    try:
        prepare(root)
        document = svg.SVG.parse(BytesIO(ElementTree.tostring(root)), reify=False)
        reader = _Reader(document)
        reader.walk(document)
    except _DAMAGE as error:
        raise VisavisError(f"not valid SVG: {error}") from None
    return Ink(reader.strokes, reader.labels)


class _Reader:
    def __init__(self, document: Any) -> None:
        self.strokes: list[Stroke] = []
        self.labels: list[Label] = []
        self._page = np.array([document.width, document.height], float)
        self._points = self._letters = 0

    def walk(self, element: Any, opacity: float = 1.0) -> None:
        first, own = len(self.strokes), element.values.get("attributes", {})
        opacity *= _share(own.get("opacity", "1"))
        if isinstance(element, svg.Group | svg.Use):
            for child in element:
                self.walk(child, opacity)
        elif element.values.get("visibility") in ("hidden", "collapse"):
            return
        elif isinstance(element, svg.Shape):
            self._shape(element, opacity)
        elif isinstance(element, svg.Text) and (text := " ".join((element.text or "").split())):
            self._text(element, text, opacity)
        if own.get(LABEL) and len(self.strokes) > first:
            self.labels.append(Label(own[LABEL], tuple(range(first, len(self.strokes)))))

    def _shape(self, shape: Any, opacity: float) -> None:
        lines = [_placed(line, shape.transform) for line in self._lines(list(shape.segments(transformed=False)))]
        if not lines:
            return
        low, high = np.percentile(np.concatenate(lines), (0, 100), axis=0) / PIXEL_M
        paper = not self.strokes and isinstance(shape, svg.Rect) and (high - low >= 0.98 * self._page).all()
        if (colour := _colour(shape.fill, opacity)) and not paper:
            even_odd = shape.values.get("fill-rule") == "evenodd"
            self.strokes += [filled(each, colour) for each in untangled(lines, even_odd)]
        scaled = shape.values.get("vector-effect") != "non-scaling-stroke"
        scale_m = (abs(shape.transform.determinant) ** 0.5 if scaled else 1) * PIXEL_M
        if (colour := _colour(shape.stroke, opacity)) and (width := shape.stroke_width) > 0:
            widths = np.array(shape.values.get(WIDTHS, "").split(), float)
            for line in lines:
                widths_m = scale_m * (widths if len(widths) == len(line) else np.full(len(line), width))
                self.strokes.append(Stroke(Plane().place(line), widths_m, colour))

    def _lines(self, segments: list[Any]) -> Iterator[np.ndarray]:
        """Each subpath's points, (n, 2)."""
        ends = [(each.end.x, each.end.y) for each in segments if each.end is not None]
        size, line = float(np.ptp(ends, axis=0).max()) if ends else 0, list[Any]()
        for segment in (*segments, svg.Move((0, 0))):
            if isinstance(segment, svg.Move):
                if len(line) > 1:
                    yield np.array(line, float)
                line = []
            steps = _steps(segment, size)
            if (points := self._points + steps) > MAX_POINTS:
                raise VisavisError(f"it has more than {MAX_POINTS:,} points")
            self._points = points
            line += list(segment.npoint(np.arange(1, steps) / steps)) if steps > 1 else []
            line += [(segment.end.x, segment.end.y)]

    def _text(self, element: Any, text: str, opacity: float) -> None:
        self._letters += len(text)
        if self._letters > MAX_TYPED_LETTERS:
            raise VisavisError(f"it has more than {MAX_TYPED_LETTERS:,} characters of text")
        (shapes, advance), size = typed(text), float(element.font_size or 16)
        stretch = float(svg.Length(element.values.get("textLength", advance * size)).value(ppi=96)) / (advance or 1)
        start = element.x - {"middle": 0.5, "end": 1}.get(element.anchor, 0) * advance * stretch, element.y
        if shapes and (colour := _colour(element.fill, opacity)):
            self.labels.append(Label(text, tuple(range(len(self.strokes), len(self.strokes) + len(shapes))), True))
            for shape in shapes:
                self.strokes.append(
                    filled([_placed(ring * (stretch, size) + start, element.transform) for ring in shape], colour)
                )


def _steps(segment: Any, size: float) -> int:
    """How many lines stand for a segment."""
    if isinstance(segment, svg.Arc):
        return int(min(abs(segment.sweep), 7) * 12) + 1
    if not isinstance(segment, svg.QuadraticBezier | svg.CubicBezier):
        return 1
    corners = [complex(point.x, point.y) for point in segment]
    bend = max(abs(a - 2 * b + c) for a, b, c in zip(corners, corners[1:], corners[2:], strict=False))
    return int(min((0.75 * bend / (_TOLERANCE * max(size, bend) or 1)) ** 0.5, 64)) + 1


def _placed(line: np.ndarray, matrix: Any) -> np.ndarray:
    return (line @ np.array([[matrix.a, matrix.b], [matrix.c, matrix.d]]) + (matrix.e, matrix.f)) * PIXEL_M


def _share(text: str) -> float:
    return min(max(float(text.rstrip("%")) / (100 if text.endswith("%") else 1), 0), 1)


def _colour(paint: Any, opacity: float) -> Colour | None:
    if paint is None or paint.value is None or not (alpha := round(paint.alpha * opacity)):
        return None
    return paint.red, paint.green, paint.blue, alpha
