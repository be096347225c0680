"""Lays an SVG's nested text out as plain lines, since svgelements drops what follows a span and ignores its shifts."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement

from .svg_styles import pixels

_SPANS = ("tspan", "a", "textPath", "flowSpan")
_PLACING = ("x", "y", "dx", "dy")
_LONGEST = 100  # of a value, since it is copied to every line
_LOOKS = ("fill", "fill-opacity", "font-size", "text-anchor", "visibility", "textLength")


def unflow(flowed: Element) -> None:
    """Make Inkscape's flowed text ordinary, with a line for each paragraph."""
    box = next(flowed.iter("rect"), flowed)
    flowed.tag, flowed[:] = "text", flowed.findall("flowPara")
    flowed.set("y", box.get("y", "0"))
    for number, line in enumerate(flowed):
        line.tag = "tspan"
        line.attrib |= {"x": box.get("x", "0")[:_LONGEST], "dy": "1.25em" if number else "1em"}


def split_lines(text: Element) -> None:
    """Make `text` a group with a childless <text> for each span that has a place of its own."""
    group, lines = Element("g"), list[list[str]]()
    x, y, down = "0", "0", 0.0
    for words, given in list(_runs(text, {})):
        down = (0.0 if "y" in given else down) + pixels(given.get("dy", ""))
        if not lines or "x" in given or "y" in given:
            x, y = given.get("x", x), given.get("y", y)
            shift = f"translate({pixels(given.get('dx', ''))} {down})"
            SubElement(group, "text", x=x, y=y, transform=shift)
            lines.append([])
        if words.strip() and not lines[-1]:
            group[-1].attrib |= {name: given[name] for name in _LOOKS if name in given}
        if words.strip() or lines[-1]:
            lines[-1].append(words)
    for line, parts in zip(group, lines, strict=True):
        line.text = "".join(parts)
    text.tag, text.text, text[:] = "g", None, [line for line in group if line.text]


def _runs(span: Element, looks: dict[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each piece of text, with how it looks and any place that starts with it."""
    looks = looks | _own(span, _LOOKS)
    yield span.text or "", looks | _own(span, _PLACING)
    for child in span:
        if child.tag in _SPANS and child.get("display") != "none":
            yield from _runs(child, looks)
        yield child.tail or "", looks


def _own(span: Element, names: tuple[str, ...]) -> dict[str, str]:
    return {name: span.attrib[name][:_LONGEST] for name in names if name in span.attrib}
