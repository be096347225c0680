"""An enrolment under way, as the window sees it."""

import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from time import perf_counter

import cv2
import msgspec
import numpy as np

from ...scene.errors import VisavisError
from . import enroller
from .enroller import Report

FILMING = "Tracking"  # the stage that reads the source


class Enrolling:
    """Makes a new avatar in `folder`. It is built aside, so that closing early leaves nothing."""

    def __init__(self, source: str, name: str, folder: Path, wake: Callable[[], object]) -> None:
        self.stage, self.share, self.filmed_s, self.began_s = "", 0.0, 0.0, perf_counter()
        self.picture: np.ndarray | None = None  # RGB
        self.ended, self._last = False, Report()
        self._folder, self._name = folder, re.sub(r'[<>:"/\\|?*.]', "", name).strip() or "Me"
        try:
            with ExitStack() as opened:
                folder.mkdir(parents=True, exist_ok=True)
                aside = opened.enter_context(tempfile.TemporaryDirectory(prefix=".enrolling-", dir=folder))
                self._made = Path(aside, self._free_path().name)
                # Without -P, a file in the current folder could stand in for a library.
                command = [sys.executable, "-P", "-m", enroller.__name__, source, str(self._made)]
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
                self._process = opened.enter_context(process)
                reader = threading.Thread(target=self._read, args=(process.stdout, wake), name="enrolment", daemon=True)
                reader.start()
                opened.callback(reader.join)
                opened.callback(process.kill)
                self.close = opened.pop_all().close
        except OSError as error:
            raise VisavisError(f"{folder}: cannot enrol there: {error.strerror}") from error

    def result(self) -> tuple[Path, list[str]]:
        """Once it has `ended`: the avatar, now in its place, and what its video lacked."""
        if self._last.notes is None:
            raise VisavisError(self._last.error or f"Enrolment stopped with status {self._process.returncode}.")
        path = self._free_path()
        try:
            os.link(self._made, path)  # unlike a rename, it never replaces a file
        except OSError as error:
            raise VisavisError(f"{path}: cannot write: {error.strerror}") from error
        return path, self._last.notes

    def _free_path(self) -> Path:
        """Always numbered, which also keeps clear of the names that Windows reserves."""
        paths = (self._folder / f"{self._name} {number}.avatar" for number in count(1))
        return next(path for path in paths if not os.path.lexists(path))

    def _read(self, lines: Iterable[bytes], wake: Callable[[], object]) -> None:
        for line in lines:
            with suppress(msgspec.DecodeError):  # a library's chatter, or a line that a kill cut short
                self._take(msgspec.json.decode(line, type=Report))
                wake()
        self._process.wait()
        self.ended = True
        wake()

    def _take(self, report: Report) -> None:
        self._last = report
        if report.jpeg:
            picture = cv2.imdecode(np.frombuffer(report.jpeg, np.uint8), cv2.IMREAD_COLOR)
            self.picture, self.filmed_s = picture, report.filmed_s
        elif report.stage:
            self.began_s = self.began_s if self.stage else perf_counter()  # loading torch says nothing about the pace
            self.stage, self.share = report.stage, report.share
