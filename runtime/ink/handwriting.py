"""Carries ink between strokes in space and the plane that the models work in, and chooses where new writing goes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...models.ink.cose import Cose
from ...models.ink.layout import Edit
from ...models.ink.planar import Drawing, distances
from ...scene.ink.stroke import BOARD_SIZE_M, ROOM, Colour, Ink, Plane, Stroke, bounds, is_sheet
from ...scene.pose import RigidPose
from .anchors import AIR_M
from .page import Page

BOARD_PAGE_M, AIR_PAGE_M = 0.92 * BOARD_SIZE_M, np.array([0.3, 0.26])
CAPITALS_DOWN_A_PAGE = 15
CHARACTER_WIDTH, LINE_DROP, PEN_WIDTH = 0.85, 1.5, 0.09  # in heights of a capital
LEAST_COLUMNS = 12


@dataclass(frozen=True, slots=True)
class Changes:
    """An edit of 3D strokes by a 2D model. Its numbers are indices into the strokes that were given."""

    removed: list[int]
    moved: dict[int, Stroke]
    added: list[Stroke]


def writing_in(strokes: Sequence[Stroke]) -> Drawing:
    """The pen strokes among `strokes`, flattened into their own plane for the handwriting models."""
    return _flattened(strokes)[2]


def changes_to(strokes: Sequence[Stroke], editor: Callable[[Drawing], Edit]) -> Changes:
    """What `editor`, such as `Handwriting.beautify`, does to strokes in space."""
    plane, indices, drawing = _flattened(strokes)
    edit, moved = editor(drawing), {}
    for index, step in edit.moved.items():
        stroke = strokes[indices[index]]
        moved[indices[index]] = replace(stroke, points=stroke.points + plane.place(step) - plane.pose.position)
    pens = [strokes[indices[index]] for index in edit.like]
    added = [plane.lift([line], like=[pen])[0] for line, pen in zip(edit.added, pens, strict=True)]
    return Changes([indices[index] for index in edit.removed], moved, added)


def edited(ink: Ink, editor: Callable[[Drawing], Edit]) -> Ink:
    """`ink` after the edit. A label goes when any of its strokes does, since it may no longer be true."""
    changes = changes_to(ink.strokes, editor)
    kept = sorted(set(range(len(ink.strokes))) - set(changes.removed))
    places = {old: new for new, old in enumerate(kept)}
    whole = [label for label in ink.labels if all(index in places for index in label.strokes)]
    labels = [replace(label, strokes=tuple(places[index] for index in label.strokes)) for label in whole]
    strokes = [*(changes.moved.get(index, ink.strokes[index]) for index in kept), *changes.added]
    return Ink(strokes, labels, ink.pictures)


def _flattened(strokes: Sequence[Stroke]) -> tuple[Plane, list[int], Drawing]:
    """The plane and 2D paths of the pen strokes, leaving out filled shapes and highlighter marks."""
    lines = [index for index, stroke in enumerate(strokes) if not stroke.rings]
    indices = [index for index in lines if strokes[index].colour[3] > 200] or lines
    plane = Plane.of([strokes[index] for index in indices])
    return plane, indices, plane.flatten(strokes[index] for index in indices)


def tidied(cose: Cose, stroke: Stroke) -> Stroke:
    """A stroke smoothed by CoSE in its own plane. It keeps its colour, widths, times and depth off that plane."""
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


@dataclass(frozen=True, slots=True)
class Spot:
    plane: Plane
    corner_m: tuple[float, float]  # the top left, in the plane
    capital_m: float
    like: Sequence[Stroke]

    @property
    def columns(self) -> int:
        right_m = (BOARD_PAGE_M if is_sheet(self.like[-1].anchor) else AIR_PAGE_M)[0] / 2
        return max(int((right_m - self.corner_m[0]) / (CHARACTER_WIDTH * self.capital_m)), LEAST_COLUMNS)

    def fill(self, lines: Sequence[np.ndarray]) -> list[Stroke]:
        """Turn `lines`, whose capitals are 1 high on a baseline through the origin, into strokes at this spot."""
        return self.plane.lift(
            [np.add(line, (0, LINE_DROP)) * self.capital_m + self.corner_m for line in lines], self.like
        )


def spot_under(sample: Sequence[Stroke]) -> Spot:
    lines = (plane := Plane.of(sample)).flatten(sample)
    capital_m = max(float(np.percentile([np.ptp(line[:, 1]) for line in lines], 90)), 0.004)
    return Spot(
        plane, (min(line[:, 0].min() for line in lines), max(line[:, 1].max() for line in lines)), capital_m, sample
    )


def free_spot(page: Page, colour: Colour) -> Spot:
    """A place for new writing: under the board's or the room's ink, or at the top if there is no space."""
    anchor, size_m, depth_m = (page.board.sheet, BOARD_PAGE_M, 0.0) if page.board.shown else (ROOM, AIR_PAGE_M, AIR_M)
    (left, top), capital_m = -size_m / 2, size_m[1] / CAPITALS_DOWN_A_PAGE
    above = [stroke for stroke in page.snapshot().values() if stroke.anchor == anchor]
    if above and (lowest := -bounds(above)[0, 1]) < size_m[1] / 2 - LINE_DROP * capital_m:
        top = max(top, lowest)
    nib = Stroke(np.zeros((1, 3)), np.array([PEN_WIDTH * capital_m]), colour, anchor=anchor)
    return Spot(Plane(RigidPose(np.eye(3), np.array([0, 0, depth_m]))), (left, top), capital_m, [nib])
