"""The commands that open a window of their own: `visavis` alone, and `visavis enroll`."""

import os
import sys
import threading
from argparse import Namespace
from contextlib import ExitStack, closing
from pathlib import Path

import cv2

from ...capture.sources import is_stored
from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ...scene.progress import Guidance
from ...scene.storage.avatar_file import save_avatar
from ...scene.storage.files import free_path
from ..session.enrolment import Request
from ..session.performance import Performance
from ..text import plain_message, progress_bar, reporting, say
from ..ui.enroller import Outcome
from ..ui.home import Home
from ..ui.run import open_window, run
from .commands import interruptible, stopping

_MOST_NOTES = 4


def home(given: Namespace) -> int:
    cv2.setNumThreads(0)  # its pool would spin on the cores that tracking and drawing need
    with ExitStack() as opened:
        try:
            window = opened.enter_context(open_window())
        except VisavisError as error:
            cause = plain_message(error).splitlines()[0]
            print(f"visavis: {cause}\nWith no screen, give a command.\n\n{given.usage}", end="", file=sys.stderr)
            return 1
        from ..ui.home_screen import HomeScreen

        opened.enter_context(stopping(stop := threading.Event()))
        state = opened.enter_context(closing(Home(window.wake)))
        screen = opened.enter_context(closing(HomeScreen(window, state)))
        while not (stop.is_set() or window.closing):
            screen.step()
            if state.ready:
                _perform(state, state.ready, stop)
    return 0


def _perform(state: Home, performance: Performance, stop: threading.Event) -> None:
    state.messages = []
    with reporting(state.say):
        run(performance, state.options, stop)
        if performance.call and performance.call.ended:
            state.say("The call has ended.")
    if performance.call:
        state.kept = performance.call.kept
    state.release()


def enroll(given: Namespace) -> None:
    request = Request(
        given.source, given.out, given.quality, given.seconds, given.force, given.height, given.part, given.of
    )
    source = request.sources[0]
    if given.window and not isinstance(request.source, str):
        raise VisavisError(f"{source}: --window needs a camera or a video")
    if given.headless or (is_stored(source) and not given.window) or not _in_window(request, given.window):
        with ExitStack() as ending, interruptible(), progress_bar() as progress:
            lines = _Lines(Path(request.out), ending)
            result = request.run(progress, lines.on_guidance, lines.on_draft)
        _conclude(Outcome.of(result))


def _in_window(request: Request, demanded: bool) -> bool:
    """Run a guided enrolment in a window. Returns False if there is no screen and none was `demanded`."""
    with ExitStack() as opened:
        try:
            window = opened.enter_context(open_window())
        except VisavisError as error:
            if demanded:
                raise VisavisError(str(error).splitlines()[0]) from error
            return False
        from ..ui.guide import guide

        opened.enter_context(stopping(stop := threading.Event()))
        if not guide(window, request, demanded, stop, _conclude):
            raise KeyboardInterrupt
    return True


class _Lines:
    """Says each prompt and warning once, and keeps the newest draft beside `out` until `ending` closes."""

    def __init__(self, out: Path, ending: ExitStack) -> None:
        self._out, self._ending, self._prompt, self._warning = out, ending, "", ""
        self._draft: Path | None = None

    def on_guidance(self, guidance: Guidance) -> None:
        if guidance.prompt != self._prompt:
            say(f">>> {guidance.prompt or 'Filming is over. You can relax.'}")
        if guidance.prompt and guidance.warning not in ("", self._warning):
            say(f"!!! {guidance.warning}")
        self._prompt, self._warning = guidance.prompt, guidance.warning

    def on_draft(self, avatar: Avatar) -> None:
        first = self._draft is None
        if self._draft is None:
            self._draft = free_path(self._out.with_name(f"{self._out.stem[:40]}-draft.avatar"))
            self._ending.callback(self._draft.unlink, missing_ok=True)
        save_avatar(avatar, self._draft)
        if first:
            say(f"A first avatar is in {self._draft}, to try until the real one is ready.")


def _conclude(outcome: Outcome) -> None:
    more = ["The report says what else to film again."] * (len(outcome.notes) > _MOST_NOTES)
    for line in (*outcome.notes[:_MOST_NOTES], *more, outcome.verdict):
        say(line)
    say(f"Wrote {os.fsdecode(outcome.avatar)}, and a preview beside it.")
    say(f"The report is {os.fsdecode(outcome.report)}. It holds your camera's pictures, so share it with care.")
