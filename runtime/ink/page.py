"""All the ink of a scene. Any thread may use it."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...scene.errors import VisavisError
from ...scene.ink.journal import Edits, new_key
from ...scene.ink.stroke import BOARD, MAX_POINTS, MAX_STROKES, Colour, Stroke
from ...scene.pose import RigidPose, from_vectors

BOARD_SIZE_M = np.array([1.2, 0.8])
MAX_PITCH_DEG, MAX_ZOOM = 80.0, 24.0


def private(key: str) -> str:
    """The private form of a stroke's key, which tells the others that they may not save the stroke."""
    return key.rstrip("-") + "-"


@dataclass(slots=True)
class Board:
    """How this machine shows the board. Its frame has the origin at its middle."""

    shown: bool = False
    paper: Colour = (255, 255, 255, 255)
    # In a headset's room. On a screen the board has its own part of the picture, and its own camera.
    pose: RigidPose = field(
        default_factory=lambda: RigidPose(from_vectors(np.array([0, -0.9, 0])), np.array([0.9, 0.1, 0.1]))
    )
    yaw_deg: float = 0.0
    pitch_deg: float = 0.0
    zoom: float = 1.0
    centre_m: tuple[float, float] = (0.0, 0.0)

    def orbit(self, yaw_deg: float, pitch_deg: float) -> None:
        self.yaw_deg += yaw_deg
        self.pitch_deg = min(max(self.pitch_deg + pitch_deg, -MAX_PITCH_DEG), MAX_PITCH_DEG)

    def magnify(self, factor: float, about_m: np.ndarray) -> None:
        """Zoom, keeping the point `about_m`, (2,), where it is in the picture as far as the board's edges allow."""
        earlier, self.zoom = self.zoom, min(max(self.zoom * factor, 1), MAX_ZOOM)
        spare_m = BOARD_SIZE_M / 2 * (1 - 1 / self.zoom)
        x, y = (about_m + (self.centre_m - about_m) * earlier / self.zoom).clip(-spare_m, spare_m).tolist()
        self.centre_m = x, y

    def reset_view(self) -> None:
        self.yaw_deg, self.pitch_deg, self.zoom, self.centre_m = 0.0, 0.0, 1.0, (0.0, 0.0)


class Page:
    def __init__(self) -> None:
        self.strokes: dict[str, Stroke] = {}  # by key, and keys sort in painting order
        self.drafts: dict[str, Stroke] = {}  # being drawn now, by anyone; it is replaced, and never changed
        self.board, self.lock, self.points = Board(), threading.RLock(), 0
        self.own_draft: tuple[str, Stroke] | None = None
        self.off_record: Callable[[], bool] = lambda: False  # whether the others may not keep what is drawn now
        self.may_name: Callable[[str], bool] = lambda anchor: True  # a head's anchor holds its owner's name
        self.share: Callable[[Edits], None] = lambda _: None  # sends an edit, or raises to refuse it
        self.save: Callable[[Edits], None] = lambda _: None
        self.say: Callable[[str], object] = lambda _: None  # takes what the user should be told
        self.saved_in: Path | None = None
        self.save_failure = ""  # why that file is behind, while it is
        self.own: set[str] = set()
        self.brought: dict[str, Stroke | None] = {}  # an `--ink` file's strokes, as this user alone has changed them
        self.lent: set[str] = set()  # a recording's strokes, which are saved only once the user changes them
        self._changed: list[str] = []
        self._order = 0

    @property
    def version(self) -> int:
        return len(self._changed)

    @property
    def full(self) -> bool:
        """Whether the page takes no more ink. The limit is half a file's, leaving room for others' strokes."""
        return len(self.strokes) >= MAX_STROKES // 2 or self.points >= MAX_POINTS // 2

    def new_key(self, private: bool = False) -> str:
        with self.lock:
            self._order += 1
            self.own.add(key := new_key(self._order) + "-" * (private or self.off_record()))
            return key

    def may_keep(self, key: str) -> bool:
        """Whether this machine may write the stroke to a file."""
        return not key.endswith("-") or key in self.own

    def keyed(self, strokes: Iterable[Stroke], instead_of: Collection[str] = ()) -> dict[str, Stroke]:
        """Give strokes new keys. They inherit the privacy of the strokes that they are written `instead_of`."""
        private, theirs = any(key.endswith("-") for key in instead_of), not all(map(self.may_keep, instead_of))
        keyed = {self.new_key(private): stroke for stroke in strokes}
        if theirs:
            self.own.difference_update(keyed)
        return keyed

    def edit(self, edits: Edits) -> None:
        """Apply a change by this machine's user, and share and save it."""
        if not all(stroke.sound for stroke in edits.values() if stroke):  # one would make the whole file unreadable
            raise VisavisError("A stroke has a value that is out of range.")
        with self.lock:
            if self.full and any(stroke and key not in self.strokes for key, stroke in edits.items()):
                raise VisavisError("There is no room for more ink; erase some.")
            self.share(edits)
            self.lent.difference_update(edits)
            rewritten = any(not stroke and self.brought.get(key) for key, stroke in edits.items())
            self.brought |= {key: s for key, s in edits.items() if key in self.brought or (s and rewritten)}
            self.merge(edits)

    def bring(self, strokes: Mapping[str, Stroke], theirs: Collection[str] = ()) -> None:
        """Add a file's strokes, which it keeps whatever the others then do to them. Other people drew `theirs`."""
        with self.lock:
            hidden = self.off_record()
            self.brought |= dict.fromkeys(strokes.keys() & self.brought.keys())
            public = {*self.strokes, *theirs}
            strokes = {private(key) if hidden and key not in public else key: s for key, s in strokes.items()}
            self.own.update(strokes.keys() - theirs)
            self.brought |= strokes
            self.edit({key: stroke for key, stroke in strokes.items() if not (hidden and key in self.strokes)})

    def merge(self, edits: Edits) -> None:
        """Apply a change from elsewhere, and save it without sharing it."""
        with self.lock:
            self.show(edits)
            self.save(edits)

    def show(self, edits: Edits) -> None:
        """Apply a change without sharing or saving it."""
        with self.lock:
            for key, stroke in edits.items():
                if earlier := self.strokes.pop(key, None):
                    self.points -= len(earlier.points)
                if stroke:
                    self.strokes[key], self.points = stroke, self.points + len(stroke.points)
                    self.board.shown |= stroke.anchor == BOARD
                    self._order = max(self._order, int(key[:8], 16))
            self._changed += edits
            self.draft(dict.fromkeys(edits.keys() & self.drafts.keys()))

    def draft(self, edits: Edits) -> None:
        if edits:
            with self.lock:
                self.drafts = {key: stroke for key, stroke in {**self.drafts, **edits}.items() if stroke}
                self.board.shown |= any(stroke and stroke.anchor == BOARD for stroke in edits.values())

    def since(self, version: int) -> tuple[dict[str, Stroke | None], int]:
        """The edits made after `version`, and the version now."""
        with self.lock:
            return {key: self.strokes.get(key) for key in self._changed[version:]}, self.version

    def snapshot(self) -> dict[str, Stroke]:
        """The strokes in painting order."""
        with self.lock:
            return dict(sorted(self.strokes.items()))
