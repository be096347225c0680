"""Removes what an SVG does not show: all outside a clip, a mask, a viewport or the page, or under an opaque box."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import cv2
import numpy as np
import pyclipper
import svgelements as svg

from ..errors import VisavisError
from .shapes import check_untangles, filled, shapes_in
from .stroke import PIXEL_M, Stroke
from .svg_styles import pixels

CLIPPED, BY_BOX = "data-clipped", "data-by-box"  # on a group whose first child is its clip or its mask
LINKS = ("href", "{http://www.w3.org/1999/xlink}href")
MOST_COVERS = 1000
_STEP_M = PIXEL_M / 2**14
_PLACE = ("x", "y", "width", "height")
_ACROSS, _DOWN = ("x", "width", "cx", "rx", "x1", "x2"), ("y", "height", "cy", "ry", "y1", "y2")
_UNPAINTED = {"fill": "black", "fill-opacity": "1", "stroke": "none", "visibility": "visible"}


def spell_out_clips(root: Element) -> None:
    """Turn viewports, symbols, clips and masks into groups. svgelements ignores the last two and misplaces the rest."""
    named = {f"#{each.get('id')}": Element(each.tag, each.attrib) for each in root.iter() if each.get("id")}
    if hiding := root.attrib.keys() & {"clip-path", "mask"}:
        group = Element("g", {name: root.attrib.pop(name) for name in hiding})
        group[:], root[:] = root[:], [group]
    box = _view_box(root) or [0, 0, pixels(root.get("width", "")) or 1000, pixels(root.get("height", "")) or 1000]
    for child in root:
        _spell_out(child, named, box[2:])


def _spell_out(element: Element, named: dict[str, Element], size: list[float]) -> None:
    for names, whole in zip((_ACROSS, _DOWN), size, strict=True):
        for name in names:
            if (length := element.get(name, "")).endswith("%") and not element.tag.endswith("Gradient"):
                element.set(name, str(pixels(length[:-1]) * whole / 100))
    used = next((named[link] for link in map(element.get, LINKS) if link in named), None)
    port = element if element.tag in ("svg", "symbol") else used if element.tag == "use" else None
    place = [pixels(element.get(name, "")) for name in _PLACE[:2]]
    if port is not None:
        given = (element.get(name) or port.get(name, "100%") for name in _PLACE[2:])
        size = [pixels(t[:-1]) * s / 100 if t.endswith("%") else pixels(t) for t, s in zip(given, size, strict=True)]
    for child in element:
        _spell_out(child, named, (_view_box(element) or [0, 0, *size])[2:])
    hiding = [(name, element.attrib.pop(name, "none")) for name in ("clip-path", "mask")]
    if element.tag == "use":  # its clip moves with it
        element.set("transform", f"{element.get('transform', '')} translate({place[0]} {place[1]})".strip())
        element.attrib |= {"x": "0", "y": "0"}
    if port is not None and (element.tag, port.tag) in (("svg", "svg"), ("use", "symbol")):
        _make_viewport(element, port, [*(place if port is element else (0, 0)), *size])
    defined = element.tag in ("symbol", "clipPath", "mask")
    if defined:
        area = {name: element.attrib.pop(name) for name in _PLACE if name in element.attrib}
        element.attrib.pop("display", None)
        bounded, element.tag = element.get("maskUnits") == "userSpaceOnUse" and len(area) == 4, "g"
        if bounded:
            _clip(element, Element("rect", area), "clip-path")
    for name, value in hiding:
        if value.startswith("url(") and (link := value[4:-1].strip("\"' ")) in named:
            source = named[link]
            kind = "alpha" if source.get("mask-type") == "alpha" else name
            _clip(element, Element("use", href=link), kind)
            if "objectBoundingBox" in (source.get("clipPathUnits"), source.get("maskContentUnits")):
                element.set(BY_BOX, "")
        elif value != "none" and not value.startswith("url("):
            raise VisavisError(f"it hides a part with {name}: {value[:40]}, and only a <clipPath> or <mask> is read")
    if defined:
        _wrap(element, "defs", ())


def _make_viewport(element: Element, port: Element, area: list[float]) -> None:
    box, fit = _view_box(port), ""
    if box and min(*box[2:], *area[2:]) > 0:
        fit = svg.Viewbox.viewbox_transform(*area, *box, port.get("preserveAspectRatio"))
    shown = port.get("overflow") in ("visible", "auto")
    element.tag = "g" if element.tag == "svg" else element.tag
    element.attrib = {name: text for name, text in element.items() if name not in (*_PLACE, "viewBox")}
    _wrap(element, "g").set("transform", fit or f"translate({area[0]} {area[1]})")
    if not shown:
        _clip(element, Element("rect", dict(zip(_PLACE, map(str, area), strict=True))), "clip-path")


def _view_box(element: Element) -> list[float]:
    box = [pixels(number) for number in element.get("viewBox", "").replace(",", " ").split()[:5]]
    return box if len(box) == 4 else []


def _clip(element: Element, shape: Element, kind: str) -> None:
    inner = _wrap(element, "g")
    element[:] = []
    SubElement(element, "g", _UNPAINTED).append(shape)
    element.append(inner)
    element.set(CLIPPED, kind)


def _wrap(element: Element, tag: str, outer: Sequence[str] = ("id", "transform", "systemLanguage")) -> Element:
    """Turn `element` into a `tag` that keeps the `outer` attributes and wraps its old self. Returns that child."""
    inner = Element(element.tag, {name: text for name, text in element.items() if name not in outer})
    inner[:], inner.text = element[:], element.text
    element.attrib = {name: text for name, text in element.items() if name in outer}
    element[:], element.tag, element.text = [inner], tag, None
    return inner


class ClipRegion:
    """The visible area of a clip path or a mask. `spend` is called with the work done, to enforce a limit."""

    def __init__(self, strokes: Sequence[Stroke], kind: str, spend: Callable[[int], None]) -> None:
        self._rings, self._spend = list[Any](), spend
        for stroke in strokes:
            luma = np.dot(stroke.colour[:3], (0.21, 0.72, 0.07)) / 255 if kind == "mask" else 1
            light, rings = luma * stroke.colour[3] > 25, _area_of(stroke)
            if light and not self._rings:
                self._rings = rings
            elif light or (stroke.colour[3] > 230 and self._rings):
                tree = self._met(self._rings, rings, pyclipper.CT_UNION if light else pyclipper.CT_DIFFERENCE)
                self._rings = pyclipper.PolyTreeToPaths(tree)
        lone = np.array(self._rings[0], float) if len(self._rings) == 1 else None
        self._box = None if lone is None or _box_share(lone) < 0.999 else np.array([lone.min(0), lone.max(0)])

    def cut(self, stroke: Stroke) -> list[Stroke]:
        """The visible parts of `stroke`: the same object if all of it shows, as a line along the edge does."""
        points, reach = _steps(stroke), 2 + float(stroke.widths_m.max()) / 2 / _STEP_M
        if self._box is not None and (points >= self._box[0] - reach).all() and (points <= self._box[1] + reach).all():
            return [stroke]
        if stroke.rings:
            if not self._met(rings := _area_of(stroke), self._rings, pyclipper.CT_DIFFERENCE).Childs:
                return [stroke]
            shapes = shapes_in(self._met(rings, self._rings, pyclipper.CT_INTERSECTION))
            return [filled([ring * _STEP_M for ring in shape], stroke.colour) for shape in shapes]
        line = points if len(points) > 1 else points[[0, 0]]
        line[1::2] += 1  # Clipper loses a line that has no length, or is exactly level
        if sum(map(_length, self._inside(line, _grown(self._rings, reach)))) >= _length(line) * (1 - 1e-6):
            return [stroke]
        lines, width_m = (part * _STEP_M for part in self._inside(line, self._rings)), np.median(stroke.widths_m)
        return [
            replace(stroke, points=np.pad(each * (1, -1), ((0, 0), (0, 1))), widths_m=np.full(len(each), width_m))
            for each in lines
        ]

    def _inside(self, line: np.ndarray, rings: list[Any]) -> list[np.ndarray]:
        tree = self._met([line.tolist()], rings, pyclipper.CT_INTERSECTION, closed=False)
        return [np.array(part, float) for part in pyclipper.OpenPathsFromPolyTree(tree)]

    def _met(self, subject: list[Any], clip: list[Any], operation: int, closed: bool = True) -> Any:
        self._spend(sum(map(len, (*subject, *clip))))
        check_untangles([np.array(ring) for ring in (*subject, *clip)])
        clipper = pyclipper.Pyclipper()
        for paths, role, shut in ((subject, pyclipper.PT_SUBJECT, closed), (clip, pyclipper.PT_CLIP, True)):
            with suppress(pyclipper.ClipperException):  # they enclose nothing
                clipper.AddPaths(paths, role, shut)
        try:
            return clipper.Execute2(operation, pyclipper.PFT_NONZERO, pyclipper.PFT_NONZERO)
        except pyclipper.ClipperException:
            return pyclipper.PyPolyNode()


def covered(strokes: Sequence[Stroke], boxes: np.ndarray) -> np.ndarray:
    """Which strokes lie wholly under a later, opaque rectangle. `boxes` are their bounds, (n, 2, 2)."""
    hidden = np.zeros(len(strokes), bool)
    solid = [n for n, s in enumerate(strokes) if len(s.rings) == 1 and s.colour[3] == 255]
    solid = [n for n in solid if _box_share(strokes[n].points[:, :2]) > 0.97]
    for n in sorted(solid, key=lambda n: -np.ptp(boxes[n], axis=0).prod())[:MOST_COVERS]:
        hidden[:n] |= ((boxes[:n, 0] >= boxes[n, 0]) & (boxes[:n, 1] <= boxes[n, 1])).all(axis=1)
    return hidden


def covered_letters(
    strokes: Sequence[Stroke], boxes: np.ndarray, letters: np.ndarray, spend: Callable[[int], None]
) -> np.ndarray:
    """Which of the strokes that are marked in `letters` lie wholly under a later, opaque shape or line."""
    hidden = np.zeros(len(strokes), bool)
    solid = [n for n, stroke in enumerate(strokes) if stroke.colour[3] == 255 and not letters[n]]
    for n in sorted(solid, key=lambda n: -np.ptp(boxes[n], axis=0).prod())[: MOST_COVERS * letters.any()]:
        inside = letters[:n] & ((boxes[:n, 0] >= boxes[n, 0]) & (boxes[:n, 1] <= boxes[n, 1])).all(axis=1)
        if inside.any():
            region = ClipRegion([strokes[n]], "clip-path", spend)
            for index in np.flatnonzero(inside).tolist():
                hidden[index] |= region.cut(strokes[index]) == [strokes[index]]
    return hidden


def _length(line: np.ndarray) -> float:
    return float(np.hypot(*np.diff(line, axis=0).T).sum())


def _box_share(ring: np.ndarray) -> float:
    """The share of its bounding box that a polygon fills."""
    return cv2.contourArea(((ring - ring.min(axis=0)) / np.maximum(np.ptp(ring, axis=0), 1e-30)).astype(np.float32))


def _steps(stroke: Stroke) -> np.ndarray:
    if not stroke.sound:
        raise VisavisError("a stroke has a value that is out of range")
    return (stroke.points[:, :2] * (1, -1) / _STEP_M).round().astype(np.int64)


def _area_of(stroke: Stroke) -> list[Any]:
    if stroke.rings:
        rings = [ring.tolist() for ring in np.split(_steps(stroke), stroke.rings[:-1])]
        return [ring if pyclipper.Orientation(ring) == (not n) else ring[::-1] for n, ring in enumerate(rings)]
    check_untangles([line := _steps(stroke)])
    return _grown([line.tolist()], float(stroke.widths_m.max()) / 2 / _STEP_M, pyclipper.ET_OPENSQUARE)


def _grown(paths: list[Any], reach: float, ends: int = pyclipper.ET_CLOSEDPOLYGON) -> list[Any]:
    offset = pyclipper.PyclipperOffset()
    offset.AddPaths(paths, pyclipper.JT_MITER, ends)
    return list(offset.Execute(reach))
