"""All the ink of a scene. Any thread may use it."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...scene.errors import VisavisError
from ...scene.ink.journal import Edits, new_key
from ...scene.ink.stroke import MAX_POINTS, MAX_STROKES, Ink, Stroke
from ...scene.pose import RigidPose
from .board import Board


def private(key: str) -> str:
    """The private form of a stroke's key, which tells the others that they may not save the stroke."""
    return key.rstrip("-") + "-"


@dataclass(frozen=True, slots=True, eq=False)
class Model:
    """A model that stands in the room. Ink drawn on it turns with it."""

    anchor: str
    pose: RigidPose
    triangles: np.ndarray  # (n, 3 corners, 3), in its own frame


class Page:
    def __init__(self) -> None:
        self.strokes: dict[str, Stroke] = {}  # by key, and keys sort in painting order
        self.drafts: dict[str, Stroke] = {}  # being drawn now, by anyone; it is replaced, and never changed
        self.lock, self.points = threading.RLock(), 0
        self.board = Board(self.lock, lambda text: self.say(text))
        self.model: Model | None = None
        self.author = 1  # this user's number in a call, which gives their pen its colour
        self.catching_up = False  # with the ink that a room already holds
        self.own_draft: tuple[str, Stroke] | None = None
        self.off_record: Callable[[], bool] = lambda: False  # whether the others may not keep what is drawn now
        self.may_name: Callable[[str], bool] = lambda anchor: True  # a head's anchor holds its owner's name
        self.share: Callable[[Edits], None] = lambda _: None  # sends an edit, or raises to refuse it
        self.save: Callable[[Edits], None] = lambda _: None
        self.say: Callable[[str], object] = lambda _: None  # takes what the user should be told
        self.saved_in: Path | None = None
        self.save_failure = ""  # why that file is behind, while it is
        self.unsaved = False  # whether there is no spare copy either
        self.own: set[str] = set()
        self.guarded: dict[str, Stroke | None] = {}  # what this user brought or drew, as they alone have changed it
        self.withheld: set[int] = set()  # the numbers of those who have not agreed to this machine's recording
        self._authors: dict[str, int] = {}  # the number of whoever drew each stroke, in a call
        self.lent: set[str] = set()  # a recording's strokes, which are saved only once the user changes them
        self._changed: list[str] = []
        self._order = 0
        self._waiting: list[tuple[Mapping[str, Stroke], Collection[str]]] = []  # brought while catching up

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

    def may_record(self, key: str) -> bool:
        """Whether a recording or a video may show the stroke now."""
        return self.may_keep(key) and self._authors.get(key) not in self.withheld

    def credit(self, edits: Edits, number: int) -> None:
        """Note who has sent these edits. A stroke is theirs who sent it first."""
        if number:
            self._authors |= {k: number for k, s in edits.items() if s and k not in self._authors and k not in self.own}

    def withhold(self, numbers: set[int]) -> None:
        """Set `withheld`. The strokes that this concerns count as changed."""
        with self.lock:
            if changed := numbers ^ self.withheld:
                self.withheld = numbers
                self._changed += [key for key in self.strokes if self._authors.get(key) in changed]

    def withdraw(self) -> None:
        """Give this user's strokes their private keys, which takes them out of the others' files."""
        with self.lock:
            public = sorted(key for key in self.own if key != private(key))
            edits = {
                k: s for key in public if (now := self.strokes.get(key)) for k, s in ((key + "-", now), (key, None))
            }
            if edits:
                self.share(edits)
                self.own.update(map(private, public))
                for key in filter(self.guarded.get, edits.keys() & public):
                    self.guarded |= {key: None, private(key): self.guarded[key]}
                self.show(edits)
                self.save(edits)

    def respelled(self, edits: Edits) -> Edits:
        """An earlier edit, with the keys that its strokes have had since `withdraw`."""
        return {private(key) if private(key) in self.own else key: stroke for key, stroke in edits.items()}

    def keepable(self, strokes: Mapping[str, Stroke]) -> Ink:
        """Those of `strokes` that may be written to a file, with the slides that they are on."""
        return Ink([stroke for key, stroke in strokes.items() if self.may_keep(key)], pictures=self.board.pictures)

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
            self.guarded |= {key: stroke for key, stroke in edits.items() if key in self.guarded}
            self.show(edits)
            self.save(edits)

    def bring(self, strokes: Mapping[str, Stroke], theirs: Collection[str] = ()) -> None:
        """Add a file's strokes, which it keeps whatever the others then do to them. Other people drew `theirs`."""
        with self.lock:
            self.own.update(strokes.keys() - theirs)
            self.guarded |= strokes
            self._waiting.append((strokes, theirs))
            if not self.catching_up:
                self.catch_up()

    def catch_up(self) -> None:
        """Show and share what has been brought, now that all which the room already holds is known."""
        with self.lock:
            self.catching_up = False
            while self._waiting:
                strokes, theirs = self._waiting.pop(0)
                known, hidden = set(self._changed), self.off_record()
                # The room rules over what others drew, and has perhaps erased it.
                edits = {key: stroke for key, stroke in strokes.items() if key in theirs and key not in known}
                respelled: dict[str, Stroke | None] = {}  # between a key's public form and its private one
                for key in strokes.keys() - theirs:
                    held = next((each for each in (key[:16], private(key)) if each in self.strokes), None)
                    if (place := held or (private(key) if hidden else key)) != key:
                        respelled |= {key: None, place: strokes[key]}
                    if not held or (place == key and not hidden):
                        edits[place] = strokes[key]
                self.own.update(respelled)
                self.guarded |= respelled
                self.save(respelled)
                self.edit(dict(sorted(edits.items())))

    def merge(self, edits: Edits) -> None:
        """Apply a change from elsewhere, and save it without sharing it. This user's own ink is saved as it was."""
        with self.lock:
            for key in edits.keys() & self.own:
                self.guarded.setdefault(key, self.strokes.get(key))
            self.show(edits)
            self.save(edits)

    def show(self, edits: Edits) -> None:
        """Apply a change without sharing or saving it."""
        with self.lock:
            for key, stroke in edits.items():
                if earlier := self.strokes.pop(key, None):
                    self.points -= earlier.cost
                    self.board.inked[earlier.anchor] -= 1
                if stroke:
                    self.strokes[key], self.points = stroke, self.points + stroke.cost
                    self.board.inked[stroke.anchor] += 1
                    if not earlier:
                        self.board.follow(stroke.anchor, live=False)
                    self._order = max(self._order, int(key[:8], 16))
            self._changed += edits
            self.draft(dict.fromkeys(edits.keys() & self.drafts.keys()))

    def draft(self, edits: Edits) -> None:
        if edits:
            with self.lock:
                for key, stroke in edits.items():
                    if stroke and key not in self.drafts:
                        self.board.follow(stroke.anchor, live=True)
                self.drafts = {key: stroke for key, stroke in {**self.drafts, **edits}.items() if stroke}

    def since(self, version: int) -> tuple[dict[str, Stroke | None], int]:
        """The edits made after `version`, and the version now."""
        with self.lock:
            return {key: self.strokes.get(key) for key in self._changed[version:]}, self.version

    def snapshot(self) -> dict[str, Stroke]:
        """The strokes in painting order."""
        with self.lock:
            return dict(sorted(self.strokes.items()))
