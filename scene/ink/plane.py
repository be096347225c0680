"""The plane of the writing. The models work in it, on (n, 2) arrays in metres with x to the right and y down."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..pose import RigidPose
from .stroke import BLACK, ROOM, Stroke, bounds

THICKEST = 0.3  # over its height; thicker ink has no plane of its own, and is seen as its writer saw it
LEVEL = 0.85  # past this upward share of its normal, a plane is a table, whose top is away from the writer
WIDTH_PER_SIZE, GAP = 0.035, 0.1
_DOWN = np.array([1.0, -1.0])


@dataclass(frozen=True, slots=True)
class Plane:
    """`pose` has +X to the writer's right, +Y up the page and +Z towards the writer. By default it is a flat file's."""

    pose: RigidPose = field(default_factory=RigidPose.identity)

    @staticmethod
    def of(strokes: Sequence[Stroke]) -> "Plane":
        """The plane nearest `strokes`, upright and unmirrored. That of a flat file is `Plane()`."""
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
        """Strokes with the colour, anchor and usual width of `like`; or black, and as wide as suits their size."""
        lines = [np.asarray(line, float) for line in lines if len(line)]
        drawn = [stroke for stroke in like if not stroke.rings]
        if width_m is None:
            width_m = float(np.median([np.median(s.widths_m) for s in drawn])) if drawn else usual_width(lines)
        colour, anchor = (like[-1].colour, like[-1].anchor) if like else (BLACK, ROOM)
        view = self.pose.rotation
        return [Stroke(self.place(line), np.full(len(line), width_m), colour, None, view, anchor) for line in lines]


def usual_width(lines: Sequence[np.ndarray]) -> float:
    """A pen that suits strokes of this size."""
    sizes = [size for line in lines if (size := np.ptp(line, axis=0).max())]
    return WIDTH_PER_SIZE * float(np.percentile(sizes, 70)) if sizes else 0.001


def gathered(strokes: Sequence[Stroke]) -> list[Stroke]:
    """The strokes in one frame. Those of several anchors are set side by side."""
    anchors = sorted({stroke.anchor for stroke in strokes})
    if len(anchors) < 2:
        return list(strokes)
    boxes = np.array([bounds(stroke for stroke in strokes if stroke.anchor == anchor) for anchor in anchors])
    widths = np.ptp(boxes[..., 0], axis=1) + GAP * np.ptp(boxes, axis=1).max()
    shifts = np.outer(widths.cumsum() - widths / 2, (1, 0, 0)) - boxes.mean(axis=1)
    poses = {anchor: RigidPose(np.eye(3), shift) for anchor, shift in zip(anchors, shifts, strict=True)}
    return [replace(stroke.moved(poses[stroke.anchor]), anchor=ROOM) for stroke in strokes]


def facing_front(strokes: Sequence[Stroke]) -> list[Stroke]:
    """The strokes in their plane's own frame, as a flat file has them."""
    back = Plane.of(strokes := gathered(strokes)).pose.inverse()
    return [stroke.moved(back) for stroke in strokes]
