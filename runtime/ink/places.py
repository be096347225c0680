"""The room, the board and the heads: where they are, what a pointer lands on, and which strokes it touches."""

from collections.abc import Mapping

import numpy as np

from ...models.face.decoder import FaceDecoder
from ...scene.character.value import Character
from ...scene.ink.stroke import BOARD, ROOM, Stroke, on_head
from ...scene.pose import RigidPose
from ...scene.recording import Person
from .page import BOARD_SIZE_M, Page
from .pointer import AIR_M, Ground, Pointer, touched

People = Mapping[Person, tuple[RigidPose, np.ndarray]]  # each head's pose, and its face's latent

ON_BOARD_M, ON_HEAD_M = 0.02, 0.3
_OUT = np.array([0.0, 0.0, 1.0])


class Places:
    def __init__(self, page: Page) -> None:
        self.people: People = {}
        self._page, self._version = page, 0
        self._strokes: dict[str, dict[str, Stroke]] = {}  # by anchor
        self._anchors: dict[str, str] = {}
        self._balls: dict[str, tuple[float, ...]] = {}

    def poses(self, pointer: Pointer | None = None) -> dict[str, RigidPose]:
        """Of each anchor that the pointer can reach."""
        part, board = pointer.part if pointer else "all", self._page.board
        heads = {on_head(person.name): head for person, (head, _) in self.people.items()}
        if part == "board":
            return {BOARD: board.pose}
        if part == "heads" and heads:
            return heads
        return {ROOM: RigidPose.identity(), **heads} | ({BOARD: board.pose} if board.shown and part == "all" else {})

    def landing(self, pointer: Pointer, on_avatars: bool) -> tuple[str, Ground | None]:
        """The anchor of a stroke that starts here, and what it is drawn on. A tip in the air needs nothing."""
        if BOARD in (poses := self.poses(pointer)):
            (origin, direction), board = pointer.within(poses[BOARD]), Ground(np.zeros(3), _OUT)
            place = board.meet(origin, direction)
            near = direction is not None or abs(origin[2]) < ON_BOARD_M
            if pointer.part == "board" or (near and place is not None and (2 * abs(place[:2]) < BOARD_SIZE_M).all()):
                return BOARD, board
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
        """Those strokes, and all that lie close to them or to one another, as a word's do."""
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
        edits, self._version = self._page.since(self._version)
        for key, stroke in edits.items():
            if key in self._balls:
                del self._strokes[self._anchors.pop(key)][key], self._balls[key]
            if stroke:
                low, high = stroke.points.min(axis=0), stroke.points.max(axis=0)
                self._balls[key] = (*(low + high) / 2, (np.linalg.norm(high - low) + stroke.widths_m.max()) / 2)
                self._strokes.setdefault(stroke.anchor, {})[key], self._anchors[key] = stroke, stroke.anchor


def _miss_m(pointer: Pointer, head: RigidPose) -> float:
    origin, direction = pointer.within(head)
    return float(np.linalg.norm(origin if direction is None else np.cross(origin, direction)))


def _skin(person: Person, face: np.ndarray) -> np.ndarray:
    """The triangles of the head as it is now."""
    if isinstance(person.look, Character):
        return person.look.figure.vertices[person.look.figure.faces]
    return FaceDecoder(person.look).decode(face, _OUT).vertices[person.look.faces]
