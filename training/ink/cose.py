"""Trains CoSE and writes its graphs."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from ...models.ink.curves import CODE, MOST_CONTEXT, OUTLINE, POINTS
from ...models.ink.planar import Drawing
from ...scene.ink.collecting import collect
from ...scene.ink.sets import find_set, load_set
from ..graphs import export_graph
from .course import Course
from .diagrams import compose_diagrams
from .next_strokes import Examples, NextStroke, prediction
from .stroke_codes import StrokeCoder, reconstruction

RECIPE = {"stroke codes": 100.0, "next strokes": 260.0}
_COPIES, _OWN_COPIES, _DIAGRAMS, VALIDATION = 6, 50_000, 12_000, 20
# Quick, Draw! has 345 subjects, few of which anyone draws on a board. These count five times.
_COMMON = {"face", "smiley face", "house", "sun", "cat", "flower", "car", "tree", "envelope", "clock", "snowman"}


def train_cose(data: Path, out: Path, seconds: float | None, report: Callable[[str, float], None]) -> None:
    """`data` holds the Quick, Draw! and Detexify sets, or else ink files of the user's own."""
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    drawings, copies = training_drawings(data, random)
    course, coder, model = Course(RECIPE, out, seconds, report), StrokeCoder(), NextStroke()
    course.train("stroke codes", coder, reconstruction(coder, drawings, copies))
    course.train("next strokes", model, prediction(model, coder, Examples(drawings, copies, random)))
    _export(coder, model, out)


def training_drawings(data: Path, random: np.random.Generator) -> tuple[list[Drawing], list[int]]:
    """The drawings, and how many times each counts. Every twentieth of Quick, Draw! is kept back for validation."""
    if not any(data.rglob("quickdraw_raw_train.npz")):
        own = [glyph.strokes for glyph in collect([data])]
        pages = [each[start : start + MOST_CONTEXT] for each in own for start in range(0, len(each), MOST_CONTEXT)]
        return pages, [min(60, 1 + _OWN_COPIES // len(pages))] * len(pages)
    doodles, symbols = (load_set(find_set(data, name)) for name in ("quickdraw_raw_train", "detexify_train"))
    kept = [index for index in np.flatnonzero(doodles.extras["recognized"]) if index % VALIDATION]
    drawings = [doodles.drawings[index] for index in kept] + symbols.drawings
    copies = [_COPIES * (5 if doodles.labels[index] in _COMMON else 1) for index in kept] + [3] * len(symbols.drawings)
    return drawings + compose_diagrams(symbols, _DIAGRAMS, random), copies + [1] * _DIAGRAMS


def _export(coder: StrokeCoder, model: NextStroke, out: Path) -> None:
    shapes = {"shapes": torch.zeros(3, POINTS, 2)}
    export_graph(coder.encoder, shapes, ["codes"], out / "ink_cose_encoder.onnx", {"shapes": [0]})
    curve = {"codes": torch.zeros(3, CODE), "times": torch.zeros(5)}
    export_graph(coder.decoder, curve, ["shapes"], out / "ink_cose_decoder.onnx", dict.fromkeys(curve, (0,)))
    context = {
        "strokes": torch.zeros(3, 7, CODE + 2 * OUTLINE + 1),
        "places": torch.zeros(3, 7, 3),
        "absent": torch.zeros(3, 7),
    }
    free = dict.fromkeys([*context, "tokens"], (0, 1))
    export_graph(model.relations, context, ["tokens", "place", "done"], out / "ink_cose_place.onnx", free)
    asked = context | {"tokens": model.relations(*context.values())[0], "target": torch.zeros(3, 3)}
    export_graph(model.next_code, asked, ["code"], out / "ink_cose_code.onnx", free | {"target": (0,)})
