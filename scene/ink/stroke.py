"""Ink as values: strokes in metres, and what groups of them say."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..pose import RigidPose

Colour = tuple[int, int, int, int]  # sRGB and opacity, 0 to 255

BLACK: Colour = (0, 0, 0, 255)
PIXEL_M = 0.0254 / 96  # CSS's pixel, which is also the unit of a file that names none
MAX_STROKES, MAX_POINTS = 50_000, 1_000_000
REACH_M = 1e6
ROOM, BOARD = "", "board"


def on_head(name: str) -> str:
    """The anchor of ink that follows this person's head."""
    return f"head:{name}"


@dataclass(frozen=True, slots=True, eq=False)
class Stroke:
    """A round line of varying width. One point makes a dot."""

    points: np.ndarray  # (n, 3), n > 0
    widths_m: np.ndarray  # (n,)
    colour: Colour = BLACK
    times_s: np.ndarray | None = None  # (n,), from the stroke's first point
    view: np.ndarray = field(default_factory=lambda: np.eye(3))  # columns: the writer's right, up and back
    anchor: str = ROOM  # whose frame the points are in: the room's, the board's or a head's
    rings: tuple[int, ...] = ()  # if it is a filled shape: where its outline, and then each hole, ends in `points`

    @property
    def sound(self) -> bool:
        """Whether every number is within reach, the view is a rotation, and the rings share out the points."""
        ends, times_s = (0, *self.rings), 0 if self.times_s is None else self.times_s
        return bool(
            len(self.points)
            and all(np.abs(values).max() <= REACH_M for values in (self.points, self.widths_m, times_s, self.view))
            and self.widths_m.min() >= 0
            and np.abs(self.view.T @ self.view - np.eye(3)).max() <= 1e-3
            and (not self.rings or (ends[-1] == len(self.points) and np.diff(ends).min() >= 3))
        )

    def loops(self) -> list[np.ndarray]:
        """A filled shape's rings, each (n, 3) and closed."""
        return [np.vstack([ring, ring[:1]]) for ring in np.split(self.points, self.rings[:-1])]

    def moved(self, pose: RigidPose, scale: float = 1.0) -> "Stroke":
        """Scaled about the origin, and then taken through `pose`."""
        points, view = pose.apply(self.points * scale), pose.rotation @ self.view
        return replace(self, points=points, widths_m=self.widths_m * scale, view=view)

    def part(self, which: slice | np.ndarray) -> "Stroke":
        times_s = None if self.times_s is None else self.times_s[which]
        return replace(self, points=self.points[which], widths_m=self.widths_m[which], times_s=times_s)


@dataclass(frozen=True, slots=True)
class Label:
    """What some strokes say or show: a character, a word, a line or a drawing. Labels may overlap."""

    text: str
    strokes: tuple[int, ...]
    typed: bool = False  # the strokes are the shapes of a font's letters, and an SVG file holds the text instead


@dataclass(frozen=True, slots=True)
class Ink:
    strokes: Sequence[Stroke] = ()  # later ones lie on top
    labels: Sequence[Label] = ()


def bounds(strokes: Iterable[Stroke]) -> np.ndarray:
    """The lowest and highest corners, (2, 3), of the box that holds the strokes' full width. Zero if there are none."""
    if not (strokes := list(strokes)):
        return np.zeros((2, 3))
    points = np.concatenate([stroke.points for stroke in strokes])
    radii = np.concatenate([stroke.widths_m for stroke in strokes])[:, None] / 2
    return np.array([(points - radii).min(axis=0), (points + radii).max(axis=0)])


def paper_for(strokes: Iterable[Stroke]) -> Colour:
    """White, unless some of the ink is too pale for that and none is dark."""
    lumas = [np.dot(colour[:3], (0.3, 0.59, 0.11)) for colour in {s.colour for s in strokes} if colour[3] == 255]
    return (32, 35, 42, 255) if lumas and max(lumas) > 225 and min(lumas) > 70 else (255, 255, 255, 255)
