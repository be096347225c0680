"""Puts glyphs side by side, and breaks text into lines."""

import textwrap
import unicodedata
from collections.abc import Sequence

import numpy as np

from ...scene.errors import VisavisError
from .letters import ALPHABET
from .planar import Drawing

MOST_CHARACTERS = 2_000
LINE_PITCH = 2.0
_LEVELS = np.linspace(-1.2, 0.6, 19)
_BESIDE_MARK = 0.06
_OVERHANG = 0.1  # how far a tail or a bar may reach past its neighbour's edge


def wrapped(text: str, columns: int) -> list[str]:
    """The lines of `text`, or an error if it cannot be written."""
    if len(text) > MOST_CHARACTERS:
        raise VisavisError(
            f"the text has {len(text):,} characters, and at most {MOST_CHARACTERS:,} are written at a time"
        )
    if unknown := [each for each in unicodedata.normalize("NFC", text) if each not in ALPHABET + "\t\r\n"]:
        names = [f"U+{ord(each):04X} {unicodedata.name(each, '')}".strip() for each in dict.fromkeys(unknown)]
        shown = [f"{each!r} ({name})" for each, name in zip(dict.fromkeys(unknown), names, strict=True)]
        more = f" and {len(shown) - 3} more" if len(shown) > 3 else ""
        raise VisavisError(f"cannot write {', '.join(shown[:3])}{more}: only printable ASCII can be written")
    wrapper = textwrap.TextWrapper(max(columns, 1), tabsize=4, break_on_hyphens=False)
    return [line for paragraph in text.splitlines() for line in wrapper.wrap(paragraph) or [""]]


def space_width(gap: float) -> float:
    return 0.5 + gap


def set_line(text: str, glyphs: Sequence[Drawing], gap: float) -> list[Drawing]:
    """`glyphs`, one for each character but the spaces, moved along from x = 0 until their ink is `gap` apart."""
    placed, rest = [], iter(glyphs)
    edge, end, previous = np.zeros(len(_LEVELS)), -gap, " "
    for character in text:
        if character == " ":
            end += space_width(gap)
        else:
            glyph = next(rest)
            x, y = np.concatenate(glyph).T
            # Ink at other heights counts too, as if it stood further off; and a thin glyph needs more room.
            back = 1.5 * np.maximum(np.abs(y - _LEVELS[:, None]) - 0.08, 0) - 0.08 * (np.ptp(x) < 0.2)
            if (previous + character).isalnum():
                shift = max((edge - (x + back).min(1)).max() + gap, end - x.min() - _OVERHANG)
            else:
                shift = end - x.min() + gap + _BESIDE_MARK * (previous != " ") * (1 + (previous == character))
            placed.append([np.add(stroke, [shift, 0]) for stroke in glyph])
            edge, end = (x - back).max(1) + shift, max(end, x.max() + shift)
        previous = character
    return placed
