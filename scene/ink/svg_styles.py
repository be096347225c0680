"""Turns an SVG's CSS into plain attributes, since svgelements misreads much of what editors write."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import tinycss2
from tinycss2.color4 import Color, parse_color

from ..errors import VisavisError, refusing

MAX_STYLE_LETTERS, MAX_STEPS = 250_000, 10_000_000
HTML = "{http://www.w3.org/1999/xhtml}"
_PAINTS = ("fill", "stroke", "color", "stop-color")
_LENGTHS = ("font-size", "stroke-width", "x", "y", "dx", "dy", "width", "height")
_PROPERTIES = {*_PAINTS, *_LENGTHS[:2], "opacity", "fill-opacity", "stroke-opacity", "fill-rule", "transform"}
_PROPERTIES |= {"display", "visibility", "text-anchor", "vector-effect", "clip-path", "clip-rule", "mask", "mask-type"}
_PROPERTIES |= {"overflow", "text-align", "margin-left", "padding-top"}
_EMBEDDED, _NAME = re.compile(r"data:[^()]*"), re.compile(r"[.#]?[\w-]+")
_SELECTOR, _RELATIVE = re.compile(r"[\w\s.#*>-]+"), re.compile(r"([-+]?[\d.]{1,20})(r?em|%)")
_ZERO = re.compile(r"[0.]+[a-z]*")
_FONT_PX, _PX = 16.0, {"": 1, "px": 1, "pt": 96 / 72, "pc": 16, "mm": 96 / 25.4, "cm": 96 / 2.54, "in": 96}

_Values = dict[str, str]


class _Rule(NamedTuple):
    weight: tuple[int, ...]
    parts: list[set[str]]  # the tag, classes and id of each ancestor, and then of the element
    values: _Values


def apply_styles(root: Element) -> None:
    """Turn CSS into attributes. Only tag, class, id and descendant selectors, and rules for screens, apply."""
    styles = (each.text or "" for each in root.iter() if each.tag in ("style", f"{HTML}style"))
    sheet = _EMBEDDED.sub("", "\n".join(styles))
    if len(sheet) > MAX_STYLE_LETTERS:
        raise VisavisError(f"its style sheet is longer than {MAX_STYLE_LETTERS:,} characters")
    with refusing("a style is nested too deep", RecursionError):
        _Cascade(sheet).apply(root, [], _FONT_PX)


class _Cascade:
    def __init__(self, sheet: str) -> None:
        self._rules, self._steps = dict[str, list[_Rule]](), 0
        self._declared: Callable[[str], _Values] = cache(_declared)
        for rule in _rules(sheet):
            self._rules.setdefault(min(rule.parts[-1], default=""), []).append(rule)

    def apply(self, element: Element, above: list[set[str]], font_px: float) -> None:
        tag = element.tag.removeprefix(HTML)
        names = {tag, f"#{element.get('id')}", *(f".{name}" for name in element.get("class", "").split())}
        near = (rule for name in ("", *names) for rule in self._rules.get(name, ()))
        matching = sorted((rule for rule in near if self._matches(rule, names, above)), key=lambda rule: rule.weight)
        given, element.attrib = element.attrib, {}
        for name, text in given.items():
            if name in _PROPERTIES and name != "transform":
                element.attrib |= self._declared(f"{name}:{text}")
            elif name not in ("style", "class"):
                element.set(name, text)
        for values in (*(rule.values for rule in matching), self._declared(given.get("style", ""))):
            element.attrib |= values
        stated = ((name, text) for name, text in element.items() if text != "inherit" or "-label" in name)
        element.attrib = {name: text for name, text in stated if text != "auto" or name.endswith(("-label", "flow"))}
        font_px = _resolve_lengths(element, font_px)
        for child in element:
            self.apply(child, [*above, names], font_px)

    def _matches(self, rule: _Rule, names: set[str], above: list[set[str]]) -> bool:
        self._steps += 1 + len(above) * (len(rule.parts) > 1) + sum(map(len, rule.values.values())) // 8
        if self._steps > MAX_STEPS:
            raise VisavisError("it has too many style rules for its elements")
        ancestors = iter(above)
        return rule.parts[-1] <= names and all(any(part <= each for each in ancestors) for part in rule.parts[:-1])


def _rules(sheet: str) -> Iterator[_Rule]:
    stated = tinycss2.parse_stylesheet(sheet, skip_comments=True)
    for order, rule in enumerate(inner for outer in stated for inner in _on_screen(outer)):
        if rule.type == "qualified-rule":
            values = _declared(rule.content)
            for selector in filter(_SELECTOR.fullmatch, tinycss2.serialize(rule.prelude).split(",")):
                if parts := [set(_NAME.findall(part)) for part in selector.replace(">", " ").split()]:
                    weight = selector.count("#"), selector.count("."), len(_NAME.findall(selector)), order
                    yield _Rule(weight, parts, values)


def _on_screen(rule: Any) -> list[Any]:
    if rule.type == "at-rule" and rule.content and rule.lower_at_keyword == "media":
        media = {each.strip().removeprefix("only ") for each in tinycss2.serialize(rule.prelude).lower().split(",")}
        return tinycss2.parse_rule_list(rule.content) if media & {"screen", "all"} else []
    return [rule]


def _declared(style: str | list[Any]) -> _Values:
    values = {}
    for each in tinycss2.parse_blocks_contents(style, skip_comments=True):
        if each.type == "declaration" and (tokens := _chosen(each.value)):
            name, colour = each.lower_name, parse_color(tokens[0]) if each.lower_name in _PAINTS else None
            if name == "font":
                name, tokens = "font-size", [token for token in tokens if token.type in ("dimension", "percentage")]
            tokens = tokens if name == "transform" else tokens[:1]
            if isinstance(colour, Color) and colour.space in ("srgb", "hsl", "hwb"):
                shares = (min(max(share or 0, 0), 1) for share in colour.to("srgb"))
                values[name] = "#" + bytes(round(255 * share) for share in shares).hex()
            elif name in _PROPERTIES and tokens:
                values[name] = "currentColor" if colour == "currentcolor" else tinycss2.serialize(tokens)
    return values


def _chosen(value: list[Any]) -> list[Any]:
    """A CSS value's tokens, with var() replaced by its fallback and light-dark() by its light colour."""
    tokens = [token for token in value if token.type != "whitespace"]
    if tokens and tokens[0].type == "function" and tokens[0].lower_name in ("var", "light-dark"):
        inner = [token for token in tokens[0].arguments if token.type != "whitespace"]
        return _chosen(inner[2:] if tokens[0].lower_name == "var" else inner[:1])
    return tokens


def _resolve_lengths(element: Element, font_px: float) -> float:
    """Convert an element's em and per cent lengths to pixels, and return its font size."""
    for name in filter(element.get, _LENGTHS):
        if (found := _RELATIVE.fullmatch(element.attrib[name])) and (found[2] != "%" or name == "font-size"):
            element.set(name, str(float(found[1]) * {"em": font_px, "rem": _FONT_PX, "%": font_px / 100}[found[2]]))
        if name == "font-size":
            font_px = pixels(element.attrib[name]) or (0.0 if _ZERO.fullmatch(element.attrib[name]) else font_px)
            element.set(name, str(font_px))
    return font_px


def pixels(length: str) -> float:
    """The first CSS length in a list, in pixels; zero if it is not an absolute length."""
    first = next(iter(tinycss2.parse_component_value_list(length.strip()[:40])), None)
    if first is None or first.type not in ("number", "dimension"):
        return 0.0
    return float(first.value) * _PX.get(getattr(first, "lower_unit", ""), 0)
