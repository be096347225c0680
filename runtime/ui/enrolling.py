"""An enrolment under way, as the window sees it. Nothing here needs the window."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import partial
from time import perf_counter
from typing import IO, cast

from ...capture.video.photos import load_still, photo_paths
from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ...scene.observation import Frame
from ...scene.progress import Guidance
from ...scene.storage.avatar_file import avatar_from_bytes, load_avatar
from ..inputs.webcam import TrackedInput
from ..moment import Presences
from ..options import Options
from ..session.drive import Drive
from ..session.enrolment import Request
from ..text import time_left
from .enroller import News, Outcome, read_news, write_frame

FILMING = "Tracking"  # the stage that reads the source
_ENROLLER = f"{__package__}.enroller"
_SEND_EVERY_S = 0.06  # every second frame is plenty to choose from, and leaves more time for the drafts
_PHOTO_PX = 1024
_PIPE_BYTES = 1 << 20
_STOP_WAIT_S = 3.0


class Enrolling:
    """Runs an enrolment: passes the camera's pictures to enrolment's process, and drives each draft that returns.

    A video file plays in a loop while that process reads it for itself, unless it is taken `as_camera`.
    An avatar from a photo is moved by the demo's input.
    """

    def __init__(self, request: Request, wake: Callable[[], object], as_camera: bool = False) -> None:
        self.stage, self.share = "", 0.0
        self._began_s, self._began_at = perf_counter(), 0.0  # the building: when, and at what share of the whole
        self.guidance: Guidance | None = None
        self.outcome: Outcome | None = None
        self.drafts, self._error, self._enough, self._due_s = 0, "", False, 0.0
        self._sent: Future[None] | None = None
        with ExitStack() as opened:
            photos = photo_paths(request.sources)
            self.photo = load_still(photos[0], _PHOTO_PX)[..., :3] if photos else None
            source = "demo" if photos else partial(TrackedInput, request.sources[0], "litert", False)
            self.drive = opened.enter_context(Drive(source=source, real_time=True))
            self.live, self._stand_in = self.drive.live or as_camera, self.drive.avatars[0].shown
            request = replace(request, sources=[self.drive.name]) if self.drive.live else request
            # Without -P, a file in the current folder could stand in for a library.
            command = [sys.executable, "-P", "-m", _ENROLLER, json.dumps(asdict(request)), *["piped"] * self.live]
            self._process = subprocess.Popen(command, -1, None, subprocess.PIPE, subprocess.PIPE, pipesize=_PIPE_BYTES)
            self._input, self._sender = cast(IO[bytes], self._process.stdin), ThreadPoolExecutor(1, "pictures")
            self._reader = threading.Thread(target=self._read, args=(wake,), name="enrolment", daemon=True)
            self._reader.start()
            opened.callback(self._stop)
            self.drive.start(Options(), wake)
            opened.callback(self.drive.stop)
            self.close = opened.pop_all().close

    @property
    def filming(self) -> bool:
        """Whether the user is being led through the prompts."""
        return self.live and not self._enough and (self.guidance is None or bool(self.guidance.prompt))

    def time_left(self, now_s: float) -> str:
        return time_left(now_s - self._began_s, (self.share - self._began_at) / (1 - self._began_at))

    def advance(self, now_s: float) -> None:
        """Take in the enrolment process's news. If it has failed, raise the cause."""
        if self._error:
            raise VisavisError(self._error)
        moments = self.drive.advance(now_s)
        if self.drive.pace.pass_start_s or self.stage not in ("", FILMING):  # a video has begun again
            self.end_filming()
        if self.filming and moments and (self._sent is None or self._sent.done()):
            time_s, image = moments[-1].time_s, moments[-1].image
            if image is not None and time_s >= self._due_s:
                self._due_s = time_s + _SEND_EVERY_S
                self._sent = self._sender.submit(write_frame, self._input, Frame(time_s, image))

    def end_filming(self) -> None:
        """Build the avatar from what has been filmed."""
        if self.filming:
            self._enough = True
            self._sender.submit(write_frame, self._input, None)

    def presences(self, now_s: float) -> Presences:
        """The draft avatar as it is driven now; empty until there is a first draft."""
        return {who: now for who, now in self.drive.room_at(now_s).presences.items() if who.look is not self._stand_in}

    def _stop(self) -> None:
        self._sender.submit(self._input.close)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_WAIT_S)
        self._process.kill()
        self._sender.shutdown()
        self._reader.join()

    def _read(self, wake: Callable[[], object]) -> None:
        try:
            with cast(IO[bytes], self._process.stdout) as pipe:
                for news in read_news(pipe):
                    self._take(news)
            if not self.outcome:
                raise VisavisError(f"Enrolment stopped with status {self._process.wait()}.")
        except VisavisError as error:
            self._error = str(error)
        self._process.wait()
        wake()

    def _take(self, news: News) -> None:
        if news.error:
            raise VisavisError(news.error)
        self.guidance = news.guidance or self.guidance
        if news.progress:
            self.stage, self.share = news.progress
            if self.stage == FILMING:
                self._began_s, self._began_at = perf_counter(), self.share
        if news.draft:
            self._wear(avatar_from_bytes(news.draft, "the first avatar"))
        if news.outcome:
            self._wear(load_avatar(os.fsdecode(news.outcome.avatar)))
            self.outcome = news.outcome

    def _wear(self, avatar: Avatar) -> None:
        self.drive.wear([avatar])
        self.drafts += 1
