"""`visavis enroll`: in a window for a camera, and otherwise as lines in the terminal."""

import os
import threading
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from ...capture.sources import is_stored
from ...scene.avatar import Avatar
from ...scene.avatar_file import save_avatar
from ...scene.errors import VisavisError
from ...scene.files import free_path
from ...scene.guidance import Guidance
from ..commands import interruptible, say, stopping
from ..enrolment import Request
from ..loop import load_graphics
from ..progress import progress_bar
from .pipe import Outcome

_MOST_NOTES = 4


def enroll(given: Namespace) -> int:
    request = Request(given.source, given.out, given.quality, given.seconds, given.force, given.height)
    source = request.sources[0]
    if given.window and not isinstance(request.source, str):
        raise VisavisError(f"{source}: --window needs a camera or a video")
    if given.headless or (is_stored(source) and not given.window) or not _in_window(request, given.window):
        with ExitStack() as ending, interruptible(), progress_bar() as progress:
            lines = _Lines(Path(request.out), ending)
            result = request.run(progress, lines.on_guidance, lines.on_draft)
        _conclude(Outcome.of(result))
    return 0


def _in_window(request: Request, demanded: bool) -> bool:
    """False if there is no screen."""
    with ExitStack() as opened:
        try:
            load_graphics(window=True)
            from ...render.window import Window

            window = opened.enter_context(Window.opened())
        except VisavisError as error:
            if demanded:
                raise VisavisError(str(error).splitlines()[0]) from error
            return False
        from .window import guide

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
