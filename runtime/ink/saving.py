"""Saves a page as it changes."""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path
from time import strftime

from filelock import FileLock, Timeout

from ...scene.errors import VisavisError
from ...scene.files import failing_as
from ...scene.ink.files import load_ink
from ...scene.ink.journal import Journal, Labels, replay
from ...scene.ink.packing import Edits
from ...scene.ink.stroke import ROOM
from ..remembering import data_folder
from .exhibit import on_board
from .page import Page, private


class Saver:
    """Starts from what `path` holds. With no path, the first edit makes a new file in the user's data folder.

    Once it has started, a failure to write stops no call: it is told once, and the next edit tries again.
    """

    def __init__(self, page: Page, path: Path | None) -> None:
        self._page, self._chosen = page, path is not None
        folder = data_folder() / "ink"
        self.path = path or folder / strftime(f"%Y%m%d-%H%M%S-{secrets.token_hex(2)}.ink")
        self._journal: Journal | None = None
        self._labels, self._told, self._edited = Labels(), "", False
        self._saved: set[tuple[str, str]] = set()  # keys, with their anchors
        name = hashlib.sha256(os.fsencode(os.path.realpath(self.path))).hexdigest()[:32]
        self._lock = FileLock(folder / ".locks" / name, timeout=0, thread_local=False)
        with page.lock:
            try:
                if path:
                    self._reopen(path)
                if path and page.strokes:
                    self._rewrite()
            except BaseException:
                self._lock.release()
                raise
            page.save = self._save

    def close(self) -> None:
        """Write the file afresh, so that it holds nothing that was erased."""
        with self._page.lock:
            self._page.save = lambda _: None
            try:
                if self._edited:
                    self._rewrite()
            finally:
                self._drop_journal()
                self._lock.release()

    def _reopen(self, path: Path) -> None:
        with failing_as(Path(self._lock.lock_file), "cannot write"):
            try:
                self._lock.acquire()
            except Timeout:
                raise VisavisError(f"{path}: another Visavis is saving ink in it") from None
        if path.exists() and load_ink(path).strokes:
            strokes, self._labels = replay(path.read_bytes())
            # A flat file's ink has no place in the room, whose origin is at somebody's face.
            if all(stroke.anchor == ROOM and not stroke.points[:, 2].any() for stroke in strokes.values()):
                strokes = dict(zip(strokes, on_board([*strokes.values()], most_scale=1), strict=True))
            if self._page.off_record():
                strokes = {private(key): stroke for key, stroke in strokes.items() if key not in self._page.strokes}
            self._saved.update((key, stroke.anchor) for key, stroke in strokes.items())
            self._page.own.update(strokes)
            try:
                self._page.edit(strokes)
            except VisavisError as error:
                raise VisavisError(f"{path}: {error}") from error

    def _save(self, edits: Edits) -> None:
        if not (kept := self._kept(edits)):
            return
        self._edited = True
        try:
            if self._journal and not self._journal.wasteful:
                self._journal.append(kept)
            else:
                self._rewrite()
            news = f"The ink is saved as it is drawn, in {self.path}"
        except VisavisError as error:
            self._drop_journal()
            news = f"The ink is not being saved. {error}"
        if news != self._told:
            self._told = news
            self._page.say(news)

    def _rewrite(self) -> None:
        self._drop_journal()
        if not self._chosen:
            with failing_as(self.path, "cannot write"):
                self.path.parent.mkdir(parents=True, exist_ok=True)
        strokes = self._kept(self._page.strokes)
        spelled = {private(key): key for key in strokes}
        labels = [(text, [spelled.get(private(k), k) for k in keys], typed) for text, keys, typed in self._labels]
        self._journal = Journal(self.path, strokes, labels)
        self._page.saved_in = self.path

    def _kept(self, edits: Edits) -> Edits:
        """What the file holds stays in it, even once the owner of the head that it is on has left or stays out."""
        page = self._page
        allowed = {key: stroke for key, stroke in edits.items() if page.may_keep(key) and key not in page.lent}
        self._saved.update((key, s.anchor) for key, s in allowed.items() if s and page.may_name(s.anchor))
        return {key: stroke for key, stroke in allowed.items() if not stroke or (key, stroke.anchor) in self._saved}

    def _drop_journal(self) -> None:
        journal, self._journal = self._journal, None
        with suppress(VisavisError):  # the file is about to be replaced, or has just been written whole
            if journal:
                journal.close()
