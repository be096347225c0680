"""Reads and writes W3C InkML: traces with their contexts and brushes, and `truth` annotations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from ..errors import VisavisError
from .lettering import spelled_out
from .markup import MAX_DEPTH, hex_colour, numbers, parse_xml, xml_bytes
from .stroke import PIXEL_M, Ink, Label, Stroke, check_size, facing_front, usual_width

_ID = "{http://www.w3.org/XML/1998/namespace}id"
_VALUE = re.compile(r"""([!'"]?)\s*(-?#[0-9A-Fa-f]{1,16}|[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[TF*?])|\S""")
_ORDERS = {"!": 0, "'": 1, '"': 2}
_UNITS = {"m": 1, "cm": 1e-2, "mm": 1e-3, "himetric": 1e-5, "in": 0.0254, "pt": 0.0254 / 72, "pc": 0.0254 / 6}
_UNITS |= {"s": 1, "ms": 1e-3}
MAX_CHANNELS, MAX_POINT_LETTERS, MAX_STEPS = 32, 2000, 4_000_000


@dataclass(frozen=True, slots=True)
class _Context:
    scales: dict[str, float] = field(default_factory=lambda: {"X": PIXEL_M, "Y": PIXEL_M})  # by channel, in order
    brush: dict[str, tuple[str, str]] = field(default_factory=dict)  # each property's value and unit


def read_inkml(data: bytes) -> Ink:
    root = parse_xml(data, "ink")
    check_size(points=sum((trace.text or "").count(",") for trace in root.iter("trace")))
    reader = _InkmlReader(root)
    reader.walk(root, _Context())
    width_m = usual_width([stroke.points for stroke in reader.strokes])
    # Until now a negative width stood for a share of the usual one.
    strokes = [replace(s, widths_m=s.widths_m * -width_m) if s.widths_m.min() < 0 else s for s in reader.strokes]
    return Ink(strokes, reader.labels)


class _InkmlReader:
    def __init__(self, root: Element) -> None:
        self.strokes: list[Stroke] = []
        self.labels: list[Label] = []
        # Some sets number their groups and their traces alike, and refer only to the traces.
        elements = *root.iter(), *root.iter("trace")
        self._named = {name: each for each in elements if (name := each.get(_ID) or each.get("id"))}
        self._indices: dict[Element, list[int]] = {}
        self._steps = 0

    def walk(self, element: Element, context: _Context, depth: int = 0) -> list[int]:
        """Read the traces under `element`, and return their strokes' indices. Each trace is read only once."""
        if element not in self._indices:
            context, found = self._context(element, context, depth), []
            if element.tag == "trace" and element.get("type") != "penUp":
                found = self._trace(element, context)
            for child in self._children(element, depth, "traceDataRef"):
                if child.tag in ("trace", "traceGroup", "traceView"):
                    found += self.walk(child, context, depth + 1)
                elif element.tag == "ink" and child.tag in ("context", "traceFormat"):
                    context = self._context(child, context, depth + 1)
            if found and (truth := element.findtext("annotation[@type='truth']", "").strip()):
                self.labels.append(Label(truth, tuple(sorted(set(found)))))
            self._indices[element] = found
        self._step(len(self._indices[element]), depth)
        return self._indices[element]

    def _step(self, count: int, depth: int) -> None:
        self._steps += count
        if depth > MAX_DEPTH or self._steps > MAX_STEPS:
            raise VisavisError("its references run in a circle, or multiply without bound")

    def _children(self, element: Element, depth: int, *references: str) -> Iterator[Element]:
        """The elements that `element` refers to by these attributes, and then its own children."""
        self._step(1 + len(element), depth)
        for reference in references:
            if (named := self._named.get(element.get(reference, "").removeprefix("#"))) is not None:
                yield named
        yield from element

    def _context(self, element: Element, context: _Context, depth: int) -> _Context:
        if element.tag in ("traceFormat", "inkSource"):
            self._step(sum(1 for _ in element.iter()), depth)
        if element.tag == "traceFormat":
            return replace(context, scales=_scales(element, {}))
        if element.tag == "inkSource" and (channels := element.find("traceFormat")) is not None:
            facts = element.iterfind("channelProperties/channelProperty[@name='resolution']")
            return replace(context, scales=_scales(channels, {fact.get("channel", ""): fact for fact in facts}))
        if element.tag == "brushProperty" and (name := element.get("name")) in ("width", "color", "transparency"):
            return replace(context, brush=context.brush | {name: (element.get("value", ""), element.get("units", ""))})
        context = replace(context, brush={}) if element.tag == "brush" else context
        for child in self._children(element, depth, "contextRef", "inkSourceRef", "traceFormatRef", "brushRef"):
            if child.tag in ("context", "inkSource", "traceFormat", "brush", "brushProperty") and element.tag != "ink":
                context = self._context(child, context, depth + 1)
        return context

    def _trace(self, trace: Element, context: _Context) -> list[int]:
        if not (trace.text or "").strip(", \t\r\n"):
            return []
        values = decode_trace(trace.text or "", len(context.scales))
        scales = context.scales.items()
        channels = {name: column * scale for (name, scale), column in zip(scales, values.T, strict=False)}
        if not {"X", "Y"} <= channels.keys():
            raise VisavisError(f"trace {len(self.strokes) + 1} has no X and Y")
        points = np.stack([channels["X"], -channels["Y"], channels.get("Z", np.zeros(len(values)))], axis=1)
        width, unit = context.brush.get("width", ("", ""))
        widths_m = np.full(len(points), float(width) * _UNITS.get(unit, PIXEL_M) if width else -1.0)
        if "F" in channels and (force := channels["F"].clip(0)).any():
            widths_m *= 0.5 + force / max(force.max(), 1)
        colour = context.brush.get("color", ("", ""))[0]
        red, green, blue = bytes.fromhex(colour[1:] if re.fullmatch("#[0-9A-Fa-f]{6}", colour) else "000000")
        alpha = 255 - int(np.clip(float(context.brush.get("transparency", ("0", ""))[0]), 0, 255))
        times_s = channels["T"] - channels["T"][0] if "T" in channels else None
        widths_m = np.abs(channels["W"]) if "W" in channels else widths_m
        self.strokes.append(Stroke(points, widths_m, (red, green, blue, alpha), times_s))
        return [len(self.strokes) - 1]


def _scales(trace_format: Element, resolutions: dict[str, Element]) -> dict[str, float]:
    """The factor that converts each channel to metres, seconds, or a share of the greatest force."""
    scales: dict[str, float] = {}
    for channel in trace_format.iter("channel"):
        name, unit, steps = channel.get("name", ""), channel.get("units", ""), 1.0
        if name in resolutions and (stated := float(resolutions[name].get("value", 0))) > 0:
            unit, steps = resolutions[name].get("units", unit).removeprefix("1/"), stated
        if name == "F":
            scales[name] = 1 / (float(channel.get("max", 1)) or 1)
        else:
            scale = _UNITS[unit] / steps if unit in _UNITS else 1e-3 if name == "T" else PIXEL_M
            scales[name] = -scale if channel.get("orientation") == "-ve" else scale
        if len(scales) > MAX_CHANNELS:
            raise VisavisError(f"a trace format has more than {MAX_CHANNELS} channels")
    return scales


def decode_trace(text: str, channels: int) -> np.ndarray:
    """A trace's values, (points, up to `channels`). A prefix switches a channel to first or second differences."""
    orders, values, speeds = [0] * channels, [0.0] * channels, [0.0] * channels
    changes, rows, given = [0.0] * channels, list[list[float]](), 0
    for point in filter(str.strip, text.split(",")):
        for channel, (prefix, token) in enumerate(_VALUE.findall(" ".join(point[:MAX_POINT_LETTERS].split()))):
            if not token or channel >= MAX_CHANNELS or len(point) > MAX_POINT_LETTERS:
                raise VisavisError(f"a trace holds {point.strip()[:40]!r}, which is not a point")
            if channel >= channels or token == "?":
                continue
            order = orders[channel] = _ORDERS.get(prefix, orders[channel])
            if token == "*":
                number = (values, speeds, changes)[order][channel]
            elif token in "TF":
                number = float(token == "T")
            else:
                number = int(token.replace("#", ""), 16) if "#" in token else float(token)
            speed = (number - values[channel], number, speeds[channel] + number)[order] if rows or order else 0.0
            values[channel] = values[channel] + speed if order else number
            speeds[channel], changes[channel], given = speed, speed - speeds[channel], max(given, channel + 1)
        rows.append(values[:])
    return np.array(rows, float).reshape(len(rows), channels)[:, :given]


def inkml_bytes(ink: Ink) -> bytes:
    ink = spelled_out(ink)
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
    """The channels of each trace for a stroke. InkML has no filled shapes, so their outlines are written."""
    more = {"W": stroke.widths_m / PIXEL_M} if np.ptp(stroke.widths_m) else {}
    more |= {} if stroke.times_s is None else {"T": stroke.times_s * 1e3}
    lines, more = (stroke.loops(), {}) if stroke.rings else ([stroke.points], more)
    return [dict(zip("XYZ"[: 2 + deep], (line * (1, -1, 1) / PIXEL_M + 0.0).T, strict=False)) | more for line in lines]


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
