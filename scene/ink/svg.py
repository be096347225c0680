"""Reads SVG: outlines become strokes, and fills and text become filled shapes. Pictures and links are left out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BytesIO
from typing import Any
from xml.etree import ElementTree

import numpy as np
import svgelements as svg

from ..errors import VisavisError, refusing
from .markup import parse_xml
from .shapes import Shape, filled, typed, untangled
from .stroke import BLACK, MAX_POINTS, PIXEL_M, Colour, Ink, Label, Plane, Stroke, bounds, check_size
from .svg_clips import BY_BOX, CLIPPED, ClipRegion, covered, covered_letters
from .svg_guard import LABEL, PATH, WIDTHS, check_letters, prepare
from .svg_styles import pixels

_TOLERANCE = 1 / 4000  # of a path's size
_MOST_CORNERS = 5 * MAX_POINTS  # that clipping meets
_FAINTEST = 4  # of 255
_SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
_DAMAGE = (TypeError, AttributeError, LookupError, ElementTree.ParseError)  # how the libraries meet bad values


def read_svg(data: bytes) -> Ink:
    root = parse_xml(data, "svg")
    with refusing("not valid SVG", *_DAMAGE, with_cause=True):
        sized = all(pixels(root.get(name, "")) for name in ("width", "height"))
        prepare(root)
        document = svg.SVG.parse(BytesIO(ElementTree.tostring(root)), reify=False)
        reader = _SvgReader(document)
        reader.walk(document)
        if sized or document.viewbox:
            reader.cut_to_page(document, sized)
        reader.drop_hidden()
    return Ink(reader.strokes, reader.labels)


class _SvgReader:
    def __init__(self, document: Any) -> None:
        self.strokes: list[Stroke] = []
        self.labels: list[Label] = []
        self._page = np.array([document.width, document.height], float)
        self._points = self._letters = self._cuts = self._corners = 0
        self._paper: Colour | None = None
        self._reading = ""  # the kind of clip or mask, while its shapes are read

    def walk(self, element: Any, opacity: float = 1.0) -> None:
        first, own = len(self.strokes), element.values.get("attributes", {})
        opacity *= _share(own.get("opacity", "1"))
        cuts = self._cuts
        if CLIPPED in own and len(element) == 2:
            self._clipped(element, own, opacity)
        elif CLIPPED in own:  # what it clips is not displayed
            return
        elif isinstance(element, svg.Group | svg.Use):
            for child in element:
                self.walk(child, opacity)
        elif element.values.get("visibility") in ("hidden", "collapse"):
            return
        elif isinstance(element, svg.Shape):
            self._shape(element, opacity)
        elif isinstance(element, svg.Text) and (text := " ".join((element.text or "").split())):
            self._text(element, text, opacity)
        if own.get(LABEL) and len(self.strokes) > first and cuts == self._cuts:
            self.labels.append(Label(own[LABEL], tuple(range(first, len(self.strokes)))))

    def cut_to_page(self, document: Any, sized: bool) -> None:
        box = document.viewbox
        corner, size = ((0, 0), self._page) if sized else ((box.x, box.y), (box.width, box.height))
        page = _placed(corner + _SQUARE * size, svg.Matrix("" if sized else document.viewbox_transform))
        self._cut(ClipRegion([filled([page], BLACK)], "clip-path", self._spend), 0, 0)

    def drop_hidden(self) -> None:
        """Drop what a box covers, text that any shape covers, and text in the page's colour with nothing behind it."""
        boxes = np.array([bounds([stroke])[:, :2] for stroke in self.strokes]).reshape(-1, 2, 2)
        hidden = covered(self.strokes, boxes)
        letters = np.zeros(len(boxes), bool)
        letters[[index for label in self.labels if label.typed for index in label.strokes]] = True
        hidden |= covered_letters(self.strokes, boxes, letters & ~hidden, self._spend)
        for label in self.labels:
            if label.typed and self.strokes[first := label.strokes[0]].colour == self._paper:
                own = boxes[list(label.strokes)]
                under = ((boxes[:first, 0] < own.max(axis=(0, 1))) & (boxes[:first, 1] > own.min(axis=(0, 1)))).all(1)
                hidden[list(label.strokes)] |= not under.any()
        self._replace([[] if gone else [stroke] for stroke, gone in zip(self.strokes, hidden, strict=True)], 0, 0)

    def _clipped(self, group: Any, own: dict[str, str], opacity: float) -> None:
        first, first_label = len(self.strokes), len(self.labels)
        self.walk(group[1], opacity)
        if len(self.strokes) == first:
            return
        outer = self.strokes, self.labels, self._reading
        self.strokes, self.labels, self._reading = [], [], own[CLIPPED]
        self.walk(group[0])
        shapes, (self.strokes, self.labels, self._reading) = self.strokes, outer
        if BY_BOX in own:  # its lengths are shares of the box round what it clips
            matrix = svg.Matrix(group.values.get("transform", ""))

            def local(strokes: Sequence[Stroke]) -> np.ndarray:
                return _placed(np.concatenate(Plane().flatten(strokes)) / PIXEL_M, ~matrix) / PIXEL_M

            points = local(self.strokes[first:])
            low, size = points.min(axis=0), np.ptp(points, axis=0)
            shapes = [replace(s, points=Plane().place(_placed(low + local([s]) * size, matrix))) for s in shapes]
        self._cut(ClipRegion(shapes, own[CLIPPED], self._spend), first, first_label)

    def _cut(self, region: ClipRegion, first: int, first_label: int) -> None:
        self._replace([region.cut(stroke) for stroke in self.strokes[first:]], first, first_label)

    def _spend(self, corners: int) -> None:
        self._corners += corners
        if self._corners > _MOST_CORNERS:
            raise VisavisError("its clips and masks are too intricate")

    def _replace(self, parts: list[list[Stroke]], first: int, first_label: int) -> None:
        """Replace the strokes from `first` on by their `parts`. A label is dropped if any of its strokes changed."""
        whole = [len(part) == 1 and part[0] is stroke for part, stroke in zip(parts, self.strokes[first:], strict=True)]
        if not all(whole):
            places, self._cuts = (first + np.cumsum([0, *map(len, parts)])).tolist(), self._cuts + 1
            self.strokes[first:] = [stroke for part in parts for stroke in part]
            self.labels[first_label:] = [
                replace(label, strokes=tuple(places[index - first] for index in label.strokes))
                for label in self.labels[first_label:]
                if all(whole[index - first] for index in label.strokes)
            ]

    def _shape(self, shape: Any, opacity: float) -> None:
        lines = [_placed(line, shape.transform) for line in self._lines(list(shape.segments(transformed=False)))]
        if not lines:
            return
        low, high = np.percentile(np.concatenate(lines), (0, 100), axis=0) / PIXEL_M
        paper = not self.strokes and isinstance(shape, svg.Rect) and (high - low >= 0.98 * self._page).all()
        clipping = self._reading == "clip-path"
        if (colour := BLACK if clipping else _colour(shape.fill, opacity)) and paper and not self._reading:
            self._paper = colour
        elif colour:
            even_odd = shape.values.get("clip-rule" if clipping else "fill-rule") == "evenodd"
            self.strokes += [filled(each, colour) for each in untangled(lines, even_odd)]
        scaled = shape.values.get("vector-effect") != "non-scaling-stroke"
        scale_m = (abs(shape.transform.determinant) ** 0.5 if scaled else 1) * PIXEL_M
        if (colour := _colour(shape.stroke, opacity)) and (width := shape.stroke_width) > 0 and not clipping:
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
            self._points += steps
            check_size(points=self._points)
            line += list(segment.npoint(np.arange(1, steps) / steps)) if steps > 1 else []
            line += [(segment.end.x, segment.end.y)]

    def _text(self, element: Any, text: str, opacity: float) -> None:
        self._letters += len(text)
        check_letters(self._letters)
        (shapes, advance), size = typed(text), float(16 if element.font_size is None else element.font_size)
        stretch = float(svg.Length(element.values.get("textLength", advance * size)).value(ppi=96)) / (advance or 1)
        start = element.x - {"middle": 0.5, "end": 1}.get(element.anchor, 0) * advance * stretch, element.y
        shapes = [[ring * (stretch, size) + start for ring in shape] for shape in shapes if size * stretch]
        count = len(shapes)
        if lines := list(self._lines(list(svg.Path(element.values["attributes"].get(PATH, "")).segments()))):
            shapes = _along(np.concatenate(lines), shapes, element.values.get("startOffset", "0"))
        if shapes and (colour := BLACK if self._reading == "clip-path" else _colour(element.fill, opacity)):
            if len(shapes) == count:
                indices = tuple(range(len(self.strokes), len(self.strokes) + count))
                self.labels.append(Label(text, indices, typed=not lines))
            self.strokes += [filled([_placed(ring, element.transform) for ring in shape], colour) for shape in shapes]


def _along(line: np.ndarray, shapes: list[Shape], offset: str) -> list[Shape]:
    """Bend letters that stand on the x axis onto `line`. Those that pass its ends are left out."""
    points = line @ np.array([1, 1j])
    lengths = np.r_[0, np.abs(np.diff(points)).cumsum()]
    start, turned = pixels(offset.rstrip("%")) * (lengths[-1] / 100 if offset.endswith("%") else 1), []
    for shape in shapes:
        middle = (shape[0][:, 0].min() + shape[0][:, 0].max()) / 2
        before, at, after = np.interp(start + middle + np.array([-0.5, 0, 0.5]), lengths, points)
        rings = (at + (ring @ np.array([1, 1j]) - middle) * np.exp(1j * np.angle(after - before)) for ring in shape)
        if 0 <= start + middle <= lengths[-1]:
            turned.append([np.column_stack([ring.real, ring.imag]) for ring in rings])
    return turned


def _steps(segment: Any, size: float) -> int:
    """How many straight lines to flatten a path segment into."""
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
    if paint is None or paint.value is None or (alpha := round(paint.alpha * opacity)) < _FAINTEST:
        return None
    return paint.red, paint.green, paint.blue, alpha
