"""Carries handwriting between strokes in space and the plane that the models work in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ...models.ink.edits import Edit
from ...models.ink.planar import Drawing
from ...scene.ink.plane import Plane
from ...scene.ink.stroke import Ink, Stroke


@dataclass(frozen=True, slots=True)
class Changes:
    """An edit in space. The numbers are indices of the strokes that were given."""

    removed: list[int]
    moved: dict[int, Stroke]
    added: list[Stroke]


def writing_in(strokes: Sequence[Stroke]) -> Drawing:
    """The pen's strokes in their own plane."""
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
    return Ink([*(changes.moved.get(index, ink.strokes[index]) for index in kept), *changes.added], labels)


def _flattened(strokes: Sequence[Stroke]) -> tuple[Plane, list[int], Drawing]:
    """Filled shapes are no pen's path, and see-through strokes among solid ones are a highlighter's."""
    lines = [index for index, stroke in enumerate(strokes) if not stroke.rings]
    indices = [index for index in lines if strokes[index].colour[3] > 200] or lines
    plane = Plane.of([strokes[index] for index in indices])
    return plane, indices, plane.flatten(strokes[index] for index in indices)
