"""t-SNE maps of Sketch-RNN's latents, with the glyphs as markers."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.manifold import TSNE

from ...models.ink.planar import Drawing
from ...models.ink.sketch import Sketch, centred, forms
from ...scene.ink.datasets import Glyph
from ..text import plain

PERPLEXITY, CHARACTERS, STROKES = 40, 400, 100
_SIDE_PX, _HEAD_PX, _SHOTS = 1100, 110, 5
# Okabe and Ito's colours, which people with poor colour vision can tell apart; as BGR.
_COLOURS = [(178, 114, 0), (0, 94, 213), (115, 158, 0), (167, 121, 204), (0, 0, 0), (0, 159, 230), (233, 180, 86)]
_OTHERS = (140, 140, 140)

_Marker = tuple[Drawing, tuple[int, int, int]]


def map_png(sketch: Sketch, glyphs: Sequence[Glyph], random: np.random.Generator) -> bytes:
    """A PNG of two t-SNE maps, of whole characters and of single strokes, coloured by group."""
    chosen = _some(glyphs, random)
    groups = sorted({glyph.group for glyph in chosen})
    colours = dict(zip(groups, _COLOURS, strict=False))
    characters = [(glyph.strokes, colours.get(glyph.group, _OTHERS)) for glyph in chosen]
    every = [([stroke], colour) for strokes, colour in characters for stroke in strokes]
    strokes = [every[index] for index in random.permutation(len(every))[:STROKES]]
    panels = [_panel(sketch, characters, "characters"), _panel(sketch, strokes, "single strokes")]
    picture, left = np.hstack(panels), 30
    picture[_HEAD_PX:, _SIDE_PX] = 210
    for name, colour in [*colours.items(), *[("others", _OTHERS)] * (len(groups) > len(colours))]:
        left = _write(picture, plain(name)[:26], (left, 40), colour) + 36
    return cv2.imencode(".png", picture)[1].tobytes()


def _some(glyphs: Sequence[Glyph], random: np.random.Generator) -> list[Glyph]:
    """A random subset that fits the map. Each character keeps a few drawings, so that its cluster shows."""
    by_character = defaultdict(list)
    for index in random.permutation(len(glyphs)):
        by_character[glyphs[index].character].append(glyphs[index])
    shots = max(_SHOTS, CHARACTERS // len(by_character)) if len(glyphs) > CHARACTERS else CHARACTERS
    return [glyph for drawings in by_character.values() for glyph in drawings[:shots]][:CHARACTERS]


def _panel(sketch: Sketch, markers: Sequence[_Marker], title: str) -> np.ndarray:
    perplexity = min(PERPLEXITY, len(markers) / 2.5)
    latents = forms(sketch.encode([drawing for drawing, _ in markers]))
    places = TSNE(perplexity=perplexity, init="random", random_state=0).fit_transform(latents)
    # Markers move to the nearest free cells of a grid, so that none hides another.
    side = max(12, round(1.75 * len(markers) ** 0.5))
    cells = np.indices((side, side)).reshape(2, -1).T
    places = (places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-9) * (side - 1)
    taken, cell_px = cells[linear_sum_assignment(cdist(places, cells, "sqeuclidean"))[1]], _SIDE_PX / (side + 1)
    picture = np.full((_HEAD_PX + _SIDE_PX, _SIDE_PX, 3), 255, np.uint8)
    _write(picture, f"{len(markers)} {title}: t-SNE, perplexity {perplexity:.3g}", (30, 88), (60, 60, 60))
    for (drawing, colour), cell in zip(markers, taken, strict=True):
        for stroke in centred(drawing)[0]:
            points = (0.4 * np.vstack([stroke, stroke[-1:]]) + cell + 1) * cell_px + (0, _HEAD_PX)
            cv2.polylines(picture, [(16 * points).astype(np.int32)], False, colour, 1 + (side < 25), cv2.LINE_AA, 4)
    return picture


def _write(picture: np.ndarray, text: str, origin: tuple[int, int], colour: tuple[int, int, int]) -> int:
    """Draw text, and return the x at which it ends."""
    return cv2.putText(picture, text, origin, colour, cv2.FontFace("sans"), 22)[0][0]
