"""XML from strangers, and XML for them."""

import re
from collections.abc import Iterable
from io import BytesIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from ..errors import VisavisError
from .stroke import Colour

MAX_DEPTH, MAX_ELEMENTS = 100, 200_000
_UNWRITABLE = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def parse_xml(data: bytes, root_name: str) -> Element:
    """The root, with no namespace left on any tag. Nothing outside `data` is opened."""
    depth = elements = 0
    try:
        for event, element in iterparse(BytesIO(data.lstrip()), ("start", "end")):
            depth, elements = depth + (1 if event == "start" else -1), elements + (event == "start")
            element.tag = element.tag.rpartition("}")[2]
            if depth > MAX_DEPTH:
                raise VisavisError(f"elements are nested more than {MAX_DEPTH} deep")
            if elements > MAX_ELEMENTS:
                raise VisavisError(f"it has more than {MAX_ELEMENTS:,} elements")
    except DefusedXmlException:
        raise VisavisError("it declares XML entities, which are not expanded\nSave it as plain XML.") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two are for unknown encodings
        raise VisavisError(f"not valid XML: {error}") from None
    if element.tag != root_name:
        raise VisavisError(f"its root is <{element.tag[:40]}>, not <{root_name}>")
    return element


def xml_bytes(root: Element) -> bytes:
    ElementTree.indent(root)
    text = _UNWRITABLE.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode()


def numbers(values: Iterable[float]) -> str:
    """With no exponent, which InkML's readers need not know."""
    return " ".join(f"{value:.4f}".rstrip("0").rstrip(".") for value in values)


def hex_colour(colour: Colour) -> str:
    return "#" + bytes(colour[:3]).hex()
