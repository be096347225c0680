"""Saves a page as it changes."""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path
from time import strftime

from filelock import FileLock, Timeout

from ...scene.chunks import failing_as
from ...scene.errors import VisavisError
from ...scene.ink.files import load_ink
from ...scene.ink.journal import Journal, Labels, replay
from ...scene.ink.packing import Edits
from ..remembering import data_folder
from .page import Page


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
            if self._page.off_record():
                strokes = {_private(key): stroke for key, stroke in strokes.items()}
                self._labels = [(text, [*map(_private, keys)], typed) for text, keys, typed in self._labels]
            self._page.own.update(strokes)
            try:
                self._page.edit(strokes)
            except VisavisError as error:
                raise VisavisError(f"{path}: {error}") from error

    def _save(self, edits: Edits) -> None:
        if not (kept := {key: stroke for key, stroke in edits.items() if self._page.may_keep(key)}):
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
        strokes = {key: stroke for key, stroke in self._page.strokes.items() if self._page.may_keep(key)}
        self._journal = Journal(self.path, strokes, self._labels)
        self._page.saved_in = self.path

    def _drop_journal(self) -> None:
        journal, self._journal = self._journal, None
        with suppress(VisavisError):  # the file is about to be replaced, or has just been written whole
            if journal:
                journal.close()


def _private(key: str) -> str:
    return key.rstrip("-") + "-"
