"""The characters that are read and written, and where each sits on the line.

A glyph is one written character. Its baseline is y = 0, and capitals are about 1 high.
"""

import math
import string
from collections.abc import Sequence

import numpy as np

from .planar import Drawing, bounds

ALPHABET = "".join(map(chr, range(32, 127)))
LETTERS_AND_DIGITS = string.ascii_letters + string.digits
X_HEIGHT = 0.58
_SHORT, _HANGING, _TALL = range(3)
_USUAL_HEIGHTS = np.array([X_HEIGHT, 1.05, 1.0])
_ZONES = dict.fromkeys("aceimnorsuvwxz", _SHORT) | dict.fromkeys("gjpqy", _HANGING)
_SHARES = {"t": 0.92, "Q": 1.06}


def numbered(text: Sequence[str]) -> np.ndarray:
    """Each character's place in the alphabet."""
    return np.array([ord(character) - ord(ALPHABET[0]) for character in text], np.int64)


def size_of(glyphs: Sequence[Drawing], text: Sequence[str]) -> float:
    """The height that capitals would have in the same writing as these letters and digits, in the ink's units."""
    zones, _, heights = _measured(glyphs, text)
    return math.exp(np.log(heights / _USUAL_HEIGHTS[zones]).mean())


def seated(glyphs: Sequence[Drawing], text: Sequence[str], proportions: bool = True) -> list[Drawing]:
    """Normalise one writer's letters and digits: centred on x = 0, on the baseline, and of their usual height.

    `proportions` keeps the writer's own ratio of short letters to tall and hanging ones.
    """
    zones, bodies, heights = _measured(glyphs, text)
    found = {zone: np.median(heights[zones == zone]) / _USUAL_HEIGHTS[zone] for zone in set(zones)}
    size = math.exp(np.log(list(found.values())).mean())
    ratios = [np.clip(found.get(zone, size) / size, 0.8, 1.2) if proportions else 1 for zone in range(3)]
    wanted = _USUAL_HEIGHTS * ratios
    placed = []
    for glyph, character, zone, (low, high), height in zip(glyphs, text, zones, bodies, heights, strict=True):
        scale = wanted[zone] / height
        top = -wanted[_SHORT if zone == _HANGING else zone] * min(_SHARES.get(character, 1), 1)
        if character == "f" and proportions and height > 1.25 * found[_TALL]:  # many write it with a tail
            scale *= 1.4
        placed.append([(stroke - [(low[0] + high[0]) / 2, low[1]]) * scale + [0, top] for stroke in glyph])
    return placed


def _measured(glyphs: Sequence[Drawing], text: Sequence[str]) -> tuple[np.ndarray, list, np.ndarray]:
    """Each glyph's zone (short, hanging or tall), its bounds without any dot, and the zone height it implies."""
    bodies = [
        bounds([max(glyph, key=lambda stroke: np.ptp(stroke[:, 1]))] if character in "ij" else glyph)
        for glyph, character in zip(glyphs, text, strict=True)
    ]
    heights = np.array([max(high[1] - low[1], (high[0] - low[0]) / 4, 1e-9) for low, high in bodies])
    shares = [_SHARES.get(character, 1) for character in text]
    return np.array([_ZONES.get(character, _TALL) for character in text]), bodies, heights / shares
