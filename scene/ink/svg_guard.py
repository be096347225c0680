"""Prepares an SVG tree for svgelements: lays text out as plain lines, and refuses what would take it too long."""

import math
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement

from ..errors import VisavisError
from ..text import shaped
from .markup import MAX_DEPTH
from .shapes import MAX_TYPED_LETTERS
from .stroke import MAX_STROKES
from .svg_clips import LINKS, spell_out_clips
from .svg_styles import HTML, apply_styles, pixels

PATH = "data-path"  # of text that follows one
_SPANS = ("tspan", "a", "textPath", "flowSpan")
_PLACING = ("x", "y", "dx", "dy")
_LONGEST = 100  # of a value, since it is copied to every line
_LOOKS = ("fill", "fill-opacity", "font-size", "text-anchor", "visibility", "textLength", "startOffset")
_BLOCKS = {"div", "p", "br", "li", "tr", "pre", "h1", "h2", "h3", "h4", "h5", "h6"}
_UNSHOWN = {"style", "script", "head", "template", "title"}
_LINE_PITCH, _LONGEST_PATH = 1.4, 10_000
WIDTHS, SWELL, LABEL = "data-widths", "data-swell", "aria-label"
MAX_DRAWN, MAX_LETTERS = 4 * MAX_STROKES, 40 * 2**20  # elements, and their attributes, with each `use` written out
MAX_TRANSFORM_LETTERS, SHORT_LETTERS = 1000, 500
_DRAWN = {"svg", "g", "a", "switch", "defs", "use", "text"}
_DRAWN |= {"path", "rect", "circle", "ellipse", "line", "polyline", "polygon"}
_LONG_NUMBER, _SPACES, _URL = re.compile(r"\d{61}"), re.compile(r"\s{9,}"), re.compile(r"url\(([^()]*)\)")
_CLOSING = re.compile(r"[zZ](?=[\s,]*[^\s,mM])")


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
        if not lines or given.keys() & {"x", "y", PATH}:
            x, y = given.get("x", x), given.get("y", y)
            shift = f"translate({pixels(given.get('dx', ''))} {down})"
            SubElement(group, "text", x=x, y=y, transform=shift)
            group[-1].attrib |= {PATH: given[PATH]} if PATH in given else {}
            lines.append([])
        if words.strip() and not lines[-1]:
            group[-1].attrib |= {name: given[name] for name in _LOOKS if name in given}
        if words.strip() or lines[-1]:
            lines[-1].append(words)
    for line, parts in zip(group, lines, strict=True):
        line.text = "".join(parts)
    text.tag, text.text, text[:] = "g", None, [line for line in group if line.text]


def _runs(span: Element, looks: dict[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each run of text in a span, with its style attributes and any position that starts with it."""
    looks = looks | _own(span, _LOOKS)
    shown, path = _shows(looks), {PATH: span.attrib[PATH][:_LONGEST_PATH]} if PATH in span.attrib else {}
    yield (span.text or "") if shown else " ", looks | _own(span, _PLACING) | path
    for child in span:
        if child.tag in _SPANS and not _gone(child):
            yield from _runs(child, looks)
        yield (child.tail or "") if shown else "", looks


def lay_out_html(root: Element) -> None:
    """Make each <foreignObject> a group of the lines of text that fit it, unless a <switch> offers another choice."""
    letters = 0
    for parent in list(root.iter()):
        if parent.tag != "switch" or all(child.tag in ("foreignObject", "image") for child in parent):
            for box in parent.findall("foreignObject"):
                parts, looks = list[str](), dict[str, str]()
                _gather(box, {}, parts, looks)
                check_letters(letters := letters + len("".join("".join(parts).split())))
                _lay_out(box, "".join(parts), looks)


def check_letters(count: int) -> None:
    if count > MAX_TYPED_LETTERS:
        raise VisavisError(f"it has more than {MAX_TYPED_LETTERS:,} characters of text")


def _lay_out(box: Element, text: str, looks: dict[str, str]) -> None:
    x, y, width, height = (pixels(box.get(name, "")) for name in ("x", "y", "width", "height"))
    if whole_page := box.get("width", "").endswith("%"):
        width = height = math.inf
    size, lines = pixels(looks.get("font-size", "16")), list[str]()
    for paragraph in filter(None, map(str.split, text.split("\n"))):
        used = math.inf
        for word in paragraph:
            used += (step := size * shaped(f" {word}")[1])
            if used == math.inf or used > 1.1 * width + size / 4:  # the writer's font may have been narrower
                lines.append(word)
                used = step
            else:
                lines[-1] += f" {word}"
    share = 0 if whole_page else {"center": 0.5, "right": 1}.get(looks.get("text-align", ""), 0)
    x = x + pixels(looks.get("margin-left", "")) + (share and share * width)
    y += pixels(looks.get("padding-top", ""))
    anchor = {0: "start", 0.5: "middle", 1: "end"}[share]
    box.tag, box[:] = "g", []
    box.attrib = {name: value for name, value in box.items() if name not in ("x", "y", "width", "height")}
    box.attrib |= {"fill": looks.get("color", "currentColor"), "font-size": str(size), "text-anchor": anchor}
    for number, line in enumerate(lines):
        if width and (_LINE_PITCH * number + 0.5) * size < height:
            SubElement(box, "text", x=str(x), y=str(y + (_LINE_PITCH * number + 1) * size)).text = line


def _gather(element: Element, looks: dict[str, str], parts: list[str], first: dict[str, str]) -> None:
    """Add the HTML's text to `parts`, with a line break around each block. `first` gets the looks of its first word."""
    looks = looks | _own(element, ("color", "font-size", "visibility", "text-align", "margin-left", "padding-top"))

    def add(text: str | None) -> None:
        if text and _shows(looks | {"fill": looks.get("color", "")}):
            parts.append(text.replace("\n", " "))
            first.update(looks if text.strip() and not first else {})

    add(element.text)
    for child in element:
        if (tag := child.tag.removeprefix(HTML)) not in _UNSHOWN and not _gone(child) and "hidden" not in child.attrib:
            parts.append(edge := "\n" if tag in _BLOCKS else " " * (tag in ("td", "th")))
            _gather(child, looks, parts, first)
            parts.append(edge)
        add(child.tail)


def _gone(element: Element) -> bool:
    return element.get("display", "").lower() == "none" or _faint(element.get("opacity", "1"))


def _shows(looks: dict[str, str]) -> bool:
    fill = looks.get("fill", "")
    clear = fill == "none" or (len(fill) == 9 and fill.startswith("#") and fill[7:] < "04")
    hidden = looks.get("visibility") in ("hidden", "collapse") or looks.get("font-size") == "0.0"
    return not (clear or hidden or _faint(looks.get("fill-opacity", "1")))


def _faint(opacity: str) -> bool:
    return pixels(opacity.rstrip("%")) < (1.5 if opacity.endswith("%") else 0.015)


def _own(span: Element, names: tuple[str, ...]) -> dict[str, str]:
    return {name: span.attrib[name][:_LONGEST] for name in names if name in span.attrib}


def prepare(root: Element) -> None:
    for flowed in list(root.iter("flowRoot")):
        unflow(flowed)
    apply_styles(root)
    lay_out_html(root)
    paths = {f"#{each.get('id')}": each.get("d", "") for each in root.iter("path")}
    for count, span in enumerate(root.iter("textPath"), 1):
        check_letters(count)
        span.set(PATH, next((paths[link] for link in map(span.get, LINKS) if link in paths), span.get("path", "")))
    spell_out_clips(root)
    named = {f"#{each.get('id')}": each for each in root.iter()}
    paints = {name: _plain_paint(each, named) for name, each in named.items() if each.tag.endswith("Gradient")}
    _simplify(root, paints)
    _check_cost(root)


def _simplify(element: Element, paints: dict[str, str]) -> None:
    """Leave only groups, shapes and lines of text."""
    if element.tag == "text" and (len(element) or {"dx", "dy"} & element.attrib.keys()):
        split_lines(element)
    element[:] = [child for child in element if child.tag in _DRAWN and SWELL not in child.attrib]
    for name, text in element.items():
        if name != LABEL:
            element.set(name, _tamed(name, _URL.sub(lambda url: paints.get(url[1].strip("\"' "), "none"), text)))
    if element.tag == "switch":  # of its choices, the one for any language
        element[:] = [child for child in element if "systemLanguage" not in child.attrib][:1]
    for child in element:
        _simplify(child, paints)
    if element.tag in ("a", "switch"):
        element.tag = "g"


def _tamed(name: str, value: str) -> str:
    """An attribute's value, made safe or refused: svgelements is quadratic in long numbers, transforms and closings."""
    if name in LINKS:
        return value if value.startswith("#") else "#"
    if _LONG_NUMBER.search(value) or (name == "transform" and len(value) > MAX_TRANSFORM_LETTERS):
        raise VisavisError(f"a {name[:40]} holds a number or a transform that is too long")
    value = _SPACES.sub(" ", value)
    return _CLOSING.sub("z m0 0", value) if name in ("d", PATH) else value


def _plain_paint(gradient: Element, named: dict[str, Element]) -> str:
    """A gradient's first colour."""
    source = next((named[link] for link in map(gradient.get, LINKS) if link in named), gradient)
    if (stop := next(iter(gradient if len(gradient) else source), None)) is None:
        return "none"
    return stop.get("stop-color", "black")[:40]


def _check_cost(root: Element) -> None:
    named = {f"#{each.get('id')}": each for each in root.iter()}
    costs: dict[Element, tuple[int, int, int]] = {}

    def cost(element: Element, depth: int) -> tuple[int, int, int]:
        if element not in costs and depth <= MAX_DEPTH:
            used = [named[link] for link in map(element.get, LINKS) if element.tag == "use" and link in named]
            parts = [cost(part, depth + 1) for part in (*element, *used)]
            count, own = 1 + sum(part[0] for part in parts), sum(map(len, [*element.attrib, *element.attrib.values()]))
            inherited = max(own - SHORT_LETTERS, 0) * (count - 1)  # the library reads these again in each descendant
            letters = own + inherited + sum(part[1] for part in parts)
            costs[element] = count, letters, 1 + max((part[2] for part in parts), default=0)
        if depth > MAX_DEPTH or any(map(int.__gt__, costs[element], (MAX_DRAWN, MAX_LETTERS, MAX_DEPTH))):
            raise VisavisError("it is too large to draw, or its <use> elements multiply without bound")
        return costs[element]

    cost(root, 0)
