"""`visavis ink complete`, `tidy` and `trace`."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...models.ink.cose import Cose
from ...models.ink.planar import distances
from ...models.ink.sketch import Sketch
from ...scene.errors import VisavisError
from ...scene.ink.files import load_ink
from ...scene.ink.plane import Plane
from ...scene.ink.stroke import PIXEL_M, Ink, Stroke
from .checks import about, check_out
from .saving import save_ink


def complete_command(given: Namespace) -> int:
    ink, cose = _opened(given.file, given.out), Cose(given.weights)
    strokes, labels = list(ink.strokes), list(ink.labels)
    # Each line of a Quick, Draw! file is a drawing of its own.
    apart = given.file.suffix.lower() == ".ndjson" and bool(labels)
    for number, part in enumerate([label.strokes for label in labels] if apart else [range(len(strokes))]):
        drawn = [strokes[index] for index in part if not strokes[index].rings]
        plane = Plane.of(drawn)
        added = plane.lift(cose.complete(plane.flatten(drawn), given.strokes, given.seed), like=drawn)
        if apart:
            labels[number] = replace(labels[number], strokes=(*part, *range(len(strokes), len(strokes) + len(added))))
        strokes += added
    save_ink(Ink(strokes, labels), given.out)
    count = len(strokes) - len(ink.strokes)
    print(f"Strokes added: {count}" if count else "It looks finished. To add to it all the same, give --strokes N.")
    return 0


def tidy_command(given: Namespace) -> int:
    ink, cose = _opened(given.file, given.out), Cose(given.weights)
    save_ink(replace(ink, strokes=[tidied(cose, stroke) for stroke in ink.strokes]), given.out)
    return 0


def tidied(cose: Cose, stroke: Stroke) -> Stroke:
    """Tidied in its own plane. It keeps its colour, its widths and times, and its depth off that plane."""
    if stroke.rings:
        return stroke
    plane = Plane.of([stroke])
    (line,) = plane.flatten([stroke])
    tidy, before = cose.tidy(line), distances(line)
    after = distances(tidy) * before[-1] / (distances(tidy)[-1] or 1)
    depths = np.column_stack([np.interp(after, before, axis) for axis in (stroke.points - plane.place(line)).T])
    times_s = None if stroke.times_s is None else np.interp(after, before, stroke.times_s)
    widths_m = np.interp(after, before, stroke.widths_m)
    return replace(stroke, points=plane.place(tidy) + depths, widths_m=widths_m, times_s=times_s)


def trace_command(given: Namespace) -> int:
    # scikit-image and Pillow take a while to load, and the other commands need neither.
    from ...capture.still import load_still
    from ...models.ink.tracing import trace

    check_out(given.out, given.picture)
    picture, sketch = load_still(given.picture), Sketch(given.weights)
    with about(given.picture):
        traced = trace(sketch, picture)
    if not traced.strokes:
        raise VisavisError(f"{given.picture}: no ink stands out from its ground")
    lines = [(stroke + 0.5) * PIXEL_M for stroke in traced.strokes]
    save_ink(Ink(Plane().lift(lines, width_m=traced.width_px * PIXEL_M)), given.out)
    print(f"Strokes traced: {len(lines)}")
    return 0


def _opened(path: Path, out: Path) -> Ink:
    check_out(out, path)
    ink = load_ink(path)
    if all(stroke.rings for stroke in ink.strokes):
        raise VisavisError(f"{path}: holds no pen strokes")
    return ink
