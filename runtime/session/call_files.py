"""What a call leaves behind, in a folder of its own: the videos of its Record button, and its notes."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from time import localtime, perf_counter, strftime
from typing import TYPE_CHECKING

from ...scene.errors import VisavisError
from ...scene.ink.pdf import ChatLine, pdf_bytes
from ...scene.ink.stroke import is_head
from ...scene.storage.files import PRIVATE, failing_as, free_path, write_file
from ..ink.page import Page
from ..moment import Moment
from ..net.chat import ChatLog
from ..net.messages import Chat
from ..options import Options, View
from ..paths import data_folder, make_folder
from ..text import plain_message, reporting
from .outputs import Outputs
from .performance import Performance

if TYPE_CHECKING:
    from ..drawing.stage import Stage

VIDEO_SIZE = 1280, 720
NOTED_LENGTH = 30_000  # of each author's chat, or a flood would take minutes to typeset
# After a picture that costs more than a frame, the video rests for twice the excess, so that the window stays usable.
REST, LONGEST_REST_S = 2.0, 0.2


def noted(messages: Iterable[Chat]) -> Iterator[tuple[str, str, str]]:
    """The time, name and text of each message that the notes hold."""
    written = Counter[int]()
    for chat in messages:
        if not chat.off_record and written[chat.author] <= NOTED_LENGTH:
            written[chat.author] += len(chat.text)
            text = chat.text if written[chat.author] <= NOTED_LENGTH else "(Their further messages are left out.)"
            yield strftime("%H:%M", localtime(chat.time_s)), chat.name, text


class Meeting(Performance):
    """The part of a `Call` that its files need."""

    chat: ChatLog
    kept: list[Path]  # its videos and notes, as each is finished
    recording = False  # a switch that `run` obeys, by writing a video
    writing_video = False  # that `recording` asked for; it may outlast the switch by a frame

    @abstractmethod
    def say(self, notice: str) -> None:
        """Tell the user."""


class CallFiles:
    def __init__(self, call: Meeting, options: Options, load_graphics: Callable[[], None]) -> None:
        self._call, self._options, self._load_graphics = call, options, load_graphics
        self._began = strftime("%Y%m%d-%H%M%S")
        self._title = strftime("Meeting of %d %B %Y, %H:%M")
        self.lender: Stage | None = None  # the window's, which has drawn each moment before `take` gets it
        self._video: Outputs | None = None
        self._writing, self._due_s = ExitStack(), 0.0

    def take(self, moments: Sequence[Moment], view: View) -> None:
        """Start, feed or finish a video, as the call's `recording` switch says."""
        own = moments[-1].room.own if moments else None
        if self._call.recording and own and own.recording and not self._video:  # only once the others are being told
            self._start(moments[-1].time_s)
        if self._video and moments and (began_s := perf_counter()) >= self._due_s:
            self._video.take(moments, replace(view, source=False, show="avatar", background=None))
            self._due_s = perf_counter() + min(REST * (perf_counter() - began_s - 1 / self._call.fps), LONGEST_REST_S)
        if self._video and (self._video.failure or not self._call.recording):
            self._finish()

    def close(self) -> None:
        self._finish()
        if self._options.watched or self._call.kept or self._options.records:
            self._save_notes()

    @cached_property
    def _folder(self) -> Path:
        """Made when it is first needed, for this user alone. A call that began in the same second gets another."""
        make_folder(wanted := data_folder() / "meetings" / self._began)
        with failing_as(wanted, "cannot write"):
            while True:
                with suppress(FileExistsError):
                    (folder := free_path(wanted)).mkdir(0o700)
                    return folder

    def _new_file(self, name: str) -> Path:
        make_folder(path := free_path(self._folder / name))  # the user may have moved the folder away meanwhile
        return path

    def _save_notes(self) -> None:
        call, lines = self._call, list(noted(self._call.chat.messages))
        with reporting(call.say, "The notes are not saved. "):
            if lines or call.page.strokes:
                path = self._new_file("notes.pdf")
                if save_notes(call.page, lines, path, self._title):
                    self._keep(path, "The notes are")

    def _start(self, time_s: float) -> None:
        try:
            self._load_graphics()
            options = Options(headless=self._options.headless, out=self._new_file("recording.mp4"), size=VIDEO_SIZE)
            video = Outputs(self._call, options, time_s)
            video.lender = self.lender
            self._writing.enter_context(video.writing())
        except VisavisError as error:
            self._call.recording = False
            self._call.say(f"The call cannot be recorded. {plain_message(error)}")
        else:
            self._video, self._due_s, self._call.writing_video = video, 0.0, True
            self._call.say("You are recording. The others have been told, and are in it once they have agreed.")

    def _finish(self) -> None:
        video, self._video = self._video, None
        self._call.recording = self._call.writing_video = False
        try:
            self._writing.close()
        except (VisavisError, OSError) as error:
            self._call.say(f"The recording is cut short. {plain_message(error)}")
        if video and (path := video.options.files[0]).exists():
            self._keep(path, "The recording is")

    def _keep(self, path: Path, what: str) -> None:
        self._call.kept.append(path)
        self._call.say(f"{what} in {path}")


def save_notes(page: Page, chat: Sequence[ChatLine], path: Path, title: str = "Chat") -> bool:
    """Write the notes, and return True, unless there is nothing to put in them. `title` heads the chat."""
    ink = page.keepable({key: stroke for key, stroke in page.snapshot().items() if not is_head(stroke.anchor)})
    if ink.strokes or chat:
        write_file(path, pdf_bytes(ink, chat, title), PRIVATE)
    return bool(ink.strokes or chat)
