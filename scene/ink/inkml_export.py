"""Writes InkML. Lengths are in 96ths of an inch, so a file that named no unit keeps its numbers."""

from xml.etree.ElementTree import Element, SubElement

import numpy as np

from .markup import hex_colour, numbers, xml_bytes
from .plane import facing_front
from .stroke import PIXEL_M, Ink, Stroke


def inkml_bytes(ink: Ink) -> bytes:
    strokes = facing_front(ink.strokes)
    deep = any(np.abs(stroke.points[:, 2]).max() > PIXEL_M / 100 for stroke in strokes)
    root = Element("ink", xmlns="http://www.w3.org/2003/InkML")
    definitions, contexts, brushes = SubElement(root, "definitions"), dict[str, str](), dict[tuple, str]()
    traces: list[list[str]] = []
    for stroke in strokes:
        brush = hex_colour(stroke.colour), 255 - stroke.colour[3], numbers([np.median(stroke.widths_m) * 1e3 or 0.1])
        if brush not in brushes:
            brushes[brush] = _define_brush(definitions, f"brush{len(brushes)}", *brush)
        traces.append([])
        for channels in _channels(stroke, deep):
            if (names := "".join(channels)) not in contexts:
                contexts[names] = _define_context(definitions, names)
            traces[-1].append(f"trace{len(root) - 1}")
            facts = {"xml:id": traces[-1][-1], "contextRef": contexts[names], "brushRef": brushes[brush]}
            rows = np.stack(list(channels.values()), axis=1).tolist()
            SubElement(root, "trace", facts).text = ", ".join(map(numbers, rows))
    for label in ink.labels:
        group = SubElement(root, "traceGroup")
        SubElement(group, "annotation", type="truth").text = label.text
        for name in (name for index in label.strokes for name in traces[index]):
            SubElement(group, "traceView", traceDataRef=f"#{name}")
    return xml_bytes(root)


def _channels(stroke: Stroke, deep: bool) -> list[dict[str, np.ndarray]]:
    """Those of each trace. InkML has no filled shapes, so their outlines stand for them."""
    more = {"W": stroke.widths_m / PIXEL_M} if np.ptp(stroke.widths_m) else {}
    more |= {} if stroke.times_s is None else {"T": stroke.times_s * 1e3}
    return [
        dict(zip("XYZ"[: 2 + deep], (line * (1, -1, 1) / PIXEL_M + 0.0).T, strict=False))
        | ({} if stroke.rings else more)
        for line in (stroke.loops() if stroke.rings else [stroke.points])
    ]


def _define_brush(definitions: Element, name: str, colour: str, transparency: int, width_mm: str) -> str:
    brush = SubElement(definitions, "brush", {"xml:id": name})
    for side in ("width", "height"):
        SubElement(brush, "brushProperty", name=side, value=width_mm, units="mm")
    SubElement(brush, "brushProperty", name="color", value=colour)
    SubElement(brush, "brushProperty", name="transparency", value=str(transparency))
    return f"#{name}"


def _define_context(definitions: Element, channels: str) -> str:
    context = SubElement(definitions, "context", {"xml:id": f"context{channels}"})
    source = SubElement(context, "inkSource", {"xml:id": f"source{channels}"})
    trace_format, facts = SubElement(source, "traceFormat"), SubElement(source, "channelProperties")
    for name in channels:
        SubElement(trace_format, "channel", name=name, type="decimal", units="ms" if name == "T" else "in")
        if name != "T":
            SubElement(facts, "channelProperty", channel=name, name="resolution", value="96", units="1/in")
    return f"#context{channels}"
