"""Parses untrusted XML within limits, and writes XML."""

import json
import re
from collections.abc import Iterable
from io import BytesIO, StringIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, iterparse

from ..errors import VisavisError
from .stroke import Colour

MAX_DEPTH, MAX_ELEMENTS = 100, 200_000
MAX_ENTITY_LETTERS, MAX_EXPANDED_LETTERS = 300, 2**24
_OLD_ENCODING = re.compile(rb"<\?xml[^>]{0,40}encoding=.(?!utf)", re.IGNORECASE)
_UNWRITABLE = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def parse_xml(data: bytes, root_name: str) -> Element:
    """Parse `data` to its root, and strip the root's namespace from all tags. Nothing outside `data` is opened."""
    depth, elements, namespace = 0, 0, ""
    try:
        # Windows programs declare UTF-16 and save UTF-8, or the reverse, so among those the bytes decide.
        text = data.decode(json.detect_encoding(data), "replace")
        source = BytesIO(data) if _OLD_ENCODING.match(data) else StringIO(text.lstrip())
        for event, element in iterparse(source, ("start", "end"), _parser(data.count(b"&"))):
            namespace = namespace if elements else element.tag[: element.tag.find("}") + 1]
            depth, elements = depth + (1 if event == "start" else -1), elements + (event == "start")
            element.tag = element.tag.removeprefix(namespace)
            if depth > MAX_DEPTH:
                raise VisavisError(f"elements are nested more than {MAX_DEPTH} deep")
            if elements > MAX_ELEMENTS:
                raise VisavisError(f"it has more than {MAX_ELEMENTS:,} elements")
    except DefusedXmlException:
        cause = "it declares XML entities that are long, nested or in other files"
        raise VisavisError(f"{cause}\nSave it as plain XML.") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two are for unknown encodings
        raise VisavisError(f"not valid XML: {error}") from None
    if element.tag != root_name:
        raise VisavisError(f"its root is <{element.tag[:40]}>, not <{root_name}>")
    return element


def _parser(references: int) -> DefusedXMLParser:
    """A parser that expands only short, plain-text entities, which Illustrator uses for namespaces and styles."""

    def declare(name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        plain = value is not None and not is_parameter and "&" not in value and "<" not in value
        if not plain or len(value or "") > min(MAX_ENTITY_LETTERS, MAX_EXPANDED_LETTERS // max(references, 1)):
            raise DefusedXmlException

    parser = DefusedXMLParser(target=ElementTree.TreeBuilder())
    parser.parser.EntityDeclHandler = declare
    parser.parser.specified_attributes = True  # a long default would be copied into every element
    return parser


def xml_bytes(root: Element) -> bytes:
    ElementTree.indent(root)
    text = _UNWRITABLE.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode()


def numbers(values: Iterable[float]) -> str:
    """The values as text with no exponents, which InkML readers need not support."""
    return " ".join(f"{value:.4f}".rstrip("0").rstrip(".") for value in values)


def hex_colour(colour: Colour) -> str:
    return "#" + bytes(colour[:3]).hex()
