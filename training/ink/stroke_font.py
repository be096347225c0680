"""A plain stroke font. It supplies punctuation, and letter forms that the few real writers do not use.

Each line of its file is a character and its strokes, split by ";". A stroke is a smooth curve through points, with
a corner before each "/". Capitals are 10 high, and y runs up. A blank line parts printed forms from joined-up ones.
"""

import numpy as np

from ...models.ink.pen_path import rounded
from ...models.ink.planar import Drawing, Stroke, spaced
from ...scene.files import asset


def stroke_font(joined: bool = False) -> dict[str, list[Drawing]]:
    """The forms of each character, as glyphs."""
    font: dict[str, list[Drawing]] = {}
    for line in asset("ink_writer_font.txt").read_text("ascii").split("\n\n")[joined].splitlines():
        strokes = [_stroke(text) for text in line[2:].split(";")]
        middle = max(stroke[:, 0].max() for stroke in strokes) / 2
        font.setdefault(line[0], []).append([stroke - [middle, 0] for stroke in strokes])
    return font


def _stroke(text: str) -> Stroke:
    curves = [np.empty((0, 2))]
    for piece in text.split("/"):
        points = np.array([point.split(",") for point in piece.split()], float) * [0.1, -0.1]
        curves.append(rounded(np.concatenate([curves[-1][-1:], points]), 3))
    return spaced(np.concatenate(curves), 0.03)
