"""What this participant presents: a thread that reads a screen, slides or a model, and encodes it."""

import hashlib
import secrets
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np

from ...capture.audio.programs import ProgramSound
from ...capture.video.screen import ScreenSource, list_screens, open_screen, sound_of
from ...capture.video.slides import SLIDE_SUFFIXES, Slides
from ...scene.character import Character
from ...scene.errors import VisavisError
from ...scene.gltf.model import MODEL_SUFFIXES, read_model
from ...scene.storage.avatar_file import look_to_bytes
from ...scene.storage.files import failing_as
from ..net.messages import MAX_LOOK_BYTES, Share, clean_name
from ..net.screen import ScreenSender
from ..net.screen_codec import SharedPicture
from ..text import plain_message, reporting

PRESENTED_SUFFIXES = (*SLIDE_SUFFIXES, *MODEL_SUFFIXES)
POLL_S = 0.01
HASHED_BYTES = 2**20  # from each end of a file, which tells it from its other versions however large it is
Shareable = Path | ScreenSource  # screen 0 is the main one


def shareable(what: str | Path | ScreenSource) -> Shareable:
    """Check what a user has named: "screen", "screen+sound", a file, or one of `list_screens`."""
    if isinstance(what, ScreenSource):
        return what
    if what in ("screen", "screen+sound"):
        return ScreenSource("", 0, sound=what != "screen")
    with failing_as(path := Path(what), "cannot read"):
        if not (path.is_file() and path.suffix.lower() in PRESENTED_SUFFIXES):
            cause = "not a picture, a PDF or a glTF model" if path.exists() else "no such file"
            raise VisavisError(f'{path}: {cause}\nPresent one of those, or "screen".')
    return path


class Presentation:
    """Once `share` is set, so is `picture` or `model`. A failure ends it with a notice, and the call goes on."""

    def __init__(self, what: Shareable, next_turn: Callable[[], int], say: Callable[[str], None]) -> None:
        self.share: Share | None = None
        self.picture: SharedPicture | None = None
        self.model: tuple[Character, bytes] | None = None  # and as it is sent
        self.sender, self.page = ScreenSender(), 0
        self.announced = False  # the room knows of it, and so will take its datagrams
        self.sound: ProgramSound | None = None
        self.ended, self.silenced = threading.Event(), threading.Event()
        self.is_whole_screen = not (isinstance(what, Path) or what.window)
        self._what, self._next_turn, self._say = what, next_turn, say

    def run(self) -> None:
        try:
            if isinstance(what := self._what, ScreenSource):
                self._show_screen(what if what.number else replace(list_screens()[0], sound=what.sound))
            elif what.suffix.lower() in SLIDE_SUFFIXES:
                self._show_slides(what)
            else:
                self._show_model(what)
        except VisavisError as error:
            self._say(f"{'Sharing has stopped' if self.share else 'Cannot share'}: {plain_message(error)}")
        finally:
            self.ended.set()
            self.silenced.set()

    def _record(self, source: ScreenSource) -> None:
        with reporting(self._say, "You share no sound: "):
            self.sound = sound_of(source)
            self.sound.record(self.silenced)
        self.sound = None

    def _show_screen(self, source: ScreenSource) -> None:
        with closing(open_screen(source)) as grabber:
            self.picture = SharedPicture(grabber.grab())
            self.share = Share(self._next_turn(), secrets.token_hex(16), "screen", clean_name(source.title))
            if source.sound:
                threading.Thread(target=self._record, args=(source,), name="shared sound", daemon=True).start()
            while not self.ended.wait(POLL_S):
                if self.announced and self.sender.ready(now_s := perf_counter()):
                    if not np.array_equal(pixels := grabber.grab(), self.picture.pixels):  # or it would be redrawn
                        self.picture = SharedPicture(pixels)
                    self.sender.offer(self.picture, now_s)

    def _show_slides(self, path: Path) -> None:
        with closing(Slides(path)) as slides:
            self.picture = SharedPicture(slides.page(0))
            self.share = Share(self._next_turn(), _file_key(path), "slides", clean_name(path.name), len(slides))
            while not self.ended.wait(POLL_S):
                if (page := self.page) != self.picture.page:
                    self.picture = self._turned(slides, page, self.picture)
                if self.announced and self.sender.ready(now_s := perf_counter()):
                    self.sender.offer(self.picture, now_s)

    def _turned(self, slides: Slides, page: int, before: SharedPicture) -> SharedPicture:
        with reporting(self._say):
            return SharedPicture(slides.page(page), page)
        return SharedPicture(before.pixels * 0 + 255, page)  # a blank page, so that the talk can go on past it

    def _show_model(self, path: Path) -> None:
        if len(data := look_to_bytes(model := read_model(path))) > MAX_LOOK_BYTES:
            raise VisavisError(f"{path}: a call carries at most {MAX_LOOK_BYTES // 2**20} MB of a model")
        self.model = model, data
        self.share = Share(self._next_turn(), model_key(data), "model", clean_name(path.name), len(data))
        self.ended.wait()


def model_key(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _file_key(path: Path) -> str:
    """The same whenever this file is presented, so that its ink comes back."""
    with failing_as(path, "cannot read"), path.open("rb") as file:
        start = file.read(HASHED_BYTES)
        size = file.seek(0, 2)
        file.seek(max(size - HASHED_BYTES, 0))
        return model_key(start + file.read(HASHED_BYTES) + str(size).encode())
