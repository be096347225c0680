"""A picture or a PDF as pages of pixels.

A PDF is rendered a page at a time by a child process, so one that hangs or crashes the library costs only that page.
"""

import json
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from ...scene.errors import VisavisError, naming, refusing
from .photos import PHOTO_SUFFIXES, is_photo, load_still

SLIDE_SUFFIXES = (".pdf", *PHOTO_SUFFIXES)
LONG_SIDE_PX = 1920
MAX_PDF_BYTES, MAX_PAGES = 2**30, 10_000
PATIENCE_S = 15.0  # for opening a PDF, and for each page
PAGES_A_PROCESS = 50  # the library keeps every font and picture that it has read


class Slides:
    """Opening it, and each page, may take seconds. `close` may come from another thread, and cuts that short."""

    def __init__(self, path: Path) -> None:
        self.path, self._count, self._rendered, self._closed = path, 1, 0, False
        self._child: subprocess.Popen[bytes] | None = None
        self._picture = _flattened(load_still(path, 2 * LONG_SIDE_PX)) if is_photo(path) else None
        if self._picture is None:
            with naming(path):
                self._count = self._open()

    def __len__(self) -> int:
        return self._count

    def page(self, index: int) -> np.ndarray:
        """(height, width, 3) uint8 RGB. After a VisavisError, the other pages can still be had."""
        if not 0 <= index < self._count:
            raise IndexError(index)
        if self._picture is not None:
            return self._picture
        with naming(f"{self.path}: page {index + 1}"):
            if not self._child or self._rendered >= PAGES_A_PROCESS:
                self._open()
            self._rendered += 1
            (width, height), pixels = self._ask(f"{index}\n")
        return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _open(self) -> int:
        self._stop()
        with refusing("cannot read", OSError, ValueError, with_cause=True):
            size = self.path.stat().st_size
            if self._closed or not self.path.is_file():  # opening a pipe would wait for ever
                raise VisavisError("it is closed" if self._closed else "not a file")
            if size > MAX_PDF_BYTES:
                raise VisavisError(f"a PDF may have at most {MAX_PDF_BYTES // 2**20:,} MB")
            command = [sys.executable, "-P", str(Path(__file__).with_name("pdf_pages.py")), str(self.path.absolute())]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            self._child = subprocess.Popen([*command, str(LONG_SIDE_PX)], **pipes)  # type: ignore[call-overload]
        self._rendered, ((count,), _) = 0, self._ask("")
        if count > MAX_PAGES:
            self._stop()
            raise VisavisError(f"a PDF may have at most {MAX_PAGES:,} pages")
        return count

    def _ask(self, line: str) -> tuple[list[int], bytes]:
        """Send the child a line, and return the numbers and the pixels of its answer."""
        child, late, cause = self._child, threading.Event(), "the PDF is damaged, or needs too much memory"
        if not (child and child.stdin and child.stdout):
            raise VisavisError("it is closed")

        def give_up() -> None:
            late.set()
            child.kill()

        (watchdog := threading.Timer(PATIENCE_S, give_up)).start()
        try:
            with suppress(OSError, ValueError):  # the child has died
                child.stdin.write(line.encode())
                child.stdin.flush()
                answer = json.loads(child.stdout.readline(1000))
                if isinstance(answer, str):
                    cause = answer
                elif len(pixels := child.stdout.read(answer[0])) == answer[0]:
                    return answer[1:], pixels
        finally:
            watchdog.cancel()
        self._stop()
        raise VisavisError(f"the PDF takes more than {PATIENCE_S:g} s to draw" if late.is_set() else cause)

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child:
            with suppress(OSError), child:
                child.kill()


def _flattened(picture: np.ndarray) -> np.ndarray:
    """An RGBA picture on white, no larger than a page."""
    colours, alpha = picture[..., :3], picture[..., [3, 3, 3]]
    on_white = cv2.bitwise_not(cv2.multiply(cv2.bitwise_not(colours), alpha, scale=1 / 255))
    scale = min(LONG_SIDE_PX / max(picture.shape[:2]), 1)
    size = [max(round(side * scale), 1) for side in picture.shape[1::-1]]
    return cv2.resize(on_white, size, interpolation=cv2.INTER_AREA)
