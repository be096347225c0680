"""Readies an SVG tree for svgelements: refuses what would take it too long, and hides what it would draw wrongly."""

import re
from xml.etree.ElementTree import Element

from ..errors import VisavisError
from .markup import MAX_DEPTH
from .stroke import MAX_STROKES
from .svg_clips import LINKS, spell_out_clips
from .svg_styles import apply_styles
from .svg_text import PATH, check_letters, lay_out_html, split_lines, unflow

WIDTHS, SWELL, LABEL = "data-widths", "data-swell", "aria-label"
MAX_DRAWN, MAX_LETTERS = 4 * MAX_STROKES, 40 * 2**20  # elements, and their attributes, with each `use` written out
MAX_TRANSFORM_LETTERS, SHORT_LETTERS = 1000, 500
_DRAWN = {"svg", "g", "a", "switch", "defs", "use", "text"}
_DRAWN |= {"path", "rect", "circle", "ellipse", "line", "polyline", "polygon"}
_LONG_NUMBER, _SPACES, _URL = re.compile(r"\d{61}"), re.compile(r"\s{9,}"), re.compile(r"url\(([^()]*)\)")
_CLOSING = re.compile(r"[zZ](?=[\s,]*[^\s,mM])")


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
    """The library's time grows with the square of a number's length, a transform's, and closings that lack a move."""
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
