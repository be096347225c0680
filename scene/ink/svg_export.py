"""Writes SVG. Each stroke is a path along its middle, so plotters and the models can follow it."""

from xml.etree.ElementTree import Element, SubElement

import numpy as np

from .lettering import spelled_out
from .markup import hex_colour, numbers, xml_bytes
from .shapes import typed, untangled
from .shaping import simplified
from .stroke import PIXEL_M, Ink, Label, Plane, Stroke, bounds, facing_front, paper_for
from .svg_guard import LABEL, SWELL, WIDTHS

MARGIN = 0.03
EVEN = 0.15  # a width that varies by less than this share is drawn as one
_HALF_TURN = np.exp(1j * np.pi * np.linspace(0.5, 1.5, 7))


def svg_bytes(ink: Ink) -> bytes:
    ink = spelled_out(ink)
    strokes = facing_front(ink.strokes)
    corners = bounds(strokes)[:, :2] * (1, -1) / PIXEL_M
    margin = MARGIN * np.ptp(corners, axis=0).max() or 1
    (left, top), (width, height) = corners.min(axis=0) - margin, np.ptp(corners, axis=0) + 2 * margin
    page = dict(zip(("x", "y", "width", "height"), numbers((left, top, width, height)).split(), strict=True))
    root = Element("svg", xmlns="http://www.w3.org/2000/svg", width=page["width"], height=page["height"])
    root.attrib |= {"viewBox": " ".join(page.values()), "stroke-linecap": "round", "stroke-linejoin": "round"}
    SubElement(root, "rect", page, fill=hex_colour(paper_for(strokes)))
    starting: dict[int, list[Label]] = {}
    for label in sorted(ink.labels, key=lambda label: -len(label.strokes)):
        if label.strokes and np.ptp(label.strokes) + 1 == len(label.strokes):  # only a run of strokes can be a group
            starting.setdefault(min(label.strokes), []).append(label)
    groups, skipped = [(root, len(strokes))], 0
    for index, stroke in enumerate(strokes):
        groups = [group for group in groups if group[1] > index]
        for label in starting.get(index, []) * (index >= skipped):
            if label.typed:
                skipped = index + len(label.strokes)
                _add_text(groups[-1][0], label.text, strokes[index:skipped])
            elif (end := index + len(label.strokes)) <= groups[-1][1] and len(groups) < 8:
                groups.append((SubElement(groups[-1][0], "g", {LABEL: label.text}), end))
                SubElement(groups[-1][0], "title").text = label.text
        if index >= skipped:
            _add_stroke(groups[-1][0], stroke)
    return xml_bytes(root)


def _add_stroke(parent: Element, stroke: Stroke) -> None:
    line, widths, colour = Plane().flatten([stroke])[0] / PIXEL_M, stroke.widths_m / PIXEL_M, hex_colour(stroke.colour)
    if stroke.colour[3] < 255:
        parent = SubElement(parent, "g", opacity=numbers([stroke.colour[3] / 255]))
    area = {"fill": colour, "fill-rule": "evenodd"}
    if stroke.rings:
        SubElement(parent, "path", area, d=_path(np.split(line, stroke.rings[:-1]), "Z"))
        return
    line, widths = (line, widths) if len(line) > 1 else (line[[0, 0]], widths[[0, 0]])
    uneven = np.ptp(widths) > EVEN * widths.max()
    width = max(widths.min() if uneven else widths.mean(), 1e-4)
    path = SubElement(parent, "path", {"d": _path([line]), "fill": "none", "stroke": colour})
    path.attrib |= {"stroke-width": numbers([width])} | ({WIDTHS: numbers(widths)} if np.ptp(widths) else {})
    if uneven:
        SubElement(parent, "path", {"fill": colour, SWELL: ""}, d=_path(_swell(line, widths), "Z"))


def _swell(line: np.ndarray, widths: np.ndarray) -> list[np.ndarray]:
    """The outline of a line of varying width, since SVG's strokes have only one."""
    points = line @ np.array([1, 1j])
    turns = np.exp(1j * np.angle(np.diff(points)))[:, None] * _HALF_TURN / 2
    pills = np.hstack([points[:-1, None] + turns * widths[:-1, None], points[1:, None] - turns * widths[1:, None]])
    runs = np.array_split(np.stack([pills.real, pills.imag], axis=-1), len(pills) // 64 + 1)
    rings = (ring for run in runs for shape in untangled(list(run)) for ring in shape)
    digits = 2 - int(np.log10(widths.max()).clip(-2, 1))
    return [ring[simplified(ring, widths.max() / 30)].round(digits) for ring in rings]


def _add_text(parent: Element, text: str, strokes: list[Stroke]) -> None:
    """Add a <text> element, placed and stretched so that the font's letters would cover `strokes`."""
    shapes, advance = typed(text)
    letters = np.concatenate([shape[0] for shape in shapes] or [np.eye(2)])
    covered = np.concatenate(Plane().flatten(strokes)) / PIXEL_M
    stretch, size = scale = np.ptp(covered, axis=0) / np.ptp(letters, axis=0)
    x, y = covered.min(axis=0) - letters.min(axis=0) * scale
    facts = {"x": x, "y": y, "font-size": size, "textLength": advance * stretch, "opacity": strokes[0].colour[3] / 255}
    element = SubElement(parent, "text", {name: numbers([value]) for name, value in facts.items()})
    element.attrib |= {"font-family": "sans-serif", "fill": hex_colour(strokes[0].colour)}
    element.text = text


def _path(lines: list[np.ndarray], end: str = "") -> str:
    return " ".join(f"M{' L'.join(map(numbers, line.tolist()))}{end}" for line in lines)
