"""What the ink models share: strokes in the plane of the writing (x right, y down), the alphabet, and mixture sampling.

A glyph is one written character. Its baseline is y = 0, and capitals are about 1 high.
"""

import math
import string
import unicodedata
from collections.abc import Sequence

import cv2
import numpy as np

Stroke = np.ndarray  # (points, 2) floats; a dot has one point
Drawing = list[Stroke]
ALPHABET = "".join(map(chr, [*range(32, 127), *range(0xA1, 0xAD), *range(0xAE, 0x100)])) + "€"  # what is read
DRAWN = "\ufffc"  # what a drawing reads as
ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u0327"
TYPOGRAPHIC = "\u2018\u2019\u201a\u201c\u201d\u201e\u2013\u2014\u2026"  # written, but read as their ASCII likes
_NUMBERS = {character: number for number, character in enumerate(ALPHABET + DRAWN + ACCENTS + TYPOGRAPHIC)}
CHARACTERS, BLANK = len(_NUMBERS), len(ALPHABET) + 1
LETTERS_AND_DIGITS = string.ascii_letters + string.digits
X_HEIGHT = 0.58
_SHORT, _HANGING, _TALL = range(3)
_USUAL_HEIGHTS = np.array([X_HEIGHT, 1.05, 1.0])
_ZONES = dict.fromkeys("aceimnorsuvwxz", _SHORT) | dict.fromkeys("gjpqy", _HANGING)
_SHARES = {"t": 0.92, "Q": 1.06}


def bounds(strokes: Sequence[Stroke]) -> tuple[np.ndarray, np.ndarray]:
    """The bounding box of one or more strokes, as its lowest and its highest (x, y)."""
    points = np.concatenate(strokes)
    return points.min(0), points.max(0)


def distances(stroke: Stroke) -> np.ndarray:
    """How far along the stroke each point lies, (points,)."""
    return np.concatenate([[0.0], np.cumsum(np.hypot(*(stroke[1:] - stroke[:-1]).T))])


def resampled(stroke: Stroke, count: int) -> Stroke:
    """`count` points, evenly spaced along the stroke, from its start to its end."""
    along = distances(stroke)
    wanted = np.linspace(0, along[-1], count)
    return np.stack([np.interp(wanted, along, axis) for axis in stroke.T], 1)


def spaced(stroke: Stroke, step: float) -> Stroke:
    """The stroke with about `step` between its points. One shorter than half a step becomes a dot."""
    return resampled(stroke, round(distances(stroke)[-1] / step) + 1)


def simplified(stroke: Stroke, tolerance: float) -> Stroke:
    """The points that Ramer-Douglas-Peucker keeps."""
    start = stroke[0]  # OpenCV works in float32, which would lose a small stroke far from the origin
    offsets = (stroke - start).astype(np.float32)
    if len(stroke) > 2 and not offsets[-1].any():
        # OpenCV would take it for a polygon, and start it elsewhere.
        return np.concatenate([simplified(stroke[:-1], tolerance), stroke[-1:]]) if offsets.any() else stroke[:1]
    return cv2.approxPolyDP(offsets[:, None], tolerance, closed=False)[:, 0] + start


def choose(logits: np.ndarray, random: np.random.Generator, temperature: float = 1.0) -> np.ndarray:
    """Sample an index along the last axis of `logits`. A temperature of 0 takes the largest."""
    return (logits + temperature * random.gumbel(size=logits.shape)).argmax(-1)


def sample_mixture(mixture: np.ndarray, random: np.random.Generator, temperature: float = 1.0) -> np.ndarray:
    """One draw from each mixture, (..., components, numbers) -> (..., size). The temperature scales the variance."""
    size = (mixture.shape[-1] - 1) // 2
    index = choose(mixture[..., 0], random, temperature)
    chosen = np.take_along_axis(mixture, index[..., None, None], -2)[..., 0, 1:]
    noise = random.standard_normal((*index.shape, size), np.float32)
    if chosen.shape[-1] > 2 * size:
        correlation = chosen[..., -1]
        noise[..., 1] = correlation * noise[..., 0] + np.sqrt(1 - correlation**2) * noise[..., 1]
    return chosen[..., :size] + temperature**0.5 * np.exp(chosen[..., size : 2 * size]) * noise


def numbered(text: Sequence[str]) -> np.ndarray:
    """Each character's number, which is its place in the alphabet if it has one."""
    return np.array([_NUMBERS[character] for character in text], np.int64)


def parts_of(character: str) -> tuple[str, str]:
    """A character's base, and its accent if it has one."""
    parts = unicodedata.normalize("NFD", character)
    return parts[0], parts[1:]


def accented(base: str, glyph: Drawing, accent: Drawing) -> Drawing:
    """The `glyph` of `base` with an `accent`, which is drawn as for a short letter. An i loses its dot."""
    body = [max(glyph, key=lambda stroke: np.ptp(stroke[:, 1]))] if base == "i" else glyph
    points, (low, high) = np.concatenate(body), bounds(accent)
    top, below = points[:, 1].min(), high[1] > 0
    near = points[points[:, 1] > -0.05 + points[:, 1].max() if below else points[:, 1] < top + 0.15, 0]
    shift = [(near.min() + near.max() - low[0] - high[0]) / 2, 0 if below else top - 0.15 - high[1]]
    return [*body, *(stroke + shift for stroke in accent)]


def leaving_stroke(character: str, glyph: Drawing) -> int:
    """Which stroke of a letter runs on to the next. Those after it are dots, bars and accents, which are added late."""
    base, accent = parts_of(character)
    if base in "fijt":
        return int(np.argmax([np.ptp(stroke[:, 1]) for stroke in glyph]))
    return 0 if base == "x" or accent else len(glyph) - 1


def centred(glyph: Drawing) -> Drawing:
    return [stroke - (np.mean(bounds(glyph), 0)[0], 0) for stroke in glyph]


def steps_of(strokes: Sequence[Stroke]) -> np.ndarray:
    return np.concatenate([np.diff(stroke, axis=0) for stroke in strokes])


def slant_of(steps: np.ndarray) -> float:
    """How far right the pen's steep `steps`, (n, 2), lean for each unit that they rise. Those going down count most."""
    across, down = steps.T
    slant = 0.0
    for _ in range(3):
        lean = (-across - slant * down) / np.where(down == 0, 1e-9, down)
        weights = np.maximum(down, -0.25 * down) * np.maximum(1 - np.minimum(np.abs(lean), 1) ** 2, 0) ** 2
        slant += float(weights @ lean / (weights.sum() + 1e-12))
    return slant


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
