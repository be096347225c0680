"""Saves a page as it changes."""

import hashlib
import os
import secrets
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from time import strftime

from filelock import BaseFileLock, FileLock, Timeout

from ...scene.errors import VisavisError
from ...scene.files import PRIVATE, USUAL, failing_as, written_whole
from ...scene.ink import files
from ...scene.ink.journal import Labels, edit_chunk, replay, whole_journal
from ...scene.ink.packing import Edits
from ...scene.ink.stroke import ROOM, Ink
from ..destinations import real_path
from ..remembering import data_folder
from .exhibit import legible_scale, on_board
from .page import Page, private

REWRITE_DELAY_S, SLACK_BYTES = 0.5, 4 * 2**20


def save_ink(ink: Ink, path: str | Path) -> None:
    """The suffix picks the format. A file that a running Visavis is saving ink in is refused."""
    check_not_in_use(path := Path(path))
    files.save_ink(ink, real_path(path))


def check_not_in_use(path: Path) -> None:
    if Path((lock := _lock_for(path)).lock_file).exists():
        _acquire(lock, path)
        lock.release()


class Saver:
    """Starts from what `path` holds. With no path, the first edit makes a new file in the user's data folder.

    Each edit is appended at once. Another thread rewrites the file whole, to clear erased ink out of it or to catch
    up after a failure. A failure stops no call: until it is over, a spare copy is kept wherever there is room.
    """

    def __init__(self, page: Page, path: Path | None) -> None:
        self._page = page
        self._new_name = strftime(f"%Y%m%d-%H%M%S-{secrets.token_hex(2)}.ink")
        self.path = path or data_folder() / "ink" / self._new_name
        self._labels, self._told, self._lock = Labels(), "", _lock_for(self.path)
        self._saved: set[tuple[str, str]] = set()  # keys, with their anchors
        self._room_bytes: int | None = None  # to append before a rewrite is due; None if the file lacks an edit
        self._late: Edits | None = None  # made while the other thread packs the file
        self._timer: threading.Timer | None = None
        self._spare: Path | None = None
        self._edited = self._closed = False
        with page.lock:
            try:
                if path:
                    self._reopen(path)
                if path and (page.strokes or path.exists()):
                    self._write(self._whole())
            except BaseException:
                self._lock.release()
                raise
            page.save = self._save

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
                self._lock.release()

    def _reopen(self, path: Path) -> None:
        _acquire(self._lock, path)
        if path.exists() and files.load_ink(path).strokes:
            strokes, self._labels = replay(path.read_bytes())
            # A flat file's ink has no place in the room, whose origin is at somebody's face.
            if all(stroke.anchor == ROOM and not stroke.points[:, 2].any() for stroke in strokes.values()):
                flat = [*strokes.values()]
                strokes = dict(zip(strokes, on_board(flat, most_scale=legible_scale(flat)), strict=True))
            self._saved.update((key[:16] + end, s.anchor) for key, s in strokes.items() for end in ("", "-"))
            try:
                self._page.bring(strokes)
            except VisavisError as error:
                raise VisavisError(f"{path}: {error}") from error

    def _save(self, edits: Edits) -> None:
        page = self._page
        if any(stroke is None and page.brought.get(key) for key, stroke in edits.items()):
            page.say(f"Someone erased ink that you brought. It is still in {self.path}")
        if not (kept := self._kept({key: page.brought.get(key, stroke) for key, stroke in edits.items()})):
            return
        self._edited, self._late = True, None if self._late is None else {**self._late, **kept}
        if self._room_bytes is not None:
            try:
                with self.path.open("r+b") as file:
                    file.seek(0, os.SEEK_END)
                    self._room_bytes -= file.write(edit_chunk(kept))
            except OSError:
                self._room_bytes = None
        if self._room_bytes is None:
            self._rewrite(self._whole())
        elif self._room_bytes < 0 or not all(kept.values()):
            self._rewrite_soon()
        if not self._told:
            self._tell("")

    def _rewrite_soon(self, delays: int = 1) -> None:
        if not (self._timer or self._closed):
            self._timer = threading.Timer(delays * REWRITE_DELAY_S, self._rewrite_now)
            self._timer.daemon = True
            self._timer.start()

    def _rewrite_now(self) -> None:
        with self._page.lock:
            strokes, self._late = self._strokes(), {}
        data = self._whole(strokes)  # the slow part, during which the pen goes on
        with self._page.lock:
            late, self._late, self._timer = self._late, None, None
            if not self._closed:
                self._rewrite(data + edit_chunk(late))
                if not all(late.values()):
                    self._rewrite_soon()

    def _rewrite(self, data: bytes) -> str:
        """Returns what went wrong, if anything did."""
        try:
            self._write(data)
            failure = ""
            if self._spare:
                with suppress(OSError):
                    self._spare.unlink()
        except VisavisError as error:
            failure = f"The ink is not being saved. {error}\n"
            if self._write_spare(data):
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
        if not self._lock.is_locked:
            _acquire(self._lock, self.path)  # which also makes the data folder
        with failing_as(self.path, "cannot write"):
            mode = USUAL if self.path.exists() else PRIVATE
        with written_whole(self.path, mode) as scratch:
            scratch.write_bytes(data)
        self._room_bytes, self._page.saved_in = len(data) + SLACK_BYTES, self.path

    def _write_spare(self, data: bytes) -> bool:
        for folder in (lambda: data_folder() / "ink", lambda: Path(tempfile.gettempdir())):
            with suppress(VisavisError, OSError):
                with written_whole(spare := folder() / f"unsaved-{self._new_name}", PRIVATE) as scratch:
                    scratch.write_bytes(data)
                earlier, self._spare = self._spare, spare
                if earlier and earlier != spare:
                    earlier.unlink(missing_ok=True)
                return True
        return False

    def _strokes(self) -> Edits:
        return {key: s for key, s in self._kept({**self._page.strokes, **self._page.brought}).items() if s}

    def _whole(self, strokes: Edits | None = None) -> bytes:
        """A label says what its strokes say, so it goes with the first of them to be erased."""
        strokes = self._strokes() if strokes is None else strokes
        spelled = {private(key): key for key in strokes}
        labels = [(text, [spelled.get(private(k), "") for k in keys], typed) for text, keys, typed in self._labels]
        return whole_journal(strokes, [label for label in labels if label[1] and all(label[1])])

    def _kept(self, edits: Edits) -> Edits:
        """What the file holds stays in it, even once the owner of the head that it is on has left or stays out."""
        page = self._page
        allowed = {key: stroke for key, stroke in edits.items() if page.may_keep(key) and key not in page.lent}
        self._saved.update((key, s.anchor) for key, s in allowed.items() if s and page.may_name(s.anchor))
        return {key: stroke for key, stroke in allowed.items() if not stroke or (key, stroke.anchor) in self._saved}


def _lock_for(path: Path) -> BaseFileLock:
    real = os.path.realpath(path)
    name = hashlib.sha256(os.fsencode(real.casefold() if sys.platform in ("win32", "darwin") else real)).hexdigest()
    return FileLock(data_folder() / "ink" / ".locks" / name[:32], timeout=0, thread_local=False)


def _acquire(lock: BaseFileLock, path: Path) -> None:
    with failing_as(Path(lock.lock_file), "cannot write"):
        try:
            lock.acquire()
        except Timeout:
            raise VisavisError(f"{path}: another Visavis is saving ink in it") from None
