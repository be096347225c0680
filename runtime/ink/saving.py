"""Ink and files: laying a file out on the board, replaying a recording's ink, and saving a page as it changes."""

import hashlib
import math
import os
import secrets
import sys
import tempfile
import threading
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from time import strftime

import numpy as np

from ...scene.errors import VisavisError, naming
from ...scene.ink import files
from ...scene.ink.journal import Edits, Labels, edit_chunks, replay, whole_journal
from ...scene.ink.stroke import (
    BOARD,
    BOARD_SIZE_M,
    MAX_BOARD_PAGES,
    MAX_POINTS,
    MAX_STROKES,
    ROOM,
    Ink,
    Stroke,
    bounds,
    facing_front,
    is_sheet,
    on_page,
    page_number,
    paper_for,
)
from ...scene.pose import RigidPose
from ...scene.storage.files import PRIVATE, USUAL, failing_as, growing, write_file
from ..paths import data_folder, real_path
from ..text import say_kept
from .page import Page, private

FILLED = 0.9
LONGEST_STROKE_S = 20.0
LEGIBLE_M = 0.05  # a letter on the board
REWRITE_DELAY_S, SLACK_BYTES = 0.5, 4 * 2**20


def on_board(strokes: Sequence[Stroke], index: int = 0, count: int = 1, most_scale: float = math.inf) -> list[Stroke]:
    """Move strokes onto the board, seen from their front and scaled to the `index`th of `count` cells."""
    sheets = set(filter(is_sheet, anchors := {stroke.anchor for stroke in strokes}))
    if count == 1 and sheets == anchors:
        return list(strokes)
    if count == 1 and sheets - {BOARD}:  # pages stay as they are, and the rest of the ink gets one more
        spare = on_page(min(max(map(page_number, sheets)) + 1, MAX_BOARD_PAGES))
        loose = iter(on_board([stroke for stroke in strokes if stroke.anchor not in sheets]))
        return [stroke if stroke.anchor in sheets else replace(next(loose), anchor=spare) for stroke in strokes]
    columns, strokes = math.ceil(math.sqrt(count)), facing_front(strokes)
    cell_m, box = BOARD_SIZE_M / (columns, math.ceil(count / columns)), bounds(strokes)
    scale = min(FILLED / max((np.ptp(box, axis=0) / (*cell_m, cell_m[0])).max(), 1e-9), most_scale)
    middle = ((np.array(divmod(index, columns)[::-1]) + 0.5) * cell_m - BOARD_SIZE_M / 2) * (1, -1)
    pose = RigidPose(np.eye(3), np.append(middle, 0) - scale * box.mean(axis=0))
    return [replace(stroke.moved(pose, scale), anchor=BOARD) for stroke in strokes]


def legible_scale(strokes: Sequence[Stroke]) -> float:
    """How much larger writing of a page's size must be to be read on the board."""
    sizes = [size for stroke in strokes if (size := np.ptp(stroke.points, axis=0).max())]
    return max(LEGIBLE_M / float(np.percentile(sizes, 70)), 1) if sizes else 1


class BoardGrid:
    """Lays out several ink files side by side on the board."""

    def __init__(self, page: Page) -> None:
        self._page, self._files = page, list[dict[str, Stroke]]()

    def add(self, ink: Ink) -> int:
        strokes, board = ink.strokes, self._page.board
        board.add_pictures(ink.pictures)
        # The same keys in every run, so that the copy which an `--ink` file holds takes their place.
        mark = zlib.crc32(b"".join(stroke.points.tobytes() for stroke in strokes))
        while any(f"{0:08x}{mark:08x}" in file for file in self._files):
            mark = (mark + 1) % 2**32
        self._files.append({f"{order:08x}{mark:08x}": stroke for order, stroke in enumerate(strokes)})
        self._page.own.update(self._files[-1])
        for index, file in enumerate(self._files):
            self._page.show(dict(zip(file, on_board([*file.values()], index, len(self._files)), strict=True)))
        board.shown, board.paper = True, paper_for(self._page.strokes.values())
        board.turn_to(next(filter(board.inked.__getitem__, board.sheets), BOARD))
        return len(strokes)


class Replay:
    """Plays a recording's ink, using each point's time to make a stroke grow as it was drawn."""

    def __init__(self, page: Page) -> None:
        self._page, self._done = page, 0
        self._edits: list[tuple[float, Edits]] = []
        self._drawn: list[tuple[float, str, Stroke]] = []  # when each stroke that was drawn by hand ended
        self._growing: list[str] = []

    def add(self, edits: Sequence[tuple[float, Edits]]) -> None:
        self.wind(-math.inf)
        # The recording's own keys may be those of the `--ink` file's strokes, which winding back would then erase.
        keys = {key: self._page.new_key() for key in sorted({key for _, edit in edits for key in edit})}
        edits = [(time_s, {keys[key]: stroke for key, stroke in edit.items()}) for time_s, edit in edits]
        self._edits, self._drawn = sorted([*self._edits, *edits], key=lambda each: each[0]), []
        known = set[str]()
        for time_s, edit in self._edits:
            for key, stroke in edit.items():
                self._page.board.shown |= bool(stroke and page_number(stroke.anchor))
                if stroke and stroke.times_s is not None and key not in known and len(edit) < 4 and time_s > 0:
                    self._drawn.append((time_s, key, stroke))
                known.add(key)

    def wind(self, time_s: float) -> None:
        due = bisect_right(self._edits, time_s, key=lambda each: each[0])
        changes: dict[str, Stroke | None] = {}
        if due < self._done:
            changes, self._done = {key: None for _, edit in self._edits[: self._done] for key in edit}, 0
        for _, edit in self._edits[self._done : due]:
            changes |= edit
        self._done = due
        self._page.lent.update(changes)
        self._page.show(changes)
        first, end = (
            bisect_right(self._drawn, t, key=lambda each: each[0]) for t in (time_s, time_s + LONGEST_STROKE_S)
        )
        growing = {}
        for end_s, key, stroke in self._drawn[first:end]:
            if stroke.times_s is not None and (begun := end_s - stroke.times_s[-1] + stroke.times_s <= time_s).any():
                growing[key] = stroke.part(begun) if not stroke.rings else stroke
        self._page.draft({**dict.fromkeys(self._growing), **growing})
        self._growing = list(growing)


def save_ink(ink: Ink, path: str | Path) -> None:
    """Write ink in the format of the suffix. A file that a running Visavis is saving ink in is refused.

    An `.ink` file that was drawn in cannot be made again, and so is renamed rather than replaced.
    """
    check_not_in_use(path := real_path(Path(path)))
    with growing(path, say_kept) if _drawn_in(path) else nullcontext(path) as file:
        files.save_ink(ink, file)


def _drawn_in(path: Path) -> bool:
    if path.suffix.lower() != ".ink" or not os.path.isfile(path):  # noqa: PTH113 (long names)
        return False
    try:
        return not _flat(files.load_ink(path).strokes)
    except VisavisError:  # a later version may read it
        return True


def _flat(strokes: Iterable[Stroke]) -> bool:
    """Whether the ink is as a flat file or a command gives it, with no place on a board or in the room."""
    return all(stroke.anchor == ROOM and not stroke.points[:, 2].any() for stroke in strokes)


def check_not_in_use(path: Path) -> None:
    if _lock_file(path).exists():
        _locked(path).close()


class Saver:
    """Loads a page from `path`, and saves its edits there. With no path, they go to a new file in the data folder.

    Each edit is appended at once. Another thread rewrites the file whole, to clear erased ink out of it or to catch
    up after a failure. A failure stops no call: until it is over, a spare copy is kept wherever there is room.
    """

    def __init__(self, page: Page, path: Path | None) -> None:
        self._page = page
        self._new_name = strftime(f"%Y%m%d-%H%M%S-{secrets.token_hex(2)}.ink")
        self.path = path or data_folder() / "ink" / self._new_name
        self._labels, self._told = Labels(), ""
        self._lock: ExitStack | None = None
        self._saved: set[tuple[str, str]] = set()  # keys in their private form, with their anchors
        self._room_bytes: int | None = None  # to append before a rewrite is due; None if the file lacks an edit
        self._late: Edits | None = None  # made while the other thread packs the file
        self._timer: threading.Timer | None = None
        self._spare: Path | None = None
        self._edited = self._closed = self._reassured = False
        with page.lock:
            try:
                if path:
                    self._reopen(path)
                if path and (page.strokes or path.exists()):
                    self._write(self._whole())
            except BaseException:
                self._unlock()
                raise
            page.save, page.board.on_picture = self._save, self._save_pictures

    def close(self) -> None:
        """Write the file afresh. If that fails, the error names the spare copy."""
        with self._page.lock:
            self._page.save, self._closed = lambda _: None, True
            if self._timer:
                self._timer.cancel()
            try:
                if self._edited and (failure := self._rewrite(self._whole())):
                    raise VisavisError(failure)
            finally:
                self._unlock()

    def _unlock(self) -> None:
        if self._lock:
            self._lock.close()

    def _reopen(self, path: Path) -> None:
        self._lock = _locked(path)
        if path.exists() and files.load_ink(path).strokes:
            strokes, self._labels, theirs, pictures = replay(path.read_bytes())
            self._page.board.add_pictures(pictures)
            # A flat file's ink has no place in the room, whose origin is at somebody's face.
            if _flat(strokes.values()):
                flat = [*strokes.values()]
                strokes = dict(zip(strokes, on_board(flat, most_scale=legible_scale(flat)), strict=True))
            self._saved.update((private(key), stroke.anchor) for key, stroke in strokes.items())
            with naming(path):
                self._page.bring(strokes, theirs)

    def _save(self, edits: Edits) -> None:
        page = self._page
        if not (page.catching_up or self._reassured) and any(page.guarded.get(k) and not s for k, s in edits.items()):
            self._reassured = True
            page.say(f"Someone erased ink of yours. It is still in {self.path}")
        if not (kept := self._kept({key: page.guarded.get(key, stroke) for key, stroke in edits.items()})):
            return
        self._edited, self._late = True, None if self._late is None else {**self._late, **kept}
        if self._room_bytes is not None and page.full and page.guarded:
            self._rewrite_soon()  # appending could take the file past its limits
        elif self._room_bytes is not None:
            try:
                with self.path.open("r+b") as file:
                    file.seek(0, os.SEEK_END)
                    self._room_bytes -= file.write(edit_chunks(kept, kept.keys() - page.own))
            except OSError:
                self._room_bytes = None
        if self._room_bytes is None:
            self._rewrite(self._whole())
        elif self._room_bytes < 0 or _may_erase(kept):
            self._rewrite_soon()
        if not self._told:
            self._tell("")

    def _save_pictures(self) -> None:
        if self._room_bytes is not None:  # or else the file is yet to be made, and will have them
            self._edited = True
            self._rewrite_soon()

    def _rewrite_soon(self, delays: int = 1) -> None:
        if not (self._timer or self._closed):
            self._timer = threading.Timer(delays * REWRITE_DELAY_S, self._rewrite_now)
            self._timer.daemon = True
            self._timer.start()

    def _rewrite_now(self) -> None:
        with self._page.lock:
            strokes, pictures, self._late = self._strokes(), self._page.board.pictures, {}
        data = self._whole(strokes)  # the slow part, during which the pen goes on
        with self._page.lock:
            late, self._late, self._timer = self._late, None, None
            if not self._closed:
                self._rewrite(data + edit_chunks(late, late.keys() - self._page.own))
                if _may_erase(late) or (late and self._page.full) or pictures is not self._page.board.pictures:
                    self._rewrite_soon()

    def _rewrite(self, data: bytes) -> str:
        """Replace the file with `data`, or failing that write a spare copy. Returns the failure's message, or ""."""
        try:
            self._write(data)
            failure, self._page.unsaved = "", False
            if self._spare:
                with suppress(OSError):
                    self._spare.unlink()
        except VisavisError as error:
            failure = f"The ink is not being saved. {error}\n"
            self._page.unsaved = not self._write_spare(data)
            if not self._page.unsaved:
                failure += f"All of it is in {self._spare}"
            else:
                failure += "The latest changes are lost." if self._closed else "Make room before you quit."
            self._rewrite_soon(delays=4)
        self._tell(failure)
        return failure

    def _tell(self, failure: str) -> None:
        self._page.save_failure, news = failure, failure or f"The ink is saved as it is drawn, in {self.path}"
        if news != self._told and not self._closed:
            self._told = news
            self._page.say(news)

    def _write(self, data: bytes) -> None:
        self._lock = self._lock or _locked(self.path)  # which also makes the data folder
        with failing_as(self.path, "cannot write"):
            mode = USUAL if self.path.exists() else PRIVATE
        write_file(self.path, data, mode)
        self._room_bytes, self._page.saved_in = len(data) + SLACK_BYTES, self.path

    def _write_spare(self, data: bytes) -> bool:
        for folder in (lambda: data_folder() / "ink", lambda: Path(tempfile.gettempdir())):
            with suppress(VisavisError, OSError):
                write_file(spare := folder() / f"unsaved-{self._new_name}", data, PRIVATE)
                earlier, self._spare = self._spare, spare
                if earlier and earlier != spare:
                    earlier.unlink(missing_ok=True)
                return True
        return False

    def _strokes(self) -> Edits:
        """What the file is to hold. If others fill the room after erasing this user's ink, theirs gives way."""
        page = self._page
        strokes = {key: s for key, s in self._kept({**page.strokes, **page.guarded}).items() if s}
        theirs = sorted(strokes.keys() - page.own - page.guarded.keys())
        points = sum(stroke.cost for stroke in strokes.values())
        while theirs and (len(strokes) > MAX_STROKES or points > MAX_POINTS):
            points -= strokes.pop(theirs.pop()).cost
        return strokes

    def _whole(self, strokes: Edits | None = None) -> bytes:
        """The bytes of the whole file. A label is dropped once any of its strokes has been erased."""
        strokes = self._strokes() if strokes is None else strokes
        spelled = {private(key): key for key in strokes}
        labels = [(text, [spelled.get(private(k), "") for k in keys], typed) for text, keys, typed in self._labels]
        whole = [label for label in labels if label[1] and all(label[1])]
        return whole_journal(
            strokes, whole, self._page.board.pictures, {key for key in strokes if key not in self._page.own}
        )

    def _kept(self, edits: Edits) -> Edits:
        """The edits that may be saved. Ink once saved on someone's head stays, even if they leave or stay out."""
        page = self._page
        allowed = {key: stroke for key, stroke in edits.items() if page.may_keep(key) and key not in page.lent}
        self._saved.update((private(key), s.anchor) for key, s in allowed.items() if s and page.may_name(s.anchor))
        return {key: s for key, s in allowed.items() if not s or (private(key), s.anchor) in self._saved}


def _may_erase(edits: Edits) -> bool:
    """Whether the file may now hold something that has been taken back: a stroke, or a text's earlier words."""
    return any(not stroke or stroke.text for stroke in edits.values())


def _lock_file(path: Path) -> Path:
    real = os.path.realpath(path)
    name = hashlib.sha256(os.fsencode(real.casefold() if sys.platform in ("win32", "darwin") else real)).hexdigest()
    return data_folder() / "ink" / ".locks" / name[:32]


def _locked(path: Path) -> ExitStack:
    """Keep other runs from saving ink in `path`, until the result is closed."""
    from filelock import FileLock, Timeout

    with failing_as(lock_file := _lock_file(path), "cannot write"):
        try:
            (held := ExitStack()).enter_context(FileLock(lock_file, timeout=0, thread_local=False))
        except Timeout:
            raise VisavisError(f"{path}: another Visavis is saving ink in it") from None
    return held
