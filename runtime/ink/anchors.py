"""What every pointing device gives the pen, and where it lands: in the room, on the board or on a head."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ...models.face.decoder import FaceDecoder
from ...scene.character import Character
from ...scene.ink.lettering import box_holds
from ...scene.ink.shaping import segment_gaps
from ...scene.ink.stroke import ROOM, Stroke, is_sheet, on_head
from ...scene.pose import RigidPose
from ...scene.storage.recording import Person
from .page import Model, Page

UNIT_M = 0.001  # what a pixel is to a pointer that has none
AIR_M = 0.15  # how far in front of the scene's middle a ray writes
SKIN_GAP_M = 0.003
People = Mapping[Person, tuple[RigidPose, np.ndarray]]  # each head's pose, and its face's latent

ON_BOARD_M, ON_HEAD_M, ON_MODEL_M = 0.02, 0.3, 0.04
_OUT = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, slots=True)
class Pointer:
    """One sample of a pen: a tip in space or, with a `direction`, a ray."""

    time_s: float
    position: np.ndarray  # (3,)
    pressed: bool
    pressure: float | None = None  # 0 to 1; without it, speed sets the width
    view: np.ndarray = field(default_factory=lambda: np.eye(3))  # columns: the user's right, up and back
    direction: np.ndarray | None = None  # (3,), of length 1
    reach_m: float = 0.015  # of the eraser and of selecting
    pixel_rad: float | None = None  # for a ray from a screen, on which a millimetre of width or reach is a pixel
    part: Literal["all", "board", "people", "heads"] = "all"  # what it can reach, as a screen shows these apart

    def within(self, pose: RigidPose) -> tuple[np.ndarray, np.ndarray | None]:
        """This pointer, expressed in the frame that `pose` places."""
        return pose.inverse().apply(self.position), None if self.direction is None else self.direction @ pose.rotation

    def scale_at(self, distance_m: float | np.ndarray) -> float | np.ndarray:
        return 1.0 if self.pixel_rad is None else self.pixel_rad * distance_m / UNIT_M


@dataclass(slots=True)
class Ground:
    """The surface that a stroke is drawn on, in its anchor's frame: a plane, or a mesh that a plane extends."""

    point: np.ndarray  # (3,)
    normal: np.ndarray  # (3,)
    mesh: np.ndarray | None = None  # (triangles, 3 corners, 3)

    def meet(self, origin: np.ndarray, direction: np.ndarray | None) -> np.ndarray | None:
        """Where a ray hits this surface, or the surface's nearest point to a tip."""
        if direction is None:
            return origin - self.normal * ((origin - self.point) @ self.normal)
        if self.mesh is not None and (distance_m := mesh_distance(self.mesh, origin, direction)) is not None:
            self.point = origin + direction * (distance_m - SKIN_GAP_M)
            return self.point
        slope, height = direction @ self.normal, (self.point - origin) @ self.normal
        return origin + direction * height / slope if abs(slope) > 0.02 and height * slope > 0 else None


def mesh_distance(mesh: np.ndarray, origin: np.ndarray, direction: np.ndarray) -> float | None:
    """How far along a ray the first triangle is."""
    across = np.linalg.svd(direction[None])[2][1:]
    flat = ((mesh.reshape(-1, 3) - origin) @ across.T).reshape(-1, 3, 2)
    after, last = flat[:, [1, 2, 0]], flat[:, [2, 0, 1]]
    weights = after[..., 0] * last[..., 1] - after[..., 1] * last[..., 0]
    total = weights.sum(axis=1)
    hit = (weights * total[:, None] >= 0).all(axis=1) & (total != 0)
    distances = np.vecdot((mesh[hit] - origin) @ direction, weights[hit]) / total[hit]
    return float(distances[distances > 0].min()) if (distances > 0).any() else None


def touched(
    strokes: Mapping[str, Stroke], balls: np.ndarray, pose: RigidPose, pointer: Pointer
) -> dict[str, np.ndarray]:
    """The strokes within a pointer's reach, each with its nearest point. `balls`, (strokes, 4), bound them."""
    origin, direction = pointer.within(pose)

    def seen(points: np.ndarray) -> tuple[np.ndarray, float | np.ndarray]:
        """The offsets of points from the pointer, across its ray, and the pointer's reach at each."""
        if direction is None:
            return points - origin, pointer.reach_m
        depths = ((points - origin) @ direction).clip(0)
        return points - origin - depths[:, None] * direction, pointer.reach_m * pointer.scale_at(depths)

    offsets, reach_m = seen(balls[:, :3])
    keys, found = list(strokes), {}
    for index in np.flatnonzero(np.linalg.norm(offsets, axis=1) < balls[:, 3] + 2 * reach_m):
        stroke = strokes[keys[index]]
        offsets, reach_m = seen(stroke.points)
        gaps = (
            segment_gaps(np.zeros(3), offsets, np.vstack([offsets[1:], offsets[-1:]])) - stroke.widths_m / 2 - reach_m
        )
        if gaps.min() < 0:
            found[keys[index]] = stroke.points[gaps.argmin()]
        elif stroke.text:
            place = Ground(stroke.points[0], stroke.view[:, 2]).meet(origin, direction)
            near = place is not None and (direction is not None or np.linalg.norm(place - origin) < ON_BOARD_M)
            if near and place is not None and box_holds(stroke, place[None]):
                found[keys[index]] = place
    return found


class Anchors:
    def __init__(self, page: Page) -> None:
        self.people: People = {}
        self.page, self._version = page, 0
        self._strokes: dict[str, dict[str, Stroke]] = {}  # by anchor
        self._anchors: dict[str, str] = {}
        self._balls: dict[str, tuple[float, ...]] = {}

    def poses(self, pointer: Pointer | None = None) -> dict[str, RigidPose]:
        """The pose of each anchor that the pointer can reach."""
        part, board = pointer.part if pointer else "all", self.page.board
        heads = {on_head(person.name): head for person, (head, _) in self.people.items()}
        if part == "board":
            return {board.sheet: board.pose}
        if part == "heads" and heads:
            return heads
        poses = {ROOM: RigidPose.identity(), **heads}
        if model := self.page.model:
            poses[model.anchor] = model.pose
        return poses | ({board.sheet: board.pose} if board.shown and part == "all" else {})

    def landing(self, pointer: Pointer, on_avatars: bool) -> tuple[str, Ground | None]:
        """The anchor of a stroke that starts here, and what it is drawn on. A tip in the air needs nothing."""
        poses, size_m, model = self.poses(pointer), self.page.board.size_m, self.page.model
        if sheet := next(filter(is_sheet, poses), None):
            (origin, direction), board = pointer.within(poses[sheet]), Ground(np.zeros(3), _OUT)
            place = board.meet(origin, direction)
            near = direction is not None or abs(origin[2]) < ON_BOARD_M
            if pointer.part == "board" or (near and place is not None and (2 * abs(place[:2]) < size_m).all()):
                return sheet, board
        if model and model.anchor in poses and (landed := _on_model(model, pointer)):
            return landed
        if self.people and (on_avatars or ROOM not in poses):
            person = min(self.people, key=lambda each: _miss_m(pointer, self.people[each][0]))
            head, face = self.people[person]
            if _miss_m(pointer, head) < ON_HEAD_M or ROOM not in poses:
                origin, direction = pointer.within(head)
                if direction is None:
                    return on_head(person.name), None
                ground = Ground(np.array([0, 0, -0.06]), -direction, _skin(person, face))
                return on_head(person.name), ground
        back = pointer.view[:, 2]
        if pointer.direction is None:
            return ROOM, None
        return ROOM, Ground(back * min(AIR_M, pointer.position @ back - AIR_M), back)

    def touched(self, pointer: Pointer) -> dict[str, np.ndarray]:
        """The keys of the strokes in reach, each with its nearest point."""
        self._follow()
        found: dict[str, np.ndarray] = {}
        for anchor, pose in self.poses(pointer).items():
            if strokes := self._strokes.get(anchor):
                found |= touched(strokes, np.array([self._balls[key] for key in strokes]), pose, pointer)
        return found

    def cluster(self, keys: set[str]) -> set[str]:
        """The given strokes, and all that are chained to them by closeness, as a word's strokes are."""
        self._follow()
        strokes = next((each for each in self._strokes.values() if keys & each.keys()), {})
        names, balls = list(strokes), np.array([self._balls[key] for key in strokes])
        waiting, joined = [i for i, key in enumerate(names) if key in keys], np.isin(names, list(keys))
        for index in waiting:
            near = np.linalg.norm(balls[:, :3] - balls[index, :3], axis=1) < 1.2 * (balls[:, 3] + balls[index, 3])
            waiting += np.flatnonzero(near & ~joined).tolist()
            joined |= near
        return {names[index] for index in waiting}

    def _follow(self) -> None:
        edits, self._version = self.page.since(self._version)
        for key, stroke in edits.items():
            if key in self._balls:
                del self._strokes[self._anchors.pop(key)][key], self._balls[key]
            if stroke:
                low, high = stroke.points.min(axis=0), stroke.points.max(axis=0)
                self._balls[key] = (*(low + high) / 2, (np.linalg.norm(high - low) + stroke.widths_m.max()) / 2)
                self._strokes.setdefault(stroke.anchor, {})[key], self._anchors[key] = stroke, stroke.anchor


def _on_model(model: Model, pointer: Pointer) -> tuple[str, Ground | None] | None:
    """Where a ray that hits the model draws, or a tip within its box."""
    origin, direction = pointer.within(model.pose)
    if direction is None:
        low, high = model.triangles.min(axis=(0, 1)) - ON_MODEL_M, model.triangles.max(axis=(0, 1)) + ON_MODEL_M
        return (model.anchor, None) if ((low < origin) & (origin < high)).all() else None
    if (distance_m := mesh_distance(model.triangles, origin, direction)) is None:
        return None
    return model.anchor, Ground(origin + distance_m * direction, -direction, model.triangles)


def _miss_m(pointer: Pointer, head: RigidPose) -> float:
    origin, direction = pointer.within(head)
    return float(np.linalg.norm(origin if direction is None else np.cross(origin, direction)))


def _skin(person: Person, face: np.ndarray) -> np.ndarray:
    """The triangles of a person's head as it is posed now."""
    if isinstance(person.look, Character):
        return person.look.figure.vertices[person.look.figure.faces]
    return FaceDecoder(person.look).decode(face, _OUT).vertices[person.look.faces]
