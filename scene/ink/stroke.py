"""Ink as values: strokes in metres, their labels, and the plane of the writing, in which the models work."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import VisavisError
from ..pose import RigidPose

Colour = tuple[int, int, int, int]  # sRGB and opacity, 0 to 255

BLACK: Colour = (0, 0, 0, 255)
PIXEL_M = 0.0254 / 96  # CSS's pixel, which is also the unit of a file that names none
MAX_STROKES, MAX_POINTS = 50_000, 1_000_000
REACH_M = 1e6
ROOM, BOARD = "", "board"
BOARD_SIZE_M = np.array([1.2, 0.8])
MAX_BOARD_PAGES, MAX_TEXT_LENGTH = 99, 500
LETTER_POINTS = 40  # what a typed letter counts for among the points, since it is drawn as its outline
THICKEST = 0.3  # over its height; thicker ink has no plane of its own, and is seen as its writer saw it
LEVEL = 0.85  # past this upward share of its normal, a plane is a table, whose top is away from the writer
WIDTH_PER_SIZE, GAP = 0.035, 0.1
_DOWN = np.array([1.0, -1.0])
_BOARD_PAGE, _SLIDE = re.compile(r"board(?::([2-9]|[1-9][0-9]))?"), re.compile(r"slide:([0-9a-f]{1,32}):([0-9]{1,10})")
NOT_TEXT = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def check_size(strokes: int = 0, points: int = 0) -> None:
    """Refuse a file as soon as its reader has counted too many of either."""
    for count, most, noun in ((strokes, MAX_STROKES, "strokes"), (points, MAX_POINTS, "points")):
        if count > most:
            raise VisavisError(f"it has more than {most:,} {noun}")


def on_head(name: str) -> str:
    """The anchor of ink that follows this person's head."""
    return f"head:{name}"


def is_head(anchor: str) -> bool:
    return anchor.startswith(on_head(""))


def on_page(number: int) -> str:
    """The anchor of a page of the board, from 1."""
    return BOARD if number == 1 else f"{BOARD}:{number}"


def on_slide(share: str, page: int) -> str:
    """The anchor of a page of what is being presented. `share` is up to 32 hexadecimal digits."""
    return f"slide:{share}:{page}"


def on_model(share: str) -> str:
    return f"model:{share}"


def page_number(anchor: str) -> int:
    """Which page of the board the anchor is, or 0."""
    return int(match[1] or 1) if (match := _BOARD_PAGE.fullmatch(anchor)) else 0


def is_sheet(anchor: str) -> bool:
    """Whether the anchor is one that the board can show: one of its own pages, or a slide."""
    return bool(page_number(anchor) or _SLIDE.fullmatch(anchor))


def sheet_order(anchor: str) -> tuple[int, str, int]:
    """Sorts the board's pages first, then slides, then every other anchor."""
    if slide := _SLIDE.fullmatch(anchor):
        return 1, slide[1], int(slide[2])
    return (0, "", page_number(anchor)) if page_number(anchor) else (2, anchor, 0)


@dataclass(frozen=True, slots=True)
class Text:
    """Typed words. The stroke that holds them is their box: four corners, clockwise from the top left."""

    words: str
    em: float  # the font's size, in widths of the box
    note: bool = False  # whether the box is a sticky note

    @property
    def sound(self) -> bool:
        return len(self.words) <= MAX_TEXT_LENGTH and not NOT_TEXT.search(self.words) and 1e-4 <= self.em <= 10


@dataclass(frozen=True, slots=True, eq=False)
class Stroke:
    """A round line of varying width. One point makes a dot."""

    points: np.ndarray  # (n, 3), n > 0
    widths_m: np.ndarray  # (n,)
    colour: Colour = BLACK
    times_s: np.ndarray | None = None  # (n,), from the stroke's first point
    view: np.ndarray = field(default_factory=lambda: np.eye(3))  # columns: the writer's right, up and back
    anchor: str = ROOM  # whose frame the points are in: the room's, a sheet's, a model's or a head's
    rings: tuple[int, ...] = ()  # if it is a filled shape: where its outline, and then each hole, ends in `points`
    text: Text | None = None

    @property
    def cost(self) -> int:
        """What it counts for against a limit on points."""
        return len(self.points) + (LETTER_POINTS * len(self.text.words) if self.text else 0)

    @property
    def sound(self) -> bool:
        """Whether the stroke is valid: numbers in range, a view that is a rotation, and rings that cover the points."""
        ends, times_s = (0, *self.rings), 0 if self.times_s is None else self.times_s
        return bool(
            len(self.points)
            and all(np.abs(values).max() <= REACH_M for values in (self.points, self.widths_m, times_s, self.view))
            and self.widths_m.min() >= 0
            and np.abs(self.view.T @ self.view - np.eye(3)).max() <= 1e-3
            and (not self.rings or (ends[-1] == len(self.points) and np.diff(ends).min() >= 3))
            and (not self.text or (self.rings == (4,) and self.text.sound))
        )

    def loops(self) -> list[np.ndarray]:
        """A filled shape's rings, each (n, 3) and closed."""
        return [np.vstack([ring, ring[:1]]) for ring in np.split(self.points, self.rings[:-1])]

    def moved(self, pose: RigidPose, scale: float = 1.0) -> "Stroke":
        """The stroke scaled about the origin, and then transformed by `pose`."""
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
    pictures: Mapping[str, bytes] = field(default_factory=dict)  # a JPEG of each slide that has ink, by anchor


def bounds(strokes: Iterable[Stroke]) -> np.ndarray:
    """The lowest and highest corners, (2, 3), of the box that holds the strokes' full width. Zero if there are none."""
    if not (strokes := list(strokes)):
        return np.zeros((2, 3))
    points = np.concatenate([stroke.points for stroke in strokes])
    radii = np.concatenate([stroke.widths_m for stroke in strokes])[:, None] / 2
    return np.array([(points - radii).min(axis=0), (points + radii).max(axis=0)])


def paper_for(strokes: Iterable[Stroke]) -> Colour:
    """The background colour for these strokes: white, or dark if some are too pale for white and none is dark."""
    lumas = [np.dot(colour[:3], (0.3, 0.59, 0.11)) for colour in {s.colour for s in strokes} if colour[3] == 255]
    return (32, 35, 42, 255) if lumas and max(lumas) > 225 and min(lumas) > 70 else (255, 255, 255, 255)


@dataclass(frozen=True, slots=True)
class Plane:
    """The plane of some writing. `pose` has +X to the writer's right, +Y up the page and +Z towards the writer."""

    pose: RigidPose = field(default_factory=RigidPose.identity)

    @staticmethod
    def of(strokes: Sequence[Stroke]) -> "Plane":
        """The best-fitting plane for `strokes`, upright and unmirrored. For a 2D file's strokes it is `Plane()`."""
        if not strokes:
            return Plane()
        points = np.concatenate([stroke.points for stroke in strokes], dtype=float)
        left, _, right = np.linalg.svd(sum(stroke.view for stroke in strokes) + 1e-3 * strokes[0].view)
        _, view_up, back = (left @ right).T
        centre = points.mean(axis=0)
        spread = (points - centre).T @ (points - centre)
        # A line or a dot lies in many planes, of which this picks the one that faces the writer.
        spread += (1e-9 * np.trace(spread) + 1e-18) * (np.eye(3) - np.outer(back, back))
        sizes, axes = np.linalg.eigh(spread)
        normal = axes[:, 0] * np.sign(axes[:, 0] @ back)
        if sizes[0] > THICKEST**2 * sizes[1] or normal @ back < 0.2:
            normal = back
        across = np.cross(view_up if abs(normal[1]) > LEVEL else (0, 1, 0), normal)
        across /= np.linalg.norm(across)
        return Plane(RigidPose(np.stack([across, np.cross(normal, across), normal], 1), normal * (centre @ normal)))

    def flatten(self, strokes: Iterable[Stroke]) -> list[np.ndarray]:
        back = self.pose.inverse()
        return [back.apply(stroke.points)[:, :2] * _DOWN for stroke in strokes]

    def place(self, line: np.ndarray) -> np.ndarray:
        """The points in space, (n, 3), of points in the plane, (n, 2)."""
        return (line * _DOWN) @ self.pose.rotation[:, :2].T + self.pose.position

    def lift(
        self, lines: Iterable[np.ndarray], like: Sequence[Stroke] = (), width_m: float | None = None
    ) -> list[Stroke]:
        """Turn 2D lines into strokes in this plane, with the colour, anchor and width of `like` if it is given."""
        lines = [np.asarray(line, float) for line in lines if len(line)]
        drawn = [stroke for stroke in like if not stroke.rings]
        if width_m is None:
            width_m = float(np.median([np.median(s.widths_m) for s in drawn])) if drawn else usual_width(lines)
        colour, anchor = (like[-1].colour, like[-1].anchor) if like else (BLACK, ROOM)
        view = self.pose.rotation
        return [Stroke(self.place(line), np.full(len(line), width_m), colour, None, view, anchor) for line in lines]


def usual_width(lines: Sequence[np.ndarray]) -> float:
    """A pen width that suits strokes of this size."""
    sizes = [size for line in lines if (size := np.ptp(line, axis=0).max())]
    return WIDTH_PER_SIZE * float(np.percentile(sizes, 70)) if sizes else 0.001


def gathered(strokes: Sequence[Stroke]) -> list[Stroke]:
    """The strokes in one coordinate frame. Those of different anchors are set side by side."""
    anchors = sorted({stroke.anchor for stroke in strokes}, key=lambda each: (each != ROOM, sheet_order(each)))
    if len(anchors) < 2:
        return list(strokes)
    boxes = np.array([bounds(stroke for stroke in strokes if stroke.anchor == anchor) for anchor in anchors])
    widths = np.ptp(boxes[..., 0], axis=1) + GAP * np.ptp(boxes, axis=1).max()
    shifts = np.outer(widths.cumsum() - widths / 2, (1, 0, 0)) - boxes.mean(axis=1)
    poses = {anchor: RigidPose(np.eye(3), shift) for anchor, shift in zip(anchors, shifts, strict=True)}
    return [replace(stroke.moved(poses[stroke.anchor]), anchor=ROOM) for stroke in strokes]


def facing_front(strokes: Sequence[Stroke]) -> list[Stroke]:
    """The strokes moved into their own plane's frame, so that they can be written to a 2D file."""
    back = Plane.of(strokes := gathered(strokes)).pose.inverse()
    return [stroke.moved(back) for stroke in strokes]
